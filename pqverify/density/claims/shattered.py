"""Proposition 4.1: with every distribution allowed, a weak estimator needs finite VC dimension."""

import itertools
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from pqverify.density.algorithms import Unsupervised
from pqverify.density.claims.caveats import BAYES_BOUND, ON_MATRICES, PAPER
from pqverify.density.classes import all_subsets
from pqverify.density.distinguisher import hidden_half_tv, least_weak_samples, vc_distinguisher
from pqverify.density.metric import distances
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, at_most, equal, less_than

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
        "twist": st.integers(0, 999),
    },
    mutants=[
        Mutant("all but less than a half of them", missing=Fraction(1, 2)),
        Mutant("within 0.26", allowance=0.26),
    ],
    caveat=f"{ON_MATRICES} {_OUR_DISTINGUISHER}",
    examples=60,
)
def distinguisher_is_right(
    points: int,
    hidden: bool,
    twist: int,
    missing: Fraction = Fraction(1, 4),
    allowance: float = 0.24,
) -> Comparison:
    """Each missing labeling spoils a different pair, and every error points the wrong way."""
    rng = np.random.default_rng(twist)
    half = rng.permutation(points) < points // 2
    truths = distances(all_subsets(points), half if hidden else None)
    estimates = truths + (-allowance if hidden else allowance)
    one_of_each_pair = np.flatnonzero(all_subsets(points)[:, half.argmax()])
    spoiled = rng.permutation(one_of_each_pair)[: int(missing * 2**points) - 1]
    estimates[spoiled] = estimates[:, spoiled] = not hidden
    witnessed = ~np.isin(range(2**points), spoiled)
    oracle = Unsupervised(lambda *_: (estimates, lambda _: witnessed), lambda *_: 0)
    answer = vc_distinguisher(oracle, points, [], rng, delta=1 / 20)
    return equal(int(answer), int(hidden), "whether it sees a hidden half")


def _enumerated_tv(points: int, draws: int) -> Fraction:
    halves = [set(half) for half in itertools.combinations(range(points), points // 2)]
    excess = sum(
        max(0, len(halves) - 2**draws * sum(half.issuperset(sample) for half in halves))
        for sample in itertools.product(range(points), repeat=draws)
    )
    return Fraction(excess, len(halves) * points**draws)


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
    mutants=[Mutant("within k(k-1)/(4v)", bound=lambda k, v: Fraction(k * (k - 1), 4 * v))],
    caveat=f"{BAYES_BOUND} {_OUR_DISTINGUISHER} The paper's rate may be better than this one.",
    examples=100,
)
def wde_needs_finite_vc(
    points: int,
    draws: int,
    bound: Callable[[int, int], Fraction] = lambda k, v: Fraction(k * (k - 1), v),
) -> list[Comparison]:
    apart, too_few = hidden_half_tv(points, draws), least_weak_samples(points, 0.05) - 1
    found = [
        at_most(apart, bound(draws, points), "the total variation"),
        less_than(hidden_half_tv(points, too_few), Fraction(1, 2), "the advantage on too few"),
    ]
    if points <= 8 and points**draws <= _MAX_ENUMERATED:
        found.append(equal(apart, _enumerated_tv(points, draws), "the formula's value"))
    return found
