"""The classifier that predicts: the user's or a default, fitted and asked in one way."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from pqverify.engine.arrays import Floats, Integers
from pqverify.learners.selective.encoding import Encoder
from pqverify.learners.selective.many_classes import MAX_DENSE_CLASSES, ManyClassForest

# A forest's time and size grow faster than the table.
MAX_FOREST_ROWS = 20_000


def default_estimator(rows: int, classes: int) -> Any:
    if classes > MAX_DENSE_CLASSES:
        return make_pipeline(Encoder(), ManyClassForest())
    if rows <= MAX_FOREST_ROWS:
        return make_pipeline(Encoder(), RandomForestClassifier())
    boosted = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1.0)
    return make_pipeline(Encoder(), boosted)


def fitted(estimator: Any, X: Any, y: Any, seed: int) -> Any:
    """A fitted copy, with `seed` for each `random_state` that was left open."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    if (y == y[0]).all():  # Most classifiers refuse a single class.
        return DummyClassifier().fit(X, y)
    model = clone(estimator)
    params = model.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    model.set_params(**dict.fromkeys(unset, seed))
    model.fit(X, y)
    return model


def predicted_codes(model: Any, X: Any, classes: Any) -> Integers:
    """The position in `classes` of each prediction."""
    return np.asarray(np.searchsorted(classes, model.predict(X)), dtype=np.int64)


def probabilities(model: Any, X: Any, classes: Any) -> Floats:
    """One column for each of `classes`, from the best that the model offers."""
    known = np.searchsorted(classes, getattr(model, "classes_", classes))
    table = np.zeros((X.shape[0], len(classes)))
    if hasattr(model, "predict_proba"):
        table[:, known] = model.predict_proba(X)
        return table
    margins = model.decision_function(X) if hasattr(model, "decision_function") else table[:, :0]
    margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
    if margins.shape[1] == len(known):
        table[:, known] = special.softmax(margins, axis=1)
    else:
        table[np.arange(len(table)), predicted_codes(model, X, classes)] = 1
    return table
