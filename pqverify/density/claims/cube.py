"""Section 3: one noisy cube, and then the union that has no intermediate estimator."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.claims import BAYES_BOUND, ON_INDICES, PAPER, RECONSTRUCTED, SEPARATION
from pqverify.density.claims.oracles import listed, mass_apart
from pqverify.density.cube import (
    dictator_distance,
)
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.claims import Domain, Mutant, Proof, claim, combined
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

_NOISES = st.integers(1, 8).map(lambda steps: Fraction(steps, 20))
_TRIALS_A_CALL = 20


@claim(
    "cube-majority-learns",
    source=f"{PAPER}, Lemma 3.3",
    statement=r"Flip each bit of a hidden centre with probability $\rho < 1/2$, and label by one "
    r"coordinate. In any dimension, the majority of $\frac{\ln(1/\delta)}{2(1/2 - \rho)^2}$ "
    r"labels, used as a constant, has error $\rho$ with probability $1 - \delta$.",
    given={
        "noise": _NOISES,
        "delta": st.integers(1, 7).map(lambda k: Fraction(1, 2**k)),
        "target": st.integers(0, 2**200),
    },
    guards=["density.majority_label", "density.majority_sample_size", "density.majority_failure"],
    mutants=[
        Mutant("error 0.99 rho", error=lambda noise: noise * 99 / 100),
        Mutant("a quarter of the labels", saving=4),
    ],
    caveat=RECONSTRUCTED,
    examples=60,
)
def cube_majority_learns(
    noise: Fraction,
    delta: Fraction,
    target: int,
    error: Callable[[Fraction], Fraction] = lambda noise: noise,
    saving: int = 1,
) -> list[Comparison]:
    """The learner runs on every possible count of flipped labels."""
    cube = density.NoisyCube(2**200 + 1, noise)
    size = max(1, density.majority_sample_size(noise, float(delta)) // saving)
    bit = bool(cube.centre(target, target + 1)[0])
    too_wrong = [cube.constant_error(label, target) > error(noise) for label in (0, 1)]
    failure = sum(
        math.comb(size, flips) * noise**flips * (1 - noise) ** (size - flips)
        for flips in range(size + 1)
        if too_wrong[density.majority_label((np.arange(size) < flips) ^ bit)]
    )
    holds = equal if bit or size % 2 else at_most  # A tie gives 0, which is wrong only for a 1.
    return [
        at_most(failure, delta, "the chance of failure"),
        holds(failure, density.majority_failure(size, noise), "the chance of failure"),
    ]


def _distance_proof() -> list[Comparison]:
    noise = sympy.Symbol("noise", positive=True)
    gap, half = (1 - 2 * noise) ** 2 / 2, sympy.Rational(1, 2)
    return [
        equal(dictator_distance(noise, True), noise * (1 - noise) + (1 - noise) * noise),
        equal(dictator_distance(noise, False), noise**2 + (1 - noise) ** 2),
        equal(half - dictator_distance(noise, True), gap),
        equal(dictator_distance(noise, False) - half, gap),
    ]


def _misleading(centre: Mask, noise: Fraction, allowance: float) -> Floats:
    """Every distance is pushed towards the other kind."""
    near, far = (float(dictator_distance(noise, same)) for same in (True, False))
    return np.where(centre[:, None] == centre, near + allowance, far - allowance)


@claim(
    "cube-distances-decode",
    source=f"{PAPER}, proof of Lemma 3.5",
    statement=r"Two coordinates are $2\rho(1-\rho)$ apart if the centre has the same bit at both, "
    r"and otherwise 1 minus that. So distances within less than $(1-2\rho)^2/2$ give the centre, "
    r"up to flipping all of it.",
    given={"noise": _NOISES, "dimension": st.integers(2, 5), "corner": st.integers(0, 31)},
    guards=["density.noisy_cube_family", "density.confident_from_intermediate"],
    mutants=[Mutant("within 1.01 times that", share=1.01)],
    proof=Proof("the distances, and their gaps to 1/2", _distance_proof, whole=False),
    caveat=RECONSTRUCTED,
    examples=60,
)
def cube_distances_decode(
    noise: Fraction, dimension: int, corner: int, share: float = 0.999
) -> list[Comparison]:
    family = density.noisy_cube_family(dimension, noise)
    rows, corner = family.hypotheses, corner % 2**dimension
    centre, apart = rows[:, corner], mass_apart(rows[0], rows[1], listed(family)[corner])
    estimates = _misleading(centre, noise, share * float(1 - 2 * noise) ** 2 / 2)
    learner = density.confident_from_intermediate(
        lambda *_: (estimates, np.ones(dimension, dtype=bool))
    )
    wrong = int((learner([centre], np.random.default_rng(corner)) != centre).sum())
    return [
        equal(apart, dictator_distance(noise, centre[0] == centre[1]), "the distance"),
        equal(min(wrong, dimension - wrong), 0, "the number of bits decoded wrongly"),
    ]


@claim(
    "ide-gives-confident",
    source=f"{PAPER}, Lemma 3.5",
    statement=r"On the noisy cube, an intermediate estimator within less than $(1-2\rho)^2/2$ lets "
    r"one name half the centre's bits, none wrongly, with probability $(1 - 3\delta)/2$.",
    rests_on=["cube-distances-decode"],
    given={
        "noise": _NOISES,
        "dimension": st.integers(1, 41),
        "delta": st.integers(1, 6).map(lambda steps: steps / 30),
    },
    guards=["density.confident_from_intermediate", "density.is_confident"],
    mutants=[Mutant("with probability 1 - 3 delta", success=lambda delta: 1 - 3 * delta)],
    caveat=f"{RECONSTRUCTED} A pass means that it was not refuted. The oracle errs by its whole "
    "allowance, and declares just under half the class as often as it may.",
    examples=40,
)
def ide_gives_confident(
    noise: Fraction,
    dimension: int,
    delta: float,
    rng: Rng,
    success: Callable[[float], float] = lambda delta: (1 - 3 * delta) / 2,
) -> Trials:
    centre, hidden = rng.random(dimension) < 1 / 2, dimension // 2 + 1
    estimates = _misleading(centre, noise, 0.999 * float(1 - 2 * noise) ** 2 / 2)

    def oracle(examples: Mask, rng: Rng) -> tuple[Floats, Mask]:
        toss = rng.random()
        declared = rng.permutation(dimension) >= hidden * (toss < delta * dimension / hidden)
        return (1 - estimates if toss > 1 - delta else estimates), declared

    learner = density.confident_from_intermediate(oracle)
    examples = centre ^ (rng.random((_TRIALS_A_CALL, 1, dimension)) < float(noise))
    failed = [not density.is_confident(learner(each, rng), centre) for each in examples]
    return trial(failed, 1 - success(delta), "the confident learner")


def naming_the_noisiest(examples: Mask) -> Integers:
    majority: Integers = (2 * examples.sum(axis=0) > len(examples)).astype(np.int64)
    order = np.argsort(np.abs(2 * examples.sum(axis=0) - len(examples)), kind="stable")
    majority[order[(len(order) + 1) // 2 :]] = density.UNSURE
    return majority


def enumerated_successes(
    rule: Callable[[Mask], Integers], dimension: int, samples: int, noise: Fraction
) -> tuple[Fraction, Fraction]:
    """Of `rule`, and of the best answer to each sample. Only a column's count of ones matters."""
    centres = density.all_subsets(dimension)
    flip, keep = noise.numerator, noise.denominator - noise.numerator
    answers = list(itertools.product([density.UNSURE, 0, 1], repeat=dimension))
    wins = np.array(
        [[density.is_confident(np.array(each), x) for x in centres] for each in answers]
    )
    achieved = best = 0
    for ones in map(np.array, itertools.product(range(samples + 1), repeat=dimension)):
        flips = np.where(centres, samples - ones, ones).sum(axis=1)
        chances = wins @ (flip**flips * keep ** (samples * dimension - flips))
        ways = math.prod(math.comb(samples, count) for count in ones)
        answer = answers.index(tuple(rule(np.arange(samples)[:, None] < ones)))
        achieved, best = achieved + ways * int(chances[answer]), best + ways * int(chances.max())
    total = len(centres) * noise.denominator ** (samples * dimension)
    return Fraction(achieved, total), Fraction(best, total)


def _small_cubes() -> list[dict[str, Any]]:
    sizes = itertools.product([1, 2, 3, 4], [1, 2, 3], [3, 4, 8])
    return [{"dimension": n, "samples": k, "noise": Fraction(1, odds)} for n, k, odds in sizes]


@claim(
    "noisy-majority-optimal",
    source=f"{PAPER}, proof of Proposition 3.4",
    statement=r"In up to 4 dimensions, on up to 3 samples, at noise 1/3, 1/4 or 1/8: for a uniform "
    r"centre, no rule beats naming the majority bit on the clearer half of the coordinates, and "
    r"our formula gives its success rate.",
    given=Domain("every answer to every sample, on 36 small cubes", _small_cubes),
    guards=["density.noisy_majority", "density.exact_confident_success"],
    mutants=[Mutant("name the noisier half", rule=naming_the_noisiest)],
    caveat=f"{BAYES_BOUND} On larger cubes, optimality rests on the paper's exchange argument.",
)
def noisy_majority_optimal(
    dimension: int,
    samples: int,
    noise: Fraction,
    rule: Callable[[Mask], Integers] = density.noisy_majority,
) -> list[Comparison]:
    achieved, best = enumerated_successes(rule, dimension, samples, noise)
    return [
        equal(achieved, best, "the rule's success rate"),
        equal(
            density.exact_confident_success(dimension, samples, noise), best, "the formula's value"
        ),
    ]


NOISIEST_SLIP = Remark(
    id="labels-the-noisiest",
    of="noisy-majority-optimal",
    kind="typo",
    source=f"{PAPER}, proof of Proposition 3.4",
    printed="One sentence has the learner label only the noisiest coordinates.",
    repair="It abstains on them, as the rule itself says. On 2 samples in 2 dimensions at noise "
    "1/4, the rule succeeds 27/32 of the time, and the sentence's version 21/32.",
    consequence="None: the rest of the argument uses the rule.",
)


def _unanimous_steps() -> Comparison:
    """All k bits flip with chance rho^k, and none does with (1 - rho)^k; so -ln g >= rho^k."""
    every, none = sympy.symbols("every none", positive=True)
    premise(every + none <= 1)
    return at_least(sympy.log(1 + every / none), every)


@claim(
    "cube-ide-lower-bound",
    source=f"{PAPER}, Proposition 3.4",
    statement=r"On $k$ samples in $n$ dimensions, the best confident learner succeeds with "
    r"probability at most $g^{\lceil n/2 \rceil} \le e^{-n\rho^k/2}$, where $g$ is the chance that "
    r"a unanimous coordinate is right. So an intermediate estimator with $\delta = 1/9$ needs "
    r"$k \ge \ln\frac{n}{2 \ln 3} / \ln\frac{1}{\rho}$.",
    rests_on=["ide-gives-confident", "noisy-majority-optimal"],
    given={"dimension": st.integers(1, 30), "samples": st.integers(1, 6), "noise": _NOISES},
    guards=["density.exact_confident_success"],
    mutants=[Mutant("one more factor g", named=lambda dimension: (dimension + 3) // 2)],
    proof=Proof("the second inequality, for every n and k", _unanimous_steps, whole=False),
    caveat=BAYES_BOUND,
    examples=100,
)
def cube_ide_lower_bound(
    dimension: int,
    samples: int,
    noise: Fraction,
    named: Callable[[int], int] = lambda dimension: (dimension + 1) // 2,
) -> list[Comparison]:
    bound = (1 / (1 + (noise / (1 - noise)) ** samples)) ** named(dimension)
    ceiling = sympy.exp(-sympy.Rational(dimension * noise**samples / 2))
    return [
        at_most(
            density.exact_confident_success(dimension, samples, noise),
            bound,
            "the best success rate",
        ),
        at_most(float(bound), float(ceiling), "the bound", recheck=lambda: (bound, ceiling)),
    ]


@claim(
    "confident-success-routes",
    source=f"{PAPER}, proof of Proposition 3.4",
    statement=r"The success rate of noisy majority is the same by the exact formula, by the sum in "
    r"log space to within $10^{-9}$, and by histograms of levels to within their sampling error.",
    rests_on=["noisy-majority-optimal"],
    given={"dimension": st.integers(1, 40), "samples": st.integers(1, 8), "noise": _NOISES},
    guards=["density.best_confident_success", "density.sampled_confident_success"],
    mutants=[Mutant("in one more dimension", more=1)],
    caveat=f"{BAYES_BOUND} The mean of 20,000 histograms is off by 0.03 with a chance below 1e-15.",
    examples=30,
)
def confident_success_routes(
    dimension: int, samples: int, noise: Fraction, more: int = 0
) -> list[Comparison]:
    exact = density.exact_confident_success(dimension + more, samples, noise)
    summed = density.best_confident_success(dimension, samples, noise)
    rng = np.random.default_rng([dimension, samples])
    sampled = density.sampled_confident_success(dimension, samples, noise, rng, 20_000).mean()
    return [
        at_most(abs(Fraction(summed) / exact - 1), Fraction(1, 10**9), "the sum's relative miss"),
        at_most(abs(Fraction(sampled) - exact), Fraction(3, 100), "the histograms' miss"),
    ]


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
