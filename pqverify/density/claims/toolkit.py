"""The toolkit against the definitions of Section 2."""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import nnls

from pqverify import density
from pqverify.density.claims import PAPER
from pqverify.density.claims.oracles import TOTAL, mass_apart, skewed
from pqverify.density.families import Family
from pqverify.density.strategies import families
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_most, equal
from pqverify.probability.claims.strategies import SEEDS

_SMALL = families(max_hypotheses=9, max_points=7, total=TOTAL)
_BY_DEFINITION = "It is checked in exact arithmetic on small finite classes."
_ROUNDING = Fraction(1, 10**12)


def _weights(points: int, rng: Rng) -> Any:
    """Some are 0, and the total is small, or near the limit of float32, or far past it."""
    weights = rng.integers(3, size=points) * rng.integers(1, rng.choice([3, 10**7, 10**9]), points)
    return weights + (np.arange(points) == 0)


def _miss(found: Any, exact: Any) -> Any:
    return np.max(np.abs(made_exact(found) - exact))


@claim(
    "class-distances",
    source=f"{PAPER}, Definitions 2.2, 2.9 and 2.12",
    statement="`distances` and `true_errors` give the mass on which two labelings differ, however "
    "the distribution is written, and their empirical forms give the share of the sample. "
    "`class_tv` is the largest change in any distance, and at most the total variation.",
    given={"family": _SMALL, "copies": st.sampled_from([1, 1, 1, 1300]), "seed": SEEDS},
    guards=[
        "density.distances",
        "density.true_errors",
        "density.empirical_distance",
        "density.empirical_errors",
        "density.class_tv",
    ],
    mutants=[Mutant("only the distances from the first hypothesis count", pairs=1)],
    caveat=_BY_DEFINITION,
    examples=80,
)
def class_distances(
    family: Family, copies: int, seed: int, pairs: int | None = None
) -> list[Comparison]:
    """With many `copies` of each hypothesis, or of each point, the sums are taken in blocks."""
    rng, rows = np.random.default_rng(seed), family.hypotheses
    first, second = _weights(rows.shape[1], rng), _weights(rows.shape[1], rng)
    apart, moved = (mass_apart(rows[:, None], rows, each) for each in (first, second))
    tall = density.distances(np.tile(rows, (min(copies, 100), 1)), first / first.sum())
    wide = density.distances(np.tile(rows, copies), np.tile(first, copies))
    xs, ys = rng.integers(len(first), size=9), rng.random(9) < 1 / 2
    seen, ones = rows[:, xs], np.ones(9, dtype=int)
    class_tv = density.class_tv(rows, first, second)
    tv = np.abs(first * Fraction(1, int(first.sum())) - second * Fraction(1, int(second.sum())))
    tiled = np.tile(apart.astype(float), [min(copies, 100)] * 2)
    hundredths: Any = rng.multinomial(100, np.full(len(first), 1 / len(first)))
    written = [hundredths / 100, hundredths * Fraction(1, 10**30), hundredths * 3**30]
    huge = rng.multinomial(2**52 - 1, np.full(len(first), 1 / len(first)))
    misrounded = sum(
        (
            density.distances(rows, each) != mass_apart(rows[:, None], rows, counts).astype(float)
        ).sum()
        for each, counts in [*((each, hundredths) for each in written), (huge, huge)]
    )
    misses = {
        "distances": max(Fraction(np.abs(tall - tiled).max()), _miss(wide, apart)),
        "true_errors": _miss(density.true_errors(rows, rows[-1], first), apart[-1]),
        "empirical_distance": _miss(
            density.empirical_distance(rows, xs), mass_apart(seen[:, None], seen, ones)
        ),
        "empirical_errors": _miss(
            density.empirical_errors(rows, xs, ys), mass_apart(seen, ys, ones)
        ),
        "class_tv": _miss(class_tv, np.abs(apart - moved)[:pairs].max()),
    }
    return [
        *(at_most(miss, _ROUNDING, f"the miss of `{name}`") for name, miss in misses.items()),
        at_most(Fraction(class_tv), tv.sum() / 2 + _ROUNDING, "`class_tv`"),
        equal(int(misrounded), 0, "the distances that are not correctly rounded"),
    ]


@claim(
    "growth-and-dimension",
    source=f"{PAPER}, Definitions 2.4 and 2.5",
    statement=r"`growth` is the most labelings of $n$ points, and `vc_dim` the largest $d$ with "
    r"$2^d$ of them. As Sauer's lemma says, the growth is at most $\sum_{i \le d} \binom{n}{i}$. "
    r"Thresholds, intervals and all subsets meet that bound, with $d$ = 1, 2 and $n$.",
    given={"family": families(max_hypotheses=40, max_points=8), "size": st.integers(0, 8)},
    guards=[
        "density.growth",
        "density.vc_dim",
        "density.thresholds",
        "density.intervals",
        "density.all_subsets",
    ],
    mutants=[Mutant("the sum may stop before d", fewer=1)],
    caveat=_BY_DEFINITION,
    examples=100,
)
def growth_and_dimension(family: Family, size: int, fewer: int = 0) -> list[Comparison]:
    rows, points = family.hypotheses, len(family.points)

    def growth(size: int) -> int:
        subsets = map(list, itertools.combinations(range(points), size))
        return max(len(set((rows[:, each] @ 2 ** np.arange(size)).tolist())) for each in subsets)

    def sauer(size: int, dim: int) -> int:
        return sum(math.comb(size, each) for each in range(dim + 1))

    growths, size = [*map(growth, range(points + 1))], min(size, points)
    dim = max(each for each, labelings in enumerate(growths) if labelings == 2**each)
    named = {density.thresholds: 1, density.intervals: 2, density.all_subsets: points}
    return [
        *(equal(density.growth(rows, n), due, "`growth`") for n, due in enumerate(growths)),
        equal(density.vc_dim(rows), dim, "`vc_dim`"),
        at_most(growths[size], sauer(size, dim - fewer), "the growth"),
        *(
            equal(density.growth(make(points), size), sauer(size, due), make.__name__)
            for make, due in named.items()
        ),
    ]


@claim(
    "least-cover",
    source=f"{PAPER}, Definitions 2.6 to 2.8",
    statement="`smallest_cover` covers the class, and no fewer of its hypotheses do. A greedy net "
    "covers it too, and one at twice the radius is no larger than any cover. `metric_entropy` "
    "is the largest least cover over a list of distributions.",
    given={"family": _SMALL, "seed": SEEDS},
    guards=[
        "density.smallest_cover",
        "density.net",
        "density.is_cover",
        "density.covering_number",
        "density.metric_entropy",
        "density.make_family",
    ],
    mutants=[Mutant("a greedy net is a least cover", spacing=1)],
    caveat=_BY_DEFINITION,
    examples=80,
)
def least_cover(family: Family, seed: int, spacing: int = 2) -> list[Comparison]:
    rng, rows = np.random.default_rng(seed), family.hypotheses
    weights = rng.multinomial(TOTAL, np.full(rows.shape[1], 1 / rows.shape[1]))
    apart = mass_apart(rows[:, None], rows, weights)
    radius = float(rng.choice(apart.ravel()))  # On a boundary, where rounding would show.
    subsets = density.all_subsets(len(rows))
    least = subsets[(subsets @ (apart <= radius)).all(axis=1)].sum(axis=1).min()
    cover, net = density.smallest_cover(rows, weights, radius), density.net(apart, radius)
    covers = [density.is_cover(rows, weights, each, radius) for each in (cover, rows[net])]
    listed = density.make_family(rows, [np.arange(len(weights)) == 0, weights])
    entropy = max(least, 1 + (radius < 1 and len(set(rows[:, 0])) > 1))
    return [
        equal(len(cover), least, "the size of the cover"),
        equal(density.metric_entropy(listed, radius), entropy, "the entropy, with a point mass"),
        equal(sum(covers), 2, "how many of the two cover"),
        equal(int(density.is_cover(rows, weights, cover[1:], radius)), 0, "whether fewer cover"),
        at_most(len(density.net(apart, spacing * radius)), least, "the size of the wider net"),
    ]


@claim(
    "best-fit",
    source=f"{PAPER}, proofs of Proposition 3.1 and Theorem 5.1",
    statement=r"If some distribution of the family has distances within $t$ of the estimates, so "
    r"has the one that `fit` gives, to about $10^{-7}$. The error that it reports is its own.",
    given={"family": _SMALL, "allowance": st.sampled_from([0, 0.01, 0.1]), "seed": SEEDS},
    guards=["density.fit"],
    mutants=[Mutant("within 0.9 t", share=0.9)],
    caveat=_BY_DEFINITION,
    examples=60,
)
def best_fit(family: Family, allowance: float, seed: int, share: float = 1) -> list[Comparison]:
    rng, rows = np.random.default_rng(seed), family.hypotheses
    corners: Any = np.eye(len(family.points)) if family.weights is None else family.distributions
    shares = rng.multinomial(1 if family.is_list else 8, [1 / family.corners] * family.corners)
    estimates = skewed(density.distances(rows, shares @ corners), allowance, rng)
    members = rng.random(family.size) < rng.choice([1, 1, 0.6])
    found = density.fit(family, np.where(members, estimates, np.nan), members)
    misses = np.abs(density.distances(rows, found.distribution) - estimates)
    miss = Fraction(misses[np.ix_(members, members)].max(initial=0))
    outside = nnls(np.transpose(corners), found.distribution)[1] + abs(found.distribution.sum() - 1)
    if family.is_list:
        outside = np.abs(corners - found.distribution).sum(axis=1).min()
    return [
        at_most(Fraction(outside), Fraction(1, 10**9), "its distance from the family"),
        at_most(miss, Fraction(share * allowance + 1e-6), "the worst miss"),
        at_most(_miss(found.error, miss), _ROUNDING, "the report's miss"),
    ]


@claim(
    "lazy-samples",
    source=f"{PAPER}, Sections 3 and 4, and Proposition 5.4",
    statement="Samples of the noisy cube, the ternary class and the finite sets have the laws that "
    "are stated for them, at any coordinate, and in whatever order they are read.",
    given={
        "start": st.sampled_from([1, 1022, 2**200]),
        "noise": st.sampled_from([Fraction(1, 8), Fraction(1, 3)]),
        "seed": SEEDS,
    },
    guards=["density.NoisyCube", "density.TernaryWorld", "density.ternary_rate"],
    mutants=[Mutant("the cube's noise is a third larger", excess=Fraction(4, 3))],
    caveat="A mean of 2,500 examples is off by 0.08 with a chance below 1e-13.",
    examples=6,
)
def lazy_samples(
    start: int, noise: Fraction, seed: int, excess: Fraction = Fraction(1)
) -> list[Comparison]:
    rng, size, stop = np.random.default_rng(seed), 2500, start + 3
    cube, world = density.NoisyCube(2**300, noise, seed), density.TernaryWorld(start + 1)
    sample = cube.sample(size, rng)
    last, bits = sample.column(stop - 1), sample.columns(start, stop)
    symbols = world.sample(size, rng).columns(start, stop)
    ones, rate = symbols == 1, density.ternary_rate(start)
    laws = [
        (bits[:, 0] != cube.centre(start, stop)[0], excess * noise),
        (bits[:, 0] != 1, cube.constant_error(1, start)),
        (bits[:, 0] != bits[:, 2], cube.distance(start, stop - 1)),
        (ones[:, 0] != ones[:, 2], world.distance(start, stop - 1)),
        (symbols[:, 0] == 2, 1 - 2 * rate),
        (ones[:, 1], 1 / 2),
        (density.FiniteSets(4, 1).sample(size, rng) == 3, 1 / 4),
    ]
    return [
        equal((bits[:, 2] != last).sum(), 0, "the bits that changed when read again"),
        *(at_most(_miss(seen.mean(), Fraction(due)), Fraction(8, 100)) for seen, due in laws),
    ]
