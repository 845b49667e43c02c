"""Finding slices: at random, or where a predictor made its mistakes."""

from typing import NamedTuple

import numpy as np

from pqverify.auditing.tables.names import name_key
from pqverify.auditing.tables.slices import (
    GAP_TESTS,
    MOST_CONDITIONS,
    NUMBER_TESTS,
    TEXT_TESTS,
    Condition,
    Slice,
    members,
)
from pqverify.auditing.tables.table import Table
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.scenarios.concepts import rounded

_MOST_BINS = 128
_BEAM = 4
# A slice is ranked this many standard errors below its share of mistakes, which prefers a large
# slice to a sliver of it. Each further condition must add to that, to keep the slice readable.
_CAUTION, _CONDITION_COST = 1.5, 0.06


def _short_cuts(values: Floats) -> Floats:
    """Cuts near the quantiles of `values`, each with as few digits as leave it near."""
    ordered, distinct = np.sort(values), np.unique(values)
    few = len(distinct) <= _MOST_BINS
    cuts = distinct if few else ordered[len(values) * np.arange(1, _MOST_BINS) // _MOST_BINS]
    slack = 0 if few else len(values) // (2 * _MOST_BINS)
    ranks, short = ordered.searchsorted(cuts, side="right"), cuts.copy()
    for digits in range(9, 0, -1):
        shorter = rounded(cuts, digits)
        near = np.abs(ordered.searchsorted(shorter, side="right") - ranks) <= slack
        # A whole number is short enough, and rounding it further would move an exact cut.
        short = np.where(near & ~(few & (cuts % 1 == 0)), shorter, short)
    return np.unique(short[short < ordered[-1]])


class _Axis:
    """The conditions on one column. Rows fall in bins, and each condition is a set of bins."""

    def __init__(self, table: Table, column: int) -> None:
        cells = table.points[:, column]
        known = cells[~(gaps := np.isnan(cells))]
        if table.columns[column].categories is None:
            values, tests = _short_cuts(known) if len(known) else known, NUMBER_TESTS
            bins, below = values.searchsorted(cells), np.tri(len(values), len(values) + 1)
        else:
            counts = np.bincount(known.astype(int), minlength=1)
            common = np.argsort(-counts, kind="stable")[: min(_MOST_BINS, (counts > 1).sum())]
            values, tests = common.astype(float), TEXT_TESTS
            position = np.full(len(counts), len(common))
            position[common] = np.arange(len(common))
            bins, below = position[np.nan_to_num(cells).astype(int)], np.eye(len(values) + 1)[:-1]
        self.bins = np.where(gaps, len(values) + 1, bins).astype(np.uint8)
        self.conditions = [
            Condition(column, test, each) for test in tests for each in values.tolist()
        ]
        self.sets = np.pad(np.vstack([below, 1 - below]), ((0, 0), (0, 1)))
        if gaps.any():
            empty = np.arange(len(values) + 2) > len(values)
            self.conditions += [Condition(column, test) for test in GAP_TESTS]
            self.sets = np.vstack([self.sets, empty, ~empty])

    def counts(self, rows: Integers) -> Floats:
        """How many of `rows` meet each condition."""
        return np.asarray(self.sets @ np.bincount(self.bins[rows], minlength=self.sets.shape[1]))


class Found(NamedTuple):
    """`gathered` is high for a wide slice with many mistakes, which leaves room to narrow it."""

    gathered: float
    merit: float
    share: float
    conditions: Slice


def merit_of(share: Floats | float, rows: Floats | int, conditions: int) -> Floats:
    """Wilson's lower bound, less the cost of the conditions."""
    spread = _CAUTION**2 / rows
    low = share + spread / 2 - np.sqrt(spread * (share * (1 - share) + spread / 4))
    return np.asarray(low / (1 + spread) * (1 - _CONDITION_COST) ** conditions)


def _tidied(conditions: Slice) -> Slice:
    """A later cut on one side of a column replaces an earlier one, which it is within."""
    kept = {each[:2] if each.test in NUMBER_TESTS else each: each for each in conditions}
    return tuple(kept.values())


class Slicer:
    def __init__(self, table: Table, least_rows: int) -> None:
        self._table, self._least = table, least_rows
        by_name = sorted(range(len(table.columns)), key=lambda each: name_key(table.names[each]))
        self._axes = [_Axis(table, column) for column in by_name]

    def random(self, rng: Rng) -> Slice:
        """Each condition is on a random column, and aims at a log-uniform share of the rows."""
        rows, conditions = np.arange(len(self._table)), []
        for _ in range(rng.integers(1, MOST_CONDITIONS)):
            axis = self._axes[rng.integers(len(self._axes))]
            counts = axis.counts(rows)
            if len(usable := np.flatnonzero((counts >= self._least) & (counts < len(rows)))):
                aim = np.exp(rng.uniform(np.log(self._least), np.log(len(rows))))
                misses = np.abs(np.log(counts[usable] / aim)) + rng.random(len(usable)) / 2
                conditions.append(axis.conditions[usable[misses.argmin()]])
                rows = rows[conditions[-1].holds(self._table.points)[rows]]
        return _tidied(tuple(conditions))

    def worst(self, rows: Integers, wrong: Mask) -> list[Found]:
        """By beam search: the slice of most merit, and the one with the most mistakes a row.

        `rows` are all the table's or a random part, and `wrong` marks the mistakes among them.
        """
        points, share = self._table.points[rows], float(wrong.mean())
        least = self._least * len(rows) / len(self._table)
        if len(rows) < len(self._table):
            least += 2 * np.sqrt(least)
        beam = found = [Found(0.0, float(merit_of(share, len(rows), 0)), share, ())]
        for _ in range(MOST_CONDITIONS):
            narrower: dict[frozenset[Condition], Found] = {}
            for parent in beam:
                inside = members(parent.conditions, points)
                for each in self._narrowed(
                    parent, rows[inside], rows[inside & wrong], least, share
                ):
                    narrower.setdefault(frozenset(each.conditions), each)
            by_merit = sorted(narrower.values(), key=lambda each: -each.merit)
            by_width = sorted(narrower.values(), key=lambda each: -each.gathered)
            beam = list(dict.fromkeys(by_merit[:_BEAM] + by_width[:_BEAM]))
            found = [*found, *narrower.values()]
        best = max(found, key=lambda each: each.merit)
        return list(dict.fromkeys([best, max(found, key=lambda each: (each.share, each.merit))]))

    def _narrowed(
        self, parent: Found, rows: Integers, wrong: Integers, least: float, usual: float
    ) -> list[Found]:
        found = []
        for axis in self._axes:
            counts = axis.counts(rows)
            if not len(usable := np.flatnonzero((counts >= least) & (counts < len(rows)))):
                continue
            shares = axis.counts(wrong)[usable] / counts[usable]
            merits = merit_of(shares, counts[usable], len(parent.conditions) + 1)
            gathered = np.sqrt(counts[usable]) * (shares - usual)
            for each in dict.fromkeys([merits.argmax(), shares.argmax(), gathered.argmax()]):
                conditions = _tidied((*parent.conditions, axis.conditions[usable[each]]))
                found.append(Found(gathered[each], merits[each], float(shares[each]), conditions))
        return found
