"""Fifteen more true inequalities, written before the prover was tuned, each with a false twin.

A twin has one constant changed a little. `WITNESSES` has a point at which it fails.
"""

import functools

from sympy import Abs, E, Rational, exp, log, pi, sqrt, tanh

from benchmarks.zoo.lemmas_inequalities import (
    CHANCES,
    POSITIVES,
    REALS,
    gaussian_tail,
    positive,
    real,
)
from pqverify import Proof, at_least, at_most, claim, premise

CLAIMS, WITNESSES = [], {}


def twins(wrong, witness, **given):
    """`wrong` is the twin's value of `c`, and `witness` lists the values of the others."""

    def declare(body):
        name = body.__name__.replace("_", "-")
        symbols = [(real if given[each] is REALS else positive)(each)[0] for each in given]
        for kind, function in [
            ("true", body),
            ("false", functools.partial(body, c=Rational(wrong))),
        ]:
            proof = Proof("all values", functools.partial(function, *symbols))
            CLAIMS.append(
                claim(f"{kind}-{name}", statement=name, given=given, proof=proof)(function)
            )
        WITNESSES[f"false-{name}"] = dict(zip(given, map(Rational, witness.split()), strict=True))
        return body

    return declare


@twins("27.01", "1 1 1", x=POSITIVES, y=POSITIVES, z=POSITIVES)
def three_means(x, y, z, c=27):
    return at_most(c * x * y * z, (x + y + z) ** 3)


@twins("0.999", "1 0 1 0", a=REALS, b=REALS, x=REALS, y=REALS)
def minkowski(a, b, x, y, c=1):
    return at_most(sqrt((a + x) ** 2 + (b + y) ** 2), sqrt(a**2 + b**2) + c * sqrt(x**2 + y**2))


@twins("1.001", "1 1 1 1", a=REALS, b=REALS, x=POSITIVES, y=POSITIVES)
def sedrakyan(a, b, x, y, c=1):
    return at_most(c * (a + b) ** 2 / (x + y), a**2 / x + b**2 / y)


@twins("1.001", "1 0", x=REALS, y=REALS)
def bounded_metric(x, y, c=1):
    across, first, second = (Abs(each) / (1 + Abs(each)) for each in (x + y, x, y))
    return at_most(c * across, first + second)


@twins("1.001", "1/4 3/4", p=CHANCES, q=CHANCES)
def le_cam(p, q, c=1):
    premise(p < 1)
    premise(q < 1)
    return at_most(c * (p - q) ** 2, 1 - (sqrt(p * q) + sqrt((1 - p) * (1 - q))) ** 2)


@twins("3.001", "1 1", x=REALS, y=REALS)
def motzkin(x, y, c=3):
    return at_least(x**4 * y**2 + x**2 * y**4 + 1, c * x**2 * y**2)


@twins("2.001", "1/50", x=POSITIVES)
def log_above_quotient(x, c=2):
    return at_least(log(1 + x), c * x / (2 + x))


@twins("1.01", "1/50", x=POSITIVES)
def log_below_root(x, c=1):
    return at_most(log(1 + x), x / sqrt(1 + c * x))


@twins("1.386", "1/2", x=CHANCES)
def exp_below_chord(x, c=2):
    premise(2 * x <= 1)
    return at_least(1 - x, exp(-c * x))


@twins("0.999", "7/19", x=POSITIVES)
def least_entropy_term(x, c=1):
    return at_least(x * log(x), -c / E)


@twins("8.01", "1/2 1/10", p=CHANCES, t=REALS)
def hoeffding_lemma(p, t, c=8):
    premise(p < 1)
    return at_most(log(1 - p + p * exp(t)) - p * t, t**2 / c)


@twins("0.96", "5", x=POSITIVES)
def mills_ratio(x, c=1):
    return at_most(gaussian_tail(x), c * exp(-(x**2) / 2) / (x * sqrt(2 * pi)))


@twins("4.001", "1/2", p=CHANCES)
def entropy_above_parabola(p, c=4):
    premise(p < 1)
    return at_least(-p * log(p) - (1 - p) * log(1 - p), c * log(2) * p * (1 - p))


@twins("0.999", "1/50", x=POSITIVES)
def tanh_below_identity(x, c=1):
    return at_most(tanh(x), c * x)


@twins("1.001", "0 1", x=REALS, y=POSITIVES)
def fenchel_young(x, y, c=1):
    return at_most(x * y, exp(x) + y * log(y) - c * y)
