"""The deterministic step of each reduction, in exact arithmetic, against the worst oracles."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.algorithms import Supervised, membership_size, near_their_centres
from pqverify.density.claims import ON_MATRICES, PAPER, RECONSTRUCTED
from pqverify.density.claims.oracles import (
    TOTAL,
    mass_apart,
    moved,
    sample_with,
    skewed,
    true_weights,
    worst_learner,
    worst_uniform,
)
from pqverify.density.covers import Cover
from pqverify.density.families import Family
from pqverify.density.matrices import as_weights
from pqverify.density.reductions import (
    candidates,
    cover_from_density,
    covering_map,
    net_radius,
    outputs_on_labelings,
)
from pqverify.density.strategies import families
from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_most, greater_than, premise
from pqverify.probability.claims.strategies import SEEDS, fractions_of
from pqverify.probability.markov import binomial_tail

_NEVER = 1e-300
_EXAMPLES = 200
_EIGHTHS = fractions_of(8, 1, 7)


def _small_families(*memberships: str) -> st.SearchStrategy[Family]:
    return families(max_hypotheses=10, max_points=20, memberships=memberships, total=TOTAL)


def _given(*memberships: str, **more: st.SearchStrategy[Any]) -> dict[str, st.SearchStrategy[Any]]:
    """`seed` seeds the oracle's choice of errors."""
    drawn = _small_families(*memberships)
    return {"family": drawn, "epsilon": _EIGHTHS, "seed": SEEDS, **more}


def _true_distances(family: Family, weights: Integers) -> Any:
    return mass_apart(family.hypotheses[:, None], family.hypotheses, weights)


def _worst_miss(estimates: Floats, family: Family, members: Mask | None = None) -> Any:
    misses = np.abs(made_exact(estimates) - _true_distances(family, true_weights(family)))
    return (misses if members is None else misses[np.ix_(members, members)]).max(initial=0)


_WHOLE_CLASS = Mutant("accurate on the whole class", subset=np.ones_like)


_EPSILON = sympy.Symbol("epsilon", positive=True)


def _estimate_of(value: Any, allowance: Any, name: str) -> Any:
    """A new symbol, that is assumed to be within `allowance` of `value`."""
    estimate = sympy.Symbol(name, real=True)
    premise(abs(estimate - value) <= allowance)
    return estimate


def _net_steps() -> list[Comparison]:
    """Two members are too far apart to share a centre, and any other hypothesis is near one."""
    kept, dropped = sympy.symbols("kept dropped", nonnegative=True)
    premise(_estimate_of(kept, _EPSILON / 8, "first") > net_radius(_EPSILON))
    premise(_estimate_of(dropped, _EPSILON / 8, "second") <= net_radius(_EPSILON))
    return [greater_than(kept, 2 * _EPSILON / 8), at_most(dropped, _EPSILON / 2)]


def _triangle_proof(*moves: Fraction, total: Fraction = Fraction(1)) -> Proof:
    """A distance moves by each of these shares of epsilon, as its ends or its law change."""

    def steps() -> Comparison:
        truth = estimate = sympy.Symbol("truth", nonnegative=True)
        for step, share in enumerate(moves):
            estimate = _estimate_of(estimate, share * _EPSILON, f"step{step}")
        return at_most(abs(estimate - truth), total * _EPSILON)

    return Proof("the error, for every class, given the triangle inequality", steps, whole=False)


_NET_PROOF = Proof("both bounds, given the triangle inequality", _net_steps, whole=False)
_EIGHTH, _QUARTER, _HALF = Fraction(1, 8), Fraction(1, 4), Fraction(1, 2)


@claim(
    "ide-gives-net",
    source=f"{PAPER}, proof of Proposition 3.1",
    statement=r"From distances within $\epsilon/8$ on a declared set $G$, a greedy net has at most "
    r"$m(\epsilon/8)$ members, the metric entropy, and covers $G$ within $\epsilon/2$.",
    given=_given("one", "list", hidden=st.sampled_from([0, 0, 0.3, 1]), fitted=st.booleans()),
    guards=["density.net"],
    mutants=[
        Mutant("covers within 13 epsilon/32", radius=Fraction(13, 32)),
        Mutant("at most m(3 epsilon/8) members", scale=Fraction(3, 8)),
    ],
    proof=_NET_PROOF,
    caveat=ON_MATRICES,
    examples=2 * _EXAMPLES,
)
def ide_gives_net(
    family: Family,
    epsilon: Fraction,
    seed: int,
    hidden: float,
    fitted: bool,
    radius: Fraction = Fraction(1, 2),
    scale: Fraction = Fraction(1, 8),
) -> list[Comparison]:
    rng, weights = np.random.default_rng(seed), true_weights(family)
    estimates = skewed(density.distances(family.hypotheses, weights), float(epsilon / 8), rng)
    declared = rng.random(family.size) >= hidden
    chosen = candidates(family, estimates, declared, float(epsilon), fitted=fitted)
    gaps = _true_distances(family, weights)[np.ix_(chosen, declared)]
    return [
        at_most(gaps.min(axis=0, initial=1).max(initial=0), radius * epsilon, "the net's radius"),
        at_most(
            len(chosen), density.metric_entropy(family, float(scale * epsilon)), "the net's size"
        ),
    ]


@claim(
    "learned-cover-lifts",
    source=f"{PAPER}, proof of Proposition 4.2",
    statement=r"A learner's outputs on all labelings of $n$ points number at most $\Pi(n)$, the "
    r"growth function. If their distances are estimated within $\epsilon/2$, that gives distances "
    r"within $\epsilon$ among all the hypotheses that it learned within $\epsilon/4$.",
    given=_given("one", size=st.integers(1, 3) | st.just(40)),
    guards=["density.weak_from_learner"],
    mutants=[_WHOLE_CLASS, Mutant("within 2 epsilon/3", error=Fraction(2, 3))],
    proof=_triangle_proof(_QUARTER, _QUARTER, _HALF),
    caveat=ON_MATRICES,
    examples=2 * _EXAMPLES,
)
def learned_cover_lifts(
    family: Family,
    epsilon: Fraction,
    seed: int,
    size: int,
    error: Fraction = Fraction(1),
    subset: Callable[[Mask], Mask] = np.asarray,
) -> list[Comparison]:
    rng, weights = np.random.default_rng(seed), true_weights(family)
    xs = rng.choice(len(weights), size, p=weights / TOTAL)
    both = np.append(xs, sample_with(moved(weights, float(epsilon / 2), rng)))
    estimator = density.weak_from_learner(Supervised(worst_learner.run, lambda *_: size))
    estimates, witness = estimator(family, both, rng, epsilon=float(epsilon), delta=1 / 8)
    miss = _worst_miss(estimates, family, subset(witness(weights / TOTAL)))
    outputs = outputs_on_labelings(worst_learner, family, xs, rng, float(epsilon), 1 / 8).centres
    return [
        at_most(miss, error * epsilon, "the worst miss"),
        at_most(len(outputs), density.growth(family.hypotheses, size), "the number of outputs"),
    ]


@claim(
    "de-gives-covering-map",
    source=f"{PAPER}, proof of Theorem 5.1",
    statement=r"Any distribution within $\epsilon/8$ of the true one over the class, in the family "
    r"or not, gives at most $m(\epsilon/8)$ centres, and for each hypothesis a known centre within "
    r"$\epsilon/2$.",
    given=_given("one"),
    guards=["density.reductions.cover_from_density"],
    mutants=[
        Mutant("a centre within 13 epsilon/32", radius=Fraction(13, 32)),
        Mutant("at most m(3 epsilon/8) centres", scale=Fraction(3, 8)),
    ],
    proof=_NET_PROOF,
    caveat=ON_MATRICES,
    examples=2 * _EXAMPLES,
)
def de_gives_covering_map(
    family: Family,
    epsilon: Fraction,
    seed: int,
    radius: Fraction = Fraction(1, 2),
    scale: Fraction = Fraction(1, 8),
) -> list[Comparison]:
    rng, weights = np.random.default_rng(seed), true_weights(family)
    estimate = moved(weights, float(epsilon / 8), rng) / TOTAL
    cover = cover_from_density(family, estimate, float(epsilon))
    gaps = mass_apart(family.hypotheses, cover.centre_labels, weights)
    least = density.covering_number(family.hypotheses, weights, float(scale * epsilon))
    return [
        at_most(gaps.max(), radius * epsilon, "the farthest centre"),
        at_most(len(cover.centres), least, "the number of centres"),
    ]


@claim(
    "ue-gives-covering-map",
    source=f"{PAPER}, proof of Theorem 5.1",
    statement=r"An $\epsilon/16$-cover and errors estimated within $\epsilon/16$ give each "
    r"hypothesis a known centre within $3\epsilon/16$. The centres' distances, within "
    r"$\epsilon/8$, then give all distances within $\epsilon/2$. The best-fitting distribution, or "
    r"any that fits within $\epsilon/2$, is within $\epsilon$ of the true one over the class.",
    given=_given("one"),
    guards=["density.reductions.covering_map", "density.fit"],
    mutants=[
        Mutant("a centre within 3 epsilon/32", radius=Fraction(3, 32)),
        Mutant("any fit is within epsilon/2", error=Fraction(1, 2)),
    ],
    proof=_triangle_proof(Fraction(3, 16), Fraction(3, 16), _EIGHTH, total=_HALF),
    caveat=ON_MATRICES,
    examples=_EXAMPLES,
)
def ue_gives_covering_map(
    family: Family,
    epsilon: Fraction,
    seed: int,
    radius: Fraction = Fraction(3, 16),
    error: Fraction = Fraction(1),
) -> list[Comparison]:
    rng, weights, fine = np.random.default_rng(seed), true_weights(family), float(epsilon / 16)
    centres = family.hypotheses[density.net(density.distances(family.hypotheses, weights), fine)]
    support = np.flatnonzero(weights)
    cover = covering_map(worst_uniform, family, centres, support, rng, epsilon=fine, delta=_NEVER)
    counts = moved(weights, 2 * fine, rng)
    estimates = cover.lifted_distances(sample_with(counts))
    best = as_weights(
        density.fit(density.make_family(family.hypotheses), estimates).distribution, len(weights)
    )
    rival = _true_distances(family, moved(counts, float(epsilon / 2), rng))
    fits = [_true_distances(family, best)]
    fits += [rival] if np.abs(rival - made_exact(estimates)).max() <= epsilon / 2 else []
    gaps = mass_apart(family.hypotheses, cover.centre_labels, weights)
    return [
        at_most(gaps.max(), radius * epsilon, "the farthest centre"),
        at_most(_worst_miss(estimates, family), epsilon / 2, "the worst miss"),
        at_most(max(_worst_miss(each, family) for each in fits), error * epsilon, "a fit's miss"),
    ]


@claim(
    "empirical-distances-lift",
    source=f"{PAPER}, proof of Proposition 5.5",
    statement=r"If a sample gets the distances in an $\epsilon/8$-cover right within $\epsilon/4$, "
    r"it gets them right within $\epsilon$ among all the hypotheses that it puts within "
    r"$\epsilon/4$ of their centres.",
    given=_given("one", distortion=st.sampled_from([0, 1, 1, 8]))
    | {"family": _small_families("one") | st.just(density.FiniteSets(16, 1).family())},
    guards=["density.algorithms.near_their_centres"],
    mutants=[_WHOLE_CLASS, Mutant("within epsilon/4", error=_QUARTER)],
    proof=_triangle_proof(_EIGHTH, _EIGHTH, _QUARTER, _QUARTER, _QUARTER),
    caveat=ON_MATRICES,
    examples=_EXAMPLES,
)
def empirical_distances_lift(
    family: Family,
    epsilon: Fraction,
    seed: int,
    distortion: int,
    error: Fraction = Fraction(1),
    subset: Callable[[Mask], Mask] = np.asarray,
) -> Comparison:
    """The sample puts `distortion` x epsilon/4 too much mass on a point where a centre errs."""
    rng, weights = np.random.default_rng(seed), true_weights(family)
    centres = density.smallest_cover(family.hypotheses, weights, float(epsilon / 8))
    apart = density.distances(family.hypotheses, weights)
    centre_labels = Cover.nearest(family.hypotheses, centres, apart[centres]).centre_labels
    weak_points = (centre_labels != family.hypotheses).any(axis=0) + rng.random(len(weights))
    counts = moved(weights, float(epsilon / 8), rng)
    counts = moved(counts, float(distortion * epsilon / 4), rng, onto=int(weak_points.argmax()))
    estimates = density.empirical_distance(family.hypotheses, sample_with(counts))
    premise(_worst_miss(estimates, family, np.isin(range(family.size), centres)) <= epsilon / 4)
    near = near_their_centres(apart, estimates, centres, float(epsilon))
    return at_most(_worst_miss(estimates, family, subset(near)), error * epsilon, "the worst miss")


def _doubling_steps() -> Comparison:
    """A count is twice its mean with a chance of at most (e/4)^mean."""
    size, log_odds = sympy.symbols("size log_odds", positive=True)
    premise(size >= 24 * log_odds / _EPSILON)
    return at_most(size * _EPSILON / 8 * (1 - sympy.log(4)), -log_odds)


@claim(
    "near-centre-stays-near",
    source=f"{PAPER}, proof of Proposition 5.5",
    statement=r"On $24 \ln(1/\delta)/\epsilon$ points, a hypothesis within $\epsilon/8$ of its "
    r"centre seems more than $\epsilon/4$ from it with probability at most $\delta$.",
    given={"epsilon": _EIGHTHS, "delta": st.integers(1, 6).map(lambda k: Fraction(1, 2**k))},
    guards=["density.algorithms.membership_size"],
    mutants=[Mutant("a third of the points", saving=3)],
    proof=Proof("the size, given the Chernoff bound", _doubling_steps, whole=False),
    caveat=RECONSTRUCTED,
    examples=42,
)
def near_centre_stays_near(epsilon: Fraction, delta: Fraction, saving: int = 1) -> Comparison:
    size = membership_size(float(epsilon), float(delta)) // saving
    return at_most(binomial_tail(size, epsilon / 8, size * epsilon // 4 + 1), delta, "the chance")
