"""Witnesses and samplers against their exact rules, which the bounds are too slack to test."""

import math
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.algorithms import Supervised
from pqverify.density.claims import ON_INDICES, ON_MATRICES, PAPER
from pqverify.density.claims.oracles import mass_apart
from pqverify.density.reductions import candidates
from pqverify.density.sampling import BLOCK, LazySample
from pqverify.engine.arrays import Integers, Mask
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, at_most, equal
from pqverify.probability.claims.strategies import SEEDS


@claim(
    "witness-rules",
    source=f"{PAPER}, proofs of Propositions 3.1, 4.2 and 5.5",
    statement=r"The witness of Proposition 4.2 holds the hypotheses that were learned within "
    r"$\epsilon/4$. That of Proposition 5.5 holds those that the sample puts within $\epsilon/4$ "
    r"of their centre, in an $\epsilon/8$-cover no larger than the entropy. The net of Proposition "
    r"3.1 has radius $3\epsilon/8$, or $\epsilon/4$ under a fitted distribution.",
    given={"steps": st.integers(1, 7), "bounded": st.booleans(), "seed": SEEDS},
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
    source=f"{PAPER}, Sections 3 and 4",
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
