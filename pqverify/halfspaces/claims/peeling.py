"""Algorithm 5: the progress of a round, and the guarantees of the whole learner."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, Selector, lifted
from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, Trials, at_most, equal, less_than, premise, trial
from pqverify.engine.results import Remark
from pqverify.halfspaces.claims.margins import rule_answer, unit_vectors
from pqverify.halfspaces.claims.transforms import Points, nested_points
from pqverify.halfspaces.forster_transform import forster
from pqverify.halfspaces.learner import learn_halfspace_pq
from pqverify.halfspaces.margin_learners import (
    MARGIN_LEARNERS,
    chow_estimate,
    forster_margin,
    provable_queries,
    selection_cut,
)
from pqverify.halfspaces.oracles import PRECISIONS, Oracle
from pqverify.halfspaces.peeling import Peeling, round_limit
from pqverify.halfspaces.rules import DecisionList
from pqverify.probability.claims.strategies import SEEDS, lists_of
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.halfspaces import HALFSPACES
from pqverify.scenarios.strategies import log_integers

_EPSILON, _DELTA, _ROUND_DELTA = 0.1, 0.05, 0.01
_ATOMS, _SAMPLE = 4000, 400
Pair: TypeAlias = tuple[Classifier, Selector]


@st.composite
def _cut_points(draw: st.DrawFn) -> Arguments:
    """Nested subspaces, or a simplex, cut by a halfspace that often passes through some points."""
    simplices = st.integers(2, 4).map(lambda dim: np.eye(dim + 1, dim, dtype=int).tolist())
    points = draw(simplices | nested_points())
    dim = len(points[0])
    w = draw(lists_of(st.integers(-1, 1), dim))
    ties = st.sampled_from(sorted(set(np.dot(points, w).tolist())))
    return {
        "points": points,
        "w": w,
        "theta": draw(ties | st.integers(-3, 3)),
        "margin_learner": draw(st.sampled_from(["bisection", "gaussian"])),
    }


@claim(
    "peeling-progress",
    source="arXiv:2605.07005, proof of Lemma 18, and Algorithm 5 (repaired)",
    statement=r"A round finds a Forster subspace $V$ of the unlabelled points, and learns there at "
    r"the margin $\frac{1}{2\sqrt{n}}$. If $P_V w \ne 0$, it labels at least $\frac{1}{4n}$ of "
    r"them, unless the margin learner fails, which bisection never does.",
    given=_cut_points(),
    rests_on=["forster-subspace", "anti-concentration", "margin-agreement", "chow-estimate"],
    guards=["halfspaces.peeling.Peeling"],
    mutants=[Mutant("a share of 3/(2n)", share=lambda dim: Fraction(3, 2 * dim))],
    examples=80,
    trials=200,
)
def peeling_progress(
    points: Points,
    w: list[int],
    theta: int,
    margin_learner: str,
    rng: Rng,
    share: Callable[[int], Fraction] = lambda dim: Fraction(1, 4 * dim),
) -> Trials:
    X, concept = np.array(points, dtype=float), HALFSPACES(w=w, theta=float(theta))
    premise((X[forster(lifted(X)).inside] @ w != theta).any())
    peeling = Peeling(X, concept(X), Oracle(concept, len(w), PRECISIONS["exact"]), rng)
    peeling.forster_round(MARGIN_LEARNERS[margin_learner], _ROUND_DELTA)
    removed = Fraction(len(X) - len(peeling.X), len(X))
    allowed = 0 if margin_learner == "bisection" else _ROUND_DELTA
    return trial(removed < share(peeling.dim), allowed, "removing the share")


@erratum(
    "peeling-on-the-boundary",
    of="peeling-progress",
    source="arXiv:2605.07005, proof of Lemma 18",
    printed=r"For any homogeneous halfspace, a round labels $\frac{1}{4n}$ of the points left, "
    r"unless the margin learner fails.",
    repair=r"If $V$ lies in the boundary, $f$ is constant on it, the estimate is near 0, and no "
    r"round selects anything. Always lift, or give all of $V$ the queried label when $|w'| < 1/3$.",
    consequence="Theorem 12 survives, since two slips cancel. On such a V the simulated oracle of "
    "Lemma 15 answers sign(c), which is a proper halfspace and right on lifted points. Mending "
    "only `lift-on-ties` would make Algorithm 5 stall.",
    kind="proof-gap",
    gist="When the Forster subspace lies in the boundary, a round labels nothing. Theorem 12 "
    "stands, because its simulated oracle is not constant on such a subspace.",
    given={"points": nested_points(), "w": lists_of(st.integers(-1, 1), 3)},
    trials=200,
)
def every_round_progresses(points: Points, w: list[int], rng: Rng) -> Trials:
    rows = np.array(points)
    premise(any(normal := w[: rows.shape[1]]))
    found = forster(rows)
    # In an integer basis of V the queries stay exactly in V.
    basis = np.array(sympy.Matrix.vstack(*sympy.Matrix(rows[found.inside]).rowspace()), dtype=int)
    transported = np.linalg.solve(basis @ found.matrix, basis @ normal)
    margin = forster_margin(rows.shape[1])
    size = provable_queries(found.dim, _ROUND_DELTA, margin)
    estimate = chow_estimate(HALFSPACES(w=transported, theta=0.0), found.dim, size, rng)
    removed = np.abs(found.transform(rows[found.inside]) @ estimate) >= selection_cut(margin)
    return trial(4 * rows.shape[1] * removed.sum() < len(rows), _ROUND_DELTA, "removing the share")


def _rounds_proof() -> Comparison:
    n, rounds, log_odds = sympy.symbols("n rounds log_odds", positive=True)
    premise(n >= 1)
    premise(rounds >= 4 * n * log_odds)
    return at_most(rounds * sympy.log(1 - 1 / (4 * n)), -log_odds)


@claim(
    "peeling-rounds",
    source="arXiv:2605.07005, Lemma 18",
    statement=r"$K = \lceil 4n \ln(2/\varepsilon) \rceil$ rounds that each label $\frac{1}{4n}$ of "
    r"the points left leave at most $\varepsilon/2$ of them. Algorithm 5 stops after $K$.",
    given={"dim": log_integers(1, 200), "odds": log_integers(2, 1000)},
    guards=["halfspaces.peeling.round_limit"],
    mutants=[Mutant("a tenth fewer rounds", share=Fraction(9, 10))],
    proof=Proof("the inequality, for every n and epsilon", _rounds_proof, whole=False),
    examples=40,
)
def peeling_rounds(dim: int, odds: int, share: Fraction = Fraction(1)) -> list[Comparison]:
    rounds = math.ceil(share * round_limit(dim, 1 / odds))
    left = rounds * sympy.log(1 - sympy.Rational(1, 4 * dim))
    return [
        at_most(left, -sympy.log(2 * odds), "the log of the share that is left"),
        less_than(rounds, 4 * dim * sympy.log(2 * odds) + 1, "the number of rounds"),
    ]


def algorithm_5(
    X: Floats, y: Integers, query: Classifier, rng: Rng, kept: int | None = None
) -> Pair:
    """The paper's algorithm and nothing else. A mutant keeps only its first rounds."""
    options: Any = {"epsilon": _EPSILON, "delta": _DELTA, "margin_learner": "gaussian"}
    learned = learn_halfspace_pq(X, y, query, rng, fallback=False, **options)(X)
    first = DecisionList(learned.rules.rules[:kept], learned.rules.guess)
    return (first.predict, first.select) if kept else learned


@claim(
    "selector-generalises",
    source="arXiv:2605.07005, Lemma 19 (our constants)",
    statement=r"After at most $K$ rounds the selector joins $K$ subspaces and $K$ quadratic "
    r"thresholds, a class of VC dimension at most $2n(n+1) K \log_2(6K)$. So with the sample of "
    r"Corollary 22 at $(\varepsilon/2, \delta/6)$, it rejects at most $\varepsilon$ of the "
    r"training distribution, except with probability $\delta/2$.",
    given={"dim": st.integers(1, 3), "decades": st.integers(0, 6), "seed": SEEDS},
    rests_on=["peeling-progress", "peeling-rounds", "vc-sample-size"],
    guards=["halfspaces.learn_halfspace_pq", "halfspaces.peeling.Peeling"],
    mutants=[Mutant("one round is enough", kept=1), Mutant("it rejects epsilon/4", share=1 / 4)],
    caveat=f"The VC count is cited. The lemma's sample has billions of rows, so the conclusion is "
    f"tested with {_SAMPLE}, at epsilon {_EPSILON}, on Algorithms 4 and 5 with no fallback.",
    examples=10,
    trials=60,
)
def selector_generalises(
    dim: int, decades: int, seed: int, rng: Rng, kept: int | None = None, share: float = 1
) -> Trials:
    """The distances from the boundary spread evenly over so many `decades`."""
    fixed, concept = np.random.default_rng(seed), HALFSPACES(w=[1.0] * dim, theta=1.0)
    atoms = fixed.standard_normal((_ATOMS, dim))
    distances = atoms[:, 0] * 10 ** fixed.uniform(-decades, 0, _ATOMS)
    atoms[:, 0] = 1 - atoms[:, 1:].sum(axis=1) + distances
    X = atoms[rng.integers(_ATOMS, size=_SAMPLE)]
    _, selector = algorithm_5(X, concept(X), concept, rng, kept)
    rejected = np.count_nonzero(~selector(atoms))
    return trial(rejected > share * _EPSILON * _ATOMS, _DELTA / 2, "rejecting at most epsilon")


@erratum(
    "one-sided-selector",
    of="selector-generalises",
    source="arXiv:2605.07005, proof of Lemma 19",
    printed=r"Algorithm 4 selects $x$ just when $w' \cdot x \ge \frac{1}{3\sqrt{n}}$.",
    repair=r"Read $|w' \cdot x|$, as Algorithm 4 itself has it.",
    consequence="None: the two-sided selector is one quadratic threshold, so the count stands.",
    kind="typo",
    given={"w": unit_vectors(4), "x": unit_vectors(4)},
)
def selector_has_one_side(w: Any, x: Any) -> Comparison:
    """In four dimensions the margin is rational. The estimate is w itself."""
    margin = Fraction(forster_margin(len(w)))
    restated = int(w @ x >= selection_cut(margin))
    return equal(restated, abs(rule_answer(w, margin, x)), "the indicator")


def _has_margin(X: Floats, concept: Concept) -> Mask:
    """The rows whose lift has a margin, as Definition 23 measures it."""
    points, normal = lifted(X), np.append(concept.parameters["w"], -concept.parameters["theta"])
    lengths = np.linalg.norm(points, axis=1) * np.linalg.norm(normal)
    return np.asarray(np.abs(points @ normal) >= 1e-6 * lengths)


def audited(learner: Callable[..., Pair], **options: Any) -> Guarantee:
    """An `rpu` learner never sees the test rows, so it is a PQ learner too."""
    promise: dict[str, Any] = {"dim": 3, "epsilon": _EPSILON, "delta": _DELTA, "train_size": 200}
    given = promise | {"budget": 120, "max_budget": 2000} | options
    return guarantee_for(learner, None, contract="rpu", concepts="halfspaces", **given)


@claim(
    "halfspace-pq",
    source="arXiv:2605.07005, Theorem 12",
    statement=r"With membership queries, lifting and then Algorithms 4 and 5 PQ-learn halfspaces: "
    r"except with probability $\delta$, at most $\varepsilon$ of the training mass is rejected, "
    r"and no selected test point is wrong. In floating point we assume that each lifted point "
    r"has a margin of at least $10^{-6}$.",
    rests_on=["respectful", "label-transport", "selector-generalises"],
    guards=["halfspaces.learn_halfspace_pq", "halfspaces.peeling.Peeling"],
    mutants=[Mutant("one round is enough", kept=1)],
    caveat="Audited in three dimensions, with 200 rows, an exact oracle and no fallback; see "
    "`halfspace-fallback` for points nearer the boundary. The polynomial running time is cited.",
)
def halfspace_pq(seed: int, alpha: float, kept: int | None = None) -> Guarantee:
    learner = functools.partial(algorithm_5, kept=kept)
    return audited(learner, assume=_has_margin, seed=seed, alpha=alpha)


generalisation_typos = Remark(
    id="selector-generalises-typos",
    of="selector-generalises",
    kind="typo",
    source="arXiv:2605.07005, Lemma 19 and its proof",
    printed=r"The sample size depends on the number $T$ of rounds run, and the rejection equals "
    r"its share of the sample plus $\varepsilon/2$.",
    repair=r"$T$ depends on the sample, so use its limit $K = 4n \ln(2/\varepsilon)$. Read $\le$ "
    r"for the last $=$.",
    consequence="None.",
)


reliable_with_high_probability = Remark(
    id="reliable-with-high-probability",
    of="never-wrong",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Remark 13",
    printed="A selected point is always labelled rightly.",
    repair=r"That holds except with probability $\delta$, since Algorithm 4 can fail. With "
    "bisection in its place it always holds.",
    consequence="None: the proof of Theorem 12 counts that probability.",
)

queries_leave_the_support = Remark(
    id="queries-leave-the-support",
    of="halfspace-pq",
    kind="typo",
    source="arXiv:2605.07005, section 1.2",
    printed="Queries are described as lying in the support of the training distribution.",
    repair="They may lie anywhere, as Definition 11 says. The Gaussian queries of Algorithm 4 "
    "leave the support.",
    consequence="None.",
)
