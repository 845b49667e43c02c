"""The least size, or the smallest limit, at which a learner keeps its promise.

Every value is an audit, but the audits are not separate: each starts from the worst cases of all
the earlier ones. Values are tried from the side where the promise fails, since a violation ends
an audit early, and a pass takes its whole budget.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pqverify.engine.errors import LimitError
from pqverify.engine.results import AuditResult
from pqverify.measuring.results import CurveOutcome, CurvePoint, Need


class Scale(NamedTuple):
    """The range of an option, and where to start. The promise is easier at larger values."""

    least: float
    first: float
    most: float
    whole: bool = False

    def rounded(self, value: float) -> float:
        value = min(max(value, self.least), self.most)
        return round(value) if self.whole else float(f"{value:.3g}")


SCALES = {
    "train_size": Scale(1, 4, 1_000_000, whole=True),
    "test_size": Scale(1, 4, 1_000_000, whole=True),
    "epsilon": Scale(1e-5, 0.004, 0.95),
    "delta": Scale(1e-12, 1e-3, 0.9),
}
MAX_AUDITS = 32
# The search ends when the violated value and the passing one are within this factor.
_PRECISION = 1.03
_MAX_STRIDE = 4.0
# Values this many times the first pass are tried too, since more rows do not always help.
_BEYOND = (3, 20)
# Each value gets a small share of the budget, and the first that passes a larger one. An audit with
# a suspect that is winning may go on to half of what is left.
_QUICK_SHARE, _THOROUGH_SHARE, _BEYOND_SHARE = 1 / 50, 1 / 20, 1 / 200
# Each violation is harder to confirm than the last, so a pass gets this many times its calls.
_GROWTH = 3
# The next value goes this far towards the predicted answer, since overshooting costs a pass.
_STRIDE = 0.65
# A rate that is nearer than this to its limit takes thousands of calls to confirm, so values where
# that is predicted are stepped over.
_MIN_EXCESS = 1.08
_CARRIED, _MIN_CALLS, _MAX_OVERSHOOT = 3, 100, 1.5

Audit = Callable[[float, dict[str, int], list[dict[str, Any]]], AuditResult]
"""Audits at a value, with these options for its budgets, starting from some saved cases."""


def _point(value: float, result: AuditResult) -> CurvePoint:
    outcomes: dict[int, CurveOutcome] = {1: "violated", 3: "broken", 4: "inconclusive"}
    outcome, calls = (
        outcomes.get(result.exit_code, "passed"),
        sum(vars(result.learner_calls).values()),
    )
    if not (worst := result.finding or result.worst) or not worst.runs:
        return CurvePoint(value, outcome, calls)
    rate = worst.failures / worst.runs if worst.mean is None else worst.mean
    rate = rate if worst.weighted is None else worst.weighted
    return CurvePoint(value, outcome, calls, rate, worst.limit)


def _saw_failures(result: AuditResult) -> bool:
    return any(
        each.failures or each.undecided or (each.mean or 0) > (each.limit or 0)
        for each in filter(None, (result.worst, *result.suspects))
    )


@dataclass
class NeedSearch:
    """`cases` holds the saved counterexamples so far, the last found last. Learners share it."""

    learner: str
    scale: Scale
    audit: Audit
    budget: int
    cases: list[dict[str, Any]]
    _results: dict[float, AuditResult] = field(default_factory=dict)
    _points: dict[float, CurvePoint] = field(default_factory=dict)
    _cases_when_tried: dict[float, int] = field(default_factory=dict)
    _audits: int = 0
    _spent: int = 0

    def _values(self, *outcomes: CurveOutcome) -> list[float]:
        return sorted(value for value, point in self._points.items() if point.outcome in outcomes)

    @property
    def _bound(self) -> float | None:
        return max(self._values("violated"), default=None)

    @property
    def _first_pass(self) -> float | None:
        """An inconclusive value may have tested nothing, as when the learner refused its samples.

        So it counts only above a violation, or if it failed too slightly to confirm.
        """
        doubtful = self._values("inconclusive")
        standing = [v for v in doubtful if self._bound or _saw_failures(self._results[v])]
        standing += self._values("passed")
        return min((each for each in standing if each > (self._bound or 0)), default=None)

    def _try(self, value: float, share: float, shrink: bool = False) -> bool:
        """False if the budget or the number of audits is used up."""
        left, calls = self.budget - self._spent, max(_MIN_CALLS, math.ceil(share * self.budget))
        if share == _THOROUGH_SHARE and self._bound:
            calls = max(calls, min(_GROWTH * self._points[self._bound].calls, left // 2))
        calls = min(calls, left)
        if self._audits == MAX_AUDITS or calls < max(_MIN_CALLS, share * self.budget / 4):
            return False
        self._audits += 1
        most = max(calls, left // 2)
        shrinking = calls // 2 * shrink
        budgets = {"budget": min(calls, most - shrinking), "max_budget": most - shrinking}
        carried = self.cases[: -_CARRIED - 1 : -1]
        result = self.audit(value, budgets | {"shrink_budget": shrinking}, carried)
        if result.ending == "interrupted":
            raise KeyboardInterrupt
        point, earlier = _point(value, result), self._points.get(value)
        self._spent += point.calls
        if result.counterexample and result.counterexample not in self.cases and not shrink:
            self.cases.append(result.counterexample)
        if share == _THOROUGH_SHARE:
            self._cases_when_tried[value] = len(self.cases)
        if shrink and earlier and not result.counterexample:  # The first confirmation stands.
            point, result = dataclasses.replace(earlier, calls=point.calls), self._results[value]
        self._results[value] = result
        calls = point.calls + (earlier.calls if earlier else 0)
        self._points[value] = dataclasses.replace(point, calls=calls)
        return True

    def _crossing(self, margin: float = 1.0) -> float | None:
        """Where the worst rate would be `margin` times its limit, by the last violations."""
        known = [self._points[v] for v in self._values("violated")]
        excess = [
            (p.value, math.log(p.rate / p.limit / margin)) for p in known if p.rate and p.limit
        ]
        if not excess:
            return None
        (value, last) = excess[-1]
        if len({p.limit for p in known}) > 1:  # It is the limit that varies, and the rate stays.
            return value * math.exp(last)
        # A nearby point would give a slope that is mostly noise.
        for earlier, before in reversed(excess[:-1]):
            if before - last > 0.5:
                return value + last * (value - earlier) / (before - last)
        return None

    def _next(self) -> float | None:
        """A value that is not yet tried, and would narrow the answer."""
        scale, bound, passing = self.scale, self._bound, self._first_pass
        if bound is None and passing is not None:
            value = passing / _MAX_STRIDE ** (1 if scale.whole else 2)
        elif bound is None:  # It crashed or refused at every value so far, as with very few rows.
            value = max(self._points, default=scale.first / _MAX_STRIDE) * _MAX_STRIDE
        else:
            ceiling = passing or max(self._points) * _MAX_STRIDE
            value = math.sqrt(bound * ceiling) if passing else ceiling
            if (crossing := self._crossing()) and bound < crossing < ceiling:
                value = bound + _STRIDE * (crossing - bound)
            value = max(value, bound * _PRECISION, bound + scale.whole)
            if (
                crossing
                and bound < crossing < ceiling
                and value > (self._crossing(_MIN_EXCESS) or 0)
            ):
                value = max(value, crossing * _PRECISION)
            if passing and scale.rounded(value) * math.sqrt(_PRECISION) >= passing:
                return None
        return None if scale.rounded(value) in self._points else scale.rounded(value)

    def _step(self) -> bool:
        if (value := self._next()) is not None:
            # A value that should pass is audited thoroughly at once, and not quickly first.
            crossing = self._crossing()
            should_pass = crossing and crossing < value <= crossing * _PRECISION**2
            return self._try(value, _THOROUGH_SHARE if should_pass else _QUICK_SHARE)
        if (passing := self._first_pass) is None:
            return False
        if self._cases_when_tried.get(passing) != len(self.cases):
            return self._try(passing, _THOROUGH_SHARE)
        beyond = (self.scale.rounded(passing * factor) for factor in _BEYOND if self.scale.whole)
        # A value near one that passed is taken to be like it.
        untried = (v for v in beyond if not any(v / 1.3 < w < v * 1.3 for w in self._points))
        with contextlib.suppress(LimitError):
            return any(self._try(each, _BEYOND_SHARE) for each in untried)
        return False

    def run(self) -> None:
        """Called again, it brings in the cases on which other learners have failed since."""
        while self._step():
            pass

    def shrink(self) -> None:
        """Only the last counterexample is shown, and one with a proposal is small already."""
        if self._bound and "proposal" not in (self._results[self._bound].counterexample or {}):
            self._try(self._bound, _THOROUGH_SHARE, shrink=True)

    def need(self) -> Need:
        bound, passing, crossing = self._bound, self._first_pass, self._crossing()
        estimate = passing
        if bound is not None and passing is not None and crossing and crossing > bound:
            # A pass just beyond the bound may only mean that the budget could not confirm.
            estimate = min(crossing, _MAX_OVERSHOOT * passing)
            estimate = math.ceil(estimate) if self.scale.whole else self.scale.rounded(estimate)
        found = self._results[bound] if bound is not None else None
        faults = [each.message for result in self._results.values() for each in result.misbehaviour]
        troubles = [f"the learner misbehaved: {each}" for each in faults]
        if estimate is None:
            troubles += filter(None, (each.inconclusive for each in self._results.values()))
        return Need(
            learner=self.learner,
            bound=bound,
            estimate=estimate,
            counterexample=found.counterexample if found else None,
            scenario=(*found.finding.scenario, f"There, {found.failure}.")
            if found and found.finding
            else (),
            settings=found.settings if found else {},
            curve=tuple(self._points[value] for value in sorted(self._points)),
            trouble=next(iter(troubles), None),
        )
