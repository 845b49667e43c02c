"""The few choices that Hypothesis draws. numpy expands them into thousands of points."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pqverify.engine.drawing import Drawn
from pqverify.engine.errors import InputError

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class Recipe(NamedTuple):
    """A training distribution and a concept. `FEATURES` lists the values of each field."""

    layout: str = "plain"
    support: str = "few"
    shape: str = "lattice"
    weights: str = "even"
    frame: str = "unit"
    noise: str = "none"
    seed: int = 0


# Each value, the simplest first, with how often a search should meet it.
FEATURES: dict[str, dict[str, float]] = {
    "layout": {
        "plain": 3,
        "gap": 4.5,
        "one-class": 3.2,
        "boundary": 2.2,
        "slab": 2,
        "two-sided-gap": 1,
        "remote": 1,
    },
    "support": {"few": 1.5, "tiny": 0.7, "dozens": 1, "many": 6, "vast": 1.5},
    "shape": {
        "lattice": 1.5,
        "uniform": 2,
        "gaussian": 3,
        "clusters": 1,
        "sphere": 0.7,
        "heavy-tails": 0.7,
        "one-hot": 0.4,
        "sparse": 0.5,
    },
    "weights": {"even": 6, "heavy-atom": 1, "rare-class": 1, "decaying": 0.7, "borderline": 0.7},
    "frame": {
        "unit": 5,
        "low-rank": 1,
        "tiny": 1,
        "offset": 1,
        "huge": 0.5,
        "stretched": 0.5,
        "constant-column": 0.5,
    },
    "noise": {
        "none": 1,
        "scattered": 1.5,
        "outlier": 1.5,
        "at-boundary": 1.5,
        "test-only": 0.7,
        "both": 1,
    },
}
_LAYOUT_IMPORTANCE = 3


def recipes(*, noisy: bool = False, **fixed: str) -> "SearchStrategy[Recipe]":
    """Recipes, with the `fixed` features as given."""
    from hypothesis import strategies as st

    if not noisy and fixed.get("noise", "none") != "none":
        raise InputError(f"`noise` is {fixed['noise']!r}, which needs `noisy`")
    fixed = fixed if noisy else {**fixed, "noise": "none"}
    fields: list[st.SearchStrategy[Any]] = [
        st.just(fixed[name]) if name in fixed else st.sampled_from(_with_repeats(shares))
        for name, shares in FEATURES.items()
    ]
    return st.tuples(*fields, st.integers(0, 2**16)).map(Recipe._make)


def _with_repeats(shares: dict[str, float]) -> list[str]:
    return [value for value, share in shares.items() for _ in range(round(2 * share))]


def most_novel_first(batch: list[Drawn[Recipe]]) -> list[Drawn[Recipe]]:
    """Ordered so that every prefix meets the features' values in about their due shares.

    The next is always the one whose values have been met least, relative to those shares.
    """
    values = [(name, value) for name, shares in FEATURES.items() for value in shares]
    has = np.array(
        [[getattr(each.value, name) == value for name, value in values] for each in batch]
    )
    price = np.array(
        [
            (_LAYOUT_IMPORTANCE if name == "layout" else 1) / FEATURES[name][value]
            for name, value in values
        ]
    )
    met, taken, ordered = np.full(len(values), 0.5), np.zeros(len(batch)), []
    for _ in batch:
        best = int((has @ (met * price) + taken).argmin())
        met, taken[best] = met + has[best], np.inf
        ordered.append(batch[best])
    return ordered
