"""The result of an audit, exactly as it is saved."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from pqverify.engine.displaying import Displayed
from pqverify.engine.verdicts import RESULT_FORMAT

Ending: TypeAlias = Literal["violation", "budget", "cleared", "time", "faults", "interrupted"]


class AuditVerdict(StrEnum):
    VIOLATED = "violated"
    BROKEN = "broken"
    NO_VIOLATION_FOUND = "no-violation-found"


@dataclass(frozen=True)
class LearnerCalls:
    search: int = 0
    confirm: int = 0
    shrink: int = 0


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Fresh runs on one fixed scenario. Each bound fails with probability at most `level`."""

    scenario: tuple[str, ...]
    runs: int
    failures: int
    level: float
    lower_bound: float | None = None
    upper_bound: float | None = None


@dataclass(frozen=True, kw_only=True)
class Misbehaviour:
    """One way in which the learner crashed, hung or broke the protocol, on a small input."""

    kind: str
    message: str
    traceback: str
    runs: int
    scenario: tuple[str, ...]
    input: dict[str, Any]
    seed: str | None = None


@dataclass(frozen=True)
class SweepPoint:
    train_size: int
    test_size: int | None
    verdict: AuditVerdict
    clause: str | None
    inconclusive: str | None


@dataclass(frozen=True, kw_only=True)
class AuditResult(Displayed):
    """What one `pqverify audit` or `pqverify replay` found.

    `finding` is the evidence for a violation, and `exhibit` what one failing run answered.
    Without one, `tried` counts the runs by adversary, `worst` bounds the failure rate of the
    worst scenario seen, and `suspects` are those that failed often but were not confirmed.
    """

    format: int = RESULT_FORMAT
    kind: Literal["audit"] = "audit"
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str] = field(default_factory=dict)
    learner: str
    promise: str
    verdict: AuditVerdict
    clause: str | None = None
    learner_calls: LearnerCalls
    speculative: int = 0
    ending: Ending
    inconclusive: str | None = None
    replayed: bool = False
    counterexample: dict[str, Any] | None = None
    failure: str | None = None
    finding: Measurement | None = None
    exhibit: dict[str, Any] | None = None
    misbehaviour: tuple[Misbehaviour, ...] = ()
    scenarios: int = 0
    tried: dict[str, int] = field(default_factory=dict)
    nearest: float | None = None
    worst: Measurement | None = None
    suspects: tuple[Measurement, ...] = ()
    sweep: tuple[SweepPoint, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def saved_case(self) -> dict[str, Any]:
        """What `replay` needs. A crash comes with the seed of the run that had it."""
        if self.counterexample:
            return {"settings": self.settings, "counterexample": self.counterexample}
        fault = self.misbehaviour[0]
        return {"settings": self.settings, "counterexample": fault.input, "seed": fault.seed}

    @property
    def exit_code(self) -> int:
        if self.ending == "interrupted":
            return 130
        if self.verdict == AuditVerdict.VIOLATED:
            return 1
        if self.verdict == AuditVerdict.BROKEN:
            return 3
        return 4 if self.inconclusive else 0
