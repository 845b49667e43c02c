"""The result of `measure`, exactly as it is saved."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from pqverify.engine.results import RESULT_FORMAT, Displayed

CurveOutcome: TypeAlias = Literal["violated", "passed", "inconclusive", "broken"]


@dataclass(frozen=True)
class CurvePoint:
    """One value that was tried.

    `rate` estimates the failure rate, or the expected loss, of the worst case found there, and
    `limit` is what the promise allows.
    """

    value: float
    outcome: CurveOutcome
    calls: int
    rate: float | None = None
    limit: float | None = None


@dataclass(frozen=True, kw_only=True)
class Need:
    """What one learner needs, or the best constant of one claim.

    Attributes
    ----------
    bound
        The largest value at which a violation was confirmed or, for a constant, the refuted value
        nearest to the truth. None if there was none.
    estimate
        The best guess at the true value. None if the promise failed at every value tried.
    counterexample, scenario, settings
        The case that was confirmed at `bound`, as data and in words, and the options to replay it.
    curve
        Each value tried, in increasing order.
    at
        The point of the grid that this is for.
    theory
        What the user's formula gives there.
    upper_bound
        On fixed scenarios, the failure rate is at most this, with 95% confidence.
    closed_form, proved
        A simple expression for a constant that was not refuted, and whether it was then proved.
    """

    learner: str
    bound: float | None
    estimate: float | None
    counterexample: dict[str, Any] | None = None
    scenario: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    curve: tuple[CurvePoint, ...] = ()
    at: dict[str, float] = field(default_factory=dict)
    theory: float | None = None
    upper_bound: float | None = None
    closed_form: str | None = None
    proved: bool = False
    trouble: str | None = None

    @property
    def calls(self) -> int:
        return sum(point.calls for point in self.curve)


@dataclass(frozen=True, kw_only=True)
class MeasureResult(Displayed):
    """What one `pqverify measure` found. Every `bound` holds, except with probability alpha.

    On a grid, `exponents` has for each learner, and for the theory, the power of the grid's option
    that the estimates follow best.
    """

    format: int = RESULT_FORMAT
    kind: Literal["measure"] = "measure"
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str] = field(default_factory=dict)
    find: str
    promise: str
    measurements: tuple[Need, ...]
    exponents: dict[str, float] = field(default_factory=dict)
    interrupted: bool = False

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return 130
        unknown = [each for each in self.measurements if each.estimate is None]
        if any(each.bound is not None for each in unknown):
            return 1
        outcomes = {point.outcome for each in unknown for point in each.curve}
        return 3 if "broken" in outcomes else 4 if unknown else 0

    def counterexample_of(self, id: str | None) -> dict[str, Any] | None:
        """The witness against the tightest refuted constant of this claim."""
        return self.measurements[0].counterexample if self.settings.get("claim", "") == id else None

    def saved_case(self, learner: str) -> dict[str, Any] | None:
        """What `replay` needs: this learner's counterexample, or else the first."""
        found = [each for each in self.measurements if each.counterexample and each.settings]
        for each in sorted(found, key=lambda each: each.learner != learner):
            return {"settings": each.settings, "counterexample": each.counterexample}
        return None
