"""Slices of a table in the user's terms, and the shifts that are made of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pqverify.auditing.tables.table import Table
from pqverify.engine.arrays import Floats, Integers, Mask

MOST_CONDITIONS = 3
NUMBER_TESTS, TEXT_TESTS, GAP_TESTS = ("<=", ">"), ("=", "!="), ("is empty", "is not empty")


class Condition(NamedTuple):
    """`value` is a cut, or a category's position. An empty cell meets only "is empty"."""

    column: int
    test: str
    value: float = 0.0

    def holds(self, points: Floats) -> Mask:
        cells = points[:, self.column]
        if self.test in GAP_TESTS:
            return np.asarray(np.isnan(cells) == (self.test == GAP_TESTS[0]))
        if self.test in NUMBER_TESTS:
            return cells <= self.value if self.test == "<=" else cells > self.value
        return np.asarray(((cells == self.value) == (self.test == "=")) & ~np.isnan(cells))

    def shown_value(self, table: Table) -> str | float | None:
        if (categories := table.columns[self.column].categories) is not None:
            return str(categories[int(self.value)]) if self.test in TEXT_TESTS else None
        whole = float(self.value).is_integer() and abs(self.value) < 2**53
        return None if self.test in GAP_TESTS else int(self.value) if whole else self.value

    def in_words(self, table: Table) -> str:
        value = "" if self.test in GAP_TESTS else f" {self.shown_value(table)!r}"
        return f"{table.columns[self.column].name} {self.test}{value}"


Slice: TypeAlias = tuple[Condition, ...]


def members(conditions: Slice, points: Floats) -> Mask:
    inside = np.ones(len(points), dtype=bool)
    for condition in conditions:
        inside &= condition.holds(points)
    return inside


def slice_in_words(conditions: Slice, table: Table) -> str:
    words = " and ".join(condition.in_words(table) for condition in conditions)
    return f"rows with {words}" if conditions else "all rows"


def slice_from(hint: Any) -> Slice:
    return tuple(Condition(*each) for each in hint)


@dataclass(frozen=True)
class Shift:
    """Test is uniform on the slice. Train is uniform on all rows or, if `held_out`, on the rest.

    `probes` is how many more rounds of search may follow from a run. `seen` is the share of
    the slice that one run got selected and wrong; it is an illustration, never evidence.
    """

    conditions: Slice = ()
    held_out: bool = False
    probes: int = field(default=0, compare=False)
    aimed: bool = field(default=False, compare=False)
    seen: float | None = field(default=None, compare=False)

    def rows(self, table: Table) -> tuple[Integers, Integers]:
        """Those of the training distribution, and those of the test distribution."""
        inside = members(self.conditions, table.points)
        return np.flatnonzero(~inside | (not self.held_out)), np.flatnonzero(inside)
