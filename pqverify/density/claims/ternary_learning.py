"""Proposition 4.6: the ternary class is not learnable. The printed proof needs a repair."""

import itertools
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.density.claims.caveats import BAYES_BOUND, ON_MATRICES, PAPER, SEPARATION
from pqverify.density.families import Family
from pqverify.density.separations.ternary import OFFSET, ternary_family, ternary_rate
from pqverify.density.separations.ternary_limits import (
    best_proper_success,
    exact_proper_success,
    hard_prefix,
    learner_success_bound,
    most_targets_served,
)
from pqverify.engine.arrays import Mask
from pqverify.engine.claims import Mutant, Proof, claim, combined, erratum
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal

_RATES = st.integers(2, 16).map(lambda each: Fraction(1, each))
_EPSILONS = st.integers(0, 9).map(lambda steps: Fraction(steps, 20))


def _errors(family: Family, predictor: Mask) -> list[Fraction]:
    """Against each target, under the distribution in which that target is special."""
    assert family.weights is not None
    pairs = zip(family.hypotheses, family.weights, strict=True)
    return [Fraction(int((row != predictor) @ w), int(w.sum())) for row, w in pairs]


def _enumerated_proper_success(
    rates: list[Fraction], samples: int, prior: list[Fraction]
) -> Fraction:
    """Over every labelled sample, the weight of its likeliest target."""
    family = ternary_family(rates)
    assert family.weights is not None
    laws = np.array(
        [
            np.append(weights * ~row, weights * row).astype(object)
            * Fraction(1, int(weights.sum()))
            for row, weights in zip(family.hypotheses, family.weights, strict=True)
        ]
    )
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
    mutants=[Mutant("the same under a uniform prior", weight=lambda rate, samples: Fraction(1))],
    caveat=BAYES_BOUND,
    examples=30,
)
def ternary_defeats_proper(
    rates: list[Fraction], samples: int, weight: Callable[[Fraction, int], Fraction] = pow
) -> Comparison:
    best = _enumerated_proper_success(rates, samples, [weight(rate, samples) for rate in rates])
    return equal(best, exact_proper_success(rates, samples), "the best chance")


@erratum(
    "two-consistent-indices",
    of="ternary-bessel",
    kind="proof-gap",
    source=f"{PAPER}, proof of Proposition 4.6",
    gist="The proof covers only learners that answer within the class. Another argument covers "
    "the rest, so the result stands.",
    printed="Once two indices are consistent with the sample, any learner has constant error "
    "with probability at least 1/2, since it names the wrong one that often. The check takes "
    "1/100 for the constant.",
    repair=r"That covers only learners that answer within the class, while Lemma 3.3 accepts "
    r"others. The OR of the two hypotheses errs by $n_b/2$ or $n_a/2$, which falls below any "
    r"constant. Bessel's inequality instead bounds how many targets one predictor can serve.",
    consequence="Proposition 4.6 and Theorem 4.3 survive, for all learners. The witness needs only "
    "that the rates tend to 0, and not our reconstruction of them.",
    given={"bits": st.integers(9, 200)},
)
def two_indices_force_error(bits: int) -> Comparison:
    """The indices are 2^bits - 256 and 2^(bits + 1) - 256, whose rates are fractions."""
    rates = [Fraction(1, round(1 / ternary_rate(2**each - OFFSET))) for each in (bits, bits + 1)]
    family = ternary_family(rates)
    worse = max(_errors(family, family.hypotheses[0] | family.hypotheses[1]))
    return at_least(worse, Fraction(1, 100), "the OR's error on the worse of the two targets")


@claim(
    "ternary-bessel",
    source=f"{PAPER}, Proposition 4.6 (repaired)",
    statement=r"Let any predictor have error $d_j$ when symbol $j$ is special and the target. Then "
    r"$\sum_j 2 n_j (1 - 2 d_j)^2 \le 1$. So it is within $\epsilon$ of at most "
    r"$1/(2 n (1 - 2\epsilon)^2)$ targets whose rates are at least $n$.",
    given={
        "votes": st.lists(st.tuples(_RATES, st.integers(-2, 6)), min_size=1, max_size=6),
        "lean": st.integers(-2, 2),
        "epsilon": _EPSILONS,
    },
    mutants=[
        Mutant("the sum is at most 1/2", total=Fraction(1, 2)),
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
    served: Callable[[Fraction, Fraction], Fraction] = most_targets_served,
) -> list[Comparison]:
    """The sum is convex in the predictor, so weighted votes of the symbols are the worst case."""
    rates, weights = zip(*votes, strict=True)
    family = ternary_family(rates)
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
        "samples": st.integers(1, 30),
        "epsilon": _EPSILONS,
        "success": st.integers(1, 20).map(lambda k: Fraction(1, 2**k)),
    },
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
    prefix_for: Callable[..., int] = hard_prefix,
    discount: int = 0,
) -> list[Comparison]:
    prefix = prefix_for(samples, epsilon, success)
    bound = learner_success_bound(prefix, samples, epsilon) / prefix.bit_length() ** discount
    # The sum behind it is good to about nine digits; this margin keeps rounding from refuting.
    proper = Fraction(best_proper_success(prefix, samples)) * Fraction(999, 1000)
    return [
        at_most(bound, success, "the bound on every learner"),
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
