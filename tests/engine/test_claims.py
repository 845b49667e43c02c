import functools
import importlib
import math
import sys
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import strategies as st

import pqverify
from pqverify import Domain, Mutant, Proof, at_most, claim, equal, less_than, premise, trial
from pqverify.engine.drawing import draw_values

NUMBERS = {"n": st.integers(0, 1000)}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """A new worker for each check would load sympy each time."""
    monkeypatch.setattr("pqverify.commands.checking._can_be_shipped", lambda selection: False)


def checked(body, given=NUMBERS, **declared):
    declared.setdefault("examples", 200)
    result = pqverify.check(claim("c", statement="s", given=given, **declared)(body), mutants=True)
    return result.claims[0], result.exit_code


def test_a_false_claim_is_refuted_with_the_smallest_witness():
    result, code = checked(lambda n: at_most(n, 41))
    assert (result.verdict, result.witness.case, code) == ("refuted", {"n": 42}, 1)


def test_a_true_claim_reports_its_tightest_case():
    result, code = checked(lambda n: at_most(n, 1003))
    assert (result.verdict, result.slack, code) == ("proved", 3, 0)


def test_a_tie_breaks_only_a_strict_inequality():
    assert checked(lambda n: at_most(0, n))[0].verdict == "proved"
    assert checked(lambda n: less_than(0, n))[0].verdict == "refuted"


def test_steering_finds_what_blind_draws_miss():
    grid = {name: st.integers(0, 60) for name in "xyz"}

    def off_the_point(x, y, z):
        return less_than(1000, 1000 + abs(x - 37) + abs(y - 11) + abs(int(z) - 52))

    assert checked(off_the_point, grid, examples=1000)[0].verdict == "refuted"


def test_rounding_neither_refutes_nor_hides():
    floats = {"x": st.floats(0.1, 1), "y": st.floats(0.1, 1)}
    assert checked(lambda x, y: equal(x + y - y, x), floats)[0].verdict == "proved"
    assert checked(lambda x, y: equal(x + y - y, max(x, x * y)), floats)[0].verdict == "held"
    assert checked(lambda x, y: at_most(x + y / 10**30, x), floats)[0].verdict == "refuted"


def test_a_float_violation_that_cannot_be_rechecked_is_inconclusive():
    result, code = checked(lambda n: at_most(math.sqrt(n) ** 2, n))
    assert (result.verdict, code) == ("inconclusive", 4)
    assert "rechecked exactly" in result.reason


UNIT_FLOATS = {"x": st.floats(0, 1, exclude_min=True)}
SINGULAR = {"rows": st.lists(st.tuples(*[st.integers(-999, 999)] * 2), min_size=3, max_size=3)}


def test_a_gross_violation_in_floats_refutes_and_says_so():
    result = checked(lambda x: at_most(math.exp(x), 1 + x + 0.7 * x * x), UNIT_FLOATS)[0]
    assert result.verdict == "refuted"
    assert "floating point" in result.method
    assert "floating point" in result.witness.finding


@pytest.mark.parametrize(
    ("body", "given"),
    [
        (lambda x: at_most(1, (math.exp(x) - 1) / x), UNIT_FLOATS),
        (lambda x: at_most(1.4, 1 + (1 - math.cos(x)) / x / x), UNIT_FLOATS),
        (lambda x: at_most((x - math.sin(x)) / x / x / x, 1 / 6), UNIT_FLOATS),
        (lambda rows: at_most(0, np.linalg.det(np.dot(rows, np.transpose(rows)))), SINGULAR),
        (lambda n: at_most(n, 1e18 + n - 1e18), NUMBERS),
    ],
)
def test_lost_digits_never_refute_a_true_claim(body, given):
    assert checked(body, given)[0].verdict in ("held", "inconclusive")


def test_a_proof_is_tried_unasked_and_says_what_it_covers():
    given = {"x": st.fractions(0, "1/2"), "n": st.integers(min_value=1)}
    result = checked(lambda x, n: at_most(x * x, n * x), given)[0]
    assert result.proof.covers == "every real x from 0 to 1/2, every integer n >= 1"
    assert (result.verdict, result.proof.steps[0].method) == ("proved", "z3")


@pytest.mark.parametrize(
    "body",
    [
        lambda n: at_most(2 * (n == 654_321), 1),
        lambda n: at_most(np.where(n - 654_321, 0, 2).item(), 1),
        lambda n: at_most(Counter([654_321, n])[654_321], 1),
        lambda n: at_most(sympy.gcd(n + 1, 654_323), 1),
        lambda n: at_most(f"{n}".count("654321"), 0),
        lambda n: equal((n - 654_321) / (n - 654_321), 1),
    ],
)
def test_an_unasked_proof_misses_no_branch_or_pole(body):
    assert checked(body, {"n": st.integers(0, 10**6)}, examples=20)[0].verdict != "proved"


def test_a_mapped_strategy_is_no_plain_range():
    given = {"n": st.integers(0, 10**6).map(lambda n: -1 if n == 654_321 else n)}
    assert checked(lambda n: at_most(0, n), given, examples=20)[0].verdict == "held"


def test_the_solvers_counterexample_becomes_the_witness():
    given = {"x": st.fractions("1/3", "5/2"), "n": st.integers(0, 10**9)}
    result = checked(lambda x, n: less_than(0, (997 * x - 500) ** 2 + (n - 123_456) ** 2), given)[0]
    assert result.witness.case == {"x": "500/997", "n": 123_456}


def test_a_violation_between_the_values_of_a_grid_is_told_and_refutes_nothing():
    grid = {"x": st.fractions(0, 1, max_denominator=10)}
    result = checked(lambda x: at_most(x, 10 * x * x), grid)[0]
    assert (result.verdict, "between the values" in result.reason) == ("held", True)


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
        return checked(lambda n: at_most(0, int(n)), proof=Proof("it", lambda: step, **options))[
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


def test_an_import_hook_is_not_taken_for_the_claims_code(monkeypatch):
    class Finder:
        def find_spec(self, name, path, target=None):
            name.startswith("nothing")

    monkeypatch.setattr("sys.meta_path", [Finder(), *sys.meta_path])
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    add = sympy.Add.flatten.__func__
    # What sympy does on first use, in a frame that counts as sympy's.
    source = "lambda cls, terms: (__import__('colorsys'), add(cls, terms))[1]"
    importing = eval(compile(source, sympy.__file__, "eval"), {"add": add})
    monkeypatch.setattr(sympy.Add, "flatten", classmethod(importing))
    assert checked(lambda n: at_most(n + 12345, 99999))[0].verdict == "proved"
    assert "colorsys" in sys.modules


@pytest.mark.parametrize(
    ("body", "given"),
    [
        (lambda n: equal(math.ceil(n / 100 * 100), n), {"n": st.integers(1, 99)}),
        (lambda k: equal(math.ceil(math.log(2**k, 2)), k), {"k": st.integers(1, 40)}),
        (
            lambda a, n: equal(math.floor(a * n) + math.ceil((1 - a) * n), n),
            {"a": st.just(0.99), "n": st.sampled_from([100, 500])},
        ),
        (
            lambda xs: at_most(max(xs), np.prod(xs)),
            {"xs": st.lists(st.integers(500, 1000), min_size=8, max_size=12)},
        ),
    ],
)
def test_rounding_or_overflow_behind_whole_numbers_refutes_only_code(body, given):
    result = checked(body, given)[0]
    assert (result.verdict, "Rounding or an overflow" in result.reason) == ("inconclusive", True)
    assert checked(body, given, guards=["mine.code"])[0].verdict == "refuted"


def test_floats_behind_whole_numbers_still_refute_where_rounding_is_not_the_cause():
    result = checked(lambda n: at_most(math.ceil(math.sqrt(n)), 20))[0]
    assert result.witness.case == {"n": 401}


def test_a_domain_that_holds_only_by_rounding_is_not_proved():
    domain = Domain("n from 60 to 70", lambda: [{"n": n} for n in range(60, 71)])
    assert checked(lambda n: at_most(math.ceil(1 + 2**-n), 1), domain)[0].verdict == "held"
    assert checked(lambda n: at_most(math.ceil(1 + 2**-n), 2), domain)[0].verdict == "proved"
    with pytest.raises(pqverify.InputError, match="must be a function"):
        Domain("a list", [{"n": 1}])


def test_a_remainder_that_sympy_simplifies_wrongly_proves_nothing():
    def body(n):
        rest = (n % 100_003 // 100_002 * 2) % 3
        return equal(2 * rest % 5, 2 * rest * rest % 5)

    assert (body(100_002).observed, body(100_002).bound) == (4, 3)
    assert checked(body, {"n": st.integers(1, 10**6)}, examples=20)[0].verdict == "held"


K = sympy.Symbol("k", integer=True, nonnegative=True)


def two_bounds(n, c=0):
    return [at_most(c, n * n + 1), at_most(2 * n, n * n + 1)]


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        (lambda: two_bounds(K), "proved"),
        (lambda: two_bounds(K - 3), "proved"),
        (lambda: two_bounds(2 * K) + two_bounds(2 * K + 1), "proved"),
        (lambda: two_bounds(2 * K), "held"),
        (lambda: two_bounds(K + 1), "held"),
        (lambda: two_bounds(K, c=Fraction(1, 2)), "held"),
        (lambda: two_bounds(K)[0], "held"),
    ],
)
def test_a_proof_must_run_the_whole_claim_on_all_of_its_cases(steps, verdict):
    given = {"n": st.integers(0, 1000).map(int)}  # A mapped strategy gets no proof unasked.
    result = checked(two_bounds, given, proof=Proof("every n", steps), examples=30)[0]
    assert result.verdict == verdict
    assert result.proof is None or result.proof.direct


def test_a_proof_whose_steps_are_not_the_claim_says_so():
    proof = Proof("every n", lambda: at_most(0, K))
    made = claim("c", statement="s", given=NUMBERS, proof=proof)(lambda n: at_most(0, int(n)))
    assert "but not the argument from them to the claim" in str(pqverify.check(made))


@pytest.mark.parametrize("failed", [0.02, None, "no", [0, 2], iter([False]), math.nan])
def test_a_trial_takes_only_truth_values(failed):
    with pytest.raises(pqverify.InputError, match="must be true or false"):
        trial(failed, 0.05)
    assert trial([True, 0, 1.0, sympy.false], 0.05).scores == (1, 0, 1, 0)


@pytest.mark.parametrize("condition", [iter([False]), [False], (at_most(1, 0),), lambda: False])
def test_a_premise_that_python_always_takes_as_true_is_refused(condition):
    with pytest.raises(pqverify.InputError, match="one condition"):
        premise(condition)


@pytest.mark.parametrize(
    "body",
    [
        lambda n, coverage=0.95: less_than(20 * math.ceil((1 - coverage) * n), n + 20),
        lambda n: equal(math.floor((1 - 0.9) * n), n // 10),
        lambda n: less_than(math.floor(math.sqrt((10**8 + n) ** 2 - 1)), 10**8 + n),
    ],
)
def test_a_rounded_default_literal_or_long_integer_refutes_no_true_claim(body):
    assert checked(body, {"n": st.integers(1, 100)})[0].verdict == "inconclusive"


@pytest.mark.parametrize(("log", "base"), [("log2", 2), ("log10", 10)])
def test_an_exact_logarithm_is_not_taken_for_rounding(log, base):
    def body(n):
        return less_than(n, base ** math.ceil(getattr(math, log)(n)))

    result = checked(body, {"n": st.integers(2, 99)})
    assert result[0].witness.case == {"n": base}


def test_a_domain_whose_premise_rounds_is_not_proved():
    def body(k, n):
        premise(k >= 0.07 * n)
        return less_than(7 * n, 100 * k)

    domain = Domain("k up to 9", lambda: [{"k": k, "n": 100} for k in range(10)])
    assert checked(body, domain)[0].verdict == "held"


@pytest.mark.parametrize("numbers", [st.integers(0, 9), st.floats(0, 1)])
def test_a_claim_that_sorts_its_argument_is_judged_on_the_case_as_drawn(numbers):
    def first_is_least(xs):
        first = xs[0]
        xs.sort()
        return at_most(first, xs[0])

    xs = checked(first_is_least, {"xs": st.lists(numbers, min_size=2)})[0].witness.case["xs"]
    assert xs[0] > min(xs)


def test_a_strategy_that_draws_inside_the_claim_is_no_pass():
    result = checked(lambda data: at_most(data.draw(st.integers(0, 100)), 90), {"data": st.data()})
    assert "must be drawn whole" in result[0].reason


def test_an_identity_whose_sides_both_underflow_is_no_pass():
    result = checked(lambda x: equal(math.exp(-2 * x), math.exp(-x)), {"x": st.floats(800, 900)})
    assert result[0].verdict == "inconclusive"


def test_guarded_code_is_not_excused_by_fractions():
    def body(xs):
        return at_most(0, sum(x * x for x in xs) / len(xs) - (sum(xs) / len(xs)) ** 2)

    given = {"xs": st.lists(st.floats(1e9, 1e9 + 1), min_size=2, max_size=5)}
    assert checked(body, given)[0].verdict == "held"
    assert "loses its digits" in checked(body, given, guards=["variance"])[0].reason


def test_a_gross_violation_by_random_floats_refutes():
    result = checked(lambda n, rng: at_most(rng.normal(size=n + 1).max(), -9.5), examples=20)
    assert result[0].verdict == "refuted"


def test_the_mutants_of_a_combined_claim_are_counted_once():
    part = claim("part", statement="s", given=NUMBERS, mutants=[Mutant("less", most=9)])(
        lambda n, most=1000: at_most(n, most)
    )
    whole = pqverify.combined("whole", source="", statement="s", parts=["part"])
    assert "Mutants refuted: 1 of 1." in str(pqverify.check(part, whole, mutants=True))


def test_a_product_that_overflows_proves_nothing():
    domain = Domain("n from 64 to 70", lambda: [{"n": n} for n in range(64, 71)])
    assert checked(lambda n: at_most(np.prod([2] * n), n), domain)[0].verdict == "held"


@functools.cache
def seven_percent(n):
    return math.ceil(0.07 * n)


def test_rounding_in_a_cached_helper_refutes_nothing_and_leaves_its_cache_alone():
    result = checked(lambda n: less_than(100 * seven_percent(n), 7 * n + 100), {"n": st.just(100)})
    assert (result[0].verdict, seven_percent(100)) == ("inconclusive", 8)
