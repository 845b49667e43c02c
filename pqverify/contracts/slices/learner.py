"""A function, an estimator or a fitted model, made to answer about a table's rows in one way."""

from typing import Any

import numpy as np
import pandas as pd

from pqverify.contracts.classifiers import Contract, Inputs
from pqverify.contracts.learners import NO_SELECTOR, fitted_clone, is_estimator, selector_of
from pqverify.contracts.predictors import Ask, nudges, one_a_row, selection_from
from pqverify.contracts.repeats import without_repeats
from pqverify.engine import guard
from pqverify.engine.arrays import Integers, Rng, signs
from pqverify.engine.errors import InputError
from pqverify.tables.fitted import (
    best_reading,
    columns_for,
    is_fitted,
    require_same_classes,
    with_labels_of,
)
from pqverify.tables.sheets import label_key, matches
from pqverify.tables.table import Table

ABSTAINING = ("confidence_threshold", "abstain_label")
"""The options that make a plain model abstain."""


def _nudged(frame: pd.DataFrame, nudge: int) -> pd.DataFrame:
    if not nudge:
        return frame
    frame, shares = frame.copy(), nudges(nudge, frame.shape)
    for position in np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes]):
        cells = frame.iloc[:, position]
        frame.isetitem(position, cells + shares[:, position] * cells.abs().clip(1e-3))
    return frame


class TableLearner:
    """A learner that does not suit the table or the options is refused before any run."""

    def __init__(self, learner: Any, contract: Contract, table: Table, options: Any) -> None:
        self._learner, self._contract, self._table = learner, contract, table
        self._threshold, self._abstain = map(options.get, ABSTAINING)
        self.fitted, self._frame = is_fitted(learner), table.frame
        self.note: str | None = None
        if self._threshold is not None and not hasattr(learner, "predict_proba"):
            raise InputError("`confidence_threshold` needs a model with predict_proba")
        if self.fitted:
            searched = table.shuffled[len(table) // 2 :]
            readings, labels = [*table.readings, table.frame], table.classes[table.codes]
            self._frame = readings[best_reading(learner, readings, labels, searched)]
            X = self._rows(searched)
            self._learner = with_labels_of(learner, X, labels[searched], table.classes)
            known = getattr(self._learner, "classes_", table.classes)
            require_same_classes([e for e in known if not self._is_abstention(e)], labels)
        elif not is_estimator(learner):
            self._require_numbers()

    def fitted_answers(self) -> Ask:
        return self._answers_of(self._learner)

    def learn(self, train: Integers, test: Integers, rng: Rng) -> Ask | None:
        """From these rows of the table. None is a rejection.

        An answer is 0 for an abstention, and otherwise 1 more than the position of the class.
        """
        if self.fitted:
            return self.fitted_answers()
        points, codes = self._table.points, self._table.codes
        if is_estimator(self._learner):
            X_test = self._rows(test) if self._contract.sees_test else None
            y = self._table.classes[codes[train]]
            return self._answers_of(
                guard.call(fitted_clone, self._learner, self._rows(train), y, X_test, rng)
            )
        count = len(self._table.classes)
        y = signs(codes[train] == 1) if count == 2 else codes[train]
        inputs = Inputs(points[train], y, points[test], None, rng)
        if (predictor := self._contract.learn(self._learner, inputs)) is None:
            return None
        if count == 2:
            ask, answers = predictor.on(points), np.array([1, 0, 2])  # For -1, 0 and +1.
            return lambda rows, nudge: answers[ask(rows, nudge) + 1]
        return lambda rows, nudge: self._answers(
            predictor.hypothesis,
            predictor.selector,
            _nudged(pd.DataFrame(points[rows]), nudge).to_numpy(),
            list(range(count)),
        )

    def _rows(self, rows: Integers, nudge: int = 0) -> Any:
        frame = _nudged(self._frame.take(rows).reset_index(drop=True), nudge)
        return columns_for(self._learner, frame) if self.fitted else frame

    def _answers_of(self, model: Any) -> Ask:
        own = selector_of(model) if self._contract.may_abstain else None

        def is_confident(X: Any) -> Any:
            confident = np.max(model.predict_proba(X), axis=1) >= self._threshold
            return confident & own(X) if own else confident

        selector = own if self._threshold is None else is_confident
        answers_all = self._contract.may_abstain and not selector and self._abstain is None
        self.note, classes = NO_SELECTOR if answers_all else None, self._table.classes.tolist()

        def ask(rows: Integers, nudge: int) -> Integers:
            return self._answers(model.predict, selector, self._rows(rows, nudge), classes)

        return without_repeats(ask, model)

    def _answers(self, predict: Any, selector: Any, X: Any, classes: list[Any]) -> Integers:
        predictions = one_a_row(predict, X, "model")
        selected = selection_from(selector, X) if selector else np.ones(len(X), bool)
        positions, labels = pd.factorize(predictions[selected], use_na_sentinel=False)
        answers = np.zeros(len(X), dtype=np.int64)
        answers[selected] = np.array([self._answer(each, classes) for each in labels])[positions]
        return answers

    def _is_abstention(self, label: Any) -> bool:
        """pandas turns None into NaN, so either stands for both."""
        spellings = ("none", "nan", "<na>") if pd.isna(label) else (label_key(label),)
        return self._abstain is not None and label_key(self._abstain) in spellings

    def _answer(self, label: Any, classes: list[Any]) -> int:
        if self._is_abstention(label):
            return 0
        if found := matches(label, classes, label_key):
            return 1 + found[0]
        if self.fitted and label in list(getattr(self._learner, "classes_", ())):
            return 1 + len(classes)  # The table has no row of this class.
        message = f"predict gave {np.asarray(label).item()!r}, and the table's labels are {classes}"
        raise guard.Misbehaved("labels", message)

    def _require_numbers(self) -> None:
        if self._abstain is not None:
            raise InputError("a function abstains by its selector, so it takes no `abstain_label`")
        for column, cells in zip(self._table.columns, self._table.points.T, strict=True):
            if column.categories is not None or np.isnan(cells).any():
                holds = "text" if column.categories is not None else "empty cells"
                raise InputError(
                    f"a function gets numbers, and column {column.name!r} has {holds}; audit a "
                    "scikit-learn estimator instead"
                )
