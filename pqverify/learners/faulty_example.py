"""A plausible PQ learner that is wrong, for the report and the docs to catch."""

import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Rng, Selector, signs


def midpoint_threshold(
    X: Floats, y: Integers, X_test: Floats, rng: Rng
) -> tuple[Classifier, Selector]:
    """Cuts midway between the classes, and abstains outside the range of the training data.

    The range includes the gap between the classes, where the threshold could be anywhere.
    """
    x = X[:, 0]
    cut = (x[y < 0].max(initial=x.min() - 1) + x[y > 0].min(initial=x.max() + 1)) / 2
    return (
        lambda Z: signs(Z[:, 0] >= cut),
        lambda Z: np.asarray((x.min() <= Z[:, 0]) & (Z[:, 0] <= x.max())),
    )
