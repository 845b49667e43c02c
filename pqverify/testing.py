"""One line to guard a learner in pytest, and one to turn claims into tests."""

import contextlib
import dataclasses
import hashlib
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pytest

from pqverify import plugin
from pqverify.auditing.results import AuditResult
from pqverify.auditing.settings import DEFAULT_BUDGET, EXTENSION, AuditSettings
from pqverify.commands.auditing import audit
from pqverify.commands.catalogue import Selection, Target
from pqverify.commands.checking import check_selected
from pqverify.commands.replaying import replay
from pqverify.engine.errors import InputError
from pqverify.reporting.saved import Result

_LEAST_QUICK_BUDGET = 100


def _option(name: str) -> Any:
    return plugin.running[-1].item.config.getoption(f"pqverify_{name}") if plugin.running else None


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
    """The counterexample that this audit of this test last found, in pytest's cache."""

    def __init__(self) -> None:
        self._cache, self._key = None, ""
        if plugin.running:
            test = plugin.running[-1]
            test.audits += 1
            name = hashlib.blake2b(test.item.nodeid.encode(), digest_size=8).hexdigest()
            self._cache = getattr(test.item.config, "cache", None)
            self._key = f"pqverify/{name}-{test.audits}"

    def get(self) -> Any:
        return self._cache and self._cache.get(self._key, None)

    def set(self, counterexample: dict[str, Any] | None) -> None:
        if self._cache and counterexample != self.get():
            self._cache.set(self._key, counterexample)


def assert_guarantee(learner: Any, **settings: Any) -> AuditResult:
    """Audit `learner` as `pqverify.audit` does, and fail the test unless nothing is found.

    The counterexample of the last failure is tried first; the two then share alpha.

    Examples
    --------
    >>> def test_my_learner():
    ...     assert_guarantee(
    ...         my_learner, contract="pq", concepts="thresholds",
    ...         epsilon=0.1, delta=0.05, train_size=100,
    ...     )
    """
    __tracebackhide__ = True
    budget = settings.get("budget") or DEFAULT_BUDGET
    scaled = max(math.ceil(budget * _effort()), min(budget, _LEAST_QUICK_BUDGET))
    settings.setdefault("max_budget", scaled * (1 if settings.get("budget") else EXTENSION))
    settings["budget"] = scaled
    if _option("seed") is not None:
        settings["seed"] = _option("seed")
    saved = _SavedCase()
    # A saved case can be checked against stated assumptions, but not against a strategy.
    if saved.get() and settings.get("scenarios") is None:
        settings["alpha"] = settings.get("alpha", AuditSettings.alpha) / 2
        kept = {"params", "jobs", *(field.name for field in dataclasses.fields(AuditSettings))}
        case = {"settings": {}, "counterexample": saved.get()}
        with contextlib.suppress(InputError):  # The promise has changed, and no longer covers it.
            replayed = replay(
                case, learner, **{key: settings[key] for key in kept & settings.keys()}
            )
            if replayed.exit_code in (1, 130):
                _require_pass(replayed, "The saved counterexample was tried first.\n")
    result = audit(learner, **settings)
    if result.exit_code != 130:
        saved.set(result.counterexample)
    _require_pass(result)
    return result


def assert_fixed(
    result: str | Path | AuditResult | Mapping[str, Any], learner: Any, **settings: Any
) -> AuditResult:
    """Replay a counterexample as `pqverify.replay` does, and fail the test if it still fails."""
    __tracebackhide__ = True
    if _option("seed") is not None:
        settings["seed"] = _option("seed")
    replayed = replay(result, learner, **settings)
    _require_pass(replayed)
    return replayed


def claim_tests(*targets: Target) -> Callable[[str], None]:
    """A test with a case for each claim and erratum, which also requires the mutants refuted.

    Examples
    --------
    >>> test_claim = claim_tests("my_lemmas.py")
    """
    selection = Selection.of(targets)
    catalogue, ids = selection.open()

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
        )
        _require_pass(result)

    return test
