"""One line to guard a learner in pytest, and one to turn claims into tests."""

import contextlib
import hashlib
import linecache
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pytest

from pqverify import plugin
from pqverify.commands.auditing import audit, replay
from pqverify.commands.catalogue import Selection, Target
from pqverify.commands.checking import check_selected
from pqverify.commands.signatures import with_audit_options
from pqverify.contracts.options import AuditOptions
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.loading import resolved
from pqverify.engine.options import BUDGET_EXTENSION, DEFAULT_BUDGET, declared
from pqverify.engine.results import AuditResult
from pqverify.reporting.saved import Result

__all__ = ["assert_fixed", "assert_guarantee", "claim_tests"]

_MIN_QUICK_BUDGET = 100
# A combined claim and its parts each have a test, and one search serves both.
_papers_evidence: dict[Any, Any] = {}
_AUDIT_ONLY = ("sweep", "scheduler", "json", "state", "regression_test", "time_limit")


class AuditKeywords(AuditOptions, total=False):
    """The options of the contracts, and the other keywords of `pqverify.audit`."""

    params: Mapping[str, Any]
    sweep: Sequence[int]
    jobs: int
    scheduler: str
    json: str | Path
    state: str | Path
    regression_test: str | Path
    progress: bool


def _option(name: str) -> Any:
    return plugin.running[-1].item.config.getoption(f"pqverify_{name}") if plugin.running else None


def _use_seed(options: AuditKeywords) -> None:
    if (seed := _option("seed")) is not None:
        options["seed"] = seed


def _effort() -> float:
    return plugin.PROFILES[_option("profile") or "standard"]


def _require_pass(result: Result, preface: str = "") -> None:
    __tracebackhide__ = True
    if result.exit_code == 130:
        raise KeyboardInterrupt
    if plugin.running:
        plugin.running[-1].results.append(result)
    if result.exit_code:
        pytest.fail(preface + str(result), pytrace=False)


class _SavedCase:
    """The counterexample that this audit of this test last found, in pytest's cache.

    That of a claim is dropped when the claim's file changes, since its `given` may be narrower.
    """

    def __init__(self, contract: Any) -> None:
        body = getattr(getattr(resolved(contract), "checker", None), "body", None)
        file = getattr(getattr(body, "__code__", None), "co_filename", "")
        self._cache, self._key = None, ""
        if plugin.running:
            test = plugin.running[-1]
            test.audits += 1
            identity = "".join([test.item.nodeid, *linecache.getlines(file)])
            name = hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
            self._cache = getattr(test.item.config, "cache", None)
            self._key = f"pqverify/case-{name}-{test.audits}"

    def get(self) -> Any:
        return self._cache and self._cache.get(self._key, None)

    def set(self, result: AuditResult) -> None:
        case = result.saved_case and result.saved_case | {"settings": {}}
        if self._cache and case != self.get():
            self._cache.set(self._key, case)


@with_audit_options
def assert_guarantee(learner: Any, **options: Unpack[AuditKeywords]) -> AuditResult:
    """Audit `learner` as `pqverify.audit` does, and fail the test unless nothing is found.

    If this test failed last time, its counterexample is replayed first. The replay and the audit
    then get half of `alpha` each.

    Parameters
    ----------
    learner
        A function, a scikit-learn estimator, or "FILE.py:NAME" of one.
    **options
        Any keyword of `pqverify.audit`.

    Returns
    -------
    AuditResult
        The result of the audit, if it passed.

    Raises
    ------
    pytest.fail.Exception
        If the audit finds a violation or a fault, or is inconclusive. It shows the whole result.
    InputError
        As `pqverify.audit` does.

    Examples
    --------
    >>> def test_my_learner():
    ...     assert_guarantee(
    ...         my_learner, contract="pq", concepts="thresholds",
    ...         epsilon=0.1, delta=0.05, train_size=100,
    ...     )
    """
    __tracebackhide__ = True
    require_count("budget", budget := options.get("budget") or DEFAULT_BUDGET)
    scaled = max(math.ceil(budget * _effort()), min(budget, _MIN_QUICK_BUDGET))
    options.setdefault("max_budget", scaled * (1 if options.get("budget") else BUDGET_EXTENSION))
    options["budget"] = scaled
    _use_seed(options)
    saved, known = _SavedCase(options.get("contract")), declared(AuditOptions)
    # A saved case can be checked against stated assumptions, but not against a strategy.
    if saved.get() and not any(known[name].for_search for name in options.keys() & known.keys()):
        options["alpha"] = options.get("alpha", known["alpha"].default) / 2
        kept: Any = {name: each for name, each in options.items() if name not in _AUDIT_ONLY}
        with contextlib.suppress(InputError):  # The promise has changed, and no longer covers it.
            replayed = replay(saved.get(), learner, **kept)
            if replayed.exit_code in (1, 3, 130):
                _require_pass(replayed, "The saved counterexample was tried first.\n")
    result = audit(learner, **options)
    if result.exit_code not in (4, 130):
        saved.set(result)
    _require_pass(result)
    return result


def assert_fixed(
    result: str | Path | AuditResult | Mapping[str, Any],
    learner: Any,
    **options: Unpack[AuditKeywords],
) -> AuditResult:
    """Replay a counterexample as `pqverify.replay` does, and fail the test unless it passes.

    Parameters
    ----------
    result, learner, **options
        As for `pqverify.replay`.

    Returns
    -------
    AuditResult
        The result of the replay, if it passed.

    Raises
    ------
    pytest.fail.Exception
        If the case still fails, or the replay is inconclusive.
    InputError
        As `pqverify.replay` does.
    """
    __tracebackhide__ = True
    _use_seed(options)
    replayed = replay(result, learner, **dict[str, Any](options))
    _require_pass(replayed)
    return replayed


def claim_tests(*targets: Target) -> Callable[[str], None]:
    """Make a pytest test with one case for each claim and erratum.

    A case also fails if a mutant of its claim survives, except under the profile "quick".

    Parameters
    ----------
    *targets
        As for `pqverify.check`.

    Returns
    -------
    Callable
        The test, to be assigned to a name that starts with `test_`.

    Raises
    ------
    InputError
        If a target is unknown, or a file cannot be loaded or declares no claim.

    Examples
    --------
    >>> test_claim = claim_tests("my_lemmas.py")
    """
    selection = Selection.of(targets)
    catalogue, ids = selection.open()
    evidence = {} if selection.is_users else _papers_evidence

    @pytest.mark.parametrize("id", [id for id in ids if id not in catalogue.remarks])
    def test(id: str) -> None:
        remarks = [each for each in ids if each in catalogue.remarks]
        chosen = catalogue.with_parts([id, *(r for r in remarks if catalogue.remarks[r].of == id)])
        result = check_selected(
            selection,
            catalogue,
            chosen,
            mutants=_effort() >= 1,
            seed=_option("seed") or 0,
            effort=_effort(),
            found=evidence.setdefault((_option("seed"), _effort()), {}),
        )
        _require_pass(result)

    return test
