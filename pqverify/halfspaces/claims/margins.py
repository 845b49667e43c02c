from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, greater_than
from pqverify.engine.results import Remark
from pqverify.halfspaces.claims.isotropy import vectors
from pqverify.halfspaces.margins import estimate_radius, selection_cut, squared_margin


def _reflection(mirror: Any) -> Any:
    """An orthogonal map, times |mirror|^2."""
    return (mirror @ mirror) * np.eye(len(mirror), dtype=object) - 2 * np.outer(mirror, mirror)


@claim(
    "margin",
    source="arXiv:2605.07005, Definition 23",
    statement=r"The margin $\frac{|w \cdot x|}{|w| |x|}$ is at most 1. It does not change when $w$ "
    r"or $x$ is rescaled, or when one orthogonal map moves both.",
    given=st.integers(2, 4).flatmap(
        lambda dim: st.fixed_dictionaries({name: vectors(dim) for name in ("w", "x", "mirror")})
    ),
    mutants=[Mutant("any linear map", mapping=lambda mirror: np.diag(abs(mirror) + 1))],
)
def margin_is_an_angle(
    w: list[int], x: list[int], mirror: list[int], mapping: Callable[[Any], Any] = _reflection
) -> list[Comparison]:
    normal, point = np.array(w, dtype=object), np.array(x, dtype=object)
    moved, square = mapping(np.array(mirror, dtype=object)), squared_margin(normal, point)
    return [
        at_most(square, 1, "the squared margin"),
        equal(squared_margin(moved @ normal, -3 * moved @ point), square, "that after the map"),
    ]


def unit_vectors(dim: int) -> st.SearchStrategy[Any]:
    """Rational points of the sphere, by stereographic projection of a lattice."""

    def projected(plane: list[int], pole: int) -> Any:
        square = sum(each * each for each in plane)
        lifted = [pole * pole - square, *(2 * pole * each for each in plane)]
        return np.array([Fraction(each, pole * pole + square) for each in lifted])

    planes = st.lists(st.integers(-4, 4), min_size=dim - 1, max_size=dim - 1)
    return st.builds(projected, planes, st.integers(1, 4))


@st.composite
def _estimates(draw: st.DrawFn) -> Arguments:
    units = unit_vectors(draw(st.integers(2, 4)))
    w, x = draw(units), draw(units)
    margins = st.integers(1, 10).map(lambda tenths: Fraction(tenths, 10))
    return {
        "w": w,
        "x": x,
        "margin": draw(st.just(abs(w @ x) or Fraction(1)) | margins),
        "miss": draw(st.sampled_from([-x, x]) | units) * (1 - Fraction(draw(st.integers(0, 4)), 4)),
    }


def _proof() -> list[Comparison]:
    """By symmetry the score is positive; the estimate moves it by at most the radius."""
    margin = sympy.Symbol("margin", positive=True)
    surplus, unused = sympy.symbols("surplus unused", nonnegative=True)
    moved = estimate_radius(margin) - unused
    return [
        at_least(margin + surplus - moved, selection_cut(margin)),
        greater_than(selection_cut(margin) + surplus - moved, 0),
        at_least(margin + surplus - moved, 2 * (margin + surplus) / 3),
    ]


@claim(
    "margin-agreement",
    source="arXiv:2605.07005, Lemma 16",
    statement=r"Let $w$ and $x$ be unit vectors, and $|w' - w| \le \gamma/3$. Select $x$ if "
    r"$|w' \cdot x| \ge 2\gamma/3$. Then a point of margin $\gamma$ is selected, a selected "
    r"point gets the right sign, and $|w'| \ge 2/3$.",
    given=_estimates(),
    mutants=[Mutant("radius margin/2", radius=lambda margin: margin / 2)],
    proof=Proof("the general statement, given Cauchy-Schwarz", _proof),
)
def margin_agreement(
    w: Any,
    x: Any,
    margin: Fraction,
    miss: Any,
    radius: Callable[[Fraction], Fraction] = estimate_radius,
) -> list[Comparison]:
    estimate = w + radius(margin) * miss
    score, cut = estimate @ x, selection_cut(margin)
    comparisons = [at_least(estimate @ estimate, Fraction(4, 9), "|w'|^2")]
    if abs(w @ x) >= margin:
        comparisons.append(at_least(abs(score), cut, "|w'.x| at a point with the margin"))
    if abs(score) >= cut:
        comparisons.append(greater_than(score * (w @ x), 0, "(w'.x)(w.x) at a selected point"))
    return comparisons


needs_a_homogeneous_halfspace = Remark(
    id="margin-learner-needs-a-normal",
    of="margin-agreement",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Lemma 16",
    printed="The lemma speaks of any halfspace.",
    repair=r"It must be homogeneous, as the section assumes, and have $w \ne 0$.",
    consequence="Algorithm 5 can call the margin learner where w is 0; see `peeling-progress`.",
)
