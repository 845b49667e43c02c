"""Twenty more true lemmas with false twins. They were written first, and never tuned to.

`WITNESSES` has a case at which each false twin fails.
"""

import math
from fractions import Fraction

import numpy as np
import sympy
from hypothesis import strategies as st
from scipy import special

from benchmarks.zoo.lemmas import distributions, fractions, matrices, mean, vectors
from pqverify import at_least, at_most, claim, premise, trial
from pqverify.strategies import log_integers

CLAIMS, WITNESSES = [], {}


def twins(name, statement, given, slip, witness):
    """Declares the lemma, and a twin whose function has the defaults in `slip`."""

    def declare(body):
        changed = ", ".join(f"{key} = {value}" for key, value in slip.items())
        true = claim(f"true-{name}", statement=statement, given=given)(body)
        false = claim(f"false-{name}", statement=f"The same, with {changed}.", given=given)
        CLAIMS.extend([true, false(true.checker.changed(**slip).body)])
        WITNESSES[f"false-{name}"] = witness
        return body

    return declare


HALVES = [Fraction(1, 2), Fraction(1, 2), 0, 0]
LAW = {"values": vectors(st.integers(0, 30), 4), "chances": distributions(4)}
LEVELS = st.sampled_from([0.2, 0.1, 0.05])


def variance(chances, values):
    return mean(chances, [value**2 for value in values]) - mean(chances, values) ** 2


# Exact lemmas.


@twins(
    "cantelli",
    r"$P(X - EX \ge t) \le \sigma^2 / (\sigma^2 + t^2)$.",
    LAW | {"t": fractions("1/10", 20, 10)},
    {"factor": Fraction("1.05")},
    {"values": [0, 2, 0, 0], "chances": HALVES, "t": 1},
)
def cantelli(values, chances, t, factor=1):
    centre, spread = mean(chances, values), variance(chances, values)
    above = mean(chances, [value - centre >= t for value in values])
    return at_most(above, spread / (spread + factor * t**2))


@twins(
    "popoviciu",
    "A variance is at most a quarter of the squared range.",
    LAW,
    {"divisor": Fraction("4.02")},
    {"values": [0, 2, 0, 0], "chances": HALVES},
)
def popoviciu(values, chances, divisor=4):
    return at_most(divisor * variance(chances, values), (max(values) - min(values)) ** 2)


@twins(
    "hadamard",
    "A determinant is at most the product of the lengths of the rows.",
    {"rows": matrices(st.integers(-9, 9), 3)},
    {"share": Fraction("0.99")},
    {"rows": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]},
)
def hadamard(rows, share=1):
    determinant = int(np.dot(rows[0], np.cross(rows[1], rows[2])))
    return at_most(determinant**2, share * math.prod(sum(x * x for x in row) for row in rows))


@twins(
    "hardy",
    "The squares of the running means sum to at most 4 times those of the terms.",
    {"terms": st.lists(st.integers(0, 40), min_size=1, max_size=15)},
    {"constant": Fraction("1.85")},
    {"terms": [40, 19, 12, 8, 6, 5, 4, 3, 2, 2, 1, 1, 1, 1, 0]},
)
def hardy(terms, constant=4):
    means = [Fraction(sum(terms[:count]), count) for count in range(1, len(terms) + 1)]
    return at_most(sum(each**2 for each in means), constant * sum(each**2 for each in terms))


def total_variation(first, second):
    return sum(abs(a - b) for a, b in zip(first, second, strict=True)) / 2


@twins(
    "products",
    r"$TV(P^2, Q^2) \le 2 TV(P, Q)$.",
    {"p": distributions(3), "q": distributions(3)},
    {"factor": Fraction("1.9")},
    {"p": [Fraction(1), 0, 0], "q": [Fraction(50, 51), Fraction(1, 51), 0]},
)
def products(p, q, factor=2):
    squares = [[a * b for a in law for b in law] for law in (p, q)]
    return at_most(total_variation(*squares), factor * total_variation(p, q))


@twins(
    "cover-hart",
    r"With $K$ classes, the nearest neighbour errs at most $R (2 - K R / (K - 1))$.",
    {"masses": distributions(2), "labels": vectors(distributions(3), 2)},
    {"classes": Fraction("2.9")},
    {"masses": HALVES[:2], "labels": [[Fraction(1, 3)] * 3] * 2},
)
def cover_hart(masses, labels, classes=Fraction(3)):
    bayes = mean(masses, [1 - max(law) for law in labels])
    nearest = mean(masses, [1 - sum(chance**2 for chance in law) for law in labels])
    return at_most(nearest, bayes * (2 - classes * bayes / (classes - 1)))


@twins(
    "shapiro",
    r"$\sum x_i / (x_{i+1} + x_{i+2}) \ge 5/2$ round a cycle of five.",
    {"x": vectors(st.integers(1, 100), 5)},
    {"least": Fraction("2.501")},
    {"x": [7] * 5},
)
def shapiro(x, least=Fraction(5, 2)):
    return at_least(sum(Fraction(x[i - 2], x[i - 1] + x[i]) for i in range(5)), least)


@twins(
    "median",
    "A median is within one standard deviation of the mean.",
    {
        "sample": st.lists(st.integers(-20, 20), min_size=1, max_size=11).filter(
            lambda s: len(s) % 2
        )
    },
    {"share": Fraction("0.75")},
    {"sample": [0] * 6 + [1] * 5},
)
def median(sample, share=1):
    chances, middle = [Fraction(1, len(sample))] * len(sample), sorted(sample)[len(sample) // 2]
    return at_most((mean(chances, sample) - middle) ** 2, share * variance(chances, sample))


@twins(
    "stirling",
    r"$n! \le \sqrt{2 \pi n} (n/e)^n e^{1/(12n)}$.",
    {"n": st.integers(1, 60)},
    {"shift": sympy.Rational(1, 125)},
    {"n": 60},
)
def stirling(n, shift=sympy.S.Zero):
    remainder = sympy.exp(1 / (12 * n + shift) - n)
    return at_most(math.factorial(n), sympy.sqrt(2 * sympy.pi * n) * n**n * remainder)


@twins(
    "kantorovich",
    r"$EX \, E(1/X) \le 1 + (M - m)^2 / (4Mm)$.",
    {"values": vectors(st.integers(1, 30), 4), "chances": distributions(4)},
    {"divisor": Fraction("4.02")},
    {"values": [1, 2, 1, 1], "chances": HALVES},
)
def kantorovich(values, chances, divisor=Fraction(4)):
    product = mean(chances, values) * mean(chances, [Fraction(1, value) for value in values])
    low, high = min(values), max(values)
    return at_most(product, 1 + (high - low) ** 2 / (divisor * low * high))


@twins(
    "majority-vote",
    "A weighted majority errs at most 4 times as often as two random voters both do.",
    {
        "weights": distributions(4),
        "masses": distributions(3),
        "mistakes": vectors(vectors(st.booleans(), 4), 3),
    },
    {"factor": Fraction("3.8")},
    {"weights": HALVES, "masses": HALVES[:3], "mistakes": [[True, False, False, False]] * 3},
)
def majority_vote(weights, masses, mistakes, factor=4):
    wrong = [mean(weights, point) for point in mistakes]
    both = mean(masses, [each**2 for each in wrong])
    return at_most(mean(masses, [2 * each >= 1 for each in wrong]), factor * both)


# Lemmas in plain floating point.


@twins(
    "bretagnolle-huber",
    r"$TV \le \sqrt{1 - e^{-KL}}$.",
    {"x": vectors(st.floats(-4, 4), 3), "y": vectors(st.floats(-4, 4), 3)},
    {"share": 0.99},
    {"x": [4.0, -4.0, -4.0], "y": [-4.0, 4.0, -4.0]},
)
def bretagnolle_huber(x, y, share=1):
    p, q = (special.softmax(np.array(logits, dtype=float)) for logits in (x, y))
    divergence = max(0.0, special.rel_entr(p, q).sum())
    return at_most((np.abs(p - q).sum() / 2) ** 2, -(share**2) * math.expm1(-divergence))


def matrix_power(matrix, power):
    values, basis = np.linalg.eigh(matrix)
    return basis * values**power @ basis.T


@twins(
    "loewner-heinz",
    r"If $A \preceq B$ then $A^{1/2} \preceq B^{1/2}$.",
    {"a": matrices(st.floats(-2, 2), 2), "c": matrices(st.floats(-2, 2), 2)},
    {"power": 1.05},
    {"a": [[2.0, 2.0], [0.0, 0.0]], "c": [[1.0, 0.0], [1.0, 0.0]]},
)
def loewner_heinz(a, c, power=0.5):
    a, c = np.array(a, dtype=float), np.array(c, dtype=float)
    lower = a @ a.T + np.eye(2) / 10
    difference = matrix_power(lower + c @ c.T, power) - matrix_power(lower, power)
    return at_least(np.linalg.eigvalsh(difference)[0], 0)


@twins(
    "eigenvalue-shift",
    r"$\|\lambda(A) - \lambda(B)\|_2 \le \sqrt 3 \|A - B\|$ for symmetric matrices of size 3.",
    {"a": matrices(st.floats(-2, 2), 3), "b": matrices(st.floats(-2, 2), 3)},
    {"square": 2.7},
    {"a": np.eye(3).tolist(), "b": np.zeros((3, 3)).tolist()},
)
def eigenvalue_shift(a, b, square=3):
    a, b = (np.array(each, dtype=float) + np.array(each, dtype=float).T for each in (a, b))
    moved = np.linalg.norm(np.linalg.eigvalsh(a) - np.linalg.eigvalsh(b))
    return at_most(moved, math.sqrt(square) * np.linalg.norm(a - b, 2))


# Probabilistic lemmas.


@twins(
    "permutation-test",
    r"The p-value $(1 + k) / (1 + B)$ from $B$ permutations is valid.",
    {"count": st.integers(20, 200), "alpha": LEVELS},
    {"extra": 0},
    {"count": 20, "alpha": 0.05},
)
def permutation_test(count, alpha, rng, extra=1):
    statistics = rng.random((50, count + 1))
    as_large = (statistics[:, 1:] >= statistics[:, :1]).sum(axis=1)
    return trial((extra + as_large) / (extra + count) <= alpha, alpha)


@twins(
    "hoeffding",
    r"The mean of $n$ random signs exceeds $\sqrt{2 \ln(1/\delta) / n}$ with probability "
    r"$\le \delta$.",
    {"n": log_integers(1, 1000), "delta": LEVELS},
    {"constant": 1},
    {"n": 4, "delta": 0.05},
)
def hoeffding(n, delta, rng, constant=2):
    means = 2 * rng.binomial(n, 0.5, size=100) / n - 1
    return trial(means > math.sqrt(constant * math.log(1 / delta) / n), delta)


@twins(
    "gaussian-maximum",
    r"The largest of $n$ normals exceeds $\sqrt{2 \ln(n/\delta)}$ with probability $\le \delta$.",
    {"n": log_integers(1, 300), "delta": LEVELS},
    {"power": 0.55},
    {"n": 300, "delta": 0.05},
)
def gaussian_maximum(n, delta, rng, power=1):
    largest = rng.normal(size=(40, n)).max(axis=1)
    return trial(largest > math.sqrt(2 * math.log(n**power / delta)), delta)


@twins(
    "coupon-collector",
    r"$n \ln(n/\delta)$ draws miss one of $n$ coupons with probability $\le \delta$.",
    {"n": st.integers(2, 60), "delta": LEVELS},
    {"share": 0.92},
    {"n": 60, "delta": 0.05},
)
def coupon_collector(n, delta, rng, share=1):
    draws = math.ceil(share * n * math.log(n / delta))
    return trial((rng.multinomial(draws, [1 / n] * n, size=40) == 0).any(axis=1), delta)


@twins(
    "repeated-looks",
    r"A z-test at $\alpha / k$ at each of $k$ looks has level $\alpha$.",
    {"looks": st.integers(1, 12), "alpha": LEVELS},
    {"power": 0.5},
    {"looks": 8, "alpha": 0.05},
)
def repeated_looks(looks, alpha, rng, power=1):
    scores = rng.normal(size=(50, looks)).cumsum(axis=1) / np.sqrt(np.arange(1, looks + 1))
    return trial(np.abs(scores).max(axis=1) > special.ndtri(1 - alpha / looks**power / 2), alpha)


@twins(
    "binomial-interval",
    r"The Clopper-Pearson interval misses $p$ with probability $\le \alpha$.",
    {"n": st.integers(10, 200), "p": fractions("1/100", "1/2", 100), "alpha": LEVELS},
    {"wilson": True},
    {"n": 17, "p": Fraction(1, 100), "alpha": 0.05},
)
def binomial_interval(n, p, alpha, rng, wilson=False):
    premise(n * p >= Fraction(1, 10))
    heads = rng.binomial(n, p := float(p), size=100)
    if wilson:
        radius = special.ndtri(1 - alpha / 2) * math.sqrt(n * p * (1 - p))
        return trial(np.abs(heads - n * p) > radius, alpha)
    tails = np.minimum(special.bdtr(heads, n, p), special.bdtr(n - heads, n, 1 - p))
    return trial(tails < alpha / 2, alpha)
