"""What `predict` measures on the test rows. Only counts leave this module, and never a row."""

import contextlib
import numbers
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pqverify.contracts.slices.search import MIN_CATEGORY_ROWS, confirmed_slices
from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.learners.selective.encoding import MAX_CATEGORIES, as_numbers, as_texts, is_category
from pqverify.reporting.prediction_text import ALPHA, Counts, Mistakes, leading
from pqverify.tables.fitted import unwrapped
from pqverify.tables.table import Table, slice_in_words

_MAX_CLASSES, _CURVE_POINTS, _MAX_NAMED = 20, 20, 3
_MAX_ROWS, _MIN_SLICED_ROWS = 20_000, 100
_FEW_ANSWERS, _LARGE_SHIFT = 0.25, 0.2


def spread_rows(rows: Integers) -> Integers:
    """Enough of them to measure on, so that the cost does not grow with the table."""
    if len(rows) <= _MAX_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False))


def counts_of(name: str, selected: Mask, labelled: Mask, wrong: Mask) -> Counts:
    events = (labelled, labelled & selected, wrong & selected, wrong)
    mistakes = Mistakes(*(int(each.sum()) for each in events)) if labelled.any() else None
    return Counts(name, len(selected), int(selected.sum()), mistakes)


def by_class(classes: Sequence[Any], codes: Floats, *events: Mask) -> Iterator[Counts]:
    """The commonest classes, then the rest. A code is NaN for no class, and -1 for another."""
    counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(classes))
    ranked = np.argsort(-counts, kind="stable")[:_MAX_CLASSES]
    common = ranked[counts[ranked] >= MIN_CATEGORY_ROWS]
    groups = [(str(classes[each]), codes == each) for each in common]
    for name, rows in [*groups, ("other classes", ~np.isin(codes, common) & ~np.isnan(codes))]:
        if rows.any():
            yield counts_of(name, *(each[rows] for each in events))


def mistakes_at(scores: Floats, wrong: Mask, coverage: Any) -> Any:
    """P[selected and wrong] if the lowest scores are selected, with ties broken at random."""
    groups = np.unique(scores, return_inverse=True)[1]
    covered, lost = (np.append(0, np.bincount(groups, each).cumsum()) for each in (None, wrong))
    return np.interp(coverage * len(scores), covered, lost) / len(scores)


def risk_curve(
    scores: Floats, confidence: Floats, wrong: Mask
) -> Iterator[tuple[float, float, float]]:
    coverage = np.arange(1, _CURVE_POINTS + 1) / _CURVE_POINTS
    ours, plain = (mistakes_at(each, wrong, coverage) / coverage for each in (scores, -confidence))
    return map(tuple, np.column_stack([coverage, ours, plain]).round(6).tolist())


def _shift(train: pd.Series, test: pd.Series) -> float:
    if is_category(train):
        old, new = (as_texts(each).value_counts(normalize=True) for each in (train, test))
        gaps = old[:MAX_CATEGORIES] - new.reindex(old.index[:MAX_CATEGORIES], fill_value=0)
        return float(gaps.abs().sum() + abs(gaps.sum())) / 2
    # Empty cells sort last.
    first, second = np.sort(as_numbers(train)), np.sort(as_numbers(test))
    cuts = np.append(first, second)
    below = [each.searchsorted(cuts, "right") / len(each) for each in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def column_shifts(X: pd.DataFrame, X_test: pd.DataFrame) -> dict[str, float]:
    """Kolmogorov and Smirnov's distance for numbers and dates, and total variation for text."""
    train, test = (each.iloc[spread_rows(np.arange(len(each)))] for each in (X, X_test))
    shifts = {str(name): round(_shift(train[name], test[name]), 6) for name in X}
    return dict(sorted(shifts.items(), key=lambda each: -each[1]))


def unseen_values(X: pd.DataFrame, X_test: pd.DataFrame) -> Iterator[str]:
    """A rare value could tell whose row it is, so it is counted and not named."""
    for name, train in X.items():
        if is_category(train):
            counts = as_texts(X_test[name]).value_counts()
            counts = counts[~counts.index.isin(as_texts(train).unique())]
        elif X_test[name].hasnans and not train.hasnans:
            counts = pd.Series({"": X_test[name].isna().sum()})
        else:
            continue
        named = [
            repr(each) if each else "an empty cell"
            for each, count in counts[:_MAX_NAMED].items()
            if count >= MIN_CATEGORY_ROWS or not each
        ]
        if rest := len(counts) - len(named):
            named.append(f"{rest:,} {'other' if named else 'rare'} value{'s' * (rest > 1)}")
        if named:
            yield (
                f"in {counts.sum():,} of the test rows, column {name!r} has what no training row "
                f"has: {', '.join(named)}"
            )


def why_few_answers(
    coverage: float, shifts: dict[str, float], max_error: float | None
) -> list[str]:
    if coverage >= _FEW_ANSWERS:
        return []
    if moved := [repr(name) for name, shift in leading(shifts) if shift >= _LARGE_SHIFT]:
        cause = (
            f"the test rows are unlike the training rows in {', '.join(moved)}. Mend a change of "
            "units, name a counter or a date in `ignore`, or train on rows like the test rows"
        )
    elif max_error:
        cause = "few answers are sure enough. Raise `max_error`, or give more training rows"
    else:
        cause = (
            "the test rows pile up, or lie where the model is unsure. Remove repeated records, or "
            "train on rows like the test rows"
        )
    return [f"it answers only {coverage:.1%} of the rows, since {cause}"]


def worst_slices(X: pd.DataFrame, wrong: Mask) -> tuple[Counts, ...] | None:
    """Of these rows, all of which are answered and labelled. None if they are too few."""
    if len(X) < _MIN_SLICED_ROWS:
        return None
    table = Table(X, pd.Series(wrong))
    return tuple(
        Counts(slice_in_words(conditions, table), rows, rows, Mistakes(rows, rows, count, count))
        for conditions, rows, count in confirmed_slices(table, wrong, ALPHA)
    )


def described(estimator: Any) -> tuple[str, dict[str, str], dict[str, str]]:
    """The model's name, its parameters, and the versions of the libraries that it comes from.

    Arrays and lists can hold a table's cells, so only their type is kept.
    """
    estimator, params = unwrapped(estimator), {}
    with contextlib.suppress(AttributeError):
        params = estimator.get_params()
    parts = [estimator, *(each for each in params.values() if hasattr(each, "fit"))]
    libraries = {type(each).__module__.partition(".")[0] for each in parts}
    libraries -= {"sklearn", "pqverify"}  # Every result has their versions.
    versions = {
        name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(libraries)
    }
    shown = {
        name: repr(value) if _is_setting(value) else f"<{type(value).__name__}>"
        for name, value in params.items()
        if value is not None
    }
    while steps := getattr(estimator, "steps", ()):
        estimator = steps[-1][1]
    return type(estimator).__name__, shown, {name: str(v) for name, v in versions.items() if v}


def _is_setting(value: Any) -> bool:
    few_numbers = isinstance(value, tuple) and all(isinstance(each, int) for each in value)
    return few_numbers or isinstance(value, str | numbers.Number)
