"""A scenario that has failed, and the evidence against it."""

import math
from collections import Counter
from dataclasses import dataclass, field

from pqverify.auditing.arena import Case, Run
from pqverify.engine.sequential import Tally, runs_to_confirm


@dataclass(eq=False)
class Suspect:
    """`seen` counts every run and only steers. `evidence` counts those after its admission,
    when it was given its `level`.
    """

    case: Case
    allowed: float
    level: float | None = None
    seen: Tally = field(default_factory=Tally)
    evidence: Tally = field(default_factory=Tally)
    doubts: Tally = field(default_factory=Tally)
    share: float | None = None
    clauses: Counter[str] = field(default_factory=Counter)
    log_wealth: float = 0.0

    def record(self, run: Run, as_evidence: bool) -> None:
        """A run that crashed or hung is a non-failure. Dropping it would bias the test."""
        failed = int(run.clause is not None)
        self.seen = self.seen.plus(failed)
        if as_evidence:
            self.evidence = self.evidence.plus(failed)
            self.doubts = self.doubts.plus(int(failed or run.undecided))
            self.log_wealth = self.evidence.log_wealth(self.allowed)
        if run.clause:
            self.clauses[run.clause] += 1

    @property
    def clause(self) -> str:
        return self.clauses.most_common(1)[0][0]

    @property
    def confirmed(self) -> bool:
        return self.level is not None and self.log_wealth >= -math.log(self.level)

    @property
    def runs_needed(self) -> float:
        """About how many more runs would confirm it, if it goes on failing as it has."""
        rate = self.evidence.failures / max(1, self.evidence.runs)
        return runs_to_confirm(rate, self.allowed, -math.log(self.level or 1) - self.log_wealth)

    def doubt(self, calls: int) -> str:
        if self.doubts.failures > 2 * self.evidence.failures:
            return (
                f"in {self.doubts.failures} of {self.doubts.runs} fresh runs its loss was over the "
                "limit, but by too little to rule out chance"
            )
        needed = self.runs_needed
        advice = f"; a budget of about {2 * (calls + needed):,} would settle it" * (
            needed < math.inf
        )
        return f"it failed {self.evidence.failures} of {self.evidence.runs} fresh runs{advice}"

    @property
    def suspicion(self) -> float:
        return self.seen.log_wealth(self.allowed)
