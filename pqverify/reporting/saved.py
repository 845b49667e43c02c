"""Results as JSON, and back."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import msgspec

from pqverify.engine.errors import InputError
from pqverify.engine.results import RESULT_FORMAT, AuditResult, CheckResult
from pqverify.measuring.results import MeasureResult
from pqverify.reporting.prediction_text import PredictionSummary

Result: TypeAlias = CheckResult | AuditResult | MeasureResult | PredictionSummary
AnyResult = TypeVar("AnyResult", bound=Result)

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_ONE_A_POINT = ("points", "labels", "train_weights", "test_weights")
_KINDS: dict[str, type[Result]] = {
    "check": CheckResult,
    "audit": AuditResult,
    "measure": MeasureResult,
    "prediction": PredictionSummary,
}


def printable(value: Any) -> Any:
    """With lone surrogates and control codes spelled out: a user's text may hold anything."""
    if isinstance(value, dict):
        return {printable(key): printable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return value if value and type(value[0]) in (int, float) else list(map(printable, value))
    if isinstance(value, str):
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


def shown_safely(result: AnyResult) -> AnyResult:
    return msgspec.convert(printable(msgspec.to_builtins(result)), type(result))


def encoded(result: object) -> bytes:
    data = printable(msgspec.to_builtins(result))
    return msgspec.json.format(msgspec.json.encode(data), indent=1) + b"\n"


def encoded_report(results: Sequence[Result]) -> bytes:
    return encoded({"format": RESULT_FORMAT, "kind": "report", "results": results})


def decoded(content: bytes, name: str) -> list[Result]:
    try:
        return _results(msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf")), name)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{name} is damaged, or is no pqverify result: {error}") from error


def _results(data: Any, name: str) -> list[Result]:
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise InputError(f"{name} is no pqverify result: it has no format number")
    if data["format"] > RESULT_FORMAT:
        raise InputError(
            f"{name} has format {data['format']}, but this pqverify reads up to {RESULT_FORMAT}; "
            "upgrade it"
        )
    if data.get("kind") == "report" and isinstance(data.get("results"), list):
        return [result for each in data["results"] for result in _results(each, name)]
    if str(data.get("kind")) not in _KINDS:
        raise InputError(f"{name} is damaged: it is of no kind that pqverify saves")
    result = msgspec.convert(data, _KINDS[data["kind"]])
    if isinstance(result, AuditResult) and not _is_whole(result):
        raise InputError(f"{name} is damaged: its verdict and its counterexample do not fit")
    return [result]


def _is_whole(audit: AuditResult) -> bool:
    case = audit.counterexample or {}
    columns = [case[key] for key in _ONE_A_POINT if key in case]
    is_aligned = all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns)
    evidence = (audit.finding, audit.counterexample, audit.clause)
    violated = audit.verdict == "violated"
    return is_aligned and all(bool(part) == violated for part in evidence)
