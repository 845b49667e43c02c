"""The exact rules and formulas behind the claims whose bounds have too much slack to pin them."""

import math
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.algorithms import Supervised
from pqverify.density.claims import ON_INDICES, ON_MATRICES, PAPER, RECONSTRUCTED
from pqverify.density.claims.oracles import mass_apart
from pqverify.density.reductions import candidates
from pqverify.density.sampling import BLOCK, LazySample
from pqverify.engine.arrays import Integers, Mask
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, at_most, equal
from pqverify.probability.claims.formulas import rounded_up

_SEEDS = st.integers(0, 999)
_DELTAS = st.sampled_from([Fraction(1, odds) for odds in (3, 10, 11, 20, 100, 10**9)])
_AS_STATED = f"{RECONSTRUCTED} It compares the code with the formulas of the claims that it names."


@claim(
    "construction-sizes",
    source=f"{PAPER}, Lemma 3.3, Theorem 3.2, and Propositions 3.4, 4.1, 4.4, 4.6 and 5.4",
    statement="The sample sizes, lower bounds and accuracies that the constructions report are "
    "those that their claims state, rounded up where they are counts.",
    given={
        "noise": st.integers(1, 19).map(lambda steps: Fraction(steps, 40)),
        "epsilon": st.integers(1, 31).map(lambda steps: Fraction(steps, 64)),
        "delta": _DELTAS,
        "half": st.integers(1, 12) | st.integers(1, 10**6),
        "samples": st.integers(1, 4),
    },
    rests_on=[
        "cube-majority-learns",
        "cube-ide-lower-bound",
        "cube-union-sample-size",
        "wde-needs-finite-vc",
        "ternary-exact-wde",
        "ternary-not-pac",
        "de-without-uc",
    ],
    guards=[
        "density.majority_sample_size",
        "density.least_intermediate_samples",
        "density.union_block",
        "density.union_sample_size",
        "density.least_weak_samples",
        "density.ternary_sample_size",
        "density.hard_prefix",
        "density.FiniteSets",
    ],
    mutants=[Mutant("a weak estimator has advantage 1 - 9 delta", failures=9)],
    caveat=_AS_STATED,
    examples=80,
)
def construction_sizes(
    noise: Fraction, epsilon: Fraction, delta: Fraction, half: int, samples: int, failures: int = 10
) -> list[Comparison]:
    points, log_odds = 2 * half, math.log(1 / delta)
    scanned = [j for j in range(3, 7) if Fraction(1, 2**j) > epsilon]
    union = [32 / 9 * log_odds, *(math.log((2 ** (j * j) + 1) / delta) / epsilon for j in scanned)]
    excess = math.log(points / 2 / math.log(3))
    counts = {
        "majority_sample_size": ((noise, float(delta)), 2 * log_odds / (1 - 2 * noise) ** 2),
        "least_intermediate_samples": ((points, noise), max(0, excess / math.log(1 / noise))),
        "union_sample_size": ((float(epsilon), float(delta)), max(union)),
        "ternary_sample_size": ((float(delta),), 128 * log_odds / 9),
    }
    needed = (1 - failures * Fraction(repr(float(delta)))) * points
    draws = next(k for k in range(points + 2) if k * (k - 1) >= needed)
    bits = 9
    while bits ** (samples + 1) > 2 * (1 - 2 * epsilon) ** 2 * (2**bits - 256) * delta:
        bits += 1
    sets = density.FiniteSets(points + samples, samples)
    return [
        *(
            rounded_up(getattr(density, name)(*given), formula, f"`{name}`")
            for name, (given, formula) in counts.items()
        ),
        equal(density.least_weak_samples(points, float(delta)), draws, "`least_weak_samples`"),
        equal(density.hard_prefix(samples, epsilon, delta), 2**bits - 256, "`hard_prefix`"),
        equal(sets.one_label_accuracy * sets.points, 2 * samples, "M times the accuracy"),
        equal(sets.one_label_success * sets.points, points, "M times the chance of success"),
    ]


@claim(
    "growth-budgets",
    source=f"{PAPER}, Proposition 4.2, Lemma 5.2 and Theorem 5.1",
    statement=r"Where a reduction pays for the labelings of $n$ points, it counts the smaller of "
    r"$2^n$ and the size of the class. A packing has at most twice the labelings of the points "
    r"that the learner needs at $(\epsilon/4, 1/2)$.",
    given={"points": st.integers(1, 9), "used": st.integers(1, 10), "delta": _DELTAS},
    rests_on=["reduction-budgets"],
    guards=[f"density.{each}_from_learner" for each in ("weak", "cover")]
    + ["density.density_from_uniform"],
    mutants=[Mutant("a packing has no more than those labelings", packing=1)],
    caveat=_AS_STATED,
    examples=40,
)
def growth_budgets(points: int, used: int, delta: Fraction, packing: int = 2) -> list[Comparison]:
    """The oracle takes `used` points, whatever it is asked for."""
    family, asked = density.make_family(density.all_subsets(points)), set()

    def size(family: Any, epsilon: float, delta: float) -> int:
        asked.add((epsilon, round(math.log(delta), 9)))
        return used

    oracle: Any = Supervised(density.risk_minimiser.run, size)
    setting, labelings = (family, 1 / 2, float(delta)), 2 ** min(points, used)
    density.cover_from_learner(oracle).sample_size(*setting)
    limits = (1 / 8, 1 / 2), (1 / 4, delta / min(2**points, packing * labelings))
    wrong = asked ^ {(epsilon, round(math.log(each), 9)) for epsilon, each in limits}
    weak = density.weak_from_learner(oracle).sample_size(*setting) - used
    dense = density.density_from_uniform(oracle).sample_size(*setting) - 2 * used
    return [
        equal(len(wrong), 0, "the requests to the learner that differ from those stated"),
        rounded_up(weak, 8 * math.log(2 * labelings**2 / delta), "the weak estimator's points"),
        rounded_up(dense, 128 * math.log(6 * labelings**2 / delta), "the estimator's points"),
    ]


@claim(
    "witness-rules",
    source=f"{PAPER}, proofs of Propositions 3.1, 4.2 and 5.5",
    statement=r"The witness of Proposition 4.2 holds the hypotheses that were learned within "
    r"$\epsilon/4$. That of Proposition 5.5 holds those that the sample puts within $\epsilon/4$ "
    r"of their centre, in an $\epsilon/8$-cover no larger than the entropy. The net of Proposition "
    r"3.1 has radius $3\epsilon/8$, or $\epsilon/4$ under a fitted distribution.",
    given={"steps": st.integers(1, 7), "bounded": st.booleans(), "seed": _SEEDS},
    guards=["density.weak_from_learner", "density.weak_from_entropy"],
    mutants=[Mutant("within less than epsilon/4", within=np.less)],
    caveat=ON_MATRICES,
    examples=40,
)
def witness_rules(
    steps: int, bounded: bool, seed: int, within: Any = np.less_equal
) -> list[Comparison]:
    """On thresholds of 64 equally likely points, epsilon/8 is so many `steps` between them.

    There are just enough thresholds for two centres, if `bounded`. Otherwise the net is greedy.
    """
    rng, epsilon, count = np.random.default_rng(seed), steps / 8, 4 * steps + 2
    rows, uniform = density.thresholds(64)[:count], np.ones(64, dtype=int)
    family, errors = density.make_family(rows, [uniform]), rng.permutation(count)

    def learner(family: Any, xs: Integers, ys: Mask, *_: Any) -> Mask:
        return np.asarray(ys ^ (np.arange(64) >= 64 - errors[(~ys).sum()]))

    weak = density.weak_from_learner(Supervised(learner, lambda *_: 64))
    learned = weak(family, np.arange(65) % 64, rng, epsilon=epsilon, delta=0.1)[1](uniform / 64)

    def entropy(radius: float) -> int:
        return math.ceil(count / (2 * math.floor(64 * radius) + 1))

    xs = rng.choice(64, 32, p=rng.dirichlet(np.full(64, 0.1)))
    estimator = density.weak_from_entropy(entropy if bounded else None)
    near = estimator(family, xs, rng, epsilon=epsilon, delta=0.1)[1](uniform / 64)
    centres = np.array([steps, 3 * steps + 1]) if bounded else np.arange(0, count, steps + 1)
    nearest = centres[np.abs(np.arange(count) - centres[:, None]).argmin(axis=0)]
    seen = mass_apart(rows[:, xs], rows[nearest][:, xs], np.ones(32, dtype=int))
    given = family, density.distances(rows), np.ones(count, dtype=bool), epsilon
    return [
        equal(int((learned != within(errors, 2 * steps)).sum()), 0, "the misjudged outputs"),
        equal(int((near != within(seen, epsilon / 4)).sum()), 0, "the misjudged hypotheses"),
        equal(int(candidates(*given)[1]), 3 * steps + 1, "the net's second member"),
        equal(int(candidates(*given, fitted=True)[1]), 2 * steps + 1, "that of the fitted net"),
    ]


def _tossing(values: Any) -> Any:
    """A generator whose uniform draws are `values`."""
    return SimpleNamespace(random=lambda shape: np.broadcast_to(values, shape))


@claim(
    "symbol-laws",
    source=f"{PAPER}, Sections 3 and 4.2",
    statement="To nine digits, a cube flips each bit at its noise, and each ternary symbol has its "
    "stated rates. A lazy sample gives exactly the coordinates asked for. A symbol is flagged just "
    "when it is 1 more than 5/16 of the time, and witnessed just when that flag is right.",
    given={
        "block": st.sampled_from([0, 1, 3, 2**70]),
        "offset": st.sampled_from([0, 1, 2, BLOCK - 1, BLOCK]),
        "width": st.sampled_from([1, 2, BLOCK, 2 * BLOCK + 5]),
        "size": st.integers(1, 40),
    },
    rests_on=["lazy-samples"],
    guards=["density.NoisyCube", "density.TernaryWorld", "density.TernaryEstimate"],
    mutants=[Mutant("the rate 1/log2(j + 257)", first=257)],
    caveat=ON_INDICES,
    examples=40,
)
def symbol_laws(
    block: int, offset: int, width: int, size: int, first: int = 256
) -> list[Comparison]:
    """The uniform draws are set just below and just above each rate."""
    origin, rng = block * BLOCK, np.random.default_rng(size)
    start, sides = max(1, origin + offset), np.array([[1 - 1e-9], [1 + 1e-9]])
    world, cube = density.TernaryWorld(start), density.NoisyCube(2**99, 0.3)
    indices, stop = range(origin, origin + BLOCK), start + width
    rates = np.array([1 / 2 if j == start else 1 / math.log2(j + first) for j in indices])
    symbols = world.sample(4, rng).draw(origin, _tossing(np.vstack([sides, 2 * sides]) * rates))
    bits = cube.sample(2, rng).draw(origin, _tossing(0.3 * sides))
    flips = bits ^ cube.centre(origin, origin + BLOCK)
    miss = abs(Fraction(density.ternary_rate(start) * math.log2(start + first)) - 1)

    def ones(origin: int, _: Any) -> Any:
        """Coordinate j is 1 in j mod (size + 1) of the examples, and otherwise 2."""
        counts = (origin % (size + 1) + np.arange(BLOCK)) % (size + 1)
        return 1 + (np.arange(size)[:, None] >= counts)

    estimate = density.TernaryEstimate(LazySample(size, 0, ones, 1, stop))
    flags = [16 * (j % (size + 1)) > 5 * size for j in range(start, stop)]
    ends = [place + piece.shape[1] for place, piece in estimate.sample.blocks(start, stop)]
    return [
        equal(int((symbols != [[0], [1], [1], [2]]).sum()), 0, "the symbols off their rates"),
        equal(int((flips != [[1], [0]]).sum()), 0, "the bits off their noise"),
        at_most(miss, Fraction(1, 10**12), "the relative miss of `ternary_rate`"),
        equal(ends[-1], stop, "the end of the last piece"),
        equal(int((estimate.flagged(start, stop) != flags).sum()), 0, "the wrong flags"),
        equal(int(estimate.witnessed(world, start)), int(flags[0]), "whether it is witnessed"),
    ]
