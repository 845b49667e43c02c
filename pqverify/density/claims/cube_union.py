"""Theorem 3.2: a union of noisy cubes has a learner, and no intermediate estimator."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.claims import ON_INDICES, PAPER, SEPARATION
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Mutant, Proof, claim, combined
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
from pqverify.engine.results import Remark

_OUR_SCHEDULE = "The sizes and noise rates of the blocks are our own choice."
_UNION_DELTA = 0.1


@claim(
    "cube-union-learns",
    source=f"{PAPER}, Theorem 3.2",
    statement=r"Let block $j \ge 3$ be a cube with noise $2^{-j}$ in $2^{j^2}$ dimensions. Taking "
    r"the majority label where the noise is at most $\epsilon$, and a consistent coordinate "
    r"elsewhere, is a PAC learner for the union.",
    rests_on=["cube-majority-learns"],
    given={
        "block": st.just(3) | st.integers(3, 40),
        "epsilon": st.sampled_from([0.124, 0.0625, 0.125, 0.4]),
        "place": st.none() | st.integers(0, 2**64),
    },
    guards=["density.learn_union"],
    mutants=[Mutant("the majority label is always enough", asked=lambda epsilon: 0.4)],
    caveat=f"{ON_INDICES} {_OUR_SCHEDULE} A pass means that it was not refuted.",
    examples=40,
    trials=500,
)
def cube_union_learns(
    block: int,
    epsilon: float,
    place: int | None,
    rng: Rng,
    asked: Callable[[float], float] = lambda epsilon: epsilon,
) -> Trials:
    """With no `place`, the target lives in another block, and so labels this one 0."""
    cube = density.union_block(block, int(rng.integers(2**63)))
    sample = cube.sample(density.union_sample_size(epsilon, _UNION_DELTA), rng)
    target = None if place is None else place % cube.dimension
    ys = np.zeros(sample.size, dtype=np.uint8) if target is None else sample.column(target)
    rule = density.learn_union(block, sample, ys, asked(epsilon))
    if rule.coordinate is None:
        error = rule.constant if target is None else cube.constant_error(rule.constant, target)
    elif target is None:
        error = cube.constant_error(0, rule.coordinate)
    else:
        error = cube.distance(rule.coordinate, target)
    return trial(error > epsilon, _UNION_DELTA, "the learner")


def _scan_steps() -> Comparison:
    """A block that is scanned has 2^-j > epsilon, and at most 2^(j^2 + 1) hypotheses."""
    block, log_odds = sympy.symbols("block log_odds", positive=True)
    premise(block >= 3)
    premise(log_odds >= block * sympy.log(2))
    return at_most((block**2 + 1) * sympy.log(2), 4 * log_odds**2)


@claim(
    "cube-union-sample-size",
    source=f"{PAPER}, Theorem 3.2",
    statement=r"On every block at once, that learner needs at most "
    r"$4(\ln^2(1/\epsilon) + \ln(1/\delta))/\epsilon + 1$ examples.",
    rests_on=["cube-majority-learns"],
    given={
        "block": st.integers(3, 7),
        "epsilon": st.integers(1, 7).flatmap(
            lambda k: st.sampled_from([Fraction(1, 2**k), Fraction(1, 2**k + 1)])
        ),
        "delta": st.integers(1, 10).map(lambda k: Fraction(1, 2**k)),
    },
    guards=["density.union_sample_size"],
    mutants=[Mutant("no term in ln(1/epsilon)", power=0)],
    proof=Proof("the size, on every block that is scanned", _scan_steps, whole=False),
    caveat=f"{ON_INDICES} {_OUR_SCHEDULE}",
    examples=60,
)
def cube_union_sample_size(
    block: int, epsilon: Fraction, delta: Fraction, power: int = 2
) -> list[Comparison]:
    """A majority fails with its exact tail, and a consistent rule by a union bound."""
    cube, size = density.union_block(block), density.union_sample_size(float(epsilon), float(delta))
    logs = sympy.log(sympy.Rational(1 / epsilon)) ** power + sympy.log(sympy.Rational(1 / delta))
    if cube.noise > epsilon:
        failure = (cube.dimension + 1) * (1 - epsilon) ** size
    else:  # Further pairs of votes only help.
        failure = density.majority_failure(min(size, 100), cube.noise)
    return [
        at_most(failure, delta, "the chance of failure"),
        at_most(size, 4 * logs / epsilon + 1, "the number of examples"),
    ]


def _every_block() -> list[Comparison]:
    """On j - 1 samples, dimension x noise^samples is 2^j, so success is at most exp(-2^(j-1))."""
    more = sympy.Symbol("more", integer=True, nonnegative=True)
    block = 3 + more
    return [
        equal(block**2 - block * (block - 1), block),
        at_least(block - 1, 2),
        less_than(sympy.exp(-(2**2)), sympy.Rational(1, 3)),
        less_than(sympy.Rational(1, 4), (1 - 2 * sympy.Rational(1, 8)) ** 2 / 2),
    ]


@claim(
    "cube-union-has-no-ide",
    source=f"{PAPER}, Theorem 3.2",
    statement=r"On block $j$, an intermediate estimator with $\epsilon = 1/4$ and $\delta = 1/9$ "
    r"needs at least $j$ samples: on fewer, no confident learner succeeds a third of the time. So "
    r"no sample size serves every block.",
    rests_on=["cube-ide-lower-bound"],
    given={"block": st.integers(3, 60)},
    guards=["density.union_block", "density.least_intermediate_samples"],
    mutants=[Mutant("it shows that j + 1 are needed", needed=lambda block: block + 1)],
    proof=Proof("the exponent, for every block", _every_block, whole=False),
    caveat=f"{SEPARATION} {_OUR_SCHEDULE}",
    examples=58,
)
def cube_union_has_no_ide(
    block: int, needed: Callable[[int], int] = lambda block: block
) -> list[Comparison]:
    cube = density.union_block(block)
    least = density.least_intermediate_samples(cube.dimension, cube.noise)
    exponent = cube.dimension * Fraction(cube.noise) ** (least - 1) / 2
    return [
        equal(least, needed(block), "the bound on the samples needed"),
        at_least(exponent, math.ceil(math.log(3)), "-ln(success) on one sample fewer"),
    ]


pac_without_ide = combined(
    "pac-without-ide",
    source=f"{PAPER}, Theorem 3.2 and Proposition 1.3",
    statement="Some class and family of distributions is PAC-learnable, and has no intermediate "
    "density estimator.",
    parts=["cube-union-learns", "cube-union-sample-size", "cube-union-has-no-ide"],
    caveat=SEPARATION,
)

learner_citation = Remark(
    id="learner-cites-lower-bound",
    of="pac-without-ide",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 3.2",
    printed="The quiet blocks are learnable by the argument of Proposition 3.4.",
    repair="That is the lower bound. The learner is in Lemma 3.3.",
    consequence="None.",
)
