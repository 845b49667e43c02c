import importlib
import math
from fractions import Fraction

import pytest
import sympy
from hypothesis import strategies as st

import pqverify
from pqverify import Domain, Mutant, Proof, at_most, claim, equal, less_than, premise, trial
from pqverify.engine.drawing import draw_values

NUMBERS = {"n": st.integers(0, 1000)}


def checked(body, given=NUMBERS, **declared):
    result = pqverify.check(claim("c", statement="s", given=given, **declared)(body), mutants=True)
    return result.claims[0], result.exit_code


def test_a_false_claim_is_refuted_with_the_smallest_witness():
    result, code = checked(lambda n: at_most(n, 41))
    assert (result.verdict, result.witness.case, code) == ("refuted", {"n": 42}, 1)


def test_a_true_claim_reports_its_tightest_case():
    result, code = checked(lambda n: at_most(n, 1003))
    assert (result.verdict, result.slack, code) == ("held", 3, 0)


def test_a_tie_breaks_only_a_strict_inequality():
    assert checked(lambda n: at_most(0, n))[0].verdict == "held"
    assert checked(lambda n: less_than(0, n))[0].verdict == "refuted"


def test_steering_finds_what_blind_draws_miss():
    grid = {name: st.integers(0, 60) for name in "xyz"}

    def off_the_point(x, y, z):
        return less_than(1000, 1000 + abs(x - 37) + abs(y - 11) + abs(z - 52))

    assert checked(off_the_point, grid, examples=1000)[0].verdict == "refuted"


def test_rounding_neither_refutes_nor_hides():
    floats = {"x": st.floats(0.1, 1), "y": st.floats(0.1, 1)}
    assert checked(lambda x, y: equal(x + y - y, x), floats)[0].verdict == "held"
    assert checked(lambda x, y: at_most(x + y / 10**30, x), floats)[0].verdict == "refuted"


def test_a_float_violation_that_cannot_be_rechecked_is_inconclusive():
    result, code = checked(lambda n: at_most(math.sqrt(n) ** 2, n))
    assert (result.verdict, code) == ("inconclusive", 4)
    assert "rechecked exactly" in result.reason


def test_premises_that_are_seldom_met_are_no_pass():
    def rare(n):
        premise(n % 250 == 0)
        return at_most(0, 1)

    assert checked(rare)[0].verdict == "inconclusive"


def test_a_checker_that_raises_is_no_pass():
    assert "ZeroDivisionError" in checked(lambda n: at_most(0, 1 // n))[0].reason


def test_a_surviving_mutant_fails_the_check():
    mutants = [Mutant("false", bound=999), Mutant("true", bound=1001)]
    result, code = checked(lambda n, bound=1000: at_most(n, bound), mutants=mutants)
    assert ([mutant.refuted for mutant in result.mutants], code) == ([True, False], 1)


def test_only_a_closed_whole_proof_or_an_enumeration_proves():
    x = sympy.Symbol("x", real=True)

    def verdict(step, **options):
        return checked(lambda n: at_most(0, n), proof=Proof("it", lambda: step, **options))[
            0
        ].verdict

    assert verdict(at_most(2 * x, x**2 + 1)) == "proved"
    assert verdict(at_most(2 * x, x**2 + 1), whole=False) == "held"
    assert verdict(at_most(x, sympy.exp(x))) == "proved"
    assert verdict(at_most(0, sympy.gamma(x**2 + 1) - sympy.Rational(1, 2))) == "held"
    assert verdict(at_most(x, x**2)) == "inconclusive"
    digits = Domain("the digits", lambda: [{"n": n} for n in range(10)])
    assert checked(lambda n: at_most(n, 9), digits)[0].verdict == "proved"


@pytest.mark.parametrize(
    ("allowed", "verdict"), [(0.3, "held"), (0.1, "refuted"), (0.999, "inconclusive")]
)
def test_random_trials(allowed, verdict):
    def coin(n, rng):
        return trial(rng.random(10) < 0.3, allowed)

    assert checked(coin, examples=40)[0].verdict == verdict


def test_a_combined_claim_takes_the_weakest_verdict_and_all_mutants():
    def part(id, bound):
        declare = claim(id, statement="s", given=NUMBERS, mutants=[Mutant("m", bound=-1)])
        return declare(lambda n, bound=bound: at_most(Fraction(n), bound))

    both = pqverify.combined("both", source="", statement="s", parts=["true", "false"])
    result = pqverify.check(both, part("true", 1000), part("false", 5), mutants=True).claims[-1]
    assert (result.id, result.verdict, len(result.mutants)) == ("both", "refuted", 2)


def test_an_erratum_that_survives_fails_the_check():
    words = dict.fromkeys(["source", "printed", "repair", "consequence"], "")
    survivor = pqverify.erratum("e", of="c", given=NUMBERS, **words)(lambda n: at_most(0, n))
    assert pqverify.check(survivor).exit_code == 1


def test_importing_a_module_changes_no_draw(tmp_path, monkeypatch):
    before = draw_values(st.integers(), seed=0, count=300)
    (tmp_path / "full_of_literals.py").write_text(f"LITERALS = {list(range(7001, 7999))}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("full_of_literals")
    assert draw_values(st.integers(), seed=0, count=300) == before
