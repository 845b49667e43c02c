"""The record of a subject's crashes, hangs and malformed answers in one audit."""

import math
from collections import Counter
from dataclasses import dataclass, field

from pqverify.engine.guarantee import Case, Run
from pqverify.engine.guard import Fault
from pqverify.engine.proposals import Tilted, untilted

# What one fault costs in runs: a hang takes the whole time limit, and a crash a new process.
_FAULT_COSTS = {"timeout": 100, "memory": 60, "crash": 24}
_PATIENCE, _PATIENCE_UNTIL_A_SUCCESS, _MIN_FAULT_COST = 1200, 500, 10


def cost_of(run: Run) -> int:
    return _FAULT_COSTS.get(run.fault.kind, 1) if run.fault else 1


@dataclass
class Faults:
    """The ways in which the subject misbehaved, and whether it is too broken to go on with."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[Case, Fault]] = field(default_factory=dict)
    _lost: int = 0
    _unbroken_cost: float = 0

    def record(self, case: Case, run: Run) -> None:
        if run.fault is None:
            self._unbroken_cost = -math.inf if run.scores else self._unbroken_cost
            return
        self.counts[run.fault.kind] += 1
        case = case if isinstance(case, Tilted) and case.events else untilted(case)
        # An input that needs no bad luck is the better example.
        known = self.examples.setdefault(run.fault.kind, (case, run.fault))[0]
        if isinstance(known, Tilted) and not isinstance(case, Tilted):
            self.examples[run.fault.kind] = (case, run.fault)
        self._lost += _FAULT_COSTS.get(run.fault.kind, 0)
        self._unbroken_cost += max(_MIN_FAULT_COST, cost_of(run))

    @property
    def too_many(self) -> bool:
        return self._lost >= _PATIENCE or self._unbroken_cost >= _PATIENCE_UNTIL_A_SUCCESS
