"""Proposition 4.6: the ternary class has no learner, which completes Theorem 4.3."""

import itertools
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import density
from pqverify.density.claims import BAYES_BOUND, ON_MATRICES, PAPER, SEPARATION
from pqverify.density.claims.oracles import listed, mass_apart
from pqverify.density.families import Family
from pqverify.density.ternary import OFFSET, max_targets_served
from pqverify.engine.arrays import Mask
from pqverify.engine.claims import Mutant, Proof, claim, combined, erratum
from pqverify.engine.outcomes import (
    Comparison,
    at_least,
    at_most,
    equal,
)
from pqverify.probability.claims.strategies import fractions_of

_RATES = st.integers(2, 16).map(lambda each: Fraction(1, each))
_SUMMED = 50_000
_EPSILONS = fractions_of(20, 0, 9)


def _errors(family: Family, predictor: Mask) -> list[Fraction]:
    """Against each target, under the distribution in which that target is special."""
    pairs = zip(family.hypotheses, listed(family), strict=True)
    return [mass_apart(row, predictor, weights) for row, weights in pairs]


def _enumerated_proper_success(
    rates: list[Fraction], samples: int, prior: list[Fraction]
) -> Fraction:
    """Over every labelled sample, the weight of its likeliest target."""
    family = density.ternary_family(rates)
    rows, weights = family.hypotheses, listed(family).astype(object)
    laws = np.hstack([weights * ~rows, weights * rows]) * Fraction(1) / weights.sum(axis=1)[:, None]
    examples = laws.T[laws.any(axis=0)]
    best = (
        np.array([prior, *sample]).prod(axis=0).max()
        for sample in itertools.product(examples, repeat=samples)
    )
    return sum(best, Fraction(0)) / sum(prior)


@claim(
    "ternary-defeats-proper",
    source=f"{PAPER}, proof of Proposition 4.6",
    statement=r"Against $k$ examples, make symbol $i$ special, and the target, with probability "
    r"$n_i^k / Z$. The best chance of naming it is then $(1 - \prod_j (1 - n_j^k))/Z$.",
    given={"rates": st.lists(_RATES, min_size=1, max_size=3), "samples": st.integers(1, 2)},
    guards=["density.exact_proper_success", "density.ternary_family"],
    mutants=[Mutant("the same under a uniform prior", weight=lambda rate, samples: Fraction(1))],
    caveat=BAYES_BOUND,
    examples=30,
)
def ternary_defeats_proper(
    rates: list[Fraction], samples: int, weight: Callable[[Fraction, int], Fraction] = pow
) -> Comparison:
    best = _enumerated_proper_success(rates, samples, [weight(rate, samples) for rate in rates])
    return equal(best, density.exact_proper_success(rates, samples), "the best chance")


@erratum(
    "two-consistent-indices",
    of="ternary-bessel",
    kind="proof-gap",
    source=f"{PAPER}, proof of Proposition 4.6",
    gist="The proof covers only learners that answer within the class. Another argument covers "
    "the rest, so the result stands. We read it from a copy without its formulas.",
    printed="Two indices that both fit the sample force a constant error on every learner, half "
    "the time or more, since it names the wrong one that often. The check takes 1/100 for the "
    "constant.",
    repair=r"That covers only learners that answer within the class, while Lemma 3.3 accepts "
    r"others. The OR of the two hypotheses errs by $n_b/2$ or $n_a/2$, which falls below any "
    r"constant. Bessel's inequality instead bounds how many targets one predictor can serve.",
    consequence="Proposition 4.6 and Theorem 4.3 survive, for all learners. The witness needs only "
    "that the rates tend to 0, and not our reconstruction of them. Our copy of the paper has lost "
    "its formulas, so this rests on its words alone.",
    given={"bits": st.integers(9, 200)},
)
def two_indices_force_error(bits: int) -> Comparison:
    """The indices are 2^bits - 256 and 2^(bits + 1) - 256, whose rates are fractions."""
    rates = [
        Fraction(1, round(1 / density.ternary_rate(2**each - OFFSET))) for each in (bits, bits + 1)
    ]
    family = density.ternary_family(rates)
    worse = max(_errors(family, family.hypotheses[0] | family.hypotheses[1]))
    return at_least(worse, Fraction(1, 100), "the OR's error on the worse of the two targets")


@claim(
    "ternary-bessel",
    source=f"{PAPER}, Proposition 4.6 (repaired)",
    statement=r"Let any predictor have error $d_j$ when symbol $j$ is special and the target. Then "
    r"$\sum_j 2 n_j (1 - 2 d_j)^2 \le 1$. So it is within $\epsilon$ of at most "
    r"$1/(2 n (1 - 2\epsilon)^2)$ targets whose rates are at least $n$.",
    given={
        "votes": st.lists(st.tuples(_RATES, st.integers(-2, 6)), min_size=1, max_size=5),
        "lean": st.integers(-2, 2),
        "epsilon": _EPSILONS,
    },
    guards=["density.ternary.max_targets_served"],
    mutants=[
        Mutant("the sum is at most 0.9", total=Fraction(9, 10)),
        Mutant("no predictor serves two targets", served=lambda rate, epsilon: 1),
    ],
    caveat=f"{ON_MATRICES} This repair is our own; it is Bessel's inequality for the orthonormal "
    "functions that compare 1 with 0 at each symbol.",
    examples=120,
)
def ternary_bessel(
    votes: list[tuple[Fraction, int]],
    lean: int,
    epsilon: Fraction,
    total: Fraction = Fraction(1),
    served: Callable[[Fraction, Fraction], Fraction] = max_targets_served,
) -> list[Comparison]:
    """The sum is convex in the predictor, so weighted votes of the symbols are the worst case."""
    rates, weights = zip(*votes, strict=True)
    family = density.ternary_family(rates)
    ballots = (family.points == 1).astype(int) - (family.points == 0)
    errors = _errors(family, 2 * (ballots @ weights) > lean)
    energy = sum(2 * n * (1 - 2 * d) ** 2 for n, d in zip(rates, errors, strict=True))
    return [
        at_most(energy, total, "the sum"),
        at_most(sum(d <= epsilon for d in errors), served(min(rates), epsilon), "targets served"),
    ]


def _bound_vanishes() -> list[Comparison]:
    """On 2^bits - 256 symbols the least rate is 1/bits."""
    bits = sympy.Symbol("bits", positive=True)
    samples = sympy.Symbol("samples", positive=True, integer=True)
    # From 9 bits on, the symbols are at least half of 2^bits.
    bound = bits ** (samples + 1) / (2**bits / 2)
    return [at_most(2 * OFFSET, 2**9), equal(sympy.limit(bound, bits, sympy.oo), 0)]


@claim(
    "ternary-not-pac",
    source=f"{PAPER}, Proposition 4.6 (repaired)",
    statement=r"On $k$ examples and the first $N$ symbols, any learner, proper or not, comes "
    r"within $\epsilon < 1/2$ with probability at most $1/(2 (1-2\epsilon)^2 N n_N^{k+1})$. For "
    r"every $k$ that tends to 0 as $N$ grows.",
    rests_on=["ternary-bessel", "ternary-defeats-proper"],
    given={
        "samples": st.integers(1, 6) | st.integers(1, 30),
        "epsilon": _EPSILONS,
        "success": st.integers(1, 20).map(lambda k: Fraction(1, 2**k)),
    },
    guards=["density.hard_prefix", "density.learner_success_bound", "density.best_proper_success"],
    mutants=[
        Mutant("one N defeats every k", prefix_for=lambda *_: 2**73),
        Mutant("the power k - 1", discount=2),
    ],
    proof=Proof("the limit, for every k", _bound_vanishes, whole=False),
    caveat=f"{SEPARATION} The best improper learner is out of reach at these sizes, so the bound "
    "is compared with the best proper one, and otherwise rests on Bessel's inequality.",
    examples=60,
)
def ternary_not_pac(
    samples: int,
    epsilon: Fraction,
    success: Fraction,
    prefix_for: Callable[..., int] = density.hard_prefix,
    discount: int = 0,
) -> list[Comparison]:
    prefix = prefix_for(samples, epsilon, success)
    bound = (
        density.learner_success_bound(prefix, samples, epsilon) / prefix.bit_length() ** discount
    )
    # The sum behind it is good to about seven digits; this margin keeps rounding from refuting.
    proper = Fraction(density.best_proper_success(prefix, samples)) * Fraction(999, 1000)
    bits = (prefix + OFFSET - 1).bit_length()
    stated = bits ** (samples + 1) / (2 * (1 - 2 * epsilon) ** 2 * prefix)
    matches = np.log2(np.arange(1, _SUMMED + 1) + OFFSET) ** -float(samples)
    summed = -np.expm1(np.log1p(-matches).sum()) / matches.sum()
    miss = Fraction(abs(density.best_proper_success(_SUMMED, samples) / summed - 1))
    return [
        at_most(bound, success, "the bound on every learner"),
        equal(density.learner_success_bound(prefix, samples, epsilon), stated, "the formula"),
        at_most(miss, Fraction(1, 10**7), "the miss of `best_proper_success` on a short prefix"),
        at_most(proper, bound, "the best proper learner's success"),
    ]


wde_without_pac = combined(
    "wde-without-pac",
    source=f"{PAPER}, Theorem 4.3 and Proposition 1.5",
    statement="Some class and family of distributions has bounded metric entropy and a weak "
    "density estimator with no error, and is not PAC-learnable.",
    parts=[
        "ternary-exact-wde",
        "ternary-witness-membership",
        "ternary-entropy",
        "ternary-bessel",
        "ternary-not-pac",
    ],
    caveat=SEPARATION,
)
