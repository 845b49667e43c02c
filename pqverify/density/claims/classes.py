"""The classes of Propositions 4.1 and 5.4: all subsets of some points, and small sets."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.algorithms import Unsupervised
from pqverify.density.claims import BAYES_BOUND, ON_MATRICES, PAPER, RECONSTRUCTED
from pqverify.density.families import Family
from pqverify.engine.arrays import Mask, Rng
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, less_than, premise
from pqverify.probability.claims.strategies import SEEDS

_OUR_DISTINGUISHER = "Our copy's proof stops before its distinguisher, so this one is our own."
_MAX_ENUMERATED = 1300


@claim(
    "vc-distinguisher",
    source=f"{PAPER}, proof of Proposition 4.1",
    statement=r"On $v$ shattered points, take distances within $\epsilon < 1/4$ among all but less "
    r"than a quarter of the $2^v$ labelings. They tell the uniform distribution on all the points "
    r"from that on a hidden half. By Markov's inequality a weak estimator gives such distances "
    r"with probability $1 - 5\delta$.",
    given={
        "points": st.sampled_from([2, 4, 6, 8]),
        "hidden": st.booleans(),
        "seed": SEEDS,
    },
    guards=["density.vc_distinguisher"],
    mutants=[
        Mutant("all but less than a half of them", missing=Fraction(1, 2)),
        Mutant("within 0.26", excess=0.02),
    ],
    caveat=f"{ON_MATRICES} {_OUR_DISTINGUISHER}",
    examples=60,
)
def distinguisher_is_right(
    points: int,
    hidden: bool,
    seed: int,
    missing: Fraction = Fraction(1, 4),
    excess: float = 0,
) -> Comparison:
    """Each missing labeling spoils a different pair, and every error points the wrong way."""
    rng = np.random.default_rng(seed)
    half = rng.permutation(points) < points // 2
    truths = density.distances(density.all_subsets(points), half if hidden else None)
    one_of_each_pair = np.flatnonzero(density.all_subsets(points)[:, half.argmax()])
    spoiled = rng.permutation(one_of_each_pair)[: int(missing * 2**points) - 1]

    def estimate(family: Family, xs: Any, rng: Rng, epsilon: float, delta: float) -> Any:
        estimates = truths + (epsilon + excess) * (-1 if hidden else 1)
        estimates[spoiled] = estimates[:, spoiled] = not hidden
        return estimates, lambda _: ~np.isin(range(2**points), spoiled)

    oracle = Unsupervised(estimate, lambda *_: 0)
    answer = density.vc_distinguisher(oracle, points, [], rng, delta=1 / 20)
    return equal(int(answer), int(hidden), "whether it sees a hidden half")


def _enumerated_tv(points: int, draws: int) -> Fraction:
    halves = [set(half) for half in itertools.combinations(range(points), points // 2)]
    excess = sum(
        max(0, len(halves) - 2**draws * sum(half.issuperset(sample) for half in halves))
        for sample in itertools.product(range(points), repeat=draws)
    )
    return Fraction(excess, len(halves) * points**draws)


def _repeat_proof() -> Comparison:
    """By induction on k, the draws from a half are all distinct with chance 1 - k(k-1)/v."""
    k, v, distinct = sympy.symbols("k v distinct", positive=True)
    premise(k >= 1)
    premise(2 * k <= v)
    premise(distinct >= 1 - k * (k - 1) / v)
    return at_least(distinct * (1 - 2 * k / v), 1 - (k + 1) * k / v)


@claim(
    "wde-needs-finite-vc",
    source=f"{PAPER}, Proposition 4.1",
    statement=r"$k$ draws from $v$ points, and $k$ draws from a hidden random half of them, are "
    r"within $k(k-1)/v$ in total variation. A weak estimator tells them apart with advantage "
    r"$1 - 10\delta$, so on a class that shatters $v$ points it needs $k = \Omega(\sqrt{v})$.",
    rests_on=["vc-distinguisher"],
    given={
        "points": (st.integers(1, 4) | st.integers(1, 2000)).map(lambda half: 2 * half),
        "draws": st.integers(1, 4) | st.integers(1, 60),
    },
    guards=["density.hidden_half_tv", "density.least_weak_samples"],
    mutants=[Mutant("within 0.45 k(k-1)/v", bound=lambda k, v: Fraction(9 * k * (k - 1), 20 * v))],
    proof=Proof("the chance of seeing a point twice, for all k", _repeat_proof, whole=False),
    caveat=f"{BAYES_BOUND} {_OUR_DISTINGUISHER} The paper's rate may be better than this one.",
    examples=100,
)
def wde_needs_finite_vc(
    points: int,
    draws: int,
    bound: Callable[[int, int], Fraction] = lambda k, v: Fraction(k * (k - 1), v),
) -> list[Comparison]:
    apart = density.hidden_half_tv(points, draws)
    too_few = density.least_weak_samples(points, 0.05) - 1
    found = [
        at_most(apart, bound(draws, points), "the total variation"),
        less_than(
            density.hidden_half_tv(points, too_few), Fraction(1, 2), "the advantage on too few"
        ),
    ]
    if points <= 8 and points**draws <= _MAX_ENUMERATED:
        found.append(equal(apart, _enumerated_tv(points, draws), "the formula's value"))
    return found


def _from_one_label(hypotheses: Mask, point: int, label: int) -> Mask:
    return np.array(
        [density.one_label_estimate(label, all_ones) for all_ones in map(all, hypotheses)]
    )


@claim(
    "de-without-uc",
    source=f"{PAPER}, Proposition 5.4",
    statement=r"Take the uniform distribution on $M$ points, the sets of at most $s$ of them, and "
    r"all-ones. With all-ones as the target, a sample of $n \le s$ points is itself a hypothesis "
    r"with no mistake and error at least $1 - n/M$, on average $(1 - 1/M)^n$. Yet one label gives "
    r"every error within $2s/M$, with probability $1 - s/M$.",
    given={"points": st.integers(4, 9), "largest": st.integers(1, 3), "size": st.integers(1, 3)},
    guards=["density.FiniteSets", "density.one_label_estimate"],
    mutants=[
        Mutant("empirical errors would do", estimate=lambda rows, x, label: rows[:, x] != label),
        Mutant("within 1.9 s/M", share=Fraction(19, 20)),
    ],
    caveat=f"{RECONSTRUCTED} The paper's class is on [0, 1], where the error of the sample is 1 "
    "and one label is exact. This checks finite versions by enumeration; no finite class fails "
    "uniform convergence at every sample size, so that limit is an argument that a person must "
    "read.",
    examples=54,
)
def de_without_uc(
    points: int,
    largest: int,
    size: int,
    estimate: Callable[[Mask, int, int], Mask] = _from_one_label,
    share: Fraction = Fraction(1),
) -> list[Comparison]:
    sets, size = density.FiniteSets(points, largest), min(size, largest)
    gaps = [sets.convergence_gap(xs) for xs in itertools.product(range(points), repeat=size)]
    rows, allowed = sets.family().hypotheses, share * sets.one_label_accuracy * points
    estimates = [[points * estimate(rows, x, label) for label in (0, 1)] for x in range(points)]

    def successes(target: Mask) -> int:
        mistakes = (rows != target).sum(axis=1)
        misses = (np.abs(estimates[x][int(target[x])] - mistakes).max() for x in range(points))
        return sum(int(miss) <= allowed for miss in misses)

    worst = Fraction(min(map(successes, rows)), points)
    return [
        equal(len(rows), 1 + sum(math.comb(points, k) for k in range(largest + 1)), "the sets"),
        equal(len({row.tobytes() for row in rows}), len(rows), "the distinct sets"),
        at_least(min(gaps), 1 - Fraction(size, points), "the least error of the sample"),
        equal(sum(gaps) / len(gaps), sets.mean_convergence_gap(size), "its mean error"),
        at_least(worst, sets.one_label_success, "the estimator's success on the worst target"),
    ]
