"""Finding slices: at random, or where a predictor made its mistakes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.scenarios.concepts import rounded
from pqverify.tables.table import (
    GAP_TESTS,
    MAX_CONDITIONS,
    Condition,
    Slice,
    Table,
    as_slice,
    members,
    tests_for,
)

_MAX_BINS = 128
_BEAM = 4
_MAX_CONFIRMED, _MIN_CONFIRMED_SHARE, _MIN_CONFIRMED_ROWS = 3, 0.05, 20
# A rarer value, such as a name, could tell whose row it is, so no slice mentions one.
MIN_CATEGORY_ROWS = 5
# A slice is ranked this many standard errors below its share of mistakes, which prefers a large
# slice to a sliver of it. Each further condition must add to that, to keep the slice readable.
_STANDARD_ERRORS, _CONDITION_COST = 1.5, 0.06
# The rows that found a slice flatter it, so it should show this many times the evidence needed.
_SAFE_STRENGTH = 1.5


def _shortest_between(low: Floats, high: Floats, dated: bool) -> Floats:
    """Cuts that part each `low` from its `high`: round dates, or numbers with few digits."""
    if dated:
        dates = pd.to_datetime(high, unit="s").to_numpy()
        units = [dates.astype(f"datetime64[{unit}]") for unit in ("m", "h", "D", "M", "Y")]
        options = [each.astype("datetime64[s]").astype(float) for each in units]
    else:
        options = [rounded(end, n) for n in (9, 6, 4, 3, 2, 1) for end in ((low + high) / 2, low)]
    cuts = high if dated else low
    for each in options:
        parts = (low < each) & (each <= high) if dated else (low <= each) & (each < high)
        cuts = np.where(parts & (dated | (low % 1 != 0) | (each % 1 == 0)), each, cuts)
    return cuts


def _cuts(values: Floats, dated: bool) -> Floats:
    """Short cuts between all the distinct values or, if those are many, near their quantiles."""
    if len(distinct := np.unique(values)) <= _MAX_BINS:
        return _shortest_between(distinct[:-1], distinct[1:], dated)
    ordered, ranks = np.sort(values), len(values) * np.arange(1, _MAX_BINS) // _MAX_BINS
    slack = len(values) // (2 * _MAX_BINS)
    return np.unique(_shortest_between(ordered[ranks - slack - 1], ordered[ranks + slack], dated))


class _BinnedColumn:
    """The conditions on one column. Rows fall in bins, and each condition is a set of bins."""

    def __init__(self, table: Table, column: int) -> None:
        cells = table.points[:, column]
        gaps, tests = np.isnan(cells), tests_for(table.columns[column])
        known = cells[~gaps & ~table.held_back]
        if table.columns[column].categories is None:
            dated = table.columns[column].dated
            values = _cuts(known, dated) if len(known) else known
            bins = values.searchsorted(cells, "right" if dated else "left")
            below = np.tri(len(values), len(values) + 1)
        else:
            counts = np.bincount(
                known.astype(int), minlength=len(table.columns[column].categories) + 1
            )
            frequent = min(_MAX_BINS, (counts >= MIN_CATEGORY_ROWS).sum())
            values = (common := np.argsort(-counts, kind="stable")[:frequent]).astype(float)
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


class _ScoredSlice(NamedTuple):
    """`excess` is high for a wide slice with many mistakes, which leaves room to narrow it."""

    excess: float
    score: float
    share: float
    rows: float
    conditions: Slice


class Confirmation(NamedTuple):
    """A test at this level that a slice's share of mistakes is over `limit`."""

    limit: float
    level: float

    def strengths(self, found: list[_ScoredSlice]) -> Floats:
        """By Chernoff's bound, about 1 for a slice that would just pass on as many other rows."""
        shares, rows = np.array([(max(each.share, self.limit), each.rows) for each in found]).T
        nats = special.rel_entr(shares, self.limit) + special.rel_entr(1 - shares, 1 - self.limit)
        return np.asarray(rows * nats / -np.log(self.level))


def slice_score(share: Floats | float, rows: Floats | int, conditions: int) -> Floats:
    """Wilson's lower bound, less the cost of the conditions."""
    spread = _STANDARD_ERRORS**2 / rows
    low = share + spread / 2 - np.sqrt(spread * (share * (1 - share) + spread / 4))
    return np.asarray(low / (1 + spread) * (1 - _CONDITION_COST) ** conditions)


def _tidied(conditions: Slice) -> Slice:
    """A later cut on one side of a column replaces an earlier one, which it is within."""
    kept = {each[:2] if each.is_cut else each: each for each in conditions}
    return tuple(kept.values())


class Slicer:
    """Finds slices of at least `min_rows` rows. Its cuts come from the rows not held back."""

    def __init__(self, table: Table, min_rows: int) -> None:
        self._table, self._min_rows = table, min_rows
        self._columns = [_BinnedColumn(table, column) for column in table.by_name]

    def random(self, rng: Rng) -> Slice:
        """Each condition is on a random column, and aims at a log-uniform share of the rows."""
        rows, conditions = np.arange(len(self._table)), []
        for _ in range(rng.integers(1, MAX_CONDITIONS)):
            column = self._columns[rng.integers(len(self._columns))]
            counts = column.counts(rows)
            if len(usable := np.flatnonzero((counts >= self._min_rows) & (counts < len(rows)))):
                aim = np.exp(rng.uniform(np.log(self._min_rows), np.log(len(rows))))
                misses = np.abs(np.log(counts[usable] / aim)) + rng.random(len(usable)) / 2
                conditions.append(column.conditions[usable[misses.argmin()]])
                rows = rows[conditions[-1].holds(self._table.points)[rows]]
        return _tidied(tuple(conditions))

    def worst(self, rows: Integers, wrong: Mask, test: Confirmation | None = None) -> list[Any]:
        """By beam search: first the slice of the best score, and last that of the most mistakes.

        `rows` are a random part of the table, and `wrong` marks the mistakes among them. Those two
        slices may be too small to pass a `test` on other rows. So between them come the best one
        that is likely to pass it, and the one that is most likely to.
        """
        points, share = self._table.points[rows], float(wrong.mean())
        least = self._min_rows * len(rows) / len(self._table)
        beam = found = [
            _ScoredSlice(0.0, float(slice_score(share, len(rows), 0)), share, len(rows), ())
        ]
        for _ in range(MAX_CONDITIONS):
            narrower: dict[frozenset[Condition], _ScoredSlice] = {}
            for parent in beam:
                inside = members(parent.conditions, points)
                for each in self._narrowed(
                    parent, rows[inside], rows[inside & wrong], least, share
                ):
                    narrower.setdefault(frozenset(each.conditions), each)
            by_score = sorted(narrower.values(), key=lambda each: -each.score)
            by_width = sorted(narrower.values(), key=lambda each: -each.excess)
            beam = list(dict.fromkeys(by_score[:_BEAM] + by_width[:_BEAM]))
            found = [*found, *narrower.values()]
        found = sorted(found, key=lambda each: -each.score)
        merits = [np.array([each.score for each in found])]
        if test:
            strengths = test.strengths(found)
            merits += [np.minimum(strengths, _SAFE_STRENGTH), strengths]
        merits.append(np.array([each.share for each in found]))
        orders = (np.argsort(-each, kind="stable") for each in merits)
        best = [next(filter(self._fits, (found[at].conditions for at in each))) for each in orders]
        refined = self._refined(best[0], points, wrong, least)
        best[:-1] = [refined if each == best[0] else each for each in best[:-1]]
        return [list(map(list, each)) for each in dict.fromkeys(best)]

    def _fits(self, conditions: Slice) -> bool:
        return bool(members(conditions, self._table.points).sum() >= self._min_rows)

    def _refined(self, conditions: Slice, points: Floats, wrong: Mask, least: float) -> Slice:
        """Each cut moved from the edge of a bin to the best place between any two rows."""
        for position, cut in enumerate(conditions):
            others = conditions[:position] + conditions[position + 1 :]
            cells = points[:, cut.column] * (side := 1 if cut.test.startswith("<") else -1)
            rows = members(others, points) & ~np.isnan(cells)
            values, groups = np.unique(cells[rows], return_inverse=True)
            if not cut.is_cut or len(values) < 2:
                continue
            counts = np.bincount(groups).cumsum()[:-1]
            shares = np.bincount(groups, wrong[rows]).cumsum()[:-1] / counts
            last = int((slice_score(shares, counts, 0) * (counts >= least)).argmax())
            low, high = np.sort(side * values[last : last + 2])[:, None]
            value = _shortest_between(low, high, self._table.columns[cut.column].dated)
            moved = (*others[:position], cut._replace(value=float(value[0])), *others[position:])
            conditions = moved if self._fits(moved) else conditions
        return conditions

    def _narrowed(
        self, parent: _ScoredSlice, rows: Integers, wrong: Integers, least: float, usual: float
    ) -> list[_ScoredSlice]:
        """With one more condition: for each column, the best by score, by share and by excess."""
        found = []
        for column in self._columns:
            counts = column.counts(rows)
            if not len(usable := np.flatnonzero((counts >= least) & (counts < len(rows)))):
                continue
            shares = column.counts(wrong)[usable] / counts[usable]
            scores = slice_score(shares, counts[usable], len(parent.conditions) + 1)
            excess = np.sqrt(counts[usable]) * (shares - usual)
            for each in dict.fromkeys([scores.argmax(), shares.argmax(), excess.argmax()]):
                conditions = _tidied((*parent.conditions, column.conditions[usable[each]]))
                size, share = counts[usable[each]], float(shares[each])
                found.append(_ScoredSlice(excess[each], scores[each], share, size, conditions))
        return found


def confirmed_slices(table: Table, wrong: Mask, alpha: float) -> list[tuple[Slice, int, int]]:
    """A few slices that are worse than the other rows, with their held-back rows and mistakes.

    Each is sought outside the earlier ones, and all are fixed before a held-back row is looked at.
    So the chance that any is no worse than the rest is at most `alpha`.
    """
    from scipy import stats  # An audit does not need it, and it is slow to load.

    min_rows = max(_MIN_CONFIRMED_ROWS, round(_MIN_CONFIRMED_SHARE * len(table)))
    slicer, unseen, left = Slicer(table, min_rows), table.held_back, ~table.held_back
    confirmed = []
    for _ in range(_MAX_CONFIRMED):
        if not wrong[left].any():
            break
        found = slicer.worst(np.flatnonzero(left), wrong[left])[0]
        inside = members(conditions := as_slice(found), table.points)
        is_new = 2 * (inside & left).sum() > (inside & ~unseen).sum()
        rows, mistakes = int((inside & unseen).sum()), int((inside & unseen & wrong).sum())
        # This is Fisher's exact test.
        chance = stats.hypergeom.sf(mistakes - 1, unseen.sum(), (unseen & wrong).sum(), rows)
        if is_new and chance <= alpha / _MAX_CONFIRMED:
            confirmed.append((conditions, rows, mistakes))
        left &= ~inside
    return sorted(confirmed, key=lambda each: -each[2] / each[1])
