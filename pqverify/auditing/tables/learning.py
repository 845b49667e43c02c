"""A function, an estimator or a fitted model, each made to answer on a table's rows.

An answer is 0 for an abstention, and otherwise 1 more than the class's position.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pqverify.auditing import guard
from pqverify.auditing.contracts import Contract, Inputs
from pqverify.auditing.entrants import fitted_clone, is_estimator, selector_of
from pqverify.auditing.predictors import Oracle
from pqverify.auditing.tables.names import find_columns, label_key, matches
from pqverify.auditing.tables.table import Table
from pqverify.engine.arrays import Floats, Integers, Rng, signs
from pqverify.engine.errors import InputError

Answers: TypeAlias = Callable[[Floats], Integers]


def _is_fitted(model: Any) -> bool:
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(model, BaseEstimator) or not hasattr(model, "fit"):
        learnt = (name.endswith("_") for name in getattr(model, "__dict__", ()))
        return hasattr(model, "predict") and (not hasattr(model, "fit") or any(learnt))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


class TableLearner:
    """Refuses, before any run, a learner that the table cannot be put to."""

    def __init__(self, learner: Any, contract: Contract, table: Table) -> None:
        self._learner, self._contract, self._table = learner, contract, table
        self.fitted = _is_fitted(learner)
        self._form: Callable[[Floats], Any] = table.frame
        if self.fitted:
            self._form = self._form_fitted_on(learner)
            self._require_same_classes(getattr(learner, "classes_", table.classes))
        elif not is_estimator(learner):
            self._require_signed_numbers()

    def learn(self, train: Integers, test: Integers, rng: Rng) -> Answers | None:
        """From these rows of the table. None is a rejection."""
        if self.fitted:
            return self._answers_of(self._learner)
        X, X_test, codes = *(self._table.points[rows] for rows in (train, test)), self._table.codes
        if is_estimator(self._learner):
            shown = self._form(X_test) if self._contract.sees_test else None
            y = self._table.classes[codes[train]]
            return self._answers_of(
                guard.call(fitted_clone, self._learner, self._form(X), y, shown, rng)
            )
        unused = Oracle(lambda rows: codes[:0], X.shape[1])
        inputs = Inputs(X, signs(codes[train] == 1), X_test, unused, rng)
        predictor = self._contract.learn(self._learner, inputs)
        return predictor and (lambda points: np.array([0, 2, 1])[predictor(points)])

    def _answers_of(self, model: Any) -> Answers:
        selector = selector_of(model) if self._contract.may_abstain else None

        def answers(points: Floats) -> Integers:
            X = self._form(points)
            codes = self._codes(guard.call(lambda: np.asarray(model.predict(X.copy()))), len(X))
            return (codes + 1) * (guard.selection_from(selector, X) if selector else 1)

        return answers

    def _codes(self, predictions: Any, rows: int) -> Integers:
        if predictions.shape != (rows,):
            message = f"predict gave shape {predictions.shape} for {rows} rows"
            raise guard.Misbehaved("shape", message)
        positions, labels = pd.factorize(predictions, use_na_sentinel=False)
        codes = np.array([self._code(label) for label in labels.tolist()])
        return np.asarray(codes[positions], dtype=np.int64)

    def _code(self, label: Any) -> int:
        classes = self._table.classes.tolist()
        if found := matches(label, classes, label_key):
            return found[0]
        if self.fitted and label in list(getattr(self._learner, "classes_", ())):
            return len(classes)  # The table has no row of this class.
        message = f"predict gave {label!r}, and the table's labels are {classes}"
        raise guard.Misbehaved("labels", message)

    def _form_fitted_on(self, model: Any) -> Callable[[Floats], Any]:
        """The columns that the model knows, under its names; or an array, if it knows no names."""
        table = self._table
        if (names := getattr(model, "feature_names_in_", None)) is not None:
            positions = find_columns(names, table.names, "the model needs more than the table has")
            return lambda points: table.frame(points).iloc[:, positions].set_axis(names, axis=1)
        if not hasattr(model, "n_features_in_"):
            return table.frame
        if model.n_features_in_ != len(table.columns):
            raise InputError(
                f"the model was fitted to {model.n_features_in_} unnamed columns, and the table "
                f"has {len(table.columns)} beside the label"
            )
        return lambda points: table.frame(points).to_numpy()

    def _require_same_classes(self, known: Any) -> None:
        """A model of 0 and 1 on a table of -1 and 1 is a mix-up, and no violation."""
        ours, theirs = self._table.classes.tolist(), np.asarray(known).tolist()
        shared = sum(bool(matches(each, theirs, label_key)) for each in ours)
        if shared < min(len(ours), len(theirs)):
            raise InputError(f"the model's classes are {theirs}, and the table's labels are {ours}")

    def _require_signed_numbers(self) -> None:
        advice = "; audit a scikit-learn estimator instead"
        if len(classes := self._table.classes) != 2:
            raise InputError(
                f"a function learns 2 classes, and the table has {len(classes)}{advice}"
            )
        for column, cells in zip(self._table.columns, self._table.points.T, strict=True):
            if column.categories is not None or np.isnan(cells).any():
                holds = "text" if column.categories is not None else "empty cells"
                raise InputError(
                    f"a function gets numbers, and column {column.name!r} has {holds}{advice}"
                )
