"""Nodes on a few atoms with exact masses, for the real algorithms to run on."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.constants import Constants
from pqverify.boosting.flows import Flow
from pqverify.boosting.sites import Site
from pqverify.engine.arrays import Floats, Integers, Rng


def fractions_of(denominator: int, least: int, most: int) -> st.SearchStrategy[Fraction]:
    return st.integers(least, most).map(lambda steps: Fraction(steps, denominator))


def weight_lists(atoms: int, most: int = 4) -> st.SearchStrategy[list[int]]:
    return st.lists(st.integers(0, most), min_size=atoms, max_size=atoms).filter(any)


def law_of(weights: Sequence[Any]) -> Any:
    return np.array([Fraction(weight) / sum(weights) for weight in weights])


def atom_rows(count: int) -> Floats:
    """Atom k is the row (k,)."""
    return np.arange(count, dtype=float)[:, None]


def atoms_of(rows: Floats) -> Integers:
    return rows[:, 0].astype(np.int64)


def exact_flow(weights: Sequence[Any]) -> Flow:
    return Flow(atom_rows(len(weights)), law_of(weights))


def total_variation(first: Any, second: Any) -> Fraction:
    return Fraction(np.abs(first - second).sum()) / 2


class ExactSite(Site):
    """Its flows are the distributions themselves, so its masses and rates are exact."""

    @classmethod
    def over(
        cls,
        train: Sequence[Any],
        test: Sequence[Any],
        constants: Constants,
        *,
        learner: Any = None,
        test_size: int = 1,
        rng: Rng | int = 0,
        pool: Sequence[Any] | None = None,
        **extras: Any,
    ) -> Self:
        """The oracle trains on one atom of `pool`, which stands for a whole training set."""
        probe = exact_flow(train)
        sets = probe if pool is None else exact_flow(pool)
        labels, rng = np.full(len(sets.rows), -1), np.random.default_rng(rng)
        return cls(
            learner, 1, test_size, constants, sets, labels, probe, exact_flow(test), rng, **extras
        )

    def law(self, side: Flow) -> Any:
        return side.reach[self.position] / side.reach[self.position].sum()

    def indices(self, side: Flow, size: int) -> Integers:
        ends = side.reach[self.position].astype(float).cumsum()
        return np.asarray(ends[:-1].searchsorted(self.rng.random(size) * ends[-1], side="right"))
