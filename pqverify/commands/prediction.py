"""`predict`."""

import hashlib
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from pqverify.commands import prediction_summary as measured
from pqverify.commands.files import is_result, replacing, require_writable, save_result
from pqverify.contracts.learners import configured, is_estimator
from pqverify.engine.arrays import Floats, usual_float_errors
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.loading import Subject
from pqverify.engine.results import versions
from pqverify.learners.pq_classifier import (
    DEFAULT_RATE,
    FewRowsWarning,
    PQClassifier,
    checked_method,
)
from pqverify.learners.selective.models import confidences, take
from pqverify.reporting.prediction_text import (
    ALPHA,
    PredictionResult,
    PredictionSummary,
    TableRecord,
)
from pqverify.tables.columns import ColumnReader
from pqverify.tables.files import is_predictions, read_sheet, require_known_format, write_table
from pqverify.tables.fitted import (
    best_reading,
    columns_for,
    is_fitted,
    require_same_classes,
    with_labels_of,
)
from pqverify.tables.sheets import Sheet, label_key, matches

_FITTED_NOTE = (
    "your model was already fitted, and is used as it is; the rejection bound holds if it was "
    "not fitted to the training table's rows"
)


@dataclass
class _Tables:
    """`X` and `X_test` are as we read them, and `given` is both in the form that the model takes.

    `truth` has the position in `classes` of each test label: -1 for another, and NaN for none.
    """

    X: pd.DataFrame
    X_test: pd.DataFrame
    given: list[Any]
    y: pd.Series
    groups: pd.Series | None
    classes: list[Any]
    truth: Floats
    records: list[TableRecord]
    notes: list[str]


@usual_float_errors
def predict(
    train: Any,
    test: Any,
    *,
    label: Any,
    out: str | Path | None = None,
    json: str | Path | None = None,
    estimator: Any = None,
    rejection_rate: float = DEFAULT_RATE,
    max_error: float | None = None,
    ratio_bound: float = 1.0,
    method: str = "risk",
    groups: Any = None,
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
        CSV, TSV, Excel or Parquet files, or pandas or polars DataFrames.
    label
        The column with the labels. In `test` it is optional, and only used to count mistakes.
    out
        Where to write the columns `prediction` and `selected`.
    json
        Where to save the result for `report`. It holds no rows.
    estimator
        A scikit-learn classifier, or "FILE.py:NAME" or "MODULE:NAME" of one.
    rejection_rate, max_error, ratio_bound, method
        As for `PQClassifier`.
    groups
        A training column, such as a patient's id, that groups the rows which are not independent.
    seed
        One seed gives one result.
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
    require_count("seed", seed, least=0, most=2**32 - 1)
    ignore, text = ([each] if isinstance(each, str) else list(each) for each in (ignore, text))
    estimator, code_file = _loaded(estimator)
    bounds = {"rejection_rate": rejection_rate, "max_error": max_error, "ratio_bound": ratio_bound}
    model = PQClassifier(estimator, method=method, random_state=seed, **bounds)  # type: ignore[arg-type]
    checked_method(model)
    inputs = [
        Path(each) for each in (train, test, code_file) if isinstance(each, str | os.PathLike)
    ]
    if out is not None:
        require_known_format(out := Path(out))
        if json is not None and out.resolve() == Path(json).resolve():
            raise InputError("`out` and `json` must be different files")
    require_writable(out, is_predictions, inputs)
    require_writable(json, is_result, inputs)
    tables = _read(model, train, test, label, groups, ignore, text, decimal, encoding)
    try:
        with warnings.catch_warnings(action="ignore", category=FewRowsWarning):
            model.fit(tables.given[0], tables.y, tables.given[1], groups=tables.groups)
        predictions = model.predict(tables.given[1])
        scores = model.abstention_score(tables.given[1])
    except Exception as error:
        if estimator is None or isinstance(error, InputError):
            raise
        raise InputError(f"your estimator raised {type(error).__name__}: {error}") from error
    selected = scores <= model.threshold_
    del bounds["rejection_rate" if max_error else "ratio_bound"]
    settings = {
        "label": str(label),
        "method": method,
        **bounds,
        "alpha": ALPHA,
        "ignore": list(map(str, ignore)),
        "text": list(map(str, text)),
        "groups": None if groups is None else str(groups),
        "decimal": decimal,
        "encoding": encoding,
    }
    drivers = {
        _name(model, tables, key): share
        for key, share in model.abstention_drivers(tables.given[1]).items()
    }
    summary = _summary(model, tables, predictions, scores, drivers, settings)
    if out is not None:
        with replacing(out) as file:
            write_table({"prediction": predictions, "selected": selected}, file, out.suffix)
    save_result(summary, json)
    return PredictionResult(
        predictions=predictions,
        selected=selected,
        coverage=float(selected.mean()),
        rejection_bound=model.rejection_bound_,
        drivers=drivers,
        mistakes=summary.overall.mistakes,
        notes=(*tables.notes, *summary.notes[len(tables.notes) :]),
        seed=seed,
        out=out,
        model=model,
        summary=summary,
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


def _record(sheet: Sheet) -> TableRecord:
    if not (digest := sheet.sha256):
        digest = hashlib.sha256(pd.util.hash_pandas_object(sheet.cells).to_numpy()).hexdigest()
    return TableRecord(Path(sheet.name).name, len(sheet.cells), digest)


def _read(
    model: PQClassifier,
    train: Any,
    test: Any,
    label: Any,
    groups: Any,
    ignore: list[Any],
    text: list[Any],
    decimal: str | None,
    encoding: str | None,
) -> _Tables:
    """A fitted estimator in `model` is frozen, and gets the tables in the form that it knows."""
    first = ColumnReader(read_sheet(train, [label], encoding), decimal)
    units = None if groups is None else first.groups(groups)
    y = first.labels(label, text)
    X = first.features([label, *ignore, *[groups] * (units is not None)], text)
    second = ColumnReader(read_sheet(test, list(X), encoding), decimal)
    X_test, classes = second.features_like(X, first.date_formats), y.unique().tolist()
    truth, given = np.full(len(X_test), np.nan), [X, X_test]
    if matches(y.name, [name for name in second.sheet.cells if name not in X]):
        truth = second.labels_like(y.name, classes).to_numpy()
    sheets = first.sheet, second.sheet
    notes = first.sheet.notes + second.sheet.notes
    if (np.diff(second.sheet.cells.index) > 1).any():
        notes.append("empty test rows get no prediction, so the later ones move up in the output")
    if is_fitted(estimator := model.estimator):
        readings = [[*e.other_readings(ours), ours] for e, ours in zip(sheets, given, strict=True)]
        best = best_reading(estimator, readings[0], y, np.arange(len(y)))
        # Where a file has only one reading, all agree on it.
        given = [columns_for(estimator, each[min(best, len(each) - 1)]) for each in readings]
        estimator = with_labels_of(estimator, given[0], y, sorted(classes))
        known = np.asarray(getattr(estimator, "classes_", classes)).tolist()
        require_same_classes(known, y)
        classes = [
            known[found[0]] if (found := matches(c, known, label_key)) else c for c in classes
        ]
        y = y.map(dict(zip(y.unique().tolist(), classes, strict=True)))
        model.estimator = FrozenEstimator(estimator)
        notes.append(_FITTED_NOTE)
    elif len(classes) == 1:
        notes.append(f"every training row has the label {classes[0]!r}, so every prediction does")
    return _Tables(X, X_test, given, y, units, classes, truth, list(map(_record, sheets)), notes)


def _name(model: PQClassifier, tables: _Tables, column: Any) -> Any:
    """Our name for a column that the classifier knows by the model's name, or by position."""
    names = list(tables.X)
    return names[matches(column, names)[0] if hasattr(model, "feature_names_in_") else column]


def _summary(
    model: PQClassifier,
    tables: _Tables,
    predictions: Any,
    scores: Floats,
    drivers: dict[Any, float],
    settings: dict[str, Any],
) -> PredictionSummary:
    predicted, truth = pd.Index(tables.classes).get_indexer(predictions), tables.truth
    selected, labelled = scores <= model.threshold_, ~np.isnan(truth)
    wrong = labelled & ((truth != predicted) | (truth < 0))
    ignored = {_name(model, tables, key): why for key, why in model.ignored_columns_.items()}
    X, X_test = (each.drop(columns=list(ignored)) for each in (tables.X, tables.X_test))
    shifts, slices = measured.column_shifts(X, X_test), None
    curve: tuple[tuple[float, float, float], ...] = ()
    if len(rows := measured.spread_rows(np.flatnonzero(labelled))):
        confidence = confidences(model.estimator_, take(tables.given[1], rows), model.classes_)
        curve = tuple(measured.risk_curve(scores[rows], confidence, wrong[rows]))
        answered = rows[selected[rows]]
        slices = measured.worst_slices(X_test.iloc[answered], wrong[answered])
    scope = "and of the model" if model.estimator is None else "but not of your model"
    # A note on the reading may quote a cell, and name the user's folders.
    notes = [_without_cells(each, tables) for each in tables.notes]
    notes += [
        f"column {name!r} {why}, so it was left out of the score, {scope}"
        for name, why in ignored.items()
    ]
    notes += measured.unseen_values(X, X_test)
    if model.shortage_:
        notes.append(model.shortage_)
    else:
        notes += measured.why_few_answers(selected.mean(), shifts, model.max_error)
    frozen = isinstance(model.estimator, FrozenEstimator)
    name, parameters, libraries = measured.described(
        model.estimator_.estimator if frozen else model.estimator_
    )
    codes = truth if labelled.any() else predicted.astype(float)
    return PredictionSummary(
        seed=model.random_state,
        settings={key: value for key, value in settings.items() if value},
        versions=versions() | {"pandas": pd.__version__} | libraries,
        model=name,
        parameters=parameters,
        already_fitted=frozen,
        train=tables.records[0],
        test=tables.records[1],
        confidence=model.confidence,
        held_out_rows=model.held_out_rows_,
        rejection_bound=model.rejection_bound_,
        max_error=None if model.shortage_ else model.max_error,
        ratio_bound=model.ratio_bound,
        overall=measured.counts_of("All", selected, labelled, wrong),
        classes=tuple(measured.by_class(tables.classes, codes, selected, labelled, wrong)),
        curve=curve,
        shifts=shifts,
        drivers={str(key): share for key, share in drivers.items()},
        slices=slices,
        notes=tuple(notes),
    )


def _without_cells(note: str, tables: _Tables) -> str:
    note = re.sub(r": ['\"].*['\"] is no label", ": this is no label", note)
    note = re.sub(r"the labels .* count as two", "two labels that are alike count as two", note)
    note = re.sub(r"has the label .*, so every", "has the same label, so every", note)
    for record in tables.records:
        note = re.sub(rf"^.*[/\\](?={re.escape(record.name)}[:,])", "", note)
    return note
