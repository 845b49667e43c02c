"""Algorithm 5: the progress of a round, and the guarantees of the whole learner."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, Selector
from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, premise, trial
from pqverify.engine.results import Remark
from pqverify.halfspaces.claims.margins import unit_vectors
from pqverify.halfspaces.claims.transforms import Points, nested_points
from pqverify.halfspaces.forster_transform import forster
from pqverify.halfspaces.learner import LearnedHalfspace, learn_halfspace, learn_halfspace_pq
from pqverify.halfspaces.margin_learners import (
    MARGIN_LEARNERS,
    chow_estimate,
    forster_margin,
    provable_queries,
    selection_cut,
)
from pqverify.halfspaces.oracles import PRECISIONS, Oracle
from pqverify.halfspaces.peeling import Peeling, round_limit
from pqverify.halfspaces.rows import lifted
from pqverify.halfspaces.rules import DecisionList, LinearRule
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.halfspaces import HALFSPACES, above

_EPSILON, _DELTA, _ROUND_DELTA = 0.1, 0.05, 0.01
_ATOMS, _SAMPLE = 4000, 400


@st.composite
def _cut_points(draw: st.DrawFn) -> Arguments:
    """Nested subspaces, or a simplex, cut by a halfspace that often passes through some points."""
    simplices = st.integers(2, 4).map(lambda dim: np.eye(dim + 1, dim, dtype=int).tolist())
    points = draw(simplices | nested_points())
    dim = len(points[0])
    w = draw(st.lists(st.integers(-1, 1), min_size=dim, max_size=dim))
    ties = st.sampled_from(sorted(set(np.dot(points, w).tolist())))
    return {
        "points": points,
        "w": w,
        "theta": draw(ties | st.integers(-3, 3)),
        "margin_learner": draw(st.sampled_from(["bisection", "gaussian"])),
    }


def _round_limit_proof() -> list[Comparison]:
    return [
        at_most((1 - Fraction(1, 4 * dim)) ** round_limit(dim, 1 / odds), Fraction(1, 2 * odds))
        for dim in range(1, 52)
        for odds in (2, 10, 50, 1000)
    ]


@claim(
    "peeling-progress",
    source="arXiv:2605.07005, Lemma 18 and Algorithm 5 (repaired)",
    statement=r"A round finds a Forster subspace $V$ of the unlabelled points, and learns there at "
    r"the margin $\frac{1}{2\sqrt{n}}$. If $P_V w \ne 0$, it labels at least $\frac{1}{4n}$ of "
    r"them, unless the margin learner fails, which bisection never does. So "
    r"$4n \ln(2/\varepsilon)$ such rounds leave at most $\varepsilon/2$.",
    given=_cut_points(),
    rests_on=["forster-subspace", "anti-concentration", "margin-agreement", "chow-estimate"],
    mutants=[Mutant("a round removes half", share=lambda dim: Fraction(1, 2))],
    proof=Proof("the count of rounds, for n up to 51", _round_limit_proof, whole=False),
    examples=120,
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
    source="arXiv:2605.07005, Lemma 18",
    printed=r"For any homogeneous halfspace, a round labels $\frac{1}{4n}$ of the points left, "
    r"unless the margin learner fails.",
    repair=r"If $V$ lies in the boundary, $f$ is constant on it, the estimate is near 0, and no "
    r"round selects anything. Always lift, or give all of $V$ the queried label when $|w'| < 1/3$.",
    consequence="Theorem 12 survives, since two slips cancel. On such a V the simulated oracle of "
    "Lemma 15 answers sign(c), which is a proper halfspace and right on lifted points. Mending "
    "only `lift-on-ties` would make Algorithm 5 stall.",
    kind="proof-gap",
    given={"points": nested_points(), "w": st.lists(st.integers(-1, 1), min_size=3, max_size=3)},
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


def _one_sided(learned: LearnedHalfspace, X: Floats) -> Selector:
    return lambda rows: learned.selector(rows) & (learned.hypothesis(rows) > 0)


def _memorised(learned: LearnedHalfspace, X: Floats) -> Selector:
    return lambda rows: np.isin(rows[:, 0], X[:, 0])


@claim(
    "selector-generalises",
    source="arXiv:2605.07005, Lemma 19",
    statement=r"After at most $K$ rounds the selector joins $K$ subspaces and $K$ quadratic "
    r"thresholds, a class of VC dimension at most $2n(n+1) K \log_2(6K)$. So with the sample of "
    r"Corollary 22 at $(\varepsilon/2, \delta/6)$, it rejects at most $\varepsilon$ of the "
    r"training distribution, except with probability $\delta/2$.",
    given={"dim": st.integers(1, 3), "decades": st.integers(0, 6), "seed": st.integers(0, 99)},
    rests_on=["peeling-progress", "vc-sample-size"],
    mutants=[
        Mutant("the one-sided selector", selector_of=_one_sided),
        Mutant("a selector that memorises", selector_of=_memorised),
    ],
    caveat=f"The VC count is cited. The lemma's sample has billions of rows, so the conclusion is "
    f"tested with {_SAMPLE}, at epsilon {_EPSILON}, with Algorithm 4 as the margin learner.",
    examples=12,
    trials=60,
)
def selector_generalises(
    dim: int,
    decades: int,
    seed: int,
    rng: Rng,
    selector_of: Callable[..., Selector] = lambda learned, X: learned.selector,
) -> Trials:
    """The distances from the boundary spread evenly over so many `decades`."""
    fixed, concept = np.random.default_rng(seed), HALFSPACES(w=[1.0] * dim, theta=1.0)
    atoms = fixed.standard_normal((_ATOMS, dim))
    distances = atoms[:, 0] * 10 ** fixed.uniform(-decades, 0, _ATOMS)
    atoms[:, 0] = 1 - atoms[:, 1:].sum(axis=1) + distances
    X = atoms[rng.integers(_ATOMS, size=_SAMPLE)]
    learned = learn_halfspace(
        X, concept(X), concept, rng, epsilon=_EPSILON, delta=0.1, margin_learner="gaussian"
    )
    rejected = np.count_nonzero(~selector_of(learned, X)(atoms))
    return trial(rejected > _EPSILON * _ATOMS, 0.1 / 2, "rejecting at most epsilon")


@erratum(
    "one-sided-selector",
    of="selector-generalises",
    source="arXiv:2605.07005, proof of Lemma 19",
    printed=r"A round selects $x$ if $w' \cdot x \ge \frac{1}{3\sqrt{n}}$, which takes in every "
    r"unit point of margin $\frac{1}{2\sqrt{n}}$.",
    repair=r"Read $|w' \cdot x|$, as in Algorithm 4. Without it no negative point is selected.",
    consequence="None: the two-sided selector is one quadratic threshold, so the count stands.",
    kind="typo",
    given={"w": unit_vectors(4), "x": unit_vectors(4)},
)
def one_side_is_enough(w: Any, x: Any) -> Comparison:
    """In four dimensions the margin is rational. The estimate is w itself."""
    margin = Fraction(forster_margin(len(w)))
    premise(abs(w @ x) >= margin)
    return at_least(w @ x, selection_cut(margin), "w'.x")


generalisation_typos = Remark(
    id="selector-generalises-typos",
    of="selector-generalises",
    kind="typo",
    source="arXiv:2605.07005, Lemma 19",
    printed=r"The sample size depends on the number $T$ of rounds run, and the rejection equals "
    r"its share of the sample plus $\varepsilon/2$.",
    repair=r"$T$ depends on the sample, so use its limit $K = 4n \ln(2/\varepsilon)$. Read $\le$ "
    r"for the last $=$.",
    consequence="None.",
)


_RELATIVE_MARGIN = 1e-12
_audit = functools.partial(
    guarantee_for, concepts="halfspaces", dim=3, epsilon=_EPSILON, train_size=200, budget=400
)
_pq_learner = functools.partial(learn_halfspace_pq, epsilon=_EPSILON, delta=_DELTA)
Pair = tuple[Classifier, Selector]


def clear_or_tied(X: Floats, concept: Concept) -> Mask:
    """The rows that the rejection bound speaks of."""
    w, theta = np.array(concept.parameters["w"]), concept.parameters["theta"]
    clear = np.abs(X @ w - theta) >= _RELATIVE_MARGIN * (np.abs(X) @ np.abs(w) + abs(theta))
    return np.asarray(clear | (above(X, w, theta) & above(X, -w, -theta)))


def _without_membership(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Pair:
    """Treats every point as its projection onto the first Forster subspace."""
    hypothesis, selector = learn_halfspace(X, y, query, rng)
    basis = forster(lifted(X)).basis
    projector = (basis @ basis.T)[:, :-1] if basis.shape[1] <= X.shape[1] else None

    def projected(rows: Floats) -> Floats:
        return rows if projector is None else (lifted(rows)[:, :, None] * projector).sum(axis=1)

    return (lambda rows: hypothesis(projected(rows))), (lambda rows: selector(projected(rows)))


def _in_single_precision(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Pair:
    hypothesis, selector = learn_halfspace(X, y, query, rng, thorough=True)
    return (lambda rows: hypothesis(rows.astype("f4"))), selector


@claim(
    "never-wrong",
    source="arXiv:2605.07005, Remark 13",
    statement="No point that `learn_halfspace` selects is labelled wrongly, wherever it lies. No "
    "margin is assumed.",
    rests_on=["lift", "label-transport", "margin-agreement"],
    mutants=[
        Mutant("no test of membership in V", learner=_without_membership),
        Mutant("points rounded to float32", learner=_in_single_precision),
    ],
    caveat="The audit is of the default margin learner, bisection, in three dimensions, and can "
    "refute only a chance of error above 0.001. With Algorithm 4 the promise is 1 - delta.",
)
def never_wrong(seed: int, alpha: float, learner: Any = learn_halfspace) -> Guarantee:
    return _audit(learner, contract="rpu", clause="accuracy", delta=0.001, seed=seed, alpha=alpha)


def _altered(selector_of: Callable[[DecisionList], Selector]) -> Callable[..., Any]:
    def learner(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Callable[[Floats], Pair]:
        learned = learn_halfspace(X, y, query, rng, epsilon=_EPSILON, delta=_DELTA)
        return lambda X_test: (learned.hypothesis, selector_of(learned.rules))

    return learner


def _everything(rules: DecisionList) -> Selector:
    return lambda rows: np.ones(len(rows), dtype=bool)


def _no_ties(rules: DecisionList) -> Selector:
    linear = tuple(rule for rule in rules.rules if isinstance(rule, LinearRule))
    return DecisionList(linear, rules.guess).select


@claim(
    "halfspace-pq",
    source="arXiv:2605.07005, Theorem 12",
    statement=r"With membership queries, lifting and then peeling PQ-learns halfspaces: except "
    r"with probability $\delta$, at most $\varepsilon$ of the training mass is rejected, and at "
    r"most $\varepsilon$ of the test mass is selected and wrong. In floating point we assume that "
    r"each point is exactly on the boundary, or has "
    r"$|w \cdot x - \theta| \ge 10^{-12} (\sum_j |w_j x_j| + |\theta|)$.",
    rests_on=["never-wrong", "respectful", "selector-generalises"],
    mutants=[
        Mutant("select everything", learner=_altered(_everything)),
        Mutant("drop the points on the boundary", learner=_altered(_no_ties)),
    ],
    caveat="Audited in three dimensions, with 200 rows and an exact oracle. The polynomial running "
    "time is cited.",
)
def halfspace_pq(seed: int, alpha: float, learner: Any = _pq_learner) -> Guarantee:
    return _audit(
        learner, contract="pq-queries", assume=clear_or_tied, delta=_DELTA, seed=seed, alpha=alpha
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
