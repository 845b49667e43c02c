"""Cases that have failed, the evidence against each, and which to try to confirm next."""

import functools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from pqverify.engine.arrays import Floats
from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Case, Guarantee, Run
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted
from pqverify.engine.sequential import Scores, Tally, candidate_share

# The odds of failing, as a multiple of the odds allowed, that a candidate may have; and how likely
# each is at first. The candidates soon outweigh this. It was set by `benchmarks.auditor`.
_ODDS_RATIOS = np.array([0.2, 0.8, 1.25, 1.7, 2.8, 5, 12, 40, 2000])
_FIRST_BELIEF = np.array([1, 1.5, 0.5, 0.7, 1, 1, 1, 1.5, 3]) / 11.2
_FIRST_BELIEF_WEIGHT = 2.0
_MAX_RANKED, _MANY_FAILURES = 256, 30


class Candidate:
    """`seen` counts every run after the one that drew attention to the case, and only steers.

    `evidence` counts the fresh runs that were made to confirm it, once it had its `level`.
    `doubts` counts the same runs, but with each undecided one as a failure. `admission` is its
    place among the candidates that a search has admitted to confirmation, or 0 before that.
    """

    def __init__(self, case: Case, bound: Bound, guarantee: Guarantee, name: str = "") -> None:
        self.name, self.admission = name, 0
        self.case, self.bound, self.allowed = case, bound, bound.allowed + guarantee.allowance
        self.seen, self.evidence, self.doubts = (Tally(self.allowed) for _ in range(3))
        self.level: float | None = None
        self.seed: str | None = None
        self.clauses: Counter[str] = Counter()
        self.calls, self.failures, self.undecided, self.trials_a_run = 0, 0, 0, 1
        self.failing_losses: list[float] = []

    def scores_of(self, run: Run) -> Scores:
        """A run that crashed or hung counts as passed. Dropping it would bias the test."""
        if run.bound not in (None, self.bound):
            raise InputError("the bound of a trial must depend on its case alone, not on `rng`")
        self.trials_a_run = max(self.trials_a_run, sum(count for _, count in run.scores))
        if run.clause:
            self.clauses[run.clause] += 1
        return run.scores if run.bound else ((0.0, self.trials_a_run),)

    def record(self, run: Run, as_evidence: bool) -> None:
        """A run that a premise set aside counts for nothing."""
        if not run.scores:
            return
        self.seed = self.seed or run.seed
        self.seen.add(scores := self.scores_of(run))
        if as_evidence:
            self.calls += 1
            self.evidence.add(scores)
            self.failures += sum(count for score, count in scores if score)
            self.undecided += run.undecided
            self.doubts.add(((run.ratio or 1.0, 1),) if run.undecided else scores)
            if run.failing_loss is not None:
                self.failing_losses.append(run.failing_loss)

    @property
    def share(self) -> float | None:
        """Its share of the search's alpha."""
        return candidate_share(self.admission) if self.admission else None

    @property
    def is_tilted(self) -> bool:
        """Its scores then leave out all failures outside its proposal, and bound nothing above."""
        return isinstance(self.case, Tilted)

    @property
    def confirmed(self) -> bool:
        return self.level is not None and self.evidence.refutes(self.level)

    @property
    def calls_to_confirm(self) -> float:
        """About how many more it takes, if it goes on failing as it has."""
        return self.evidence.trials_to_refute(self.level or 1) / self.trials_a_run

    @property
    def precision(self) -> float:
        """How many failures and passes one score is worth. Scores that vary little say more."""
        seen, allowed = self.seen, min(self.allowed, 0.99)
        if self.bound.within is None:
            return 1.0
        spread = seen.squares - seen.total * seen.mean + 2 * max(seen.mean, allowed) ** 2 / 4
        variance = min(spread / (seen.trials + 1), 1 / 4)
        return max(1.0, allowed * (1 - allowed) / (variance + 1e-12))

    @property
    def excess(self) -> float:
        """How far over its bound it seems, in standard errors."""
        variance = max(self.allowed * (1 - self.allowed), 1e-12) / self.precision
        return (self.seen.mean - self.allowed) * math.sqrt(self.seen.trials / variance)


class Prospect(NamedTuple):
    """`speed` is the share of its confirmation that one more run is expected to make.

    It is `likely` if it may well be far over its bound, or is almost surely over it.
    """

    candidate: Candidate
    speed: float
    likely: bool


@functools.lru_cache(1024)
def _grid(allowed: float) -> tuple[Floats, Floats]:
    """For each rate: the logs of its chances to fail and to pass, and its evidence a trial."""
    allowed = min(max(allowed, 1e-12), 0.999)
    odds = allowed / (1 - allowed) * _ODDS_RATIOS
    rates = odds / (1 + odds)
    rates[-1] = max(0.99, rates[-1])
    logs = np.log([rates, 1 - rates])
    growth = rates * (logs[0] - math.log(allowed)) + (1 - rates) * (logs[1] - math.log1p(-allowed))
    return logs, growth * (rates > allowed)


class Ranking:
    """Which candidate is likely to be confirmed soonest. This steers, and is never evidence.

    Each one's failure rate has a posterior on a small grid. The prior is learned from all of them
    together: a learner whose earlier candidates all came to little will have more like them.
    """

    def __init__(self) -> None:
        self._prior = _FIRST_BELIEF
        self._rows: dict[Candidate, int] = {}
        # For each candidate: its likelihoods, its evidence a run, and the evidence that it lacks.
        self._table = np.empty((0, 3, len(_ODDS_RATIOS)))

    def update(self, candidate: Candidate) -> None:
        if (row := self._rows.setdefault(candidate, len(self._rows))) == len(self._table):
            self._table = np.concatenate([self._table, np.empty((1, *self._table.shape[1:]))])
        (logs, growth), seen, precision = (
            _grid(candidate.allowed),
            candidate.seen,
            candidate.precision,
        )
        fit = precision * (seen.total * logs[0] + (seen.trials - seen.total) * logs[1])
        most = np.maximum(logs[0] - math.log(max(candidate.allowed, 1e-12)), 0)
        if seen.trials and (candidate.bound.within or seen.total >= _MANY_FAILURES):
            # It is now known more finely than the grid, whose next step would flatter it.
            most = np.minimum(most, max(0, candidate.excess + 2) ** 2 / (2 * seen.trials))
        self._table[row, 0] = np.exp(fit - fit.max())
        self._table[row, 1] = np.minimum(growth * precision, most) * candidate.trials_a_run
        level = candidate.level
        self._table[row, 2] = -math.log(level) - candidate.evidence.log_wealth if level else np.nan

    def best(self, next_level: float, calls_left: int) -> Prospect:
        """`next_level` is the one that a candidate would get if it were admitted now."""
        likelihoods, growths, missing = self._table.transpose(1, 0, 2)
        posteriors = likelihoods * self._prior
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        beliefs = _FIRST_BELIEF_WEIGHT * _FIRST_BELIEF + posteriors.sum(axis=0)
        self._prior = beliefs / beliefs.sum()
        missing = np.where(np.isnan(missing), 2 - math.log(next_level), missing)
        speeds = np.minimum(growths / np.maximum(missing, 0.5), 50)
        expected = (posteriors * speeds * (speeds * calls_left > 0.7)).sum(axis=1)
        candidates, row = list(self._rows), int(expected.argmax())
        if len(expected) > _MAX_RANKED:
            kept = np.argsort(-expected, kind="stable")[: _MAX_RANKED // 2]
            self._rows = {candidates[old]: new for new, old in enumerate(kept)}
            self._table = self._table[kept]
        far_over, over = (posteriors[row, ratio < _ODDS_RATIOS].sum() for ratio in (2, 1))
        return Prospect(candidates[row], expected[row], far_over >= 0.25 or over >= 0.85)
