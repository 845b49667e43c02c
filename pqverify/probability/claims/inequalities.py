"""Appendix A: the reverse Markov inequality, and uniform convergence."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from hypothesis import strategies as st

from pqverify.engine.claims import Arguments, Mutant, Proof, claim, erratum
from pqverify.engine.outcomes import Comparison, at_least, at_most, premise
from pqverify.engine.results import Remark
from pqverify.probability.claims.formulas import rounded_up
from pqverify.probability.claims.strategies import fractions_of
from pqverify.probability.markov import mass_above_half_mean
from pqverify.probability.vc import log_deviation_bound, sufficient_size
from pqverify.scenarios.strategies import log_integers


def _markov_proof() -> list[Comparison]:
    """X has one conditional mean below mean/2, and one between the mean and the top."""
    mean = sympy.Symbol("mean", positive=True)
    below, above, headroom = sympy.symbols("below above headroom", nonnegative=True)
    low, high = mean / 2 - below, mean + above
    bound = mass_above_half_mean(mean, high + headroom)
    return [
        at_least((mean - low) / (high - low), bound),
        at_least(bound, mean / (2 * (high + headroom))),
    ]


@claim(
    "reverse-markov",
    source="arXiv:2605.07005, Lemma 20",
    statement=r"If $X \le B$, $B > 0$ and $\mu = E[X] \ge 0$, then "
    r"$\Pr[X \ge \mu/2] \ge \frac{\mu}{2B - \mu} \ge \frac{\mu}{2B}$.",
    given={
        "top": st.integers(1, 40),
        "atoms": st.lists(st.tuples(st.integers(-8, 40), st.integers(1, 9)), max_size=3),
        "weight_at_top": st.integers(0, 9),
    },
    guards=["probability.markov.mass_above_half_mean"],
    mutants=[
        Mutant("1.1 times the bound", bound=lambda mean, top: 11 * mean / (20 * top - 10 * mean))
    ],
    proof=Proof("the general statement", _markov_proof),
)
def reverse_markov(
    top: int,
    atoms: list[tuple[int, int]],
    weight_at_top: int,
    bound: Callable[[Fraction, int], Fraction] = mass_above_half_mean,
) -> list[Comparison]:
    law = [(top, weight_at_top), *((min(value, top), weight) for value, weight in atoms)]
    premise(total := sum(weight for _, weight in law))
    mean = Fraction(sum(value * weight for value, weight in law), total)
    premise(mean >= 0)
    mass = Fraction(sum(weight for value, weight in law if value >= mean / 2), total)
    return [
        at_least(mass, bound(mean, top), "Pr[X >= mean/2]"),
        at_least(bound(mean, top), mean / (2 * top), "the bound"),
    ]


positive_top = Remark(
    id="reverse-markov-needs-a-positive-bound",
    of="reverse-markov",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Lemma 20",
    printed=r"The upper bound $B$ on $X$ is not required to be positive.",
    repair=r"Assume $B > 0$: with $X = B = 0$ the bound is $0/0$.",
    consequence=r"None: $B$ is positive wherever the lemma is used.",
)


_DIGITS = 10**30
_EPSILONS = fractions_of(20, 1, 19)


@functools.cache
def deviation_chance(points: int, size: int, epsilon: Fraction) -> Fraction:
    """Pr[some subset of uniform `points` deviates by epsilon], rounded down to 30 digits.

    That class has VC dimension `points`. There is a formula for two points, and for `size` at
    most `points`, where the worst subset is that of the points never drawn.
    """
    if points == 2:
        ways, choices = 0, 1
        for heads in range(math.floor(size * (Fraction(1, 2) - epsilon)) + 1):
            ways, choices = ways + 2 * choices, choices * (size - heads) // (heads + 1)
    else:
        assert size <= points
        missed = math.ceil(epsilon * points)
        ways = sum(
            (-1) ** (k - missed)
            * math.comb(k - 1, missed - 1)
            * math.comb(points, k)
            * (points - k) ** size
            for k in range(missed, points)
        )
    return Fraction(ways * _DIGITS // points**size, _DIGITS)


def _within_bound(
    points: int, size: int, epsilon: Fraction, log_bound: Callable[..., Any]
) -> Comparison:
    exponent = log_bound(*map(sympy.Rational, (points, size, epsilon)), sympy.log)
    bound = sympy.exp(sympy.Min(0, exponent))
    return at_most(deviation_chance(points, size, epsilon), bound, "Pr[a deviation of epsilon]")


@st.composite
def _samples(draw: st.DrawFn) -> Arguments:
    """Two points and many draws, where the bound is below 1; or as many points as draws."""
    if draw(st.booleans()):
        size = draw(st.integers(1, 40)) * 250
        return {"points": 2, "size": size, "epsilon": Fraction(draw(st.integers(1, 10)), 20)}
    size = draw(st.sampled_from([1, 3, 10, 100, 700, 1200]))
    return {"points": size, "size": size, "epsilon": Fraction(draw(st.integers(6, 8)), 20)}


def _without_power(vc_dim: Any, size: Any, epsilon: Any, log: Callable[[Any], Any]) -> Any:
    return log(8) + 1 + log(size / vc_dim) - size * epsilon**2 / 32


def _finite_class_proof() -> Comparison:
    """On d points there are 2^d concepts, and each deviates with chance 2 exp(-2 m epsilon^2)."""
    d, size, epsilon = sympy.symbols("d size epsilon", positive=True)
    premise(size >= d)
    union = (d + 1) * sympy.log(2) - 2 * size * epsilon**2
    return at_most(union, log_deviation_bound(d, size, epsilon, sympy.log))


@claim(
    "vc-inequality",
    source="arXiv:2605.07005, Theorem 21 (repaired)",
    statement=r"Take $m \ge d$ draws, for a class of VC dimension $d \ge 1$. The chance that some "
    r"concept's share of them is $\varepsilon$ or more from its mass is at most "
    r"$8 (em/d)^d e^{-m\varepsilon^2/32}$.",
    given=_samples(),
    guards=["probability.vc.log_deviation_bound"],
    mutants=[Mutant("em/d for (em/d)^d", log_bound=_without_power)],
    proof=Proof("every class on d points, given Hoeffding", _finite_class_proof, whole=False),
    caveat="Checked on the class of all subsets of d equally likely points, where the chance has "
    "a formula. For other classes it is a classical theorem, which the paper quotes.",
    examples=80,
)
def vc_inequality(
    points: int, size: int, epsilon: Fraction, log_bound: Callable[..., Any] = log_deviation_bound
) -> Comparison:
    return _within_bound(points, size, epsilon, log_bound)


@erratum(
    "vc-inequality-as-printed",
    of="vc-inequality",
    source="arXiv:2605.07005, Theorem 21",
    printed=r"The bound $8 (em/d)^d e^{-m\varepsilon^2/32}$ holds for a sample of any size $m$.",
    repair=r"Require $m \ge d$. Below that, $(em/d)^d$ no longer bounds the number of ways in "
    r"which the class can label the sample.",
    kind="edge-case",
    consequence="None: Corollary 22, its only use, takes far more than d draws.",
    given=st.integers(1, 12).flatmap(
        lambda d: st.fixed_dictionaries(
            {"points": st.just(d), "size": st.integers(1, d), "epsilon": _EPSILONS}
        )
    ),
)
def vc_inequality_for_any_size(points: int, size: int, epsilon: Fraction) -> Comparison:
    return _within_bound(points, size, epsilon, log_deviation_bound)


def _size_proof() -> list[Comparison]:
    """With a = 64/epsilon^2 and m = a d t, put t - 1 - gap for ln t."""
    d, a, t, delta = sympy.symbols("d a t delta", positive=True)
    gap, surplus = sympy.symbols("gap surplus", nonnegative=True)
    epsilon = 8 / sympy.sqrt(a)
    bound = sympy.expand_log(log_deviation_bound(d, a * d * t, epsilon, sympy.log))
    size = sympy.expand_log(sufficient_size(d, epsilon, delta, sympy.log)) + surplus
    bound = bound.subs(sympy.log(t), t - 1 - gap).subs(t, size / (a * d))
    return [at_most(sympy.expand(bound), sympy.log(delta))]


@claim(
    "vc-sample-size",
    source="arXiv:2605.07005, Corollary 22 (our constants)",
    statement=r"$m = \frac{64}{\varepsilon^2}(d \ln\frac{64}{\varepsilon^2} + "
    r"\ln\frac{8}{\delta})$ draws are at least $d$, and bring the bound of Theorem 21 down to "
    r"$\delta$. So, except with that probability, every concept's share is within $\varepsilon$ "
    r"of its mass.",
    given={
        "vc_dim": log_integers(1, 500),
        "epsilon": _EPSILONS,
        "delta": log_integers(2, 10**6).map(lambda odds: Fraction(1, odds)),
    },
    rests_on=["vc-inequality"],
    guards=["probability.vc.sufficient_size"],
    mutants=[Mutant("0.7 of the size", size_for=lambda *given: 0.7 * sufficient_size(*given))],
    proof=Proof("the general statement, given ln t <= t - 1", _size_proof),
    examples=60,
)
def vc_sample_size(
    vc_dim: int,
    epsilon: Fraction,
    delta: Fraction,
    size_for: Callable[..., float] = sufficient_size,
) -> list[Comparison]:
    size = math.ceil(size_for(vc_dim, epsilon, delta))
    bound = log_deviation_bound(vc_dim, sympy.Integer(size), sympy.Rational(epsilon), sympy.log)
    stated = math.log(8) + vc_dim * math.log(math.e * size / vc_dim) - size * epsilon**2 / 32
    scale = 64 / epsilon**2
    formula = scale * (vc_dim * math.log(scale) + math.log(8 / delta))
    miss = Fraction(abs(log_deviation_bound(vc_dim, size, epsilon) - stated))
    return [
        at_most(bound, sympy.log(sympy.Rational(delta)), "the log of the bound"),
        at_least(size, vc_dim, "the sample size"),
        at_most(miss, Fraction(1, 10**9), "the distance of that log from its formula"),
        rounded_up(math.ceil(sufficient_size(vc_dim, epsilon, delta)), formula, "the size"),
    ]
