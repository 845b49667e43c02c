"""`predict`."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from pqverify.commands.files import replacing, require_writable
from pqverify.contracts.learners import configured, is_estimator
from pqverify.engine.arrays import Mask, usual_float_errors
from pqverify.engine.errors import InputError, look_up, require_count, require_probability
from pqverify.engine.loading import Subject
from pqverify.learners.pq_classifier import METHODS, FewRowsWarning, PQClassifier
from pqverify.reporting.prediction_text import Mistakes, PredictionResult
from pqverify.tables.columns import ColumnReader
from pqverify.tables.files import is_predictions, read_sheet, require_known_format, write_table
from pqverify.tables.fitted import best_reading, columns_for, is_fitted
from pqverify.tables.sheets import label_key, matches

_FITTED_NOTE = (
    "your model was already fitted, and is used as it is; the rejection bound holds if it was "
    "not fitted to the training table's rows"
)


@usual_float_errors
def predict(
    train: Any,
    test: Any,
    *,
    label: Any,
    out: str | Path | None = None,
    estimator: Any = None,
    rejection_rate: float = 0.1,
    method: str = "risk",
    seed: int = 0,
    ignore: Sequence[Any] = (),
    text: Sequence[Any] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> PredictionResult:
    """Learn from a labelled table, and predict or abstain on each row of another.

    Parameters
    ----------
    train, test
        CSV, TSV or Parquet files, or DataFrames.
    label
        The column with the labels. In `test` it is optional, and only used to count mistakes.
    out
        Where to write the columns `prediction` and `selected`.
    estimator
        A scikit-learn classifier, or "FILE.py:NAME" or "MODULE:NAME" of one.
    rejection_rate, method
        As for `PQClassifier`.
    ignore, text
        Columns to leave out, and columns to read as categories even if they look like numbers.
    decimal, encoding
        The decimal mark and the encoding of text files, where the files leave them open.

    Returns
    -------
    PredictionResult
        The predictions, which of them are selected, and the bound on rejection.

    Raises
    ------
    InputError
        If a table cannot be read, with the place; or if the estimator is no classifier.
    """
    require_probability("rejection_rate", rejection_rate)
    require_count("seed", seed, least=0, most=2**32 - 1)
    look_up("method", method, METHODS)
    ignore, text = ([each] if isinstance(each, str) else each for each in (ignore, text))
    estimator, code_file = _loaded(estimator)
    if out is not None:
        require_known_format(out := Path(out))
        inputs = [each for each in (train, test, code_file) if isinstance(each, str | os.PathLike)]
        require_writable(out, is_predictions, map(Path, inputs))
    train_sheet = read_sheet(train, [label], encoding)
    train_columns = ColumnReader(train_sheet, decimal)
    y, X = train_columns.labels(label), train_columns.features([label, *ignore], text)
    test_sheet = read_sheet(test, list(X), encoding)
    test_columns = ColumnReader(test_sheet, decimal)
    X_test, classes, truth = test_columns.features_like(X), y.unique().tolist(), None
    if matches(y.name, [name for name in test_sheet.cells if name not in X]):
        truth = test_columns.labels_like(y.name, classes).to_numpy()
    notes = train_sheet.notes + test_sheet.notes
    if is_fitted(estimator):
        readings = [
            [*each.other_readings(ours), ours]
            for each, ours in ((train_sheet, X), (test_sheet, X_test))
        ]
        best = best_reading(estimator, readings[0], y, np.arange(len(y)))
        # Where a file has only one reading, all agree on it.
        X, X_test = (columns_for(estimator, each[min(best, len(each) - 1)]) for each in readings)
        known = np.asarray(getattr(estimator, "classes_", classes)).tolist()
        classes = [
            known[found[0]] if (found := matches(c, known, label_key)) else c for c in classes
        ]
        y = y.map(dict(zip(y.unique().tolist(), classes, strict=True)))
        estimator = FrozenEstimator(estimator)
        notes.append(_FITTED_NOTE)
    del train_sheet, train_columns, test_sheet, test_columns  # Text takes more room than numbers.
    if len(classes) == 1 and not isinstance(estimator, FrozenEstimator):
        notes.append(f"every training row has the label {classes[0]!r}, so every prediction does")
    model = PQClassifier(estimator, rejection_rate=rejection_rate, method=method, random_state=seed)
    predictions, selected = _answers(model, X, y, X_test)
    notes += filter(None, [model.shortage_])
    if out is not None:
        with replacing(out) as file:
            write_table({"prediction": predictions, "selected": selected}, file, out.suffix)
    return PredictionResult(
        predictions=predictions,
        selected=selected,
        coverage=float(selected.mean()),
        rejection_bound=model.rejection_bound_,
        drivers=model.abstention_drivers(X_test),
        mistakes=_mistakes(truth, pd.Index(classes).get_indexer(predictions), selected),
        notes=tuple(notes),
        seed=seed,
        out=out,
        model=model,
    )


def _loaded(estimator: Any) -> tuple[Any, Path | None]:
    """The estimator, and the file that defines it."""
    if estimator is None:
        return None, None
    subject = Subject.of(estimator)
    model = configured(subject, ()) if is_estimator(subject.load()) else None
    if model is None:
        raise InputError(f"{subject.name} is no scikit-learn classifier")
    return model, subject.file


def _answers(
    model: PQClassifier, X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame
) -> tuple[Any, Mask]:
    try:
        with warnings.catch_warnings(action="ignore", category=FewRowsWarning):
            model.fit(X, y, X_test)
        return model.predict(X_test), model.select(X_test)
    except Exception as error:
        if model.estimator is None or isinstance(error, InputError):
            raise
        raise InputError(f"your estimator raised {type(error).__name__}: {error}") from error


def _mistakes(truth: Any, predicted: Any, selected: Mask) -> Mistakes | None:
    if truth is None or not (labelled := ~np.isnan(truth)).any():
        return None
    wrong = labelled & (truth != predicted)
    events = (labelled, labelled & selected, wrong & selected, wrong)
    return Mistakes(*(int(each.sum()) for each in events))
