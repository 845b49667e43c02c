"""A function, an estimator or a fitted model, each made to answer on a table's rows.

An answer is 0 for an abstention, and otherwise 1 more than the class's position.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pqverify.contracts.classifiers import Contract, Inputs
from pqverify.contracts.learners import NO_SELECTOR, fitted_clone, is_estimator, selector_of
from pqverify.contracts.predictors import nudges, one_a_row, selection_from
from pqverify.engine import guard
from pqverify.engine.arrays import Integers, Rng, signs
from pqverify.engine.errors import InputError
from pqverify.tables.fitted import best_reading, columns_for, is_fitted
from pqverify.tables.names import label_key, matches
from pqverify.tables.table import Table

Answers: TypeAlias = Callable[[Integers, int], Integers]
"""Takes rows of the table, and a nudge as `predictors.nudges` does."""

_READING_ROWS = 2000


def _nudged(frame: pd.DataFrame, nudge: int) -> pd.DataFrame:
    if not nudge:
        return frame
    frame, shares = frame.copy(), nudges(nudge, frame.shape)
    for position in np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes]):
        cells = frame.iloc[:, position]
        frame.isetitem(position, cells + shares[:, position] * cells.abs().clip(1e-3))
    return frame


class TableLearner:
    """Refuses, before any run, a learner that the table cannot be put to."""

    def __init__(self, learner: Any, contract: Contract, table: Table) -> None:
        self._learner, self._contract, self._table = learner, contract, table
        self.fitted, self._frame = is_fitted(learner), table.frame
        self.note: str | None = None
        if self.fitted:
            self._require_same_classes(getattr(learner, "classes_", table.classes))
            rows = table.shuffled[::-1][: min(_READING_ROWS, len(table) // 2 + 1)]
            readings, labels = [*table.readings, table.frame], table.classes[table.codes[rows]]
            self._frame = readings[best_reading(learner, [r.iloc[rows] for r in readings], labels)]
        elif not is_estimator(learner):
            self._require_signed_numbers()

    def learn(self, train: Integers, test: Integers, rng: Rng) -> Answers | None:
        """From these rows of the table. None is a rejection."""
        if self.fitted:
            return self._answers_of(self._learner)
        points, codes = self._table.points, self._table.codes
        if is_estimator(self._learner):
            X_test = self._rows(test) if self._contract.sees_test else None
            y = self._table.classes[codes[train]]
            return self._answers_of(
                guard.call(fitted_clone, self._learner, self._rows(train), y, X_test, rng)
            )
        inputs = Inputs(points[train], signs(codes[train] == 1), points[test], None, rng)
        if (predictor := self._contract.learn(self._learner, inputs)) is None:
            return None
        return lambda rows, nudge: np.array([0, 2, 1])[predictor.on(points)(rows, nudge)]

    def _rows(self, rows: Integers, nudge: int = 0) -> Any:
        frame = _nudged(self._frame.take(rows).reset_index(drop=True), nudge)
        return columns_for(self._learner, frame) if self.fitted else frame

    def _answers_of(self, model: Any) -> Answers:
        selector = selector_of(model) if self._contract.may_abstain else None
        self.note = NO_SELECTOR if self._contract.may_abstain and not selector else None

        def answers(rows: Integers, nudge: int) -> Integers:
            X = self._rows(rows, nudge)
            predictions = one_a_row(model.predict, X, "model")
            selected = selection_from(selector, X) if selector else np.ones(len(X), bool)
            positions, labels = pd.factorize(predictions[selected], use_na_sentinel=False)
            codes = np.zeros(len(rows), dtype=np.int64)
            codes[selected] = np.array([1 + self._code(each) for each in labels])[positions]
            return codes

        return answers

    def _code(self, label: Any) -> int:
        classes = self._table.classes.tolist()
        if found := matches(label, classes, label_key):
            return found[0]
        if self.fitted and label in list(getattr(self._learner, "classes_", ())):
            return len(classes)  # The table has no row of this class.
        message = f"predict gave {np.asarray(label).item()!r}, and the table's labels are {classes}"
        raise guard.Misbehaved("labels", message)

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
