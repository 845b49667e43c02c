import dataclasses
import json
import math
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from scipy import stats
from sklearn.dummy import DummyClassifier

import pqverify
from benchmarks.measure import khintchine, least_positive, measured
from pqverify import InputError, at_most, claim, trial
from pqverify.commands.files import read_results
from pqverify.measuring.results import CurvePoint, MeasureResult, Need
from pqverify.reporting.document import Section
from pqverify.reporting.latex import as_latex
from pqverify.scenarios.classes import THRESHOLDS
from tests.learner_kit import everything, signs

RELEASED = Path(__file__).parents[1] / "released/format-1"
PAC = {"contract": "pac", "concepts": "thresholds"}


@claim("rate", statement="It fails at most delta of the time.", given={"n": st.integers(0, 9)})
def rate(subject, n, rng, train_size, delta):
    return trial(rng.random() < subject(train_size) * (n + 1) / 10, delta)


def test_a_bound_is_near_wilks_limit_and_never_past_it():
    need = measured(
        least_positive, "train_size", PAC | {"epsilon": 0.3, "delta": 0.05, "budget": 1500}
    )
    truth = math.ceil(math.log(0.05) / math.log(0.7))
    assert truth / 2 <= need.bound < truth
    assert need.bound < need.estimate <= 2 * truth
    assert need.calls <= 1500


def test_more_rows_are_not_assumed_to_help():
    def relapsing(size):
        return float(size < 10 or 25 < size < 50)

    assert measured(
        relapsing, "train_size", {"contract": rate, "delta": 0.05, "budget": 2500}
    ).bound in (48, 49)


def test_delta_is_bounded_from_below_by_the_worst_case():
    need = measured(lambda size: 0.4, "delta", {"contract": rate, "train_size": 1, "budget": 2000})
    assert 0.2 < need.bound < 0.4
    assert need.counterexample["arguments"]["n"] >= 5


def test_a_learner_is_measured_on_a_grid_beside_the_theory_and_it_resumes(tmp_path):
    def soon(size):
        return float(size < 10)

    options = {"contract": rate, "budget": 400, "find": "train_size", "state": tmp_path / "state"}
    options |= {"grid": {"delta": [0.01, 0.04]}, "theory": lambda delta: delta**-0.5}
    result = pqverify.measure(soon, **options, json=tmp_path / "m.json")
    assert [(each.bound, each.theory) for each in result.measurements] == [(9, 10), (9, 5)]
    assert result.exponents["the theory"] == pytest.approx(-0.5)
    assert read_results(tmp_path / "m.json") == [result]
    assert pqverify.replay(result, soon, contract=rate).exit_code == 1
    assert pqverify.measure(soon, **options) == result


def test_a_learner_that_always_fails_gets_no_estimate():
    need = measured(lambda size: 1.0, "delta", {"contract": rate, "train_size": 1, "budget": 1000})
    assert need.estimate is None
    assert need.bound > 0.5


def test_fixed_scenarios_get_clopper_and_pearsons_bound():
    def right(X, y, rng):
        return lambda Z: signs(everything(Z) & (Z[:, 0] >= 1))

    fixed = st.just(pqverify.make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1]))
    options = PAC | {"epsilon": 0.1, "train_size": 5, "scenarios": fixed, "budget": 600}
    need = measured(right, "delta", options)
    assert (need.bound, need.upper_bound) == (None, pytest.approx(stats.beta.ppf(0.95, 1, 600)))
    need = measured(least_positive, "delta", options | {"train_size": 2})
    assert 0.15 < need.bound < 1 / 4 < need.upper_bound < 0.35


def test_an_audit_of_a_fixed_scenario_bounds_it_by_nearly_all_of_its_runs(audit_here):
    fixed = st.just(pqverify.make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1]))
    worst = audit_here(least_positive, contract="pac", scenarios=fixed).worst
    assert worst.runs > 350
    assert stats.beta.ppf(0.95, 1, worst.runs) < worst.upper_bound < 0.015


def test_the_best_constant_has_a_tight_case_and_a_closed_form():
    best = pqverify.measure(khintchine, find="c").measurements[0]
    assert 0 < best.bound - 1 / math.sqrt(2) < 0.005
    assert best.closed_form == "sqrt(2)/2"
    first, second = json.loads(best.scenario[0].removeprefix("a = "))
    assert Fraction(9, 10) < Fraction(first, second) < Fraction(10, 9)


def test_a_learner_that_takes_delta_is_not_certified_at_one_value_of_it():
    def always_within(X, y, rng, delta):
        sign = -1 if rng.random() < 0.9 * delta else 1
        return lambda Z: sign * signs(Z[:, 0] >= 1)

    fixed = st.just(pqverify.make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1]))
    options = PAC | {"epsilon": 0.1, "train_size": 5, "scenarios": fixed, "budget": 600}
    need = measured(always_within, "delta", options)
    assert (need.bound, need.upper_bound) == (None, None)


def test_sizes_that_a_learner_refuses_are_no_passes():
    def wrong_from_30(X, y, rng):
        if len(X) < 30:
            raise ValueError("too few")
        return lambda Z: np.full((2, len(Z)), 1e9 if len(X) < 100 else [[-np.inf], [np.inf]])

    options = {"contract": "prediction-interval", "epsilon": 0.1, "refusal": "ValueError"}
    need = measured(wrong_from_30, "train_size", options | {"budget": 1200})
    assert 30 <= need.bound < 100 <= need.estimate


def test_a_grid_may_be_an_array_and_a_theory_gets_the_dimension(tmp_path):
    options = PAC | {"find": "train_size", "delta": 0.3, "budget": 100}
    options |= {"theory": lambda dim, epsilon: dim if epsilon > 0.4 else math.inf}
    grid = {"epsilon": np.array([0.3, 0.5])}
    pqverify.measure(least_positive, grid=grid, json=tmp_path / "m.json", **options)
    (saved,) = read_results(tmp_path / "m.json")
    assert [each.theory for each in saved.measurements] == [None, 1]


def test_a_far_constant_is_found_and_its_witness_replays():
    @claim("cube", statement="n^3 <= c n.", given={"n": st.integers(1, 100)})
    def cube(n, c=1):
        return at_most(n**3, c * n)

    result = pqverify.measure(cube, find="c")
    assert 9950 < result.measurements[0].bound < 100**2 <= result.measurements[0].estimate < 10_050
    assert pqverify.replay(result, cube).exit_code == 1


@pytest.mark.parametrize(
    ("stated", "truth"), [(1, Fraction(-3, 4)), (Fraction(1, 10**9), Fraction(1, 10**12))]
)
def test_a_constant_of_another_sign_or_a_tiny_one_is_found(stated, truth):
    @claim("least", statement="At most c.", given={"n": st.integers(1, 9)})
    def least(n, c=stated):
        return at_most(truth - (n - 1) * abs(truth), c)

    best = pqverify.measure(least, find="c").measurements[0]
    assert best.estimate == pytest.approx(float(truth), rel=0.005, abs=0)


def test_a_closed_form_does_not_replace_a_tighter_value_that_stands():
    @claim("sum", statement="The sum of 1/k^2 is at most c.", given={"n": st.integers(1, 50)})
    def partial_sum(n, c=3):
        return at_most(sum(Fraction(1, k * k) for k in range(1, n + 1)), c)

    truth = math.fsum(k**-2 for k in range(1, 51))
    best = pqverify.measure(partial_sum, find="c").measurements[0]
    assert best.bound < truth < best.estimate < 1.002 * truth


def test_signs_and_greek_capitals_are_typeset():
    text = as_latex(Section(["Δ ≤ ε ± ∞"], []))["report.tex"]
    assert r"$\Delta$ $\le$ $\epsilon$ $\pm$ $\infty$" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"find": "rows"}, "the choices are train_size"),
        ({"find": "epsilon"}, "`epsilon` is being varied"),
        ({"find": "train_size", "grid": {"dim": [1], "margin": [1]}}, "one option"),
        ({"find": "train_size", "grid": {"margin": 1}}, "and its values"),
        ({"find": "train_size", "grid": {"marginal": ["uniform"]}}, "must be numbers"),
        ({"find": "train_size", "grid": {"margin": [0.1, -1]}}, "margin"),
        ({"find": "test_size", "train_size": 9}, "draws no test rows"),
        ({"find": "train_size", "time_limit": 9}, "only cap is `budget`"),
        ({"find": "train_size", "theory": lambda: 1 / 0}, "your theory raised"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        pqverify.measure(least_positive, **PAC, epsilon=0.1, delta=0.05, **options)


HOSTILE = (
    r"=a_b & 100% #1 \input{/etc/passwd} $\input{x}$ {~^ <é> [λ] 漢 $x^2 \le \frac{1}{4}$ $}{$"
)


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    curve = (CurvePoint(4, "violated", 9, 0.5, 0.05), CurvePoint(30, "passed", 99, 0.01, 0.05))
    need = Need(learner=HOSTILE, bound=4, estimate=30, scenario=(HOSTILE, "  [x]"), curve=curve)
    learners = MeasureResult(
        seed=0, settings={}, find="rows", promise=HOSTILE, measurements=(need,)
    )
    constant = dataclasses.replace(learners, settings={"claim": "c"})
    results = (learners, constant, *read_results(RELEASED / "check.json"))
    for _ in range(2):  # The second time, it must know each file for its own.
        pqverify.report(*results, out=folder, formats=["latex"])
    return folder


def test_a_paper_gets_tables_figures_and_their_data(paper):
    assert r"\input" not in (paper / "report.tex").read_text()
    assert r"$x^2 \le \frac{1}{4}$" in (paper / "report.tex").read_text()
    assert r"\begin{tabular}" in (paper / "tables/measure-1.tex").read_text()
    assert (paper / "figures/measure-1.pdf").read_bytes().startswith(b"%PDF")
    assert f"1,'{HOSTILE},4.0,0.5" in (paper / "figures/measure-1.csv").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_it_compiles_in_a_plain_article(paper):
    body = r"\input{tables/measure-1}\includegraphics{figures/measure-1}"
    head = r"\documentclass{article}\usepackage{graphicx}\begin{document}"
    (paper / "mine.tex").write_text(head + body + r"\end{document}")
    for name in ("report", "mine"):
        command = [
            "pdflatex",
            "-no-shell-escape",
            "-halt-on-error",
            "-interaction=nonstopmode",
            name,
        ]
        done = subprocess.run(command, cwd=paper, capture_output=True)
        assert done.returncode == 0, done.stdout[-2000:]


def test_one_worker_serves_every_value(kit, callers):
    promise = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.3, "delta": 0.2}
    result = pqverify.measure("mine.py:slow", find="train_size", **promise, budget=300)
    assert len(result.measurements[0].curve) > 1
    assert len(set(callers())) == 1


@pytest.mark.parametrize(("find", "truth"), [("train_size", 8), ("epsilon", 2 / 21)])
def test_a_contract_for_libraries_is_measured_too(find, truth):
    """A new label lies outside the range of m earlier ones with probability up to 2 / (m + 1)."""

    def whole_range(X, y, rng):
        return lambda Z: (np.full(len(Z), y.min()), np.full(len(Z), y.max()))

    given = {"contract": "prediction-interval", "train_size": 20, "epsilon": 0.24, "budget": 2500}
    need = measured(whole_range, find, {name: given[name] for name in given.keys() - {find}})
    assert truth / 2 <= need.bound < truth


def test_the_epsilon_of_a_model_on_a_table_is_measured(tmp_path):
    x = np.random.default_rng(0).random(4000)
    pd.DataFrame({"x": x, "y": x > 0.8}).to_csv(file := tmp_path / "t.csv", index=False)
    model = DummyClassifier().fit(pd.DataFrame({"x": x}), x > 0.8)
    options = {"contract": "pac", "data": file, "label": "y", "delta": 0.05, "budget": 3000}
    need = measured(model, "epsilon", options)
    assert 0.1 < need.bound < 0.2
    assert need.settings["data"] == "t.csv"
