"""Section 4.2: learning the points that have a margin."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.engine.arrays import Rng, signs
from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import (
    Comparison,
    Trials,
    at_least,
    at_most,
    equal,
    greater_than,
    premise,
    trial,
)
from pqverify.engine.results import Remark
from pqverify.halfspaces.claims.lifting import sign_of
from pqverify.halfspaces.claims.transforms import squared_margin, vectors
from pqverify.halfspaces.learner import learn_halfspace
from pqverify.halfspaces.margin_learners import (
    MARGIN_LEARNERS,
    bisection_queries,
    chow_estimate,
    estimate_radius,
    forster_margin,
    margin_estimate,
    printed_queries,
    provable_queries,
    selection_cut,
)
from pqverify.halfspaces.peeling import round_limit
from pqverify.halfspaces.rules import LinearRule
from pqverify.probability.claims.formulas import rounded_up
from pqverify.probability.claims.strategies import fractions_of, lists_of
from pqverify.scenarios.halfspaces import HALFSPACES


def _lagrange_proof() -> Comparison:
    w, x = (np.array(sympy.symbols(f"{name}:4", real=True)) for name in "wx")
    minors = np.outer(w, x) - np.outer(x, w)
    return equal((w @ w) * (x @ x) - (w @ x) ** 2, (minors**2).sum() / 2)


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
    proof=Proof("that it is at most 1, in up to four dimensions", _lagrange_proof, whole=False),
    mutants=[Mutant("any linear map", mapping=lambda mirror: np.diag(abs(mirror) + 1))],
    examples=200,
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


@functools.cache
def unit_vectors(dim: int) -> st.SearchStrategy[Any]:
    """Rational points of the sphere, by stereographic projection of a lattice."""

    def projected(plane: list[int], pole: int) -> Any:
        square = sum(each * each for each in plane)
        point = [pole * pole - square, *(2 * pole * each for each in plane)]
        return np.array([Fraction(each, pole * pole + square) for each in point])

    planes = lists_of(st.integers(-4, 4), dim - 1)
    return st.builds(projected, planes, st.integers(1, 4))


@st.composite
def _estimates(draw: st.DrawFn) -> Arguments:
    units = unit_vectors(draw(st.integers(2, 4)))
    w, x = draw(units), draw(units)
    margins = fractions_of(10, 1, 10)
    return {
        "w": w,
        "x": x,
        "margin": draw(st.just(abs(w @ x) or Fraction(1)) | margins),
        "miss": draw(st.sampled_from([-x, x]) | units) * (1 - Fraction(draw(st.integers(0, 4)), 4)),
    }


def rule_answer(estimate: Any, margin: Fraction, x: Any) -> int:
    """What the learner's own rule says of x: -1, +1, or 0 if it does not select it.

    The rule abstains within rounding of its cut, so it gets a margin that is smaller by 1e-12.
    """
    found = margin_estimate(estimate.astype(float), float(margin) * (1 - 1e-12))
    without_lift = np.eye(len(x) + 1, len(x))
    return int(LinearRule(found, 0, without_lift)(x.astype(float)[None])[0])


def _agreement_proof() -> list[Comparison]:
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
    guards=["halfspaces.rules.LinearRule"],
    mutants=[Mutant("radius 0.35 margin", radius=lambda margin: margin * 7 / 20)],
    proof=Proof("the general statement, given Cauchy-Schwarz", _agreement_proof),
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
    comparisons = [
        at_least(estimate @ estimate, Fraction(4, 9), "|w'|^2"),
        equal(rule_answer(estimate, margin, x), sign_of(score) * (abs(score) >= cut), "the answer"),
    ]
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


_N, _LOG_ODDS, _MARGIN = sympy.symbols("n log_odds margin", positive=True)


def _provable_size(n: Any, log_odds: Any, margin: Any) -> Any:
    return 9 * sympy.pi * (sympy.sqrt(n) + sympy.sqrt(2 * log_odds)) ** 2 / (2 * margin**2)


def _printed_size(n: Any, log_odds: Any, margin: Any) -> Any:
    return 2000 * n * (sympy.log(n) + log_odds) / margin**2


def _chow_proof() -> list[Comparison]:
    """For w = e1 the first coordinate of f(z) z is |z1|, and each other is +-z_j.

    So |w' - w| has a mean of at most s sqrt(n), and is s-Lipschitz, for s^2 = pi / (2 size).
    """
    deviations = sympy.sqrt(_N) + sympy.sqrt(2 * _LOG_ODDS)
    squared_miss = deviations**2 * sympy.pi / (2 * _provable_size(_N, _LOG_ODDS, _MARGIN))
    z = sympy.Symbol("z", real=True)
    density = sympy.exp(-(z**2) / sympy.pi) / sympy.pi
    positive_half = (z, 0, sympy.oo)
    return [
        equal(2 * sympy.integrate(density, positive_half), 1),
        equal(2 * sympy.integrate(z**2 * density, positive_half), sympy.pi / 2),
        equal(2 * sympy.integrate(z * density, positive_half), 1),
        equal(squared_miss, estimate_radius(_MARGIN) ** 2),
    ]


@claim(
    "chow-estimate",
    source="arXiv:2605.07005, Claim 17 and Algorithm 4",
    statement=r"For a unit $w$, the mean $w'$ of $f(z) z$ over $\ell$ queries "
    r"$z \sim N(0, \frac{\pi}{2} I_n)$ has expectation $w$. With "
    r"$\ell \ge \frac{9\pi}{2\gamma^2} (\sqrt{n} + \sqrt{2 \ln(1/\delta)})^2$, far fewer than "
    r"printed, $|w' - w| < \gamma/3$ except with probability $\delta$.",
    given={
        "w": st.sampled_from([10, 1, 2, 3, 6, 12]).flatmap(vectors),
        "delta": st.sampled_from([0.01, 0.05, 0.3]),
    },
    guards=["halfspaces.margin_learners.chow_estimate", "halfspaces.provable_queries"],
    mutants=[Mutant("a third of the queries", size=lambda *given: provable_queries(*given) // 3)],
    proof=Proof(
        "the expectation, and the tail given Gaussian concentration", _chow_proof, whole=False
    ),
    caveat="The tail is tested at the margin that peeling uses, 1/(2 sqrt(n)).",
    examples=25,
    trials=300,
)
def chow_estimate_is_near(
    w: list[int],
    delta: float,
    rng: Rng,
    size: Callable[[int, float], int] = provable_queries,
) -> Trials:
    dim, unit = len(w), np.array(w) / np.linalg.norm(w)
    estimate = chow_estimate(lambda z: signs(z @ unit >= 0), dim, size(dim, delta), rng)
    missed = np.linalg.norm(estimate - unit) >= estimate_radius(forster_margin(dim))
    return trial(missed, delta, "|w' - w| < margin/3")


def _printed_is_enough() -> Comparison:
    premise(_N >= 1)
    premise(2 * _LOG_ODDS >= 1)
    return at_least(_printed_size(_N, _LOG_ODDS, 1), _provable_size(_N, _LOG_ODDS, 1))


@claim(
    "query-counts",
    source="arXiv:2605.07005, Algorithms 4 and 5",
    statement=r"For $\delta \le 1/2$, the printed $2000 n \ln(n/\delta)/\gamma^2$ queries are at "
    r"least those that Claim 17 needs. A round makes just that many, at $\gamma = 1/(2\sqrt{n})$ "
    r"and a failure rate of $\delta/(12K)$, for $K$ rounds at most. With bisection it makes "
    r"$n + (n - 1)(\lceil \log_2 4n \rceil + 5)$.",
    given={
        "name": st.sampled_from(list(MARGIN_LEARNERS)),
        "dim": st.integers(2, 9),
        "odds": st.sampled_from([2, 20, 1000]),
    },
    rests_on=["chow-estimate"],
    guards=[
        "halfspaces.bisection_queries",
        "halfspaces.printed_queries",
        "halfspaces.provable_queries",
    ],
    mutants=[Mutant("each round may fail with delta/(6K)", shares=6)],
    proof=Proof("that the printed count is enough", _printed_is_enough, whole=False),
    caveat="The paper's delta/(6K) is halved: the other half is for answers that rounding flips. "
    "The printed count is run only for n = 2.",
    examples=25,
)
def query_counts(name: str, dim: int, odds: int, shares: int = 12) -> list[Comparison]:
    n = 2 if name == "printed" else dim
    X, concept = np.eye(n, n - 1), HALFSPACES(w=[1.0] * (n - 1), theta=0.4)
    options: Any = {"epsilon": 0.5, "delta": 1 / odds, "margin_learner": name}
    made = learn_halfspace(X, concept(X), concept, 0, **options).rounds[0].queries
    setting = n, sympy.log(odds * shares * round_limit(n, 0.5)), 1 / (2 * sympy.sqrt(n))
    stated = {
        "bisection": n + (n - 1) * (math.ceil(math.log2(4 * n)) + 5),
        "gaussian": math.ceil(float(_provable_size(*setting))),
        "printed": math.ceil(float(_printed_size(*setting))),
    }
    counts = bisection_queries(n), printed_queries(dim, 1 / odds), provable_queries(dim, 1 / odds)
    given = dim, math.log(odds), 0.25
    return [
        equal(made, stated[name], "the queries of a round"),
        equal(counts[0], stated["bisection"], "`bisection_queries`"),
        at_least(counts[1], counts[2], "`printed_queries`"),
        rounded_up(printed_queries(dim, 1 / odds, 0.25), _printed_size(*given), "that at 1/4"),
        rounded_up(provable_queries(dim, 1 / odds, 0.25), _provable_size(*given), "ours at 1/4"),
    ]


wrong_axis = Remark(
    id="chow-estimate-typo",
    of="chow-estimate",
    kind="typo",
    source="arXiv:2605.07005, proof of Claim 17",
    printed=r"The estimate is compared with $e_i$.",
    repair=r"Read $e_1$, which stands for $w$. The index $i$ counts the queries.",
    consequence="None.",
)
