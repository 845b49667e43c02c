"""Majority amplification: the last step of the proof of arXiv:2605.07005, Theorem 7."""

import math
from dataclasses import dataclass

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, signs
from pqverify.engine.errors import InputError


def labels_of(hypothesis: Classifier, X: Floats) -> Integers:
    labels = np.asarray(hypothesis(X.copy()))
    if labels.shape != (len(X),) or not np.isin(labels, (-1, 1)).all():
        raise InputError("a TDS learner's hypothesis must give -1 or +1 for each row")
    return labels.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Majority:
    """The label that most `voters` give; +1 on a tie, and so when there are none."""

    voters: tuple[Classifier, ...] = ()

    def __call__(self, X: Floats) -> Integers:
        votes = sum((labels_of(voter, X) for voter in self.voters), np.zeros(len(X), dtype=int))
        return signs(votes >= 0)


def voters_needed(delta: float) -> int:
    """Enough runs, each bad at most once in 94, that over a third are bad at most `delta` often."""
    return math.ceil(6 * math.log(1 / delta))
