"""Giving a model that the user has fitted the table in the form that it knows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pqverify.engine.errors import InputError
from pqverify.tables.sheets import find_columns, label_key

_READING_ROWS = 2000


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
    truths = np.array([label_key(each) for each in np.asarray(labels)[rows]])

    def mistakes(X: Any) -> float:
        try:
            return int((truths != [label_key(each) for each in model.predict(X)]).sum())
        except Exception:
            return np.inf

    forms = [columns_for(model, each.iloc[rows]) for each in readings]
    return int(np.argmin(list(map(mistakes, forms)))) if forms[1:] else 0
