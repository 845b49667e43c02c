"""Appendix B: isotropic position, and the Forster transform."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import sympy
from hypothesis import strategies as st
from numpy.typing import ArrayLike
from sympy.polys.matrices import DomainMatrix

from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, greater_than, premise
from pqverify.engine.results import Remark
from pqverify.halfspaces.forster_transform import ForsterTransform, forster, isotropy_error
from pqverify.probability.claims.strategies import nonzero_lists

_HALF = Fraction(1, 2)
_ROUNDING = Fraction(1, 10**12)


def exact_moments(X: ArrayLike) -> Any:
    """n x mean(uu^T) over the unit rows u, in fractions: no square root is needed."""
    rows = made_exact(np.asarray(X)).astype(object)
    scaled = rows * Fraction(rows.shape[1], len(rows)) / (rows * rows).sum(axis=1)[:, None]
    return scaled.T @ rows


def _is_positive_semidefinite(matrix: Any) -> bool:
    """No eigenvalue is negative just when no coefficient of det(tI + matrix) is."""
    entries = [[sympy.QQ(-each.numerator, each.denominator) for each in row] for row in matrix]
    return bool(min(DomainMatrix(entries, matrix.shape, sympy.QQ).charpoly()) >= 0)


def is_isotropic(X: ArrayLike, tolerance: Fraction) -> bool:
    """Whether the isotropy error is at most `tolerance`, decided exactly."""
    moments = exact_moments(X)
    identity = np.eye(len(moments), dtype=object)
    gaps = (tolerance * identity + sign * (moments - identity) for sign in (1, -1))
    return all(map(_is_positive_semidefinite, gaps))


def large_margin_share(dim: Any) -> Any:
    """At error 1/2, any halfspace has squared margin 1/(4 dim) on at least this share of rows."""
    return Fraction(1) / (4 * dim - 1)


def squared_margin(w: Any, x: Any) -> Fraction:
    """(w.x)^2 / (|w|^2 |x|^2), for vectors of integers or fractions."""
    return Fraction((w @ x) ** 2, (w @ w) * (x @ x))


def vectors(dim: int) -> st.SearchStrategy[list[int]]:
    return nonzero_lists(-4, 4, dim)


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
    guards=["halfspaces.isotropy_error"],
    mutants=[Mutant("the diagonal decides", passes=_diagonal_decides)],
    examples=200,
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
    # Their squared margin under e1 is just to one side of 1/(4 dim).
    length = math.isqrt((4 * dim - 1) * lean**2) + draw(st.sampled_from([1, 1, 0, 2]))
    axes = np.eye(dim, dtype=int)
    leaning = [
        (length * axis + side * lean * axes[0]).tolist() for axis in axes[1:] for side in (1, -1)
    ]
    spikes = draw(st.integers(1, 2))
    count = spikes * (4 * dim - 2) - draw(st.integers(0, 4))  # Near the most that the lemma allows.
    points = [axes[0].tolist()] * spikes + (count * leaning)[:count]
    if draw(st.booleans()):
        return {"points": points, "w": axes[0].tolist()}
    return {"points": points + draw(st.lists(vectors(dim), max_size=4)), "w": draw(vectors(dim))}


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
    source="arXiv:2605.07005, Lemma 25 (our constants)",
    statement=r"If unit points in $\mathbb{R}^n$ are $1/2$-radially isotropic, every unit $w$ has "
    r"$(w \cdot x)^2 \ge \frac{1}{4n}$ on a share of at least $\frac{1}{4n - 1}$ of them.",
    given=_spikes(),
    rests_on=["radial-isotropy"],
    mutants=[Mutant("a share of 1/(3n)", share=lambda dim: Fraction(1, 3 * dim))],
    proof=Proof("the general statement", _anti_concentration_proof),
    examples=250,
)
def anti_concentration(
    points: list[list[int]], w: list[int], share: Callable[[int], Fraction] = large_margin_share
) -> Comparison:
    rows, normal = np.array(points, dtype=object), np.array(w, dtype=object)
    premise(is_isotropic(rows, _HALF))
    large = sum(squared_margin(normal, row) >= Fraction(1, 4 * len(w)) for row in rows)
    return at_least(Fraction(large, len(rows)), share(len(w)), "the share with a large margin")


Points: TypeAlias = list[list[int]]


@functools.cache
def _repeated_rows(dim: int) -> st.SearchStrategy[list[tuple[list[int], int]]]:
    """Rows that end in some zeros, each with how often it occurs."""
    starts = st.one_of([vectors(length) for length in range(1, dim + 1)])
    rows = starts.map(lambda row: row + [0] * (dim - len(row)))
    return st.lists(st.tuples(rows, st.integers(1, 2)), min_size=1, max_size=5)


@st.composite
def nested_points(draw: st.DrawFn) -> Points:
    """Repeated points in a sheared chain of subspaces, so that heavy and critical ones abound."""
    dim = draw(st.integers(1, 3))
    shear = np.eye(dim, dtype=int) + draw(st.integers(0, 3)) * np.tri(dim, k=-1, dtype=int).T
    repeated = draw(_repeated_rows(dim))
    return [(row @ shear).tolist() for row, count in repeated for _ in range(count)]


def rank(rows: Any) -> int:
    return int(DomainMatrix.from_list(np.asarray(rows).tolist(), sympy.ZZ).rank())


def _flats(points: Any) -> Iterator[tuple[int, Any]]:
    """The dimension and the members of each subspace that some of the points span."""
    distinct = np.unique(points, axis=0)
    for dim in range(1, points.shape[1] + 1):
        for spanning in itertools.combinations(distinct, dim):
            if rank(spanning) == dim:
                yield dim, np.array([rank([*spanning, row]) == dim for row in points])


def _certified(points: Any, found: ForsterTransform, tolerance: Fraction) -> bool:
    images = points[found.inside].astype(object) @ made_exact(found.matrix)
    return is_isotropic(images, tolerance)


# A line holds exactly its share of these points.
_CRITICAL = st.lists(vectors(2), min_size=1, max_size=3).map(
    lambda rows: [[1, 0]] * len(rows) + rows
)


@claim(
    "forster-dichotomy",
    source="arXiv:2605.07005, Theorem 26",
    statement=r"For nonzero points in $\mathbb{R}^n$ and $\varepsilon > 0$, `forster` finds a map "
    r"that makes them $\varepsilon$-radially isotropic, or a proper subspace $W$ that holds more "
    r"than $\dim(W)/n$ of them.",
    given={
        "points": _CRITICAL | nested_points(),
        "tolerance": st.sampled_from([Fraction(1, each) for each in (2, 10, 1000, 10**6)]),
    },
    rests_on=["radial-isotropy"],
    guards=["halfspaces.forster"],
    mutants=[
        Mutant("1.2 epsilon", transform=lambda rows, tolerance: forster(rows, 1.2 * tolerance))
    ],
    caveat="Each answer is verified in exact arithmetic. Below a tolerance of about 1e-8, rounding "
    "may make it give a subspace that holds exactly its share. The strongly polynomial running "
    "time is that of an algorithm which the paper cites; ours is only measured.",
    examples=200,
)
def forster_dichotomy(
    points: Points,
    tolerance: Fraction,
    transform: Callable[[Any, float], ForsterTransform] = forster,
) -> list[Comparison]:
    rows = np.array(points)
    found, dim = transform(rows, float(tolerance)), rows.shape[1]
    if found.dim < dim:
        share, due = Fraction(int(found.inside.sum()), len(rows)), rank(rows[found.inside])
        return [greater_than(share, Fraction(due, dim), "the subspace's share")]
    return [
        equal(int(found.inside.all() and _certified(rows, found, tolerance)), 1, "isotropic"),
        at_most(Fraction(found.error), tolerance, "the error reported"),
    ]


def _recursion_proof() -> Comparison:
    size, outer, inner, n, k, j = sympy.symbols("size outer inner n k j", positive=True)
    premise(outer >= size * k / n)
    premise(inner > outer * j / k)
    return at_least(inner, size * j / n)


@claim(
    "forster-subspace",
    source="arXiv:2605.07005, Corollary 27 (repaired)",
    statement=r"For a set $S$ of nonzero points in $\mathbb{R}^n$, `forster` finds a subspace $V$ "
    r"with $|S \cap V| \ge |S| \dim(V)/n$, and a map that makes $S \cap V$ $1/2$-radially "
    r"isotropic.",
    given={"points": nested_points()},
    rests_on=["forster-dichotomy"],
    guards=["halfspaces.forster"],
    mutants=[Mutant("strictly more than its share", holds=greater_than)],
    proof=Proof("that each step of the recursion keeps the share", _recursion_proof, whole=False),
    examples=200,
)
def forster_subspace(
    points: Points, holds: Callable[..., Comparison] = at_least
) -> list[Comparison]:
    rows = np.array(points)
    found = forster(rows)
    inside, outside = rows[found.inside], rows[~found.inside]
    return [
        equal(rank(inside), found.dim, "the rank of the points inside"),
        equal(sum(rank([*inside, row]) == found.dim for row in outside), 0, "points of V left out"),
        equal(int(_certified(rows, found, _HALF)), 1, "isotropic, exactly"),
        holds(len(inside), Fraction(len(rows) * found.dim, rows.shape[1]), "|S in V|"),
    ]


@erratum(
    "forster-subspace-as-printed",
    of="forster-subspace",
    source="arXiv:2605.07005, Corollary 27",
    gist="A strict inequality should be a weak one, which is all that the paper uses.",
    printed=r"Some subspace $V$ has $|S \cap V| > |S| \dim(V)/n$.",
    repair=r"Read $\ge$. When the whole space is the answer, the two sides are equal.",
    consequence="None: Lemma 18 uses only the weak inequality.",
    kind="edge-case",
    given={"points": nested_points()},
)
def some_subspace_is_strictly_heavy(points: Points) -> Comparison:
    rows = np.array(points)
    shares = (
        int(members.sum()) - Fraction(len(rows) * k, rows.shape[1]) for k, members in _flats(rows)
    )
    return greater_than(max(shares), 0, "the most that a subspace holds above its share")


def _transported(matrix: Any, w: Any) -> Any:
    """For `matrix` = (AP)^T, this is A^-T P w."""
    return (matrix.T * matrix).inv() * matrix.T * w


def _untransposed(matrix: Any, w: Any) -> Any:
    premise(matrix.is_square)
    return matrix.T.inv() * w


def _transport_proof() -> Comparison:
    """A point of V is P^T c, and P takes it back to c."""
    n, k = sympy.symbols("n k", integer=True, positive=True)
    A, P = sympy.MatrixSymbol("A", k, k), sympy.MatrixSymbol("P", k, n)
    w, c = sympy.MatrixSymbol("w", n, 1), sympy.MatrixSymbol("c", k, 1)
    difference = ((A.inv().T * P * w).T * (A * c) - w.T * (P.T * c)).doit()
    return equal(int(difference.is_ZeroMatrix), 1)


@claim(
    "label-transport",
    source="arXiv:2605.07005, Remark 28",
    statement=r"For $x \in V$, $(A^{-T} P_V w) \cdot (A P_V x) = w \cdot x$. So after a Forster "
    r"transform the labels are still those of a homogeneous halfspace.",
    given={"points": nested_points(), "w": vectors(3), "mix": vectors(3)},
    mutants=[Mutant("the inverse, not transposed", transport=_untransposed)],
    proof=Proof("the general statement", _transport_proof),
    examples=100,
)
def label_transport(
    points: Points,
    w: list[int],
    mix: list[int],
    transport: Callable[[Any, Any], Any] = _transported,
) -> Comparison:
    matrix = sympy.Matrix(made_exact(forster(points).matrix))
    normal, x = sympy.Matrix(w[: matrix.rows]), matrix * sympy.Matrix(mix[: matrix.cols])
    return equal(transport(matrix, normal).dot(matrix.T * x), normal.dot(x), "the score")


corollary_typos = Remark(
    id="forster-subspace-typos",
    of="forster-subspace",
    kind="typo",
    source="arXiv:2605.07005, Corollary 27",
    printed=r"The images of all $x \in V$ are in $\varepsilon$-approximate position.",
    repair=r"Read $x \in S \cap V$, and $1/2$ for $\varepsilon$, as the proof does.",
    consequence="None.",
)

no_zero_point = Remark(
    id="forster-needs-nonzero-points",
    of="forster-subspace",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Corollary 27 and Algorithm 5",
    printed=r"The points may be any in $\mathbb{R}^n$.",
    repair=r"None may be 0: its image is $0/0$, and the subspace found may be $\{0\}$. Lift the "
    r"points first, or query the label of 0.",
    consequence="None for Theorem 12, whose points are lifted. Section 4.2 assumes the sphere.",
)
