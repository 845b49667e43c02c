"""A claim is never proved, passed or refuted by an accident of arithmetic or of Python."""

import math
import os
import sys
from fractions import Fraction
from math import cos

import numpy as np
import pytest
import sympy
from hypothesis import strategies as st

import pqverify
from pqverify import Domain, Proof, at_least, at_most, claim, equal, less_than, premise, trial
from pqverify.engine.judging import Effort, gather_evidence

X, POSITIVE = sympy.Symbol("x", real=True), sympy.Symbol("x", positive=True)
UNIT, SOME = {"x": st.fractions(0, 1)}, {"x": st.integers(1, 500)}


def each(*values):
    return Domain("these values", lambda: [{"x": value} for value in values])


def swallowing(x):
    try:
        return at_most(2 if x > 7 else 0, 1)
    except TypeError:
        return at_most(0, 1)


def with_a_premise(x):
    premise(at_most(x, 5))
    return at_most(x * x, 25)


def plain_quantile(x, rng):
    return trial(abs(rng.normal()) > np.quantile(abs(rng.normal(size=x)), 0.9), 0.1)


def hangs(x):
    while True:
        pass


# Each has its function, its cases, the symbol of its proof, and the verdicts that are right.
CLAIMS = {
    "float-tie": (lambda x: at_least(1 - math.exp(-x), 1), each(40, 50), None, "inconclusive"),
    "underflow": (lambda x: at_most(0.5**x, 0.25**x), each(1100), None, "inconclusive"),
    "floats-with-room": (lambda x: at_most(math.exp(x), 9), each(1, 2), None, "held"),
    "division": (lambda x: at_most(1 / x, 1), each(1, 2, 3), None, "proved"),
    "equals": (lambda x: at_most(2 if x == 1234 else 0, 1), SOME, X, "held"),
    "differs": (lambda x: at_most(0 if x != 1234 else 2, 1), SOME, X, "held"),
    "in-a-list": (lambda x: at_most(2 * (x in (777, 778)), 1), SOME, X, "held"),
    "looked-up": (lambda x: at_most({777: 2}.get(x, 0), 1), SOME, X, "held"),
    "truthy": (lambda x: at_most(0 if x - 777 else 2, 1), SOME, X, "held"),
    "swallowed": (swallowing, UNIT, X, "held"),
    "pole": (lambda x: equal((x**2 - 4) / (x + 2), x - 2), SOME, X, "held"),
    "cancelled-pole": (lambda x: equal(x / x, 1), SOME, X, "held"),
    "no-pole": (lambda x: equal(x / x, 1), SOME, POSITIVE, "proved"),
    "root": (lambda x: equal(sympy.sqrt(x) ** 2, x), SOME, X, "held"),
    "logarithm": (lambda x: equal(sympy.exp(sympy.log(x)), x), SOME, X, "held"),
    "narrow-symbol": (lambda x: at_least(x**3 + x**2, 0), UNIT, POSITIVE, "held"),
    "square": (lambda x: at_most(2 * x, x**2 + 1), UNIT, X, "proved"),
    "false-elsewhere": (lambda x: at_most(x, 1), UNIT, X, "inconclusive"),
    "proof-raises": (lambda x: at_most(min(x, 1 - x), 1), UNIT, X, "inconclusive"),
    "joined-by-and": (lambda x: at_most(x, 5) and at_least(x, 0), SOME, None, "inconclusive"),
    "comparison-as-premise": (with_a_premise, {"x": st.integers(0, 12)}, None, "proved"),
    "infinite-bound": (lambda x: at_most(x, sympy.oo), SOME, None, "held"),
    "float-infinity": (lambda x: less_than(10**400 * x, math.inf), SOME, None, "held"),
    "infinite-value": (lambda x: at_most(sympy.oo, x), SOME, None, "refuted"),
    "float-sum": (lambda x: equal(sum(x), 1), each((0.1, 0.2, 0.7)), None, "held"),
    "thirds": (lambda x: equal(sum(x), 1), each((1 / 3,) * 3), None, "held"),
    "large-integers": (lambda x: at_most(math.factorial(x), x**x), SOME, None, "held"),
    "large-powers": (
        lambda x: at_most(2 ** (9 * x), sympy.E ** (9 * x)),
        SOME,
        None,
        "held proved",
    ),
    "huge-and-false": (lambda x: at_most(10**5000 + x, 10**5000), SOME, None, "refuted"),
    "tiny-and-false": (lambda x: at_most(Fraction(x, 10**500), 0), SOME, None, "refuted"),
    "twice-the-rate": (lambda x, rng: trial(rng.random(50) < 0.02, 0.01), SOME, None, "refuted"),
    "hundredfold": (lambda x, rng: trial(rng.random(50) < 1e-4, 1e-6), SOME, None, "inconclusive"),
    "plain-quantile": (plain_quantile, {"x": st.integers(9, 100)}, None, "refuted inconclusive"),
    "exits": (lambda x: sys.exit(0), SOME, None, "inconclusive"),
    "dies": (lambda x: os._exit(0), SOME, None, "inconclusive"),
    "hangs": (hangs, SOME, None, "inconclusive"),
    "draws-text": (lambda x: at_most(len(x), 5), {"x": st.text(max_size=5)}, None, "held"),
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """All in one check, so that a claim that ended it would fail every test."""

    def declared(id, body, given, symbol, verdicts):
        proof = None if symbol is None else Proof("every x", lambda: body(symbol))
        return claim(id, statement=id, given=given, proof=proof, examples=200)(body)

    false_step = Proof("every x", lambda: at_most(sympy.Integer(2), 1))
    claims = [declared(id, *parts) for id, parts in CLAIMS.items()]
    claims.append(claim("step", statement="", given=UNIT, proof=false_step)(lambda x: equal(x, x)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("claims"))
        result = pqverify.check(*claims, timeout=8, jobs=1)
    assert not list(folder.iterdir())
    return result


def test_each_claim_gets_its_right_verdict(checked):
    found = {each.id: each for each in checked.claims}
    wrong = {id: found[id] for id, parts in CLAIMS.items() if found[id].verdict not in parts[-1]}
    assert not wrong
    assert (found["step"].verdict, "2" in found["step"].reason) == ("inconclusive", True)
    assert "return a list" in found["joined-by-and"].reason
    assert "pole is held, but its proof did not close: x + 2 is not shown" in str(checked)


def test_the_least_slack_is_the_least():
    wide = claim("wide", statement="", given=each(0, 10**6))(lambda x: at_most(x, x + 1 + x // 999))
    assert pqverify.check(wide).claims[0].slack == 1


HUGE, FAR = {"x": st.integers(10**7, 10**17)}, {"x": st.floats(5, 5.9)}
# Each is true, and its formula loses digits in the same way at all nearby inputs.
LOSING_DIGITS = {
    "compound-interest": (lambda x: at_most(math.pow(1 + 1 / x, x), math.e), HUGE),
    "absorbed": (lambda x: at_least(math.pow(1 + x / 1e18, 1e18), 1 + x), FAR),
    "erf-tail": (lambda x: at_most((1 - math.erf(x)) * math.exp(x * x) * x, 0.5642), FAR),
    "tanh-tail": (lambda x: at_most((1 - np.tanh(3 * x)) * math.exp(6 * x), 2), FAR),
    "cosine": (lambda x: at_most(x * x * (1 - math.cos(1 / x)), 0.5), HUGE),
    "numpy-cosine": (lambda x: at_most(x * x * (1 - np.cos(1 / x)), 0.5), HUGE),
    "imported-cosine": (
        lambda x: at_most(math.exp(2 * x) * 1e10 * (1 - cos(math.exp(-x) / 1e5)), 0.5),
        FAR,
    ),
    "logarithms": (lambda x: at_least(x * (math.log(x + 1) - math.log(x)), 0.5), HUGE),
    "single-precision": (
        lambda x: at_most(float(np.float32(1 + x / 1e7)) ** 1e7, math.exp(x)),
        FAR,
    ),
}


@pytest.mark.parametrize("name", LOSING_DIGITS)
def test_lost_digits_never_refute(name):
    body, given = LOSING_DIGITS[name]
    lemma = claim(name, statement="", given=given, examples=80)(body)
    evidence = gather_evidence(lemma, None, Effort(seed=0, alpha=1e-6))
    assert evidence.witness is None
    tiny = 2.0**-60
    assert (1 + tiny, 1 - tiny, math.cos(0), cos(0)) == (1, 1, 1, 1)  # Rounding is as it was.
