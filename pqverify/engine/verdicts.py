"""The results of checking claims, exactly as they are saved."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from pqverify.engine.displaying import Displayed

RESULT_FORMAT = 2

SlipKind: TypeAlias = Literal["false-statement", "proof-gap", "typo", "unstated-assumption"]


class Verdict(StrEnum):
    """Listed from the weakest to the strongest."""

    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"
    CITED = "cited"
    HELD = "held"
    PROVED = "proved"


@dataclass(frozen=True)
class Witness:
    """One case, and what was seen on it. Exact numbers are written as text."""

    case: dict[str, Any]
    finding: str


@dataclass(frozen=True)
class Evidence:
    """What one search found. `witness` refutes; `doubt` says why a pass would mean nothing."""

    method: str
    cases: int
    witness: Witness | None = None
    doubt: str | None = None
    slack: float | None = None
    tightest: Witness | None = None
    proves: bool = False
    note: str | None = None


@dataclass(frozen=True)
class MutantResult:
    name: str
    refuted: bool
    witness: Witness | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClaimResult:
    id: str
    subject: str
    source: str
    statement: str
    rests_on: tuple[str, ...]
    verdict: Verdict
    method: str
    cases: int
    slack: float | None = None
    tightest: Witness | None = None
    witness: Witness | None = None
    reason: str | None = None
    caveat: str | None = None
    mutants: tuple[MutantResult, ...] = ()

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
