"""Section 4.1: lifting the points makes any halfspace homogeneous."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.engine.arrays import Floats, Integers, lifted, signs
from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, equal, premise
from pqverify.halfspaces.claims.transforms import Points, nested_points
from pqverify.halfspaces.forster_transform import forster
from pqverify.halfspaces.learner import learn_halfspace
from pqverify.halfspaces.margin_learners import gaussian_queries
from pqverify.halfspaces.rows import lifted_answers, lowered
from pqverify.probability.claims.strategies import SEEDS, lists_of

_QUERIES = 5


@st.composite
def _lifted_queries(draw: st.DrawFn) -> Arguments:
    dim, numbers = draw(st.integers(1, 3)), st.integers(-3, 3)
    rows = lists_of(numbers, dim)
    w, x, c = draw(rows.filter(any)), draw(rows), draw(numbers.filter(bool))
    tie = Fraction(int(np.dot(w, x)), c)
    return {"w": w, "x": x, "c": c, "theta": draw(numbers | st.just(tie))}


def sign_of(value: Any) -> int:
    return 1 if value >= 0 else -1


def _simulated(answers: Callable[..., Any], w: list[int], theta: Any, x: list[int], c: int) -> int:
    query = np.array([[Fraction(each) for each in (*x, c)]])
    return int(answers(lambda rows: signs(rows @ w >= theta), query)[0])


def _score(w: list[int], theta: Any, row: Any) -> Any:
    return sum(weight * int(each) for weight, each in zip([*w, -theta], row, strict=True))


def _lift_proof() -> list[Comparison]:
    """Only w.x matters, so one coordinate stands for all; and sign(ab) = sign(a) sign(b)."""
    score, theta, c = sympy.symbols("score theta c", real=True, nonzero=True)
    return [
        equal(c * (lowered(np.array([[score, c]]))[0, 0] - theta), score - c * theta),
        equal(lifted(np.array([[score]]))[0] @ [1, -theta], score - theta),
    ]


@claim(
    "lift",
    source="arXiv:2605.07005, Lemma 15 (repaired)",
    statement=r"Let $f(x) = \mathrm{sign}(w \cdot x - \theta)$. The homogeneous halfspace "
    r"$(w, -\theta)$ gives $(x, 1)$ the label $f(x)$. For $c \ne 0$, and $(x, c)$ off its "
    r"boundary, it gives $(x, c)$ the label $f(x/c)\,\mathrm{sign}(c)$.",
    given=_lifted_queries(),
    guards=["halfspaces.rows.lifted_answers"],
    mutants=[Mutant("omit sign(c)", answers=lambda query, rows: query(lowered(rows)))],
    proof=Proof("the general statement", _lift_proof),
)
def lift(
    w: list[int], theta: Any, x: list[int], c: int, answers: Callable[..., Any] = lifted_answers
) -> list[Comparison]:
    premise(score := _score(w, theta, [*x, c]))
    return [
        equal(_score(w, theta, lifted(np.array([x]))[0]), int(np.dot(w, x)) - theta, "its score"),
        equal(_simulated(answers, w, theta, x, c), sign_of(score), "the simulated answer"),
    ]


@erratum(
    "lift-on-ties",
    of="lift",
    source="arXiv:2605.07005, proof of Lemma 15",
    printed=r"$f(x/c)\,\mathrm{sign}(c) = \mathrm{sign}(w \cdot x - c\theta)$ whenever $c \ne 0$.",
    repair=r"On the boundary the left side is $\mathrm{sign}(c)$, and the right side $+1$. Keep "
    r"the simulated answer: it is right on every lifted point, since there $c = 1$.",
    consequence="Theorem 12 survives, and even needs the slip: see `peeling-on-the-boundary`.",
    kind="edge-case",
    given=_lifted_queries(),
)
def simulation_is_right_on_ties(w: list[int], theta: Any, x: list[int], c: int) -> Comparison:
    due = sign_of(_score(w, theta, [*x, c]))
    return equal(_simulated(lifted_answers, w, theta, x, c), due, "the simulated answer")


@erratum(
    "lift-order",
    of="lift",
    source="arXiv:2605.07005, proof of Lemma 15",
    printed=r"Lift $x$ to $(1, x)$. Its label is then that of $(w, -\theta)$.",
    repair=r"Lift it to $(x, 1)$, as Definition 14 and the rest of the proof do.",
    consequence="None.",
    kind="typo",
    given=_lifted_queries(),
)
def one_may_come_first(w: list[int], theta: Any, x: list[int], c: int) -> Comparison:
    return equal(
        sign_of(_score(w, theta, [1, *x])), sign_of(_score(w, theta, [*x, 1])), "the label"
    )


@claim(
    "respectful",
    source="arXiv:2605.07005, Definition 14",
    statement=r"A Forster subspace of lifted points holds one of them, so a Gaussian query in it "
    r"almost surely has a last coordinate $c \ne 0$. Nor does bisection ever ask about an $x/c$ "
    r"with $c = 0$.",
    given={"points": nested_points(), "seed": SEEDS},
    rests_on=["forster-subspace"],
    guards=["halfspaces.learn_halfspace"],
    mutants=[Mutant("in any subspace", embed=np.asarray)],
    examples=100,
)
def respectful(points: Points, seed: int, embed: Callable[[Any], Any] = lifted) -> list[Comparison]:
    rows, rng, infinite = embed(np.array(points)), np.random.default_rng(seed), 0
    spanning = rows[forster(rows).inside].astype(object)
    queries = made_exact(gaussian_queries(_QUERIES, len(spanning), rng)) @ spanning

    def watched(asked: Floats) -> Integers:
        nonlocal infinite
        infinite += int((~np.isfinite(asked)).any(axis=1).sum())
        return signs(asked[:, 0] >= 1)

    learn_halfspace(points, watched(np.array(points)), watched, rng)
    return [
        equal(sum(c == 0 for c in queries[:, -1]), 0, "Gaussian queries with c = 0"),
        equal(infinite, 0, "bisection queries with c = 0"),
    ]
