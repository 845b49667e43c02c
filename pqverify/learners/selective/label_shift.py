"""How much commoner each class is among the test rows, judged without their labels."""

import numpy as np

from pqverify.engine.arrays import Floats

_ROUNDS = 50
_PRIOR_ROWS = 20


def reweighted(chances: Floats, class_ratios: Floats) -> Floats:
    tilted = chances * class_ratios
    normalised: Floats = tilted / tilted.sum(axis=1, keepdims=True)
    return normalised


def class_ratios(chances: Floats, row_weights: Floats, train_shares: Floats) -> Floats:
    """Maximum likelihood by expectation-maximisation, drawn a little towards no shift."""
    ratios = np.ones(len(train_shares))
    for _ in range(_ROUNDS):
        counts = row_weights @ reweighted(chances, ratios) + _PRIOR_ROWS * train_shares
        ratios = counts / counts.sum() / train_shares
    return ratios
