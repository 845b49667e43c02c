"""A shift as JSON data, and back. It is saved by column name, so it outlives a reordering."""

import math
from typing import Any

import numpy as np

from pqverify.auditing.tables.names import find_column
from pqverify.auditing.tables.slices import (
    GAP_TESTS,
    NUMBER_TESTS,
    TEXT_TESTS,
    Condition,
    Shift,
    slice_in_words,
)
from pqverify.auditing.tables.table import Table
from pqverify.engine.errors import InputError

MOST_SAVED_CELLS = 200_000
_TRAINS = ("all rows", "the other rows")


def saved_shift(shift: Shift, table: Table) -> dict[str, Any]:
    train, test = shift.rows(table)
    saved: dict[str, Any] = {
        "test": slice_in_words(shift.conditions, table),
        "train": _TRAINS[shift.held_out],
        "slice": [
            {
                "column": str(table.names[each.column]),
                "test": each.test,
                "value": each.shown_value(table),
            }
            for each in shift.conditions
        ],
        "slice_rows": len(test),
        "selected_and_wrong": shift.seen,
        "columns": list(map(str, table.names)),
    }
    return saved | _rows(table, train, test) if table.points.size <= MOST_SAVED_CELLS else saved


def _rows(table: Table, train: Any, test: Any) -> dict[str, Any]:
    cells = table.points.astype(object)
    for position, column in enumerate(table.columns):
        if column.categories is not None:
            cells[:, position] = list(map(str, column.restored(table.points[:, position])))
    return {
        "points": np.where(np.isnan(table.points), np.array(None), cells).tolist(),
        "labels": table.classes[table.codes].tolist(),
        "train_weights": np.bincount(train, minlength=len(table)).tolist(),
        "test_weights": np.bincount(test, minlength=len(table)).tolist(),
    }


def _condition(saved: dict[str, Any], table: Table) -> Condition:
    column, test = find_column(saved["column"], table.names, "the table"), saved["test"]
    categories = table.columns[column].categories
    if test in GAP_TESTS:
        return Condition(column, test)
    if test in NUMBER_TESTS and categories is None and math.isfinite(saved["value"]):
        return Condition(column, test, float(saved["value"]))
    if test in TEXT_TESTS and categories is not None:
        names = list(map(str, categories))
        if saved["value"] in names:
            return Condition(column, test, float(names.index(saved["value"])))
    raise ValueError(f"{saved['column']} {test} {saved['value']!r} does not fit that column")


def restored_shift(saved: dict[str, Any], table: Table) -> Shift:
    try:
        conditions = tuple(_condition(each, table) for each in saved["slice"])
        seen = saved.get("selected_and_wrong")
        return Shift(conditions, bool(_TRAINS.index(saved["train"])), seen=seen and float(seen))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the saved slice is damaged, or of another table: {error}") from error
