"""Looking for a simpler case that still fails. This is heuristic, and yields no evidence."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.drawing import StopSearch
from pqverify.engine.faults import Faults, cost_of
from pqverify.engine.guarantee import Case, Run
from pqverify.engine.proposals import Tilted
from pqverify.engine.runs import Runs, Task
from pqverify.engine.seeds import derive_rng
from pqverify.engine.tilting import refitted

# The log odds at which a simpler case is taken to fail as often as the original, or far less often.
_ACCEPT, _REJECT = 4.5, -1.9
# A simpler tilted case may take this many times the original's calls to confirm, or this many.
_SLOWER, _FEW_CALLS = 1.3, 24


class Shrinker:
    """Spends the calls that shrinking may make. `fails` and `hint` end it when those run out.

    `clause` is the one that the case must go on breaking, or None while a fault is being shrunk.
    """

    def __init__(self, runs: Runs, faults: Faults, budget: int) -> None:
        self._runs, self._faults, self._names = runs, faults, itertools.count()
        self._still_fails: Callable[[Case], bool] = bool
        self._cost, self._cap = 0, 0
        self.left, self.calls = budget, 0
        self.clause: str | None = None
        self.smallest: Case = None

    @property
    def spent(self) -> float:
        """The share of its calls that this shrinking has used."""
        return self._cost / max(1, self._cap)

    def fails(self, case: Case) -> bool:
        """Whether `case` fails as the original did. The last one that does is the result."""
        if failed := self._still_fails(case):
            self.smallest = case
        return failed

    def hint(self, case: Case) -> Any:
        """The hint of one search run."""
        return next(self._searched(case, 1)).hint

    def counted(self, task: Task, most: int, likely: int = 1) -> Iterator[Run]:
        for run in self._runs.repeated(task, min(most, self.left), likely):
            self.calls, self.left = self.calls + bool(run.scores), self.left - bool(run.scores)
            self._faults.record(task.case, run)
            yield run

    def _searched(self, case: Case, most: int, seed: str | None = None) -> Iterator[Run]:
        if self._cost >= self._cap:
            raise StopSearch
        task = Task(f"shrink/{next(self._names)}", case, "search", seed=seed)
        for run in self.counted(task, min(most, self._cap - self._cost)):
            self._cost += cost_of(run)
            yield run
            if not run.scores or self._cost >= self._cap:
                return

    def _shrink(self, case: Case, cap: int) -> None:
        self.smallest, self._cost, self._cap = case, 0, cap
        with contextlib.suppress(StopSearch):
            self._runs.guarantee.shrink(case, self)

    def shrink_violation(self, original: Candidate, cap: int) -> None:
        """Leaves in `smallest` a case that seems to fail about as often as the original."""
        self.clause = original.clauses.most_common(1)[0][0]
        if original.is_tilted:
            self._shrink_tilted(original, cap)
            return
        mean, allowed = original.evidence.mean, original.allowed
        excess = (max(0.9 * mean, (allowed + mean) / 2) - allowed) / (1 - allowed)

        def log_odds(runs: Iterable[Run]) -> Iterator[float]:
            for run in runs:
                limit = allowed + (run.bound or original.bound).allowed - original.bound.allowed
                usual = min(limit + excess * (1 - limit), 1 - 1e-9)
                rare = min(max(limit, usual / 3), usual)
                up, down = math.log(usual / rare), math.log((1 - usual) / (1 - rare))
                counts = run.clause in (self.clause, None)
                steps = (n * (down + score * counts * (up - down)) for score, n in run.scores)
                yield original.precision * sum(steps)

        def still_fails(case: Case) -> bool:
            odds = itertools.accumulate(log_odds(self._searched(case, self._cap)))
            return next((each for each in odds if not _REJECT < each < _ACCEPT), 0) > 0

        self._still_fails = still_fails
        self._shrink(original.case, cap)

    def _shrink_tilted(self, original: Candidate, cap: int) -> None:
        """Each simpler case needs a proposal of its own, since its atoms are others."""
        guarantee, rng, simplest = self._runs.guarantee, derive_rng("shrink"), [original.case]

        def run(cases: Sequence[Tilted]) -> list[Run]:
            runs = [each for case in cases for each in self._searched(case, 1)]
            if len(runs) < len(cases):
                raise StopSearch
            return runs

        def still_fails(case: Case) -> bool:
            saved = guarantee.loaded(guarantee.saved(case))
            fit = refitted(run, saved, guarantee.allowance, rng, simplest[-1].events)
            if is_quick := fit.calls <= max(_SLOWER * original.calls, _FEW_CALLS):
                simplest.append(fit.case)
            return is_quick

        self._still_fails = still_fails
        self._shrink(original.case.case, cap)
        self.smallest = simplest[-1]

    def shrink_fault(self, kind: str, cap: int) -> None:
        """Replaces the example of this kind of fault with a smaller one, and the seed for it."""
        examples, guarantee = self._faults.examples, self._runs.guarantee
        if isinstance(examples[kind][0], Tilted):  # Its proposal is for these very atoms.
            return

        def still_fails(case: Case) -> bool:
            for seed in (examples[kind][1].seed, None):
                if (fault := next(self._searched(case, 1, seed)).fault) and fault.kind == kind:
                    examples[kind] = (case, fault)
                    return True
            return False

        self.clause, self._still_fails = None, still_fails
        self._shrink(examples[kind][0], cap)
        # A saved case may draw other samples from the same seed, so find one that suits it.
        saved, self._cap = guarantee.loaded(guarantee.saved(examples[kind][0])), self._cost + cap
        with contextlib.suppress(StopSearch):
            while not still_fails(saved):
                pass
