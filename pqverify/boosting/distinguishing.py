"""Sampling the two distributions at a node, and finding a bit that tells them apart.

Hybrid i takes its first i rows from the test side and the rest from training. The oracle accepts
hybrid 0 and rejects hybrid m, so at some hybrid a single row changes its verdict.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np

from pqverify.boosting.constants import BISECTION_TRIES, Constants
from pqverify.boosting.oracles import Distinguisher, TDSLearner, Tester, run_tester, tester_of
from pqverify.boosting.programs import Bit, Flow
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng

# So many of the tries at an accepted sample draw on the rows that the oracle trains on.
_POOL_TRIES = 2


@dataclass(frozen=True, eq=False)
class NodeSampler:
    """Samples the rows at `position` of the level being built, and makes every estimate there.

    The oracle trains on `pool`, whose rows have `labels`. `train` holds other training rows, so
    that a distinguisher gains nothing by remembering the rows that the oracle trained on. To run
    on exact probabilities, give the flows fractions and override the estimates.
    """

    learner: TDSLearner
    train_size: int
    test_size: int
    constants: Constants
    pool: Flow
    labels: Integers
    train: Flow
    test: Flow
    rng: Rng
    position: int = 1
    spent: Counter[str] = field(default_factory=Counter)

    def at(self, position: int) -> Self:
        return dataclasses.replace(self, position=position)

    @property
    def flows(self) -> set[Flow]:
        return {self.pool, self.train, self.test}

    @property
    def can_train(self) -> bool:
        return bool(self.pool.reach[self.position].any())

    def draw(self, side: Flow, size: int) -> Floats:
        return side.rows[self.indices(side, size)]

    def fit(self) -> Tester:
        """The oracle with a fresh training sample and fresh coins."""
        return self.fit_with_copies()[0]

    def fit_with_copies(self) -> tuple[Tester, Floats]:
        """A fresh `fit`, and a test sample that only repeats one of the rows that it trained on."""
        self.spent["fits"] += 1
        chosen, seed = self.indices(self.pool, self.train_size), int(self.rng.integers(2**63))
        X = self.pool.rows[chosen]
        copies = X[:1].repeat(self.test_size, axis=0)
        return tester_of(self.learner, X, self.labels[chosen], seed), copies

    def run(self, tester: Tester, sample: Floats) -> Classifier | None:
        self.spent["calls"] += 1
        return run_tester(tester, sample)

    def accepts(self, tester: Tester, sample: Floats) -> bool:
        return self.run(tester, sample) is not None

    def masses(self) -> tuple[Any, Any]:
        """The training and the test mass."""
        train, test = (side.reach[self.position].sum() for side in (self.train, self.test))
        return np.asarray(train).item(), np.asarray(test).item()

    def acceptance(self, side: Flow, bar: Any, share: Any = 1) -> tuple[Any, list[Classifier]]:
        """How often the oracle accepts samples of `side`, and a hypothesis from each fit that did.

        It stops, with an upper bound, once the rate is sure to fall short of `bar`. With a
        `share` below 1 the samples are diluted: each row is of `side` with that probability, and
        otherwise is a copy of one row that the oracle trained on.
        """
        runs = possible = self.constants.fits * self.constants.runs_a_fit
        voters: list[Classifier] = []
        for _ in range(self.constants.fits):
            (tester, copies), voter = self.fit_with_copies(), None
            for _ in range(self.constants.runs_a_fit):
                sample = self.draw(side, self.test_size)
                if share < 1:
                    sample = np.where(self.rng.random((len(sample), 1)) < share, sample, copies)
                hypothesis = self.run(tester, sample)
                voter = hypothesis if voter is None else voter
                possible -= hypothesis is None
                if hopeless := possible < bar * runs:
                    break
            voters += [] if voter is None else [voter]
            if hopeless:
                break
        return Fraction(possible, runs), voters

    def sample_gap(self, tester: Tester) -> Any:
        """How much more often `tester` accepts a training sample than a test sample."""
        runs = self.constants.gap_runs
        train, test = (
            sum(self.accepts(tester, self.draw(side, self.test_size)) for _ in range(runs))
            for side in (self.train, self.test)
        )
        return Fraction(train - test, runs)

    def slot_gap(self, distinguisher: Bit) -> Any:
        """A quick estimate of the advantage, from `pairs` rows of each side."""
        train, test = (
            side.bits(distinguisher, self.indices(side, self.constants.pairs)).mean()
            for side in (self.train, self.test)
        )
        return train - test

    def rates(self, distinguisher: Bit) -> tuple[Any, Any]:
        """How often it gives 1 on the training and on the test side, from all rows."""
        train, test = (side.rate(distinguisher, self.position) for side in (self.train, self.test))
        return np.asarray(train).item(), np.asarray(test).item()

    def advantage(self, distinguisher: Bit) -> Any:
        train_rate, test_rate = self.rates(distinguisher)
        return train_rate - test_rate

    def indices(self, side: Flow, size: int) -> Integers:
        """Rows in proportion to their weights, by systematic sampling.

        No row repeats until it must, so the oracle sees independent draws wherever there are
        enough rows. Resampling with replacement would break its completeness far sooner.
        """
        weights = side.reach[self.position]
        rows = self.rng.permutation(np.flatnonzero(weights))
        ends = weights[rows].astype(float).cumsum()
        marks = (np.arange(size) + self.rng.random()) * ends[-1] / size
        return self.rng.permutation(rows[ends[:-1].searchsorted(marks, side="right")])


def gap_sample(sampler: NodeSampler) -> Tester | None:
    """The first half of Algorithm 1: a training sample with an acceptance gap."""
    testers = (sampler.fit() for _ in range(sampler.constants.rounds))
    return next((t for t in testers if sampler.sample_gap(t) >= sampler.constants.kept_gap), None)


def random_contexts(sampler: NodeSampler, tester: Tester) -> Iterator[Distinguisher]:
    """Algorithm 1's candidates, slot by slot, with test rows before the slot and training after."""
    size, candidates = sampler.test_size, sampler.constants.candidates
    for attempt in range(candidates):
        slot = attempt * size // candidates
        parts = sampler.draw(sampler.test, slot), sampler.draw(sampler.train, size - slot)
        yield Distinguisher(tester, np.vstack(parts), slot)


def by_random_contexts(sampler: NodeSampler, inherited: Sequence[Bit] = ()) -> Bit | None:
    """arXiv:2605.07005, Algorithm 1: the first random context with a large enough estimate."""
    if (tester := gap_sample(sampler)) is None:
        return None
    least = sampler.constants.least_advantage
    return next((c for c in random_contexts(sampler, tester) if sampler.slot_gap(c) >= least), None)


def pivot(
    sampler: NodeSampler, tester: Tester, accepted: Floats, rejected: Floats
) -> Distinguisher:
    """A context that accepts with `accepted`'s row in its slot, and rejects with `rejected`'s."""

    def hybrid(slot: int) -> Floats:
        return np.vstack([rejected[:slot], accepted[slot:]])

    low, high = 0, len(accepted)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if sampler.accepts(tester, hybrid(middle)) else (low, middle)
    return Distinguisher(tester, hybrid(low), low)


def _wide_pivot(
    sampler: NodeSampler, tester: Tester, accepted: Floats, rejected: Floats
) -> Distinguisher:
    """A pivot with room for group tests, if the tester accepts many copies of one training row."""
    copies = accepted[:1].repeat(len(accepted), axis=0)
    if not sampler.accepts(tester, copies):
        return pivot(sampler, tester, accepted, rejected)
    found = pivot(sampler, tester, copies, rejected)
    # Some testers read only the first part of a sample, so the deciding row is tried last too.
    if sampler.accepts(tester, np.vstack([found.context[:-1], rejected[found.slot]])):
        return found
    return dataclasses.replace(found, width=len(copies) - found.slot)


def _pivots(sampler: NodeSampler, grouped: bool) -> Iterator[Distinguisher]:
    tester = sampler.fit()

    def sample_with_verdict(sides: list[Flow], verdict: bool) -> Floats | None:
        samples = (sampler.draw(side, sampler.test_size) for side in sides)
        return next((each for each in samples if sampler.accepts(tester, each) == verdict), None)

    # At a small node rows repeat, and the oracle may accept only those that it trained on.
    training = [sampler.train] * (BISECTION_TRIES - _POOL_TRIES) + [sampler.pool] * _POOL_TRIES
    for _ in range(sampler.constants.candidates):
        if (accepted := sample_with_verdict(training, True)) is None:
            return
        if (rejected := sample_with_verdict([sampler.test] * BISECTION_TRIES, False)) is not None:
            yield (_wide_pivot if grouped else pivot)(sampler, tester, accepted, rejected)


def _from_copies(sampler: NodeSampler) -> Distinguisher | None:
    """A pivot for an oracle that rejects even training samples, but accepts a row that it knows.

    Such an oracle objects to some region by chance in every sample. So the pivot must set apart
    at least `oracle_epsilon` of all the test rows, or the program would go on splitting on noise.
    """
    least, test_mass = sampler.constants.oracle_epsilon, sampler.masses()[1]
    if test_mass < least:
        return None
    tester, copies = sampler.fit_with_copies()
    for _ in range(sampler.constants.candidates if sampler.accepts(tester, copies) else 0):
        if not sampler.accepts(tester, rejected := sampler.draw(sampler.test, sampler.test_size)):
            found = _wide_pivot(sampler, tester, copies, rejected)
            is_promising = sampler.slot_gap(found) * test_mass >= least
            if is_promising and sampler.advantage(found) * test_mass >= least:
                return found
    return None


def by_bisection(sampler: NodeSampler, inherited: Sequence[Bit] = ()) -> Bit | None:
    """The best of a few pivotal contexts, each found in log2(m) calls.

    The parents' distinguishers are tried first. Their bits on these rows are already known.
    """
    constants = sampler.constants
    scored = [(sampler.slot_gap(each), each) for each in inherited]
    if scored and (best := max(scored, key=lambda pair: pair[0]))[0] >= constants.reused_advantage:
        return best[1]
    for attempt in range(constants.rounds):
        # Copies of one row are an odd sample, so the last round does without them.
        grouped = constants.group_testing and attempt + 1 < constants.rounds
        for candidate in _pivots(sampler, grouped):
            scored.append((sampler.slot_gap(candidate), candidate))
            # A wide context is cheap to route by, so it pays less to look for a better one.
            ample = (
                constants.ample_advantage if candidate.width == 1 else constants.reused_advantage
            )
            if scored[-1][0] >= ample:
                break
        if scored:
            leader = max(scored, key=lambda pair: pair[0])[1]
            if sampler.advantage(leader) >= constants.least_advantage:
                return leader
        scored = []
    return _from_copies(sampler) if constants.oracle_epsilon else None
