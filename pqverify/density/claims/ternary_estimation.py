"""The ternary class has an exact weak estimator, and small covers."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.density.claims.caveats import ON_INDICES, PAPER
from pqverify.density.separations.lazy import BLOCK
from pqverify.density.separations.tails import binomial_tail
from pqverify.density.separations.ternary import (
    FLAG_ABOVE,
    OFFSET,
    TernaryEstimate,
    TernaryWorld,
    ternary_cover,
    ternary_distance,
    ternary_family,
    ternary_rate,
    ternary_sample_size,
)
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, equal, trial

_CAVEAT = f"{ON_INDICES} The rate 1/log2(j + 256) fits every step of the text, but is our own."
_INDICES = st.integers(0, 120).flatmap(lambda bits: st.integers(1, 2**bits))
_DELTAS = st.sampled_from([Fraction(1, each) for each in (2, 4, 10, 100, 10_000)])


def _rational_rate(index: int) -> Fraction:
    return Fraction(ternary_rate(index)).limit_denominator(10_000)


@claim(
    "ternary-exact-wde",
    source=f"{PAPER}, Proposition 4.4",
    statement=r"Let symbol $i$ be a fair bit, and any other $j$ be 0 or 1 with probability "
    r"$n_j = 1/\log_2(j + 256)$ each, else 2. On $\frac{128}{9} \ln\frac{1}{\delta}$ points, flag "
    r"the symbols that are 1 more than 5/16 of the time. Each is flagged correctly with "
    r"probability $1 - \delta$, and among those the estimated distances have no error at all.",
    given={
        "special": st.integers(1, 4) | _INDICES,
        "start": st.just(1) | _INDICES,
        "delta": _DELTAS,
        "twist": st.integers(0, 999),
    },
    mutants=[
        Mutant("no error on the whole class", trusted=lambda *_: True),
        Mutant("a sixth of the points", saving=6),
    ],
    caveat=_CAVEAT,
    examples=60,
)
def ternary_exact_wde(
    special: int,
    start: int,
    delta: Fraction,
    twist: int,
    trusted: Callable[..., bool] = TernaryEstimate.witnessed,
    saving: int = 1,
) -> list[Comparison]:
    """It is tried on the special symbol, and on the likeliest false flag among a thousand."""
    world, size = TernaryWorld(special), max(1, ternary_sample_size(float(delta)) // saving)
    estimate = TernaryEstimate(world.sample(size, np.random.default_rng(twist)))
    likeliest = start + int(estimate.flagged(start, start + BLOCK).argmax())
    kept = [j for j in sorted({special, likeliest, likeliest + 1}) if trusted(estimate, world, j)]
    misses = [
        abs(estimate.distance(j, k, _rational_rate) - _enumerated_distance(special, j, k))
        for j in kept
        for k in kept
    ]
    flags = math.floor(FLAG_ABOVE * size) + 1
    return [
        equal(max(misses, default=0), 0, "the worst miss"),
        at_most(1 - binomial_tail(size, Fraction(1, 2), flags), delta, "Pr[i is not flagged]"),
        at_most(binomial_tail(size, Fraction(1, 8), flags), delta, "a bound on Pr[j is flagged]"),
    ]


def _enumerated_distance(special: int, first: int, second: int) -> Fraction:
    symbols = sorted({special, first, second})
    family = ternary_family([_rational_rate(each) for each in symbols])
    assert family.weights is not None
    rows, weights = family.hypotheses, family.weights[symbols.index(special)]
    differing = rows[symbols.index(first)] != rows[symbols.index(second)]
    return Fraction(int(differing @ weights), int(weights.sum()))


def _declared_without_the_world(estimate: TernaryEstimate, world: TernaryWorld, index: int) -> bool:
    """Every symbol that is not flagged, and the first that is."""
    starts = range(1, index, BLOCK)
    return not estimate.flagged(index, index + 1)[0] or not any(
        estimate.flagged(start, min(start + BLOCK, index)).any() for start in starts
    )


@claim(
    "ternary-witness-membership",
    source=f"{PAPER}, Proposition 4.4",
    statement=r"Run on real samples, that estimator has any one hypothesis, the special one "
    r"included, in its witness with probability $1 - \delta$.",
    rests_on=["ternary-exact-wde"],
    given={
        "special": _INDICES,
        "offset": st.integers(0, 1),
        "delta": st.sampled_from([0.5, 0.25]),
    },
    mutants=[Mutant("it can declare its witness", member=_declared_without_the_world)],
    caveat=f"{_CAVEAT} A pass means that it was not refuted.",
    examples=40,
    trials=500,
)
def ternary_witness_membership(
    special: int,
    offset: int,
    delta: float,
    rng: Rng,
    member: Callable[..., bool] = TernaryEstimate.witnessed,
) -> Trials:
    world = TernaryWorld(special)
    estimate = TernaryEstimate(world.sample(ternary_sample_size(delta), rng))
    return trial(not member(estimate, world, special + offset), delta, "membership")


def _exact_rate(index: int) -> Any:
    return 1 / sympy.log(index + OFFSET, 2)


def _light_tail() -> Comparison:
    first, second = sympy.symbols("first second", positive=True)
    spare = sympy.Symbol("spare", nonnegative=True)
    # Both rates are at most half the radius, so the radius is their sum and something to spare.
    return at_least(first + second + spare, ternary_distance(first, second))


@claim(
    "ternary-entropy",
    source=f"{PAPER}, Proposition 4.5",
    statement=r"The special hypothesis, those with $n_j > \epsilon/2$, and the first of the others "
    r"are an $\epsilon$-cover of the ternary class, with at most $2^{2/\epsilon}$ members.",
    given={
        "radius": st.integers(1, 39).map(lambda steps: Fraction(steps, 40)),
        "special_offset": st.integers(-2, 3) | _INDICES,
        "offset": st.integers(-2, 3) | _INDICES,
    },
    mutants=[
        Mutant("leave out a special one that is light", keeps_special=False),
        Mutant("a cover within epsilon/2", share=Fraction(1, 2)),
    ],
    proof=Proof("the distance between any two light hypotheses", _light_tail, whole=False),
    caveat=f"{_CAVEAT} Our copy does not show whether the paper's cover holds the special one.",
    examples=100,
)
def ternary_entropy(
    radius: Fraction,
    special_offset: int,
    offset: int,
    keeps_special: bool = True,
    share: Fraction = Fraction(1),
) -> list[Comparison]:
    """The offsets count from the last heavy index, where the cover is tightest."""
    heavy = ternary_cover(TernaryWorld(1), radius).heavy
    world = TernaryWorld(max(1, heavy + special_offset))
    cover = ternary_cover(world, radius)

    def gap(index: int) -> Comparison:
        centre = cover.centre(index) if keeps_special or index <= heavy else cover.light
        return at_most(
            float(world.distance(index, centre)),
            share * radius,
            "the distance to the centre",
            recheck=lambda: (world.distance(index, centre, _exact_rate), share * radius),
        )

    return [
        gap(max(1, heavy + offset)),
        gap(world.special),
        at_most(cover.size**radius.numerator, 4**radius.denominator, "a power of the size"),
    ]
