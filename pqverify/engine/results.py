"""The results of checks and audits, exactly as they are saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import metadata
from platform import python_version
from typing import Any, Literal, TypeAlias

VIEWS: dict[str, Callable[[Any], Any]] = {"text": repr, "html": lambda result: None}
"""How results are shown. The engine cannot import `reporting`, so `commands` fills this in."""


class Displayed:
    def __str__(self) -> str:
        return str(VIEWS["text"](self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> Any:
        return VIEWS["html"](self)


RESULT_FORMAT = 2
COMBINED_METHOD = "the weakest verdict of"

SlipKind: TypeAlias = Literal[
    "false-statement", "proof-gap", "edge-case", "typo", "unstated-assumption"
]


class Verdict(StrEnum):
    """Listed from the weakest to the strongest."""

    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"
    CITED = "cited"
    HELD = "held"
    PROVED = "proved"


@dataclass(frozen=True)
class Witness:
    """One case, and what was seen on it. Exact numbers are written as text.

    `counterexample` is the case in the form from which `replay` can run it again.
    """

    case: dict[str, Any]
    finding: str
    counterexample: dict[str, Any] | None = None


@dataclass(frozen=True)
class ProofStep:
    """A statement that was closed under `premises`, and the lines of the argument for it."""

    statement: str
    method: str
    premises: tuple[str, ...] = ()
    argument: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProofResult:
    """A proof that closed. Unless it is `whole`, what it `covers` is only a part of the claim.

    It is `direct` if its steps are the claim's own function, run on symbols. Otherwise they were
    checked, but the argument from them to the claim was not.
    """

    covers: str
    whole: bool
    steps: tuple[ProofStep, ...]
    direct: bool = False


@dataclass(frozen=True)
class Evidence:
    """What one search found. `witness` refutes; `doubt` says why a pass would mean nothing.

    `closest` has the choices behind the witness, or else the case with the least relative slack.
    """

    method: str
    cases: int
    witness: Witness | None = None
    doubt: str | None = None
    slack: float | None = None
    tightest: Witness | None = None
    proves: bool = False
    note: str | None = None
    proof: ProofResult | None = None
    closest: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class MutantResult:
    name: str
    refuted: bool
    witness: Witness | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClaimResult:
    """What a check found out about one claim.

    Attributes
    ----------
    id, source, statement, rests_on, guards, caveat
        As they were given to `claim`.
    subject
        The part of the papers that it belongs to, or the name of your file.
    verdict, method, cases
        The verdict, how it was reached, and the number of cases that met the premises.
    slack, tightest
        How near the claim came to breaking, and on which case.
    witness
        The case that refutes it, if any.
    reason
        Why it is inconclusive or cited, or why its proof did not count.
    mutants
        For each mutant that was run, its `name`, whether it was `refuted`, and its `witness`.
    proof
        The proof that closed, if any.
    """

    id: str
    subject: str
    source: str
    statement: str
    rests_on: tuple[str, ...]
    guards: tuple[str, ...] = ()
    verdict: Verdict
    method: str
    cases: int
    slack: float | None = None
    tightest: Witness | None = None
    witness: Witness | None = None
    reason: str | None = None
    caveat: str | None = None
    mutants: tuple[MutantResult, ...] = ()
    proof: ProofResult | None = None

    @property
    def own_mutants(self) -> tuple[MutantResult, ...]:
        """Empty for a combined claim, whose `mutants` only repeat those of its parts."""
        return () if self.method.startswith(COMBINED_METHOD) else self.mutants

    @property
    def surviving_mutants(self) -> list[MutantResult]:
        return [mutant for mutant in self.mutants if not mutant.refuted]


@dataclass(frozen=True, kw_only=True)
class Remark:
    """A slip in a paper, beside the claim `of` that states it correctly."""

    id: str
    of: str
    kind: SlipKind
    source: str
    printed: str
    repair: str
    consequence: str
    gist: str = ""


@dataclass(frozen=True, kw_only=True)
class ErratumResult(Remark):
    refuted: bool
    witness: Witness | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class CheckResult(Displayed):
    """The verdicts of one `pqverify check`."""

    format: int = RESULT_FORMAT
    kind: Literal["check"] = "check"
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str] = field(default_factory=dict)
    claims: tuple[ClaimResult, ...]
    errata: tuple[ErratumResult, ...]
    remarks: tuple[Remark, ...] = ()
    interrupted: bool = False

    def counterexample_of(self, id: str | None) -> dict[str, Any] | None:
        found: list[ClaimResult | ErratumResult] = [*self.claims, *self.errata]
        return next(
            (each.witness.counterexample for each in found if each.id == id and each.witness), None
        )

    @property
    def exit_code(self) -> int:
        verdicts = {claim.verdict for claim in self.claims}
        if self.interrupted:
            return 130
        if (
            Verdict.REFUTED in verdicts
            or any(claim.surviving_mutants for claim in self.claims)
            or not all(erratum.refuted for erratum in self.errata)
        ):
            return 1
        return 4 if Verdict.INCONCLUSIVE in verdicts else 0


Ending: TypeAlias = Literal["violation", "budget", "cleared", "time", "faults", "interrupted"]


class AuditVerdict(StrEnum):
    """An audit is `broken` if the learner misbehaved, and no violation was found."""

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
    """Fresh runs on one fixed case. Each bound fails with probability at most `level`.

    The bounds, and the `limit` that was promised, are on the failure rate or, if there is a `mean`
    loss, on its expectation. If unlucky samples were made common, `weighted` is the rate or the
    mean once each run is weighted back, and there is no upper bound. `loss` is the median over the
    runs that failed, where a run fails by having too large a loss. In the `undecided` runs the loss
    was over its limit, but chance or rounding could not be ruled out. Where no failure is allowed,
    `seed` is that of a run that failed.
    """

    scenario: tuple[str, ...]
    runs: int
    failures: int
    level: float
    lower_bound: float | None = None
    upper_bound: float | None = None
    mean: float | None = None
    limit: float | None = None
    weighted: float | None = None
    loss: float | None = None
    undecided: int = 0
    seed: str | None = None

    @property
    def count(self) -> str:
        if self.weighted is not None:
            failed = f"it failed {self.failures} of" if self.mean is None else "it had"
            return (
                f"{failed} {self.runs} fresh runs on unlucky samples, which weighted back gives a "
                f"{'rate' if self.mean is None else 'mean loss'} of {self.weighted:.3g}"
            )
        if self.seed and self.runs == 1:  # It may be the one failure among many runs.
            return "it failed in a run"
        if self.mean is None:
            perhaps = f", and perhaps {self.undecided} more" * bool(self.undecided)
            return f"it failed {self.failures} of {self.runs} fresh runs{perhaps}"
        return f"its mean loss in {self.runs} fresh runs was {self.mean:.4g}"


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
    `losses` has the largest that any run had under each clause, and `unchecked` what is left open.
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
    losses: dict[str, float] = field(default_factory=dict)
    unchecked: tuple[str, ...] = ()

    @property
    def saved_case(self) -> dict[str, Any] | None:
        """What `replay` needs. A crash, or a failure where none is allowed, has its run's seed."""
        if self.counterexample:
            seed = {"seed": self.finding.seed} if self.finding and self.finding.seed else {}
            return {"settings": self.settings, "counterexample": self.counterexample, **seed}
        for fault in self.misbehaviour:
            return {"settings": self.settings, "counterexample": fault.input, "seed": fault.seed}
        return None

    @property
    def exit_code(self) -> int:
        if self.ending == "interrupted":
            return 130
        if self.verdict == AuditVerdict.VIOLATED:
            return 1
        if self.verdict == AuditVerdict.BROKEN:
            return 3
        return 4 if self.inconclusive else 0


def versions() -> dict[str, str]:
    """Those of Python and of the libraries that can change a result, in this process."""
    libraries = ("pqverify", "hypothesis", "numpy", "scipy", "sympy", "scikit-learn", "z3-solver")
    return {"python": python_version()} | {name: metadata.version(name) for name in libraries}
