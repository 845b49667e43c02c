"""The prover closes true statements, and never one that is false or means nothing."""

import itertools

import mpmath
import pytest
import sympy
from sympy import Abs, Max, Rational, cosh, erf, exp, floor, log, sqrt

from pqverify import at_least, at_most, equal, greater_than, less_than, premise
from pqverify.engine.algebra import Samples
from pqverify.engine.proofs import check_proof

X, Y = sympy.symbols("x y", real=True)
P, N = sympy.Symbol("p", positive=True), sympy.Symbol("n", integer=True, positive=True)


def attempt(step, *premises):
    def steps():
        for each in premises:
            premise(each)
        return step

    return check_proof(steps)


TRUE = {
    "maximum": (at_most(Max(X, Y), Abs(X) + Abs(Y)),),
    "premise": (at_most(X**3, X), X >= 0, X <= 1),
    "identity": (equal(Abs(X - 1), 1 - X), X < 1),
    "floor": (at_least(2 * floor(X), X - 1), X >= 1),
    "constant": (less_than(P * log(2), Rational(7, 10) * P),),
    "strict": (less_than(log(1 + P), P),),
    "kink": (at_most(Abs(exp(X) - 1), 2 * Abs(X)), X >= -1, X <= 1),
    "integer": (at_least((1 - P) ** N, 1 - N * P), P < 1),
    "turning-point": (less_than(log(P), sqrt(P)),),
    "irrational-power": (at_most(P**sympy.pi, 1), P <= 1),
    "sign": (equal(sympy.sign(X) * X, Abs(X)),),
    "limit": (at_most(P * log(1 + 1 / P), 1),),
}
NOT_PROVED = {
    "tie": (less_than(1 + X, exp(X)),),
    "tie-at-an-end": (greater_than(X, log(1 + X)), X >= 0),
    "tie-at-the-far-end": (less_than(X * log(X), 0), X > 0, X <= 1),
    "single-point": (at_most(exp(X), 2), X >= Y, X <= Y, Y >= 1),
    "across-a-pole": (at_least(1 / (1 - X) + exp(X), 2), X >= 0, sympy.Ne(X, 1)),
    "contradiction": (at_most(1 + X**2, 0), X > 1, X < 0),
    "hidden-contradiction": (at_most(X, 1), cosh(X) < 1 + X**2 / 3, X < 1),
    "undefined": (at_most(log(X), X),),
    "jump": (at_least(exp(X) - 2 * floor(X), 1), X >= 0),
    "far-away": (at_most(log(1 + P) ** 2, 10**6),),
    "in-a-tail": (at_most(erf(P), 1 - Rational(1, 10**40)),),
}


@pytest.fixture
def without_samples(monkeypatch):
    """Floats weed out most false statements first. The proof must not rest on that."""
    monkeypatch.setattr(Samples, "contradict", lambda *arguments: False)
    monkeypatch.setattr("pqverify.engine.proofs._refute", lambda *arguments: None)
    monkeypatch.setattr("pqverify.engine.calculus._MAX_QUESTIONS", 40)


@pytest.mark.parametrize("name", TRUE)
def test_it_proves(name):
    assert attempt(*TRUE[name]).gap is None


@pytest.mark.parametrize("name", NOT_PROVED)
def test_it_does_not_prove(name, without_samples):
    assert attempt(*NOT_PROVED[name]).gap


def test_a_slightly_spoiled_statement_is_never_proved(without_samples):
    """Each gap is nonnegative and touches 0. mpmath finds where its spoiled forms are negative."""
    gaps = [exp(X) - 1 - X, cosh(X) - 1, P - 1 - log(P), P + 1 / P - 2]
    grid = [sign * mpmath.mpf(10) ** -power for power in range(-1, 12) for sign in (1, -1)]
    spoiled = 0
    for gap, sign in itertools.product(gaps, (1, -1)):
        (symbol,) = gap.free_symbols
        wrong = gap + sign * (symbol - (centre := int(symbol == P))) / 10**6
        with mpmath.workdps(60):
            values = map(sympy.lambdify(symbol, wrong, "mpmath"), (centre + x / 20 for x in grid))
            is_false = min(values) < -1e-40
        spoiled += is_false
        assert not is_false or attempt(at_least(wrong, 0)).gap
    assert spoiled == 8


def test_the_bits_of_a_symbol_prove_nothing():
    assert "bits" in check_proof(lambda: equal(N & True, N)).gap


@pytest.mark.parametrize(
    "remainder", [lambda: N % 3, lambda: 3 % N, lambda: divmod(N, 3)[1], lambda: sympy.Mod(N, 3)]
)
def test_a_remainder_proves_nothing(remainder):
    for _ in range(2):  # The second time, sympy has it in its cache.
        assert "remainder" in check_proof(lambda: at_least(remainder(), 0)).gap


def test_a_call_on_expressions_covers_the_cases_that_solve_them():
    def body(pair):
        return at_most(0, pair[0] ** 2)

    checked = check_proof(lambda: body((P / 2, 1 - P / 2)), body.__code__)
    cases = [(0.25, 0.75), (0.25, 0.5), (0, 1), (0.25,)]
    assert [checked.covers({"pair": each}) for each in cases] == [True, False, False, False]


M = sympy.Symbol("m", integer=True, positive=True)


@pytest.mark.parametrize(
    "steps",
    [
        lambda: at_least(1 / (M + N), Rational(1, 10**9)),
        lambda: at_least(1 / (M * N), Rational(1, 10**9)),
        lambda: equal(2**N // 6 * 6, 2**N),
        lambda: at_most(0 if (N >= 7) != (N <= 7) else 1, 0),
        lambda: at_most(1 if (N >= 7) is True else 0, 0),
        lambda: at_least(sympy.Piecewise((1, sympy.Ne(N, 7))), 0),
    ],
)
def test_what_sympy_or_python_gets_wrong_on_symbols_proves_nothing(steps, without_samples):
    steps()  # sympy's cache now holds whatever it derives by itself.
    assert check_proof(steps).gap


def test_a_premise_is_only_for_the_comparisons_of_its_function():
    def small(x):
        premise(x <= 1)
        return at_most(x, 2)

    assert check_proof(lambda: [small(X), small(Y)]).gap is None
    assert check_proof(lambda: [small(X), at_most(X, 3)]).false_step


def test_a_premise_outside_the_claim_narrows_what_is_covered():
    def body(x):
        return at_most(x, 2)

    def steps():
        premise(X <= 1)
        return body(X)

    checked = check_proof(steps, body.__code__)
    assert (checked.covers({"x": 1}), checked.covers({"x": 2})) == (True, False)
