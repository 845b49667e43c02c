"""A score of a whole classifier that counts its abstentions, for scikit-learn's searches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.engine.errors import require_probability
from pqverify.learners.selective.models import checked_labels


@dataclass(frozen=True)
class SelectiveScorer:
    """A `scoring` for `GridSearchCV` that counts abstention: 1 less the mean cost of a row.

    Parameters
    ----------
    cost
        What an abstention costs, where a mistake costs 1. Abstaining pays on the rows whose
        chance of a mistake is greater.

    Raises
    ------
    InputError
        If `cost` is not strictly between 0 and 1.
    """

    cost: float = 0.25

    def __post_init__(self) -> None:
        require_probability("cost", self.cost)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of an estimator with `select`, or of a pipeline that ends in one."""
        while steps := getattr(estimator, "steps", ()):
            X, estimator = estimator[:-1].transform(X) if steps[1:] else X, steps[-1][1]
        costs = np.where(estimator.select(X), estimator.predict(X) != checked_labels(y), self.cost)
        return float(1 - np.average(costs, weights=sample_weight))
