"""A scenario that has failed: the evidence against it, and how many more runs it deserves."""

import math
from collections import Counter
from dataclasses import dataclass, field

from pqverify.auditing.arena import Case, Run
from pqverify.engine.sequential import Tally


@dataclass(eq=False)
class Suspect:
    """`seen` counts every run and only steers. `evidence` counts those after its admission."""

    case: Case
    number: int
    allowed: float
    seen: Tally = field(default_factory=Tally)
    evidence: Tally = field(default_factory=Tally)
    level: float | None = None
    clauses: Counter[str] = field(default_factory=Counter)
    planned: set[str] = field(default_factory=set)
    issued: int = 0
    pace: float = 0.0
    suspicion: float = 0.0

    def record(self, run: Run, as_evidence: bool) -> None:
        """A run that crashed or hung is a non-failure. Dropping it would bias the test."""
        failed = int(run.clause is not None)
        self.seen = self.seen.plus(failed)
        self.suspicion = self.seen.log_wealth(self.allowed)
        if as_evidence:
            self.evidence = self.evidence.plus(failed)
        if run.clause:
            self.clauses[run.clause] += 1

    @property
    def clause(self) -> str:
        return self.clauses.most_common(1)[0][0]

    @property
    def confirmed(self) -> bool:
        return self.level is not None and self.evidence.refutes(self.allowed, self.level)

    def runs_to_go(self, level: float) -> float:
        """About how many more runs confirm it, on a hopeful estimate of its failure rate."""
        rate = (self.seen.failures + math.sqrt(self.seen.failures) / 2) / (self.seen.runs + 1)
        rate = min(rate, 0.99)
        if rate <= self.allowed * 1.01:
            return math.inf
        growth = rate * math.log(rate / self.allowed)
        growth += (1 - rate) * math.log((1 - rate) / (1 - self.allowed))
        missing = -math.log(self.level or level) - self.evidence.log_wealth(self.allowed)
        return max(1.0, missing / growth)
