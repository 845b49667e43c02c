"""Which columns tell the rows that were abstained on from those that are trusted."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pqverify.engine.arrays import Floats, Integers

_TREES, _DEPTH = 30, 4


def column_shares(abstained: Floats, trusted: Floats, sources: Integers) -> Floats:
    """Each source column's share of the impurity that shallow trees remove; 0 if there is none."""
    if not len(abstained):
        return np.zeros(sources.max() + 1)
    trees = RandomForestClassifier(
        _TREES,
        max_depth=_DEPTH,
        max_features=0.5,
        min_weight_fraction_leaf=0.02,
        class_weight="balanced",
        random_state=0,
    )
    trees.fit(np.vstack([abstained, trusted]), np.repeat([1, 0], [len(abstained), len(trusted)]))
    return np.bincount(sources, trees.feature_importances_).astype(float)
