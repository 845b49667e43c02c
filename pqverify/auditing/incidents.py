"""The ways in which the learner misbehaved, and when it is too broken to go on with."""

from collections import Counter
from dataclasses import dataclass, field

from pqverify.auditing.arena import Case, Fault, Run

# What one fault costs, where a hang costs the whole time limit and a crash a new process.
_COSTS = {"timeout": 100, "memory": 60, "crash": 12}
_PATIENCE, _PATIENCE_UNTIL_A_SUCCESS, _LEAST_COST = 1200, 500, 10


def cost_of(run: Run) -> int:
    """In runs, roughly."""
    return _COSTS.get(run.fault.kind, 1) if run.fault else 1


@dataclass
class Incidents:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[Case, Fault]] = field(default_factory=dict)
    _lost: int = 0
    _unbroken_cost: float = 0

    def record(self, case: Case, run: Run) -> None:
        if run.fault is None:
            self._unbroken_cost = -float("inf")
            return
        self.counts[run.fault.kind] += 1
        self.examples.setdefault(run.fault.kind, (case, run.fault))
        self._lost += _COSTS.get(run.fault.kind, 0)
        self._unbroken_cost += max(_LEAST_COST, cost_of(run))

    @property
    def too_many(self) -> bool:
        return self._lost >= _PATIENCE or self._unbroken_cost >= _PATIENCE_UNTIL_A_SUCCESS
