import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st
from sympy.polys.matrices import DomainMatrix

from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, greater_than, premise
from pqverify.engine.results import Remark
from pqverify.halfspaces.claims.isotropy import HALF, vectors
from pqverify.halfspaces.forster_transform import ForsterTransform, forster
from pqverify.halfspaces.isotropy import is_isotropic

Points = list[list[int]]


@st.composite
def nested_points(draw: st.DrawFn) -> Points:
    """Repeated points in a sheared chain of subspaces, so that heavy and critical ones abound."""
    dim = draw(st.integers(1, 3))
    shear = np.eye(dim, dtype=int) + draw(st.integers(0, 3)) * np.tri(dim, k=-1, dtype=int).T
    rows = st.integers(1, dim).flatmap(vectors).map(lambda row: row + [0] * (dim - len(row)))
    repeated = draw(st.lists(st.tuples(rows, st.integers(1, 2)), min_size=1, max_size=5))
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


def _exactly_possible(points: Any, found: ForsterTransform, tolerance: Fraction) -> bool:
    """Error 0, or a heavy subspace, is out of reach if a critical subspace has no complement."""
    size, dim = points.shape
    surpluses = [(members.sum() * dim - k * size, k, members) for k, members in _flats(points)]
    return any(surplus > 0 for surplus, _, _ in surpluses) or all(
        surplus < 0 or members.all() or rank(points[~members]) == dim - k
        for surplus, k, members in surpluses
    )


@st.composite
def _dichotomies(draw: st.DrawFn) -> Arguments:
    """Half of the cases put exactly the critical mass on a line."""
    others = st.lists(vectors(2), min_size=1, max_size=3)
    critical = others.map(lambda rows: [[1, 0]] * len(rows) + rows)
    tolerance = Fraction(1, draw(st.sampled_from([2, 10, 1000, 10**6])))
    return {"points": draw(critical | nested_points()), "tolerance": tolerance}


@claim(
    "forster-dichotomy",
    source="arXiv:2605.07005, Theorem 26",
    statement=r"For nonzero points in $\mathbb{R}^n$ and $\varepsilon > 0$, `forster` finds a map "
    r"that makes them $\varepsilon$-radially isotropic, or a proper subspace $W$ that holds more "
    r"than $\dim(W)/n$ of them.",
    given=_dichotomies(),
    rests_on=["radial-isotropy"],
    mutants=[
        Mutant("epsilon = 0", reached=_exactly_possible),
        Mutant("stop at error 0.9", transform=lambda rows, tolerance: forster(rows, 0.9)),
    ],
    caveat="Each answer is verified in exact arithmetic. The strongly polynomial running time is "
    "that of an algorithm which the paper cites; ours is iterative, and its time is only measured.",
)
def forster_dichotomy(
    points: Points,
    tolerance: Fraction,
    transform: Callable[[Any, float], ForsterTransform] = forster,
    reached: Callable[[Any, ForsterTransform, Fraction], bool] = _certified,
) -> list[Comparison]:
    rows = np.array(points)
    found, dim = transform(rows, float(tolerance)), rows.shape[1]
    if found.dim < dim:
        share, due = Fraction(int(found.inside.sum()), len(rows)), rank(rows[found.inside])
        return [greater_than(share, Fraction(due, dim), "the subspace's share")]
    return [
        equal(int(found.inside.all() and reached(rows, found, tolerance)), 1, "isotropic, exactly"),
        at_most(Fraction(found.error), tolerance, "the error reported"),
    ]


@claim(
    "forster-subspace",
    source="arXiv:2605.07005, Corollary 27 (repaired)",
    statement=r"For a set $S$ of nonzero points in $\mathbb{R}^n$, `forster` finds a subspace $V$ "
    r"with $|S \cap V| \ge |S| \dim(V)/n$, and a map that makes $S \cap V$ $1/2$-radially "
    r"isotropic.",
    given={"points": nested_points()},
    rests_on=["forster-dichotomy"],
    mutants=[Mutant("strictly more than its share", holds=greater_than)],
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
        equal(int(_certified(rows, found, HALF)), 1, "isotropic, exactly"),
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
