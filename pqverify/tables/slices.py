"""Slices of a table in the user's terms, as conditions on its columns."""

import math
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from pqverify.engine.arrays import Floats, Mask
from pqverify.tables.names import find_column
from pqverify.tables.table import Column, Table, seconds_of

MAX_CONDITIONS = 3
NUMBER_TESTS, DATE_TESTS, TEXT_TESTS = ("<=", ">"), ("<", ">="), ("=", "!=")
GAP_TESTS = ("is empty", "is not empty")
_ORDERS = {"<=": np.less_equal, ">": np.greater, "<": np.less, ">=": np.greater_equal}


def tests_for(column: Column) -> tuple[str, str]:
    return DATE_TESTS if column.dated else NUMBER_TESTS if column.categories is None else TEXT_TESTS


class Condition(NamedTuple):
    """`value` is a cut, or a category's position. An empty cell meets only "is empty"."""

    column: int
    test: str
    value: float = 0.0

    @property
    def is_cut(self) -> bool:
        return self.test in _ORDERS

    def holds(self, points: Floats) -> Mask:
        cells = points[:, self.column]
        if self.test in GAP_TESTS:
            return np.asarray(np.isnan(cells) == (self.test == GAP_TESTS[0]))
        if self.is_cut:
            return np.asarray(_ORDERS[self.test](cells, self.value))
        return np.asarray(((cells == self.value) == (self.test == "=")) & ~np.isnan(cells))

    def saved(self, table: Table) -> dict[str, Any]:
        """By column name, so that it outlives a reordering of the columns."""
        column, value = table.columns[self.column], self.value
        shown: Any = int(value) if float(value).is_integer() and abs(value) < 2**53 else value
        if self.test in GAP_TESTS:
            shown = None
        elif column.categories is not None:
            shown = column.categories[int(value)]
        elif column.dated:
            shown = str(pd.Timestamp(value, unit="s")).removesuffix(" 00:00:00")
        return {"column": str(column.name), "test": self.test, "value": shown}

    @classmethod
    def restored(cls, saved: dict[str, Any], table: Table) -> Self:
        position, test = find_column(saved["column"], table.names, "the table"), saved["test"]
        column, value = table.columns[position], saved["value"]
        if test in GAP_TESTS:
            return cls(position, test)
        if test in tests_for(column) or (column.dated and test in TEXT_TESTS):
            if column.categories is not None:
                value = column.categories.index(value)
            if math.isfinite(value := seconds_of([value])[0] if column.dated else value):
                return cls(position, test, float(value))
        raise ValueError(f"{saved['column']} {test} {saved['value']!r} does not fit that column")


Slice: TypeAlias = tuple[Condition, ...]


def members(conditions: Slice, points: Floats) -> Mask:
    inside = np.ones(len(points), dtype=bool)
    for condition in conditions:
        inside &= condition.holds(points)
    return inside


def slice_in_words(conditions: Slice, table: Table) -> str:
    words = [
        "{column} {test}".format(**each) + f" {each['value']!r}" * (each["value"] is not None)
        for each in (condition.saved(table) for condition in conditions)
    ]
    return f"rows with {' and '.join(words)}" if words else "all rows"
