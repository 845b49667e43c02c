"""The least size, or the smallest limit, at which a learner keeps its promise.

Every value is an audit, but the audits are not separate: each starts from the worst cases of all
the earlier ones. Values are tried from the side where the promise fails, since a violation ends
an audit early, and a pass takes its whole budget.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pqverify.engine.errors import LimitError
from pqverify.engine.results import AuditResult
from pqverify.measuring.results import CurvePoint, Need, Outcome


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
# The share of the budget for an audit near the answer, and for one far from it.
_NEAR_SHARE, _FAR_SHARE = 1 / 7, 1 / 40
_CARRIED = 4

Audit = Callable[[float, int, list[dict[str, Any]]], AuditResult]
"""Audits at a value, with a budget, starting from some saved cases."""


def _point(value: float, result: AuditResult) -> CurvePoint:
    outcomes: dict[int, Outcome] = {1: "violated", 3: "broken", 4: "inconclusive"}
    outcome, calls = (
        outcomes.get(result.exit_code, "passed"),
        sum(vars(result.learner_calls).values()),
    )
    if not (worst := result.finding or result.worst) or not worst.runs:
        return CurvePoint(value, outcome, calls)
    rate = worst.failures / worst.runs if worst.mean is None else worst.mean
    rate = rate if worst.weighted is None else worst.weighted
    return CurvePoint(value, outcome, calls, rate, worst.limit)


@dataclass
class NeedSearch:
    """`cases` holds the saved counterexamples so far, the last found last. Learners share it."""

    scale: Scale
    audit: Audit
    budget: int
    cases: list[dict[str, Any]]
    _results: dict[float, AuditResult] = field(default_factory=dict)
    _points: dict[float, CurvePoint] = field(default_factory=dict)
    _known_cases: dict[float, int] = field(default_factory=dict)
    _audits: int = 0
    _spent: int = 0

    def _values(self, *outcomes: Outcome) -> list[float]:
        return sorted(value for value, point in self._points.items() if point.outcome in outcomes)

    @property
    def _bound(self) -> float | None:
        return max(self._values("violated"), default=None)

    @property
    def _first_pass(self) -> float | None:
        return next(
            (v for v in self._values("passed", "inconclusive") if v > (self._bound or 0)), None
        )

    def _try(self, value: float, share: float) -> bool:
        """False if the budget or the number of audits is used up."""
        calls = min(math.ceil(share * self.budget), self.budget - self._spent)
        if self._audits == MAX_AUDITS or 4 * calls < share * self.budget:
            return False
        self._audits += 1
        result = self.audit(value, calls, self.cases[: -_CARRIED - 1 : -1])
        if result.ending == "interrupted":
            raise KeyboardInterrupt
        point, earlier = _point(value, result), self._points.get(value)
        self._spent += point.calls
        if result.counterexample and result.counterexample not in self.cases:
            self.cases.append(result.counterexample)
        self._known_cases[value] = len(self.cases)
        self._results[value] = result
        calls = point.calls + (earlier.calls if earlier else 0)
        self._points[value] = dataclasses.replace(point, calls=calls)
        return True

    def _crossing(self) -> float | None:
        """Where the worst rate would meet its limit, by the line through the last violations."""
        known = [self._points[v] for v in self._values("violated")]
        excess = [(p.value, math.log(p.rate / p.limit)) for p in known if p.rate and p.limit]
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

    def _next(self) -> tuple[float, float] | None:
        """A value, and the share of the budget for it."""
        scale, bound, passing = self.scale, self._bound, self._first_pass
        if bound is None and passing is not None:
            lower = scale.rounded(passing / _MAX_STRIDE ** (1 if scale.whole else 2))
            return None if lower in self._points else (lower, _FAR_SHARE)
        if bound is None:  # It crashed on every value so far, as it may with very few rows.
            value = scale.rounded(
                max(self._points, default=scale.first / _MAX_STRIDE) * _MAX_STRIDE
            )
            return None if value in self._points else (value, _FAR_SHARE)
        crossing = self._crossing()
        ceiling = passing or max(bound, *self._points) * _MAX_STRIDE
        aim = bound + 0.8 * (crossing - bound) if crossing and crossing < ceiling else math.inf
        farthest = math.sqrt(bound * ceiling) if passing else ceiling
        nearest = max(bound * _PRECISION, bound + scale.whole)
        value = scale.rounded(max(nearest, aim if aim < math.inf else farthest))
        if value in self._points or (passing and value * math.sqrt(_PRECISION) >= passing):
            is_stale = passing and self._known_cases[passing] < len(self.cases)
            return (passing, _NEAR_SHARE) if passing and is_stale else None
        return value, _NEAR_SHARE if value < 2 * bound else _FAR_SHARE

    def run(self) -> None:
        """Called again, it brings in the cases on which other learners have failed since."""
        while True:
            while (step := self._next()) and self._try(*step):
                pass
            bound, passing = self._bound, self._first_pass
            for value in {
                self.scale.rounded(passing * factor)
                for factor in _BEYOND
                if passing and self.scale.whole
            }:
                if value not in self._points:
                    try:
                        self._try(value, _FAR_SHARE / 4)
                    except LimitError:
                        break
            if self._bound == bound:
                return

    def need(self, learner: str) -> Need:
        bound, passing, crossing = self._bound, self._first_pass, self._crossing()
        estimate = passing
        if bound is not None and passing is not None and crossing and crossing > bound:
            # A pass just beyond the bound may only mean that the budget could not confirm.
            reach = next((v for v in self._values("passed") if v > 1.2 * bound), math.inf)
            estimate = min(
                max(crossing, passing if self.scale.whole else bound), reach, 2 * passing
            )
            estimate = math.ceil(estimate) if self.scale.whole else self.scale.rounded(estimate)
        found = self._results[bound] if bound is not None else None
        faults = [each.message for result in self._results.values() for each in result.misbehaviour]
        return Need(
            learner=learner,
            bound=bound,
            estimate=estimate,
            counterexample=found.counterexample if found else None,
            scenario=(*found.finding.scenario, f"There, {found.failure}.")
            if found and found.finding
            else (),
            settings=found.settings if found else {},
            curve=tuple(self._points[value] for value in sorted(self._points)),
            trouble=f"the learner misbehaved: {faults[0]}" if faults else None,
        )
