"""Hypothesis strategies for small families. Hypothesis draws a few choices, and numpy the rest."""

from collections.abc import Callable, Sequence

import numpy as np
from hypothesis import strategies as st

from pqverify.density.families import Family, all_subsets, intervals, make_family, thresholds
from pqverify.engine.arrays import Integers, Mask, Rng
from pqverify.engine.errors import look_up, require_count

MAX_HYPOTHESES, MAX_POINTS = 16, 64


def _some_rows(matrix: Mask, count: int, rng: Rng) -> Mask:
    return matrix[np.sort(rng.choice(len(matrix), count, replace=count > len(matrix)))]


def _shattered(count: int, points: int, rng: Rng) -> Mask:
    bits = max(1, (count - 1).bit_length())
    return all_subsets(bits)[:count, np.arange(points) % bits]


def _clusters(count: int, points: int, rng: Rng) -> Mask:
    centres = rng.random((3, points)) < 1 / 2
    return centres[rng.integers(3, size=count)] ^ (rng.random((count, points)) < 1 / 16)


_CLASSES: dict[str, Callable[[int, int, Rng], Mask]] = {
    "thresholds": lambda count, points, rng: _some_rows(thresholds(points), count, rng),
    "singletons": lambda count, points, rng: np.eye(count, points, -1, dtype=bool),
    "intervals": lambda count, points, rng: _some_rows(intervals(points), count, rng),
    "subsets": _shattered,
    "clusters": _clusters,
    "random sets": lambda count, points, rng: rng.random((count, points)) < 1 / 2,
}
_MEMBERSHIPS = {"all": 0, "one": 1, "list": 4, "hull": 3}


def _weights(points: int, total: int, rng: Rng) -> Integers:
    if rng.random() < 1 / 2:
        return np.bincount(np.arange(total) % points, minlength=points)
    return rng.multinomial(total, rng.dirichlet(np.full(points, rng.choice([0.2, 1]))))


def _sizes(most: int) -> st.SearchStrategy[int]:
    """Half of them the largest, where estimation is hardest."""
    return st.integers(1, most) | st.just(most)


def families(
    *,
    max_hypotheses: int = MAX_HYPOTHESES,
    max_points: int = MAX_POINTS,
    memberships: Sequence[str] = tuple(_MEMBERSHIPS),
    total: int = 256,
) -> st.SearchStrategy[Family]:
    """Families, among them those with one hypothesis, repeated rows and points of no mass.

    Parameters
    ----------
    memberships
        Which to draw of: `all` distributions, just `one`, a `list`, or the `hull` of one.
    total
        Every listed probability is a multiple of 1/total.

    Returns
    -------
    SearchStrategy
        A strategy of `Family` objects.

    Raises
    ------
    InputError
        If a membership is unknown, or a size is out of range.
    """
    require_count("max_hypotheses", max_hypotheses, most=4096)
    require_count("max_points", max_points, most=500)
    require_count("total", total, most=10**6)
    listed = {name: look_up("membership", name, _MEMBERSHIPS) for name in memberships}

    def build(kind: str, count: int, points: int, membership: str, seed: int) -> Family:
        rng = np.random.default_rng(seed)
        hypotheses = _CLASSES[kind](count, points, rng)
        rows = [_weights(points, total, rng) for _ in range(listed[membership])]
        return make_family(hypotheses, rows or None, hull=membership == "hull", name=kind)

    return st.builds(
        build,
        st.sampled_from(list(_CLASSES)),
        _sizes(max_hypotheses),
        _sizes(max_points),
        st.sampled_from(list(listed)),
        st.integers(0, 2**16),
    )
