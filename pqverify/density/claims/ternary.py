"""Propositions 4.4 and 4.5: the ternary class has an exact weak estimator, and small covers."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.claims import ON_INDICES, PAPER
from pqverify.density.claims.oracles import listed, mass_apart
from pqverify.density.sampling import BLOCK
from pqverify.density.ternary import FLAG_ABOVE, OFFSET, ternary_distance
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import (
    Comparison,
    Trials,
    at_least,
    at_most,
    equal,
    less_than,
    premise,
    trial,
)
from pqverify.probability.claims.strategies import SEEDS, fractions_of
from pqverify.probability.markov import binomial_tail

_CAVEAT = f"{ON_INDICES} The rate 1/log2(j + 256) fits every step of the text, but is our own."
_INDICES = st.integers(0, 120).flatmap(lambda bits: st.integers(1, 2**bits))
_DELTAS = st.sampled_from([Fraction(1, each) for each in (2, 4, 10, 100, 10_000)])


def _rational_rate(index: int) -> Fraction:
    return Fraction(density.ternary_rate(index)).limit_denominator(10_000)


def _flag_steps() -> list[Comparison]:
    """The special symbol is 1 half of the time, and any other less than an eighth."""
    size, log_odds, rate = sympy.symbols("size log_odds rate", positive=True)
    premise(size >= 128 * log_odds / 9)
    premise(8 * rate <= 1)
    return [
        at_least(2 * size * (each - FLAG_ABOVE) ** 2, log_odds) for each in (sympy.S.Half, rate)
    ]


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
        "seed": SEEDS,
    },
    guards=["density.TernaryEstimate", "density.ternary_sample_size"],
    mutants=[
        Mutant("no error on the whole class", trusted=lambda *_: True),
        Mutant("half the points", saving=2),
    ],
    proof=Proof("the sample size, given Hoeffding", _flag_steps, whole=False),
    caveat=_CAVEAT,
    examples=60,
)
def ternary_exact_wde(
    special: int,
    start: int,
    delta: Fraction,
    seed: int,
    trusted: Callable[..., bool] = density.TernaryEstimate.witnessed,
    saving: int = 1,
) -> list[Comparison]:
    """It is tried on the special symbol, and on the likeliest false flag among a thousand."""
    world = density.TernaryWorld(special)
    size = max(1, density.ternary_sample_size(float(delta)) // saving)
    estimate = density.TernaryEstimate(world.sample(size, np.random.default_rng(seed)))
    likeliest = start + int(estimate.flagged(start, start + BLOCK).argmax())
    kept = [j for j in sorted({special, likeliest, likeliest + 1}) if trusted(estimate, world, j)]
    apart = _enumerated_distances(special, kept)
    misses = [
        abs(source.distance(j, k, _rational_rate) - apart[j, k])
        for source in (estimate, world)
        for j, k in apart
    ]
    flags = math.floor(FLAG_ABOVE * size) + 1
    return [
        equal(max(misses, default=0), 0, "the worst miss"),
        at_most(1 - binomial_tail(size, Fraction(1, 2), flags), delta, "Pr[i is not flagged]"),
        at_most(binomial_tail(size, Fraction(1, 8), flags), delta, "a bound on Pr[j is flagged]"),
    ]


def _enumerated_distances(special: int, indices: list[int]) -> dict[tuple[int, int], Fraction]:
    symbols = sorted({special, *indices})
    family = density.ternary_family([_rational_rate(each) for each in symbols])
    rows = dict(zip(symbols, family.hypotheses, strict=True))
    weights = listed(family)[symbols.index(special)]
    return {(j, k): mass_apart(rows[j], rows[k], weights) for j in indices for k in indices}


def _declared_without_the_world(
    estimate: density.TernaryEstimate, world: density.TernaryWorld, index: int
) -> bool:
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
    guards=["density.TernaryEstimate"],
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
    member: Callable[..., bool] = density.TernaryEstimate.witnessed,
) -> Trials:
    world = density.TernaryWorld(special)
    estimate = density.TernaryEstimate(world.sample(density.ternary_sample_size(delta), rng))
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
        "radius": fractions_of(40, 1, 39),
        "special_offset": st.integers(-2, 3) | _INDICES,
        "offset": st.integers(-2, 3) | _INDICES,
    },
    guards=["density.ternary_cover"],
    mutants=[
        Mutant("leave out a special one that is light", keeps_special=False),
        Mutant("a cover within 0.9 epsilon", share=Fraction(9, 10)),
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
    heavy = density.ternary_cover(density.TernaryWorld(1), radius).heavy
    world = density.TernaryWorld(max(1, heavy + special_offset))
    cover = density.ternary_cover(world, radius)

    def gap(index: int) -> Comparison:
        centre = cover.centre(index) if keeps_special or index <= heavy else cover.light
        return at_most(
            float(world.distance(index, centre)),
            share * radius,
            "the distance to the centre",
            recheck=lambda: (world.distance(index, centre, _exact_rate), share * radius),
        )

    first_light, power = cover.heavy + 1 + 256, 4**radius.denominator
    others = {cover.centre(index) for index in (heavy + 1, heavy + 2, heavy + 3, world.special)}
    return [
        at_least(first_light**radius.numerator, power, "a power of the first light index"),
        less_than(
            (first_light - 1) ** radius.numerator * bool(heavy), power, "that of the last heavy"
        ),
        equal(cover.size, heavy + sum(each > heavy for each in others), "the size"),
        gap(max(1, heavy + offset)),
        gap(world.special),
        at_most(cover.size**radius.numerator, power, "a power of the size"),
    ]
