"""The report's section on one audit."""

import shlex
import typing
from collections.abc import Iterator, Sequence

from pqverify.contracts.options import AuditOptions
from pqverify.engine.options import BUDGET_EXTENSION, DEFAULT_BUDGET, declared
from pqverify.engine.results import AuditResult, Measurement
from pqverify.reporting import audit_text
from pqverify.reporting import document as doc
from pqverify.reporting.pictures.counterexamples import counterexample_picture

_DEFAULTS = {name: option.default for name, option in declared(AuditOptions).items()}
_SWITCHES = {name for name, kind in typing.get_type_hints(AuditOptions).items() if kind is bool}
_DEFAULT_BUDGETS = DEFAULT_BUDGET, BUDGET_EXTENSION * DEFAULT_BUDGET
_LIMITS = ("contract", "epsilon", "delta", "error_limit", "rejection_limit")


def status_of(result: AuditResult) -> str:
    unfinished = result.inconclusive or result.ending == "interrupted"
    if unfinished and result.verdict == "no-violation-found":
        return "inconclusive"
    return result.verdict


def audit_title(result: AuditResult, audits: Sequence[AuditResult]) -> str:
    """The learner and, if it has several `audits`, the limits and settings of this one."""
    if len(same := [each for each in audits if each.learner == result.learner]) < 2:
        return result.learner
    stated = (
        f"{name.replace('_', ' ')} {value}"
        for name, value in result.settings.items()
        if name in _LIMITS or any(each.settings.get(name) != value for each in same)
    )
    return f"{result.learner} ({', '.join([*stated, *['replayed'] * result.replayed])})"


def _command(result: AuditResult) -> doc.Line | None:
    """None if the audit was given Python objects, which no command line can name."""
    settings = {**result.settings, "seed": result.seed}
    params = settings.pop("params", {})
    if settings.get("max_budget") == settings.get("budget"):
        settings.pop("max_budget", None)
    elif (settings.get("budget"), settings.get("max_budget")) == _DEFAULT_BUDGETS:
        del settings["budget"], settings["max_budget"]
    named = ":" in result.learner and not any(
        str(v).startswith("python:") for v in settings.values()
    )
    if result.replayed or not named or not isinstance(params, dict):
        return None
    words = ["pqverify", "audit", result.learner]
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            if name in _SWITCHES:
                words += [flag] if each else []
            elif each != _DEFAULTS.get(name):
                words += [flag, str(each)]
    for name, value in params.items():
        words += ["--param", f"{name}={value!r}"]
    if result.sweep:
        words += ["--sweep", *(str(point.train_size) for point in result.sweep)]
    return doc.Mono(shlex.join(words))


def _measured(title: str, measurement: Measurement) -> Iterator[doc.Block]:
    yield doc.Paragraph(title)
    yield doc.Listing("\n".join(measurement.scenario))
    yield doc.Paragraph(audit_text.measured(measurement))


def _blocks(result: AuditResult, name: str) -> Iterator[doc.Block]:
    yield doc.Facts([("Finding", audit_text.headline(result)), ("Promise", result.promise)])
    if result.finding:
        yield from _measured(f"On this case, {result.failure}.", result.finding)
        if severity := audit_text.severity(result):
            yield doc.Paragraph(severity)
        yield from counterexample_picture(name, result)
    elif result.tried:
        yield doc.Paragraph(audit_text.nearness(result))
        rows = [[adversary, f"{runs:,}"] for adversary, runs in result.tried.items()]
        yield doc.Table(["Kind of case", "Runs"], rows)
    if result.worst:
        yield from _measured(audit_text.worst_title(result), result.worst)
    for suspect in result.suspects:
        yield from _measured("An unconfirmed candidate:", suspect)
    for each in result.misbehaviour:
        yield doc.Paragraph([audit_text.misbehaved(each), ". The smallest input found:"])
        yield doc.Listing("\n".join([*each.scenario, each.traceback]))
    if result.sweep:
        yield doc.Items(audit_text.swept(result))
    yield doc.Facts([("Effort", audit_text.effort(result)), ("Reproduce", _command(result))])


def audit_section(result: AuditResult, number: int) -> doc.Section:
    name, status = f"audit-{number}", status_of(result)
    title: doc.Line = [result.learner, " ", doc.Badge(status)]
    return doc.Section(title, list(_blocks(result, name)), name, doc.STATUSES[status][1])
