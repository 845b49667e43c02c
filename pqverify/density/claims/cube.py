"""Section 3: one noisy cube is easy to learn, and hard to estimate."""

import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.claims import BAYES_BOUND, PAPER, RECONSTRUCTED
from pqverify.density.claims.oracles import listed, mass_apart
from pqverify.density.cube import dictator_distance
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.claims import Domain, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, equal, premise, trial
from pqverify.engine.results import Remark
from pqverify.probability.claims.strategies import fractions_of

_NOISES = fractions_of(20, 1, 8)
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
        Mutant("half the labels", saving=2),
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
        "ones": st.sampled_from([0.5, 0, 1]),
    },
    guards=["density.confident_from_intermediate", "density.is_confident"],
    mutants=[Mutant("with probability 0.6 - delta", success=lambda delta: 0.6 - delta)],
    caveat=f"{RECONSTRUCTED} A pass means that it was not refuted. The oracle errs by its whole "
    "allowance, and declares just under half the class as often as it may.",
    examples=40,
)
def ide_gives_confident(
    noise: Fraction,
    dimension: int,
    delta: float,
    ones: float,
    rng: Rng,
    success: Callable[[float], float] = lambda delta: (1 - 3 * delta) / 2,
) -> Trials:
    centre, hidden = rng.random(dimension) < ones, dimension // 2 + 1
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


noisiest_coordinates = Remark(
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
