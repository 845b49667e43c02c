"""A node's two conditional distributions, and every estimate that TDSboost makes of them."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np

from pqverify.boosting.constants import Constants
from pqverify.boosting.flows import Bit, Flow
from pqverify.boosting.oracles import Judge, TDSLearner, judge_of, ruling
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng


@dataclass(frozen=True, eq=False)
class Site:
    """The rows at `position` of the level being built, measured by sampling.

    The oracle trains on `pool`, whose rows have `labels`. `train` holds other training rows, so
    that a distinguisher gains nothing by remembering the oracle's. To run on exact probabilities,
    give the flows fractions and override the estimates.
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

    def fit(self) -> Judge:
        """The oracle with a fresh training sample and fresh coins."""
        self.spent["fits"] += 1
        chosen, seed = self.indices(self.pool, self.train_size), int(self.rng.integers(2**63))
        return judge_of(self.learner, self.pool.rows[chosen], self.labels[chosen], seed)

    def run(self, judge: Judge, sample: Floats) -> Classifier | None:
        self.spent["calls"] += 1
        return ruling(judge, sample)

    def masses(self) -> tuple[Any, Any]:
        """The training and the test mass."""
        train, test = (side.reach[self.position].sum() for side in (self.train, self.test))
        return np.asarray(train).item(), np.asarray(test).item()

    def acceptance(self, side: Flow, bar: Any) -> tuple[Any, list[Classifier]]:
        """How often the oracle accepts samples of `side`, and a hypothesis from each fit that did.

        It stops, with an upper bound, once the share is sure to fall short of `bar`.
        """
        runs = possible = self.constants.fits * self.constants.runs_a_fit
        voters: list[Classifier] = []
        for _ in range(self.constants.fits):
            judge, voter = self.fit(), None
            for _ in range(self.constants.runs_a_fit):
                hypothesis = self.run(judge, self.draw(side, self.test_size))
                voter = hypothesis if voter is None else voter
                possible -= hypothesis is None
                if hopeless := possible < bar * runs:
                    break
            voters += [] if voter is None else [voter]
            if hopeless:
                break
        return Fraction(possible, runs), voters

    def sample_gap(self, judge: Judge) -> Any:
        """How much more often `judge` accepts a training sample than a test sample."""
        runs = self.constants.gap_runs
        train, test = (
            sum(self.run(judge, self.draw(side, self.test_size)) is not None for _ in range(runs))
            for side in (self.train, self.test)
        )
        return Fraction(train - test, runs)

    def slot_gap(self, distinguisher: Bit) -> Any:
        """A quick estimate of the advantage, from `pairs` rows a side."""
        train, test = (
            side.bits(distinguisher, self.indices(side, self.constants.pairs)).mean()
            for side in (self.train, self.test)
        )
        return train - test

    def rates(self, distinguisher: Bit) -> tuple[Any, Any]:
        """How often it gives 1 on the training and on the test side, from all rows."""
        train, test = (side.rate(distinguisher, self.position) for side in (self.train, self.test))
        return np.asarray(train).item(), np.asarray(test).item()

    def indices(self, side: Flow, size: int) -> Integers:
        """Rows in proportion to their weights, by systematic sampling.

        No row repeats until it must, so the oracle sees independent draws wherever there are
        enough rows. Resampling with replacement would break its completeness far sooner.
        """
        weights = side.reach[self.position]
        rows = self.rng.permutation(np.flatnonzero(weights))
        ends = weights[rows].astype(float).cumsum()
        marks = (self.rng.permutation(size) + self.rng.random()) * ends[-1] / size
        return np.asarray(rows[ends[:-1].searchsorted(marks, side="right")])
