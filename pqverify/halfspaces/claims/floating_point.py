"""What the halfspace learner promises in floating point, where the paper has real numbers."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.stats import binom

from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, lifted, signs
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, at_most, equal, premise
from pqverify.halfspaces import forster, learn_halfspace, learn_halfspace_tds
from pqverify.halfspaces.claims.peeling import Pair, audited
from pqverify.halfspaces.claims.rounded_transforms import SOURCE, rotation
from pqverify.halfspaces.oracles import PRECISIONS
from pqverify.probability.claims.strategies import SEEDS
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.halfspaces import above

_SIZE, _EPSILON, _DELTA = 200, 0.1, 0.05


def _relative_margins(X: Floats, w: Any, theta: float) -> Floats:
    sizes = np.abs(X) @ np.abs(w) + abs(theta)
    return np.asarray(np.abs(X @ w - theta) / np.where(sizes, sizes, 1))


class Problem(NamedTuple):
    """Training rows, and the halfspace w.x >= theta that labels them."""

    X: Floats
    w: Floats
    theta: float

    def exact(self, rows: Floats) -> Integers:
        return signs(above(rows, self.w, self.theta))

    def rounded(self, rows: Floats) -> Integers:
        """It gives 0 on the boundary, as users' oracles often do, unless it is constant."""
        scores = rows @ self.w - self.theta
        return np.sign(scores).astype(int) if self.w.any() else signs(scores >= 0)

    def biased(self, roundoff: float, rows: Floats) -> Integers:
        """Moves each score by all the rounding that is allowed, in a direction set by the row."""
        sizes = np.abs(rows) @ np.abs(self.w) + abs(self.theta)
        bias = (len(self.w) + 3) * roundoff * np.where(rows[:, 0] > 0, sizes, -sizes)
        return signs(rows @ self.w - self.theta + bias >= 0)

    def moved(self, rows: Floats, margins: Any) -> Floats:
        """The rows, moved along one axis to these signed relative margins."""
        rows, pivot = rows.copy(), np.abs(self.w * np.abs(self.X).max(axis=0)).argmax()
        rows[:, pivot] -= (rows @ self.w - self.theta) / self.w[pivot]
        sizes = np.abs(rows) @ np.abs(self.w) + abs(self.theta)
        rows[:, pivot] += margins * sizes / self.w[pivot]
        return rows


def _problem(kind: str, dim: int, least_margin: float, rng: Rng) -> Problem:
    X, w = rng.standard_normal((_SIZE, dim)), rng.standard_normal(dim)
    whole, small = np.rint(X), rng.choice([-3.0, -2, -1, 1, 2, 3], dim)
    scales = 10 ** rng.uniform(-4, 4, dim)
    margins = rng.choice([-1, 1], _SIZE) * least_margin ** np.minimum(1, rng.uniform(0, 2, _SIZE))
    near = Problem(X * scales, w / scales, rng.standard_normal())
    flat = X * (np.arange(dim) < rng.choice([1, 1, 2, dim], (_SIZE, 1)))
    used, twos = np.arange(dim) < rng.integers(1, 4), 2.0 ** rng.integers(-30, 30, dim)
    sparse, long = np.where(used, small, w), small * rng.choice([1, 7, 45, 1001], dim)
    return {
        "near the boundary": near._replace(X=near.moved(near.X, margins)),
        "nested subspaces": Problem(flat @ rotation(dim, rng), w, 0.3),
        "far from the origin": Problem(X + 1e4, w, float(1e4 * w.sum())),
        "integer ties": Problem(whole, small, float(whole[0] @ small)),
        "decimal ties": Problem(whole, small / 10, float(whole[0] @ small / 10)),
        "unused columns": Problem(whole * used, sparse, float(whole[0] * used @ sparse)),
        "scaled ties": Problem(whole * twos, long / twos, float(whole[0] @ long)),
        "one-hot": Problem(np.eye(dim)[rng.integers(dim, size=_SIZE)], w, float(w[0])),
        "zero rows": Problem(X * (rng.random((_SIZE, 1)) < 0.5), w, 0.0),
        "nearly constant": Problem(X, w * 10 ** rng.uniform(-130, -100), 1.0),
        "constant": Problem(X, 0 * w, float(rng.integers(-1, 2))),
    }[kind]


_EXACT_TIES = ["integer ties", "one-hot", "zero rows", "unused columns", "scaled ties"]
_KINDS = st.sampled_from(
    ["near the boundary"] * 4
    + ["nested subspaces", "far from the origin", "constant", "nearly constant"]
    + ["decimal ties"] * 2
    + _EXACT_TIES
)


def _probes(problem: Problem, roundoff: float, rng: Rng) -> Floats:
    """The data, other whole rows, and rows at every margin down to a fraction of a rounding."""
    noise = rng.standard_normal(problem.X.shape)
    starts = np.vstack([problem.X, np.rint(3 * noise), noise * 1e9])
    if not problem.w.any():
        return starts
    wide = rng.choice([-1, 1], len(starts)) * roundoff ** rng.random(len(starts))
    narrow = rng.standard_normal((3, len(starts))) * roundoff * [[0.3], [1], [10]]
    return np.vstack([starts, *(problem.moved(starts, each) for each in (wide, *narrow))])


@claim(
    "certain-labels",
    source=SOURCE.format("Remark 13 and Lemma 18"),
    statement=r"Let the oracle have roundoff $u$, and err by all that this allows. No point that "
    r"`learn_halfspace` selects is wrong, however near the boundary. At most $\varepsilon/2$ of "
    r"the training rows are left, and with `thorough` none, apart from those that are no exact "
    r"ties and have a relative margin below $12 (d + 4) u$.",
    given={
        "kind": _KINDS,
        "dim": st.integers(1, 6),
        "precision": st.sampled_from(list(PRECISIONS)),
        "thorough": st.booleans(),
        "seed": SEEDS,
    },
    rests_on=["never-wrong"],
    guards=["halfspaces.learn_halfspace"],
    mutants=[
        Mutant("a margin of 4 (d + 4) u", roundings=4),
        Mutant("an oracle that rounds 8 times more", coarseness=8),
    ],
    caveat="A tie that the oracle itself rounds may get the oracle's label. The margin learner is "
    "bisection.",
    examples=160,
)
def certain_labels(
    kind: str,
    dim: int,
    precision: str,
    thorough: bool,
    seed: int,
    roundings: int = 12,
    coarseness: int = 1,
) -> list[Comparison]:
    rng, roundoff = np.random.default_rng(seed), 2.0 ** (-24 if precision == "float32" else -53)
    needed = roundings * (dim + 4) * roundoff
    problem = _problem(kind, dim, 1.1 * needed * coarseness, rng)
    query: Classifier = problem.exact if precision == "exact" else problem.rounded
    if precision == "float32":
        premise(_relative_margins(*problem).min() > 2 * (dim + 4) * roundoff * coarseness)
        query = functools.partial(problem.biased, coarseness * roundoff)
    options: Any = {"epsilon": _EPSILON, "precision": precision, "thorough": thorough}
    X, y = problem.X, problem.exact(problem.X)
    learned = learn_halfspace(X, y, query, rng, **options)
    rows = _probes(problem, roundoff, rng)
    selected, labels = learned.selector(rows), learned.hypothesis(rows)
    wrong = selected & (labels != problem.exact(rows))
    if kind == "decimal ties":
        wrong &= labels != signs(query(rows) >= 0)
    left = ~selected[:_SIZE]
    has_exact_ties = precision == "exact" or kind in _EXACT_TIES
    due = (_relative_margins(*problem) >= needed) | has_exact_ties
    allowed = 0 if thorough else Fraction(_SIZE, 20)
    return [
        equal(wrong.sum(), 0, "selected points that are wrong"),
        equal(int(PRECISIONS[precision].roundoff / roundoff), int(precision != "exact")),
        at_most((left & due).sum(), allowed, "training rows that are left"),
        equal(round(learned.rejection * _SIZE), left.sum(), "the rows reported as left"),
        equal(int(learned.epsilon_met), int(20 * left.sum() <= _SIZE), "`epsilon_met`"),
    ]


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
    guards=["halfspaces.learn_halfspace"],
    mutants=[
        Mutant("no test of membership in V", learner=_without_membership),
        Mutant("points rounded to float32", learner=_in_single_precision),
    ],
    caveat="The audit is of the default margin learner, bisection, in three dimensions, and can "
    "refute only a chance of error above 0.001. With Algorithm 4 the promise is 1 - delta.",
)
def never_wrong(seed: int, alpha: float, learner: Any = learn_halfspace) -> Guarantee:
    return audited(learner, clause="accuracy", delta=0.001, seed=seed, alpha=alpha)


def _has_margin_or_ties(X: Floats, concept: Concept) -> Mask:
    w, theta = np.array(concept.parameters["w"]), concept.parameters["theta"]
    return (_relative_margins(X, w, theta) >= 1e-12) | (above(X, w, theta) & above(X, -w, -theta))


@claim(
    "halfspace-fallback",
    source=SOURCE.format("Theorem 12"),
    statement=r"With its default settings, which add our two stages to Algorithm 5, "
    r"`learn_halfspace` keeps the promise of Theorem 12 down to a relative margin of $10^{-12}$, "
    r"and for points exactly on the boundary.",
    rests_on=["halfspace-pq", "certain-labels"],
    guards=["halfspaces.learn_halfspace"],
    mutants=[Mutant("Algorithm 5 alone", fallback=False)],
    caveat="Audited in three dimensions, with 200 rows and an exact oracle.",
)
def halfspace_fallback(seed: int, alpha: float, fallback: bool = True) -> Guarantee:
    learner = functools.partial(learn_halfspace, epsilon=_EPSILON, fallback=fallback)
    return audited(learner, assume=_has_margin_or_ties, seed=seed, alpha=alpha)


@claim(
    "halfspace-tds",
    source="pqverify, the TDS learner that Theorem 12 implies",
    statement=r"Let $k$ test rows be unselected. `learn_halfspace_tds` accepts only if a mass of "
    r"$\varepsilon$ would give at most $k$ with probability at most $\delta/2$. It rejects only "
    r"if, with no shift, the chance that training misses some mass and the test rows then hold "
    r"$k$ or more from it is at most $\delta$.",
    given={
        "train_size": st.sampled_from([40, 100, 200]),
        "test_size": st.integers(30, 160),
        "beyond": st.sampled_from([0, 1, 0, 1, -2, 4]),
        "by_default": st.sampled_from([False, False, True]),
        "seed": SEEDS,
    },
    rests_on=["certain-labels"],
    guards=["halfspaces.learn_halfspace_tds"],
    mutants=[Mutant("it accepts at delta/4", share=1 / 2)],
    caveat="Sizes at which it cannot promise both are refused, and are set aside here.",
    examples=80,
)
def halfspace_tds(
    train_size: int, test_size: int, beyond: int, by_default: bool, seed: int, share: float = 1
) -> list[Comparison]:
    """The test rows hold ties, which it cannot select: `beyond` more than it may accept.

    The default epsilon is half the usual one here, so it gets twice the rows.
    """
    rng, times = np.random.default_rng(seed), 1 + by_default
    epsilon, train_size, test_size = _EPSILON / times, times * train_size, times * test_size
    options: Any = {} if by_default else {"epsilon": epsilon, "delta": _DELTA}
    ties = max(0, int(binom.ppf(_DELTA / 2, test_size, epsilon)) - 1 + beyond)
    problem = Problem(rng.standard_normal((train_size, 2)), np.array([1.0, 2]), 1.0)
    X_test = np.vstack([1e6 * rng.standard_normal((test_size - ties, 2)), *[[1, 0]] * ties])
    X_test[:10] = problem.moved(X_test[:10], 1e-9)  # Only `thorough` selects these.
    given = problem.X, problem.exact(problem.X), X_test, rng, problem.rounded
    try:
        hypothesis = learn_halfspace_tds(*given, **options)
    except InputError:
        premise(train_size == times * _SIZE and test_size >= times * 100)  # These sizes are ample.
        raise
    if hypothesis is None:
        masses = np.linspace(0, 0.3, 1000)
        chance = (binom.pmf(0, train_size, masses) * binom.sf(ties - 1, test_size, masses)).max()
        return [at_most(Fraction(chance), Fraction(_DELTA), "the chance of a false alarm")]
    chance = Fraction(binom.cdf(ties, test_size, epsilon))
    return [
        at_most(chance, Fraction(share * _DELTA / 2), "the chance of accepting wrongly"),
        at_most((hypothesis(X_test) != problem.exact(X_test)).sum(), ties, "the mistakes"),
    ]


@claim(
    "contradictions-refused",
    source="pqverify, a check of what Definition 11 assumes",
    statement="With `thorough`, one wrong label on a row that has a margin or is an exact tie "
    "raises an error that names the row. If it has a margin, that is so even if the oracle "
    "repeats the label.",
    given={
        "kind": st.sampled_from(["near the boundary", "integer ties"]),
        "lies": st.booleans(),
        "seed": SEEDS,
    },
    guards=["halfspaces.learn_halfspace"],
    mutants=[Mutant("for a row at half a rounding from the boundary", least_margin=1e-16)],
    examples=30,
)
def contradictions_refused(
    kind: str, lies: bool, seed: int, least_margin: float = 1e-12
) -> Comparison:
    problem = _problem(kind, 3, least_margin, np.random.default_rng(seed))
    row, named = problem.X[0], False

    def altered(rows: Floats) -> Integers:
        return signs(problem.rounded(rows) >= 0) * signs((rows != row).any(axis=1))

    premise(not (lies and kind == "integer ties"))
    query: Callable[[Floats], Integers] = altered if lies else problem.rounded
    try:
        learn_halfspace(problem.X, altered(problem.X), query, seed, thorough=True)
    except InputError as error:
        named = str(row.tolist()) in str(error) or str((row + 0.0).tolist()) in str(error)
    return equal(int(named), 1, "whether the row is named")
