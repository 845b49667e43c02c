import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, premise
from pqverify.halfspaces.isotropy import (
    exact_moments,
    is_isotropic,
    isotropy_error,
    large_margin_share,
)
from pqverify.halfspaces.margins import squared_margin

HALF = Fraction(1, 2)
_ROUNDING = Fraction(1, 10**12)


def vectors(dim: int) -> st.SearchStrategy[list[int]]:
    return st.lists(st.integers(-4, 4), min_size=dim, max_size=dim).filter(any)


@st.composite
def _point_sets(draw: st.DrawFn) -> Arguments:
    dim = draw(st.integers(2, 3))
    axes = np.eye(dim, dtype=int).tolist() * draw(st.integers(0, 2))
    points = draw(st.lists(vectors(dim), min_size=1, max_size=5))
    return {
        "points": axes + points,
        "w": draw(vectors(dim)),
        "tolerance": Fraction(draw(st.integers(1, 7)), 8),
    }


def _diagonal_decides(points: Any, tolerance: Fraction) -> bool:
    return all(abs(entry - 1) <= tolerance for entry in exact_moments(points).diagonal())


@claim(
    "radial-isotropy",
    source="arXiv:2605.07005, Definition 24",
    statement=r"Unit points in $\mathbb{R}^n$ pass the exact test of $\varepsilon$-radial "
    r"isotropy just when $n \cdot \mathrm{mean}(w \cdot x)^2$ lies in "
    r"$[1 - \varepsilon, 1 + \varepsilon]$ for every unit $w$.",
    given=_point_sets(),
    mutants=[Mutant("the diagonal decides", passes=_diagonal_decides)],
)
def radial_isotropy(
    points: list[list[int]],
    w: list[int],
    tolerance: Fraction,
    passes: Callable[[Any, Fraction], bool] = is_isotropic,
) -> list[Comparison]:
    rows = np.array(points)
    error = Fraction(isotropy_error(rows.astype(float)))
    if not passes(rows, tolerance):
        return [at_least(error, tolerance - _ROUNDING, "the spectral error of a refused set")]
    margins = [squared_margin(np.array(w, dtype=object), row) for row in rows.astype(object)]
    moment = len(w) * sum(margins) / len(rows)
    return [
        at_most(abs(moment - 1), tolerance, "|n mean (w.x)^2 - 1|"),
        at_most(error, tolerance + _ROUNDING, "the spectral error of a passed set"),
    ]


@st.composite
def _spikes(draw: st.DrawFn) -> Arguments:
    """A few points on e1, and many that lean only a little towards it: the worst case."""
    dim, lean = draw(st.integers(2, 3)), draw(st.integers(1, 3))
    length = math.isqrt((4 * dim - 1) * lean**2) + draw(st.integers(0, 2))  # Around the cut.
    axes = np.eye(dim, dtype=int)
    leaning = [
        (length * axis + side * lean * axes[0]).tolist() for axis in axes[1:] for side in (1, -1)
    ]
    points = [axes[0].tolist()] * draw(st.integers(1, 2)) + leaning * draw(st.integers(1, 5))
    others = draw(st.just([]) | st.lists(vectors(dim), max_size=4))
    return {"points": points + others, "w": draw(st.just(axes[0].tolist()) | vectors(dim))}


def _anti_concentration_proof() -> list[Comparison]:
    """Squared margins are at most 1, and average at least twice the cut 1/(4n)."""
    cut, rest = sympy.symbols("cut rest", positive=True)
    below, surplus, above, headroom = sympy.symbols(
        "below surplus above headroom", nonnegative=True
    )
    low, mean = cut - below, 2 * cut + surplus
    one = mean + above + headroom
    return [
        at_least((mean - low) / (mean + above - low), cut / (one - cut)),
        equal(large_margin_share((1 + rest) / 4), 1 / rest),  # The cut is 1 / (1 + rest).
    ]


@claim(
    "anti-concentration",
    source="arXiv:2605.07005, Lemma 25",
    statement=r"If unit points in $\mathbb{R}^n$ are $1/2$-radially isotropic, every unit $w$ has "
    r"$(w \cdot x)^2 \ge \frac{1}{4n}$ on a share of at least $\frac{1}{4n - 1}$ of them.",
    given=_spikes(),
    rests_on=["radial-isotropy"],
    mutants=[Mutant("a share of 1/(2n)", share=lambda dim: Fraction(1, 2 * dim))],
    proof=Proof("the general statement", _anti_concentration_proof),
    examples=400,
)
def anti_concentration(
    points: list[list[int]], w: list[int], share: Callable[[int], Fraction] = large_margin_share
) -> Comparison:
    rows, normal = np.array(points, dtype=object), np.array(w, dtype=object)
    premise(is_isotropic(rows, HALF))
    large = sum(squared_margin(normal, row) >= Fraction(1, 4 * len(w)) for row in rows)
    return at_least(Fraction(large, len(rows)), share(len(w)), "the share with a large margin")
