"""Labelling the rows that lie on the boundary, or within rounding of it.

No interval for the weights can decide them, so we find the direction of the normal exactly.
Along it the halfspace is a threshold, which the training rows bracket. An oracle that may round
is believed only as far as it passes a test: to the last bit, or else on short numbers alone,
which is enough for integer data. Failing both, only rows that repeat in training are labelled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.halfspaces.heights import Normal
from pqverify.halfspaces.oracles import Oracle, disagreement
from pqverify.halfspaces.probing import Probing
from pqverify.halfspaces.rules import Rule
from pqverify.halfspaces.slopes import integer_normal


@dataclass(frozen=True, eq=False)
class HeightRule:
    """+1 from the height `positive` up, and -1 from `negative` down.

    It speaks only of rows that are 0 outside `columns`, and whose sums have at most `bits` bits.
    """

    normal: Normal
    columns: Mask
    negative: Any
    positive: Any
    bits: int | None

    @property
    def levels(self) -> list[int]:
        return [level for level in (self.negative, self.positive) if isinstance(level, int)]

    def __call__(self, X: Floats) -> Integers:
        heights = self.normal.heights(X)
        answers = (heights >= self.positive).astype(np.int64) - (heights <= self.negative)
        if self.bits:
            answers *= self.normal.sums_exactly(X, self.bits)
        return np.asarray(answers * ~X[:, ~self.columns].any(axis=1))


@dataclass(frozen=True)
class AtomRule:
    labels: dict[bytes, int]

    def __call__(self, X: Floats) -> Integers:
        return np.array([self.labels.get(row.tobytes(), 0) for row in X + 0.0], dtype=np.int64)


def _bracketed(
    normal: Normal, columns: Mask, X: Floats, y: Integers, bits: int | None = None
) -> HeightRule | None:
    heights = normal.heights(X)
    negative, positive = max(heights[y < 0], default=-np.inf), min(heights[y > 0], default=np.inf)
    if not len(X) or negative >= positive:
        return None
    return HeightRule(normal, columns, negative, positive, bits)


def _agrees(rule: Rule, oracle: Oracle, probes: Floats) -> bool:
    answers = rule(probes)
    return bool((oracle(probes[answers != 0]) == answers[answers != 0]).all())


def _height_rule(
    oracle: Oracle, columns: Mask, X: Floats, y: Integers, agreed: Mask, rng: Rng
) -> HeightRule | None:
    if (weights := integer_normal(oracle, columns)) is None:
        return None
    normal = Normal(weights)
    if not normal.used.any():
        return _bracketed(normal, columns, X[agreed], y[agreed])
    probing, answered = Probing(oracle, normal, columns, rng), np.where(agreed, y, -y)
    short = normal.sums_exactly(X, probing.short_bits)
    level_rows = probing.short_rows_level_with(X[short]) if short.any() else X[:0]
    short &= probing.parallel_on_short_numbers()
    rule = _bracketed(normal, columns, X, answered) if probing.parallel_to_the_last_bit() else None
    near_rows = probing.rows_around(rule.levels, X) if rule else X[:0]
    if not (rule and _agrees(rule, oracle, np.vstack([near_rows, level_rows]))):
        rule = _bracketed(normal, columns, X[short], answered[short], probing.short_bits)
        if not (rule and _agrees(rule, oracle, level_rows)):
            return None
    # The oracle has shown that it does not round on short rows, so `y` must agree with it there.
    _require_agreement(X[short], y[short], agreed[short])
    return rule if rule.bits else _bracketed(normal, columns, X[agreed], y[agreed])


def _require_agreement(X: Floats, y: Integers, agreed: Mask) -> None:
    if not agreed.all():
        raise disagreement(X[agreed.argmin()], int(y[agreed.argmin()]))


def tie_rules(oracle: Oracle, X: Floats, y: Integers, rng: Rng) -> Iterator[Rule]:
    """Rules for the training rows `X` that no certified round could label, the best first."""
    within_reach = np.abs(X).max(axis=1) < oracle.precision.reach
    table, counts = np.unique(
        np.column_stack([X + 0.0, y])[within_reach], axis=0, return_counts=True
    )
    X, y = table[:, :-1], table[:, -1].astype(np.int64)
    agreed = oracle(X) == y
    if not oracle.slack:
        _require_agreement(X, y, agreed)
    everything, used = np.ones(oracle.dim, dtype=bool), np.asarray(X.any(axis=0))
    rule = _height_rule(oracle, everything, X, y, agreed, rng)
    if not rule and not used.all():  # Weights that cannot be found may not matter to these rows.
        rule = _height_rule(oracle, used, X, y, agreed, rng)
    if rule:
        yield rule
    atoms = agreed & (counts > 1)
    yield AtomRule(
        {row.tobytes(): int(label) for row, label in zip(X[atoms], y[atoms], strict=True)}
    )
