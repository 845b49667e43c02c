"""Giving the user's model the columns and the labels in the form that it knows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import optimize

from pqverify.engine.errors import InputError
from pqverify.tables.sheets import find_columns, label_key, matches

_READING_ROWS, _MAX_UNKNOWN_SHARE = 2000, 0.01


def is_fitted(model: Any) -> bool:
    if isinstance(model, type) or not hasattr(model, "predict"):
        return False
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(model, BaseEstimator) or not hasattr(model, "fit"):
        learnt = (name.endswith("_") for name in getattr(model, "__dict__", ()))
        return not hasattr(model, "fit") or any(learnt)
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _counts_from_zero(model: Any) -> bool:
    """Whether it is or holds a classifier of XGBoost's, which takes only the labels 0, 1, 2, ..."""
    parts = [model, *(model.get_params().values() if hasattr(model, "get_params") else ())]
    if any(hasattr(each, "select") for each in parts):  # `PQClassifier` renumbers for it.
        return False
    return any(kind.__name__ == "XGBClassifier" for each in parts for kind in type(each).__mro__)


class _Renumbered:
    """A classifier that knows each of `classes_` by its position."""

    def __init__(self, model: Any, classes: Any = None) -> None:
        self.model, self.classes_ = model, classes

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.model.fit(X, codes, **params)
        return self

    def __sklearn_tags__(self) -> Any:
        return self.model.__sklearn_tags__()

    def predict(self, X: Any) -> Any:
        return self.classes_[self.model.predict(X)]

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict_proba", "feature_names_in_", "n_features_in_", "get_params"):
            raise AttributeError(name)
        return getattr(self.model, name)


def unwrapped(model: Any) -> Any:
    return model.model if isinstance(model, _Renumbered) else model


def with_any_labels(estimator: Any) -> Any:
    """The unfitted estimator, made to take any labels if it does not."""
    return _Renumbered(estimator) if _counts_from_zero(estimator) else estimator


def with_labels_of(model: Any, X: Any, labels: Any, classes: Any) -> Any:
    """The fitted model. If it could only learn the positions of `classes`, it predicts them.

    It is left as it is, to be refused, if its predictions on `X` suggest another numbering.
    """
    numbered = np.array_equal(getattr(model, "classes_", ()), np.arange(len(classes)))
    known = all(matches(each, range(len(classes)), label_key) for each in classes)
    if known or not numbered or not _counts_from_zero(model):
        return model
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (model.predict(X), pd.Index(classes).get_indexer(labels)), 1)
    best = counts[optimize.linear_sum_assignment(counts, maximize=True)].sum()
    return _Renumbered(model, np.asarray(classes)) if counts.trace() == best else model


def require_same_classes(model_classes: Any, labels: Any) -> None:
    """A model of 0 and 1 on a table of -1 and 1 is a mix-up. A few rare classes may differ."""
    shares = pd.Series(labels).value_counts(normalize=True).sort_index()
    theirs, ours = np.asarray(model_classes).tolist(), shares.index.tolist()
    shared = np.array([bool(matches(each, theirs, label_key)) for each in ours])
    if shared.sum() < min(len(ours), len(theirs)) and shares[~shared].sum() > _MAX_UNKNOWN_SHARE:
        raise InputError(f"the model's classes are {theirs}, and the table's labels are {ours}")


def columns_for(model: Any, frame: pd.DataFrame) -> Any:
    """The columns that the model knows, under its names; or an array, if it knows no names."""
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        positions = find_columns(names, list(frame), "the model needs more than the table has")
        return frame.iloc[:, positions].set_axis(names, axis=1)
    if not hasattr(model, "n_features_in_"):
        return frame
    if model.n_features_in_ != frame.shape[1]:
        raise InputError(
            f"the model was fitted to {model.n_features_in_} unnamed columns, and the table "
            f"has {frame.shape[1]} beside the label"
        )
    return frame.to_numpy()


def best_reading(model: Any, readings: Sequence[pd.DataFrame], labels: Any, rows: Any) -> int:
    """The position of the reading that suits the model: the first that errs least on `rows`.

    One reader takes `None` for an empty cell and another for a word. A model that is handed the
    other one's reading makes mistakes that are not its own.
    """
    rows = rows[:: 1 + len(rows) // _READING_ROWS]

    def mistakes(X: Any) -> float:
        truths = np.array([label_key(each) for each in np.asarray(labels)[rows]])
        try:
            return int((truths != [label_key(each) for each in model.predict(X)]).sum())
        except Exception:
            return np.inf

    forms = [columns_for(model, each.iloc[rows]) for each in readings]
    # Readings that differ only in their types are one reading.
    cells = [pd.DataFrame(each).astype(object) for each in forms]
    distinct = [at for at, each in enumerate(cells) if not any(map(each.equals, cells[:at]))]
    return min(distinct, key=lambda at: mistakes(forms[at])) if distinct[1:] else 0
