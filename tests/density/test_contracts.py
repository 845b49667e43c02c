"""For each contract, the auditor catches faulty estimators and accuses no correct one."""

import json

import numpy as np
import pytest
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import pqverify
from benchmarks.density import CORRECT, FAULTY, audit_settings
from pqverify import InputError, density
from pqverify.cli.app import run
from pqverify.contracts.catalogue import audit_evidence, guarantee_for
from pqverify.contracts.estimators.cases import NAMED_FAMILIES
from pqverify.engine.runner import audit_in_process

SINGLETONS = density.make_family(np.eye(5, 4, -1), [[1, 3, 3, 3]])


def evidence(estimator, contract, **changes):
    return audit_evidence(estimator, **audit_settings(contract) | changes)


def entries(table):
    pairs = [(each, contract) for contract, estimators in table.items() for each in estimators]
    ids = [f"{contract}-{each.__name__}" for each, contract in pairs]
    return pytest.mark.parametrize(("estimator", "contract"), pairs, ids=ids)


@entries(FAULTY)
def test_faulty_estimators_are_caught(estimator, contract):
    assert evidence(estimator, contract, shrink_budget=0).witness


@entries(CORRECT)
def test_correct_estimators_are_not_accused(estimator, contract):
    found = evidence(estimator, contract, budget=120)
    assert (found.witness, found.doubt) == (None, None)


@pytest.mark.parametrize("name", NAMED_FAMILIES)
def test_each_named_family_tells_ten_samples_from_enough(name):
    settings = {"family": name, "epsilon": 0.1, "budget": 60, "shrink_budget": 0}
    estimator, contract = density.empirical_density, "density-estimator"
    assert evidence(estimator, contract, train_size=10, **settings).witness
    assert not evidence(estimator, contract, train_size=1000, **settings).witness


@pytest.mark.parametrize(("excess", "caught"), [(0, False), (1e-6, True)])
def test_a_loss_of_exactly_epsilon_is_no_failure(excess, caught):
    def shifted(family, xs, ys, rng):
        target = density.risk_minimiser(family, xs, ys, rng, epsilon=0.1, delta=0.1)
        return density.true_errors(family.hypotheses, target, [1, 3, 3, 3]) + 0.1 + excess

    found = evidence(shifted, "uniform-estimator", family=SINGLETONS, epsilon=0.1, budget=100)
    assert bool(found.witness) is caught


@pytest.mark.parametrize(("flipped", "caught"), [(0.09, False), (0.5, True)])
def test_a_hypothesis_that_tosses_coins_is_judged_by_its_expected_error(flipped, caught):
    def learner(X, y, rng):
        return lambda rows: np.where(rng.random(len(rows)) < flipped, -y[0], y[0])

    constants = density.make_family([[0, 0], [1, 1]], [[1, 1]])
    found = evidence(learner, "pac", family=constants, epsilon=0.1, delta=0.05, budget=300)
    assert bool(found.witness) is caught


@pytest.mark.parametrize(("rate", "caught"), [(0.29, False), (1.0, True)])
def test_with_no_witness_a_pair_may_be_off_three_delta_of_the_time(rate, caught):
    def estimator(family, xs, rng):
        return density.distances(family.hypotheses, [1, 3, 3, 3]) + (rng.random() < rate)

    found = evidence(estimator, "weak-estimator", family=SINGLETONS, delta=0.1, budget=1000)
    assert bool(found.witness) is caught


@pytest.mark.parametrize(
    ("changes", "message"), [({"delta": 0.4}, "1/3"), ({"clause": "accuracy"}, "witness")]
)
def test_a_test_that_needs_a_witness_is_refused_and_is_no_fault(changes, message):
    def estimator(family, xs, rng):
        return density.distances(family.hypotheses, [1, 3, 3, 3])

    with pytest.raises(InputError, match=message):
        evidence(estimator, "weak-estimator", family=SINGLETONS, **changes)


@pytest.mark.parametrize(
    ("contract", "answer", "message"),
    [
        ("density-estimator", np.ones(4), "sum to 1"),
        ("density-estimator", np.full(4, np.nan), "finite"),
        ("density-estimator", None, "shape"),
        ("intermediate-estimator", np.zeros((5, 5)), "expected (distances, declared)"),
        ("intermediate-estimator", (np.zeros((5, 5)), [0, 1]), "one bool per hypothesis"),
        ("intermediate-estimator", (np.zeros((5, 5)), None), "one bool per hypothesis"),
        ("weak-estimator", (np.zeros((5, 5)), lambda truth: 1 / 0), "ZeroDivisionError"),
        ("uniform-estimator", "errors", "array of numbers"),
        ("pac", -np.ones(4), "only 0 and 1"),
    ],
)
def test_a_malformed_answer_is_a_fault_and_no_violation(contract, answer, message):
    found = evidence(lambda family, *_: answer, contract, family=SINGLETONS)
    assert found.witness is None
    assert message in found.doubt


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": np.eye(2)}, "expected a Family"),
        ({"family": st.just(3)}, "expected a Family"),
        ({"family": st.nothing()}, "gave no value"),
        ({"family": "noisy-cub"}, "the nearest is 'noisy-cube'"),
        ({"concepts": "thresholds"}, "`concepts` has no meaning"),
        ({"factor": 2.0}, "`factor` has no meaning"),
        ({"clause": "membership"}, "unknown clause"),
        ({"train_size": None}, "needs `train_size`"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        evidence(density.empirical_density, "density-estimator", **changes)


@pytest.mark.parametrize("clause", ["accuracy", "membership"])
def test_one_clause_can_be_audited_alone(clause):
    def estimator(family, xs, rng):
        return density.empirical_distance(family.hypotheses, xs), np.arange(family.size) != 3

    found = evidence(
        estimator, "intermediate-estimator", family=SINGLETONS, clause=clause, budget=300
    )
    assert (found.witness and found.witness.case["focus"]) == {"membership": [3]}.get(clause)


def ignores_the_sample(family, xs, rng):
    return np.full(len(family.points), 1 / len(family.points))


def test_a_drawn_family_shrinks_to_two_hypotheses_on_two_points():
    case = evidence(ignores_the_sample, "density-estimator", shrink_budget=600).witness.case
    assert np.shape(case["family"]["hypotheses"]) == (2, 2)


def test_a_counterexample_stays_within_the_users_strategy():
    def skewed(points):
        return density.make_family(density.thresholds(points), [[9 * points] + [1] * (points - 1)])

    drawn = st.integers(3, 30).map(skewed)
    case = evidence(ignores_the_sample, "density-estimator", family=drawn).witness.case
    assert density.make_family(**case["family"]) == skewed(3)
    assert case["weights"] == [27, 1, 1]


@pytest.mark.parametrize(
    "damage",
    [{"corners": [0, 1], "shares": [1, 1]}, {"target": 9}, {"weights": [1, 0]}, {"focus": [0]}],
)
def test_a_saved_case_must_belong_to_the_family(damage):
    family = density.make_family([[0, 0], [0, 1]], [[1, 3], [3, 1]])
    options = audit_settings("uniform-estimator") | {"family": family}
    found = guarantee_for(density.empirical_uniform, **options)
    saved = found.saved(case := next(found.cases(0)))
    assert found.restored(saved) == case
    with pytest.raises(InputError, match="cannot be used"):
        found.loaded(saved | damage)


def test_a_scikit_learn_classifier_sees_the_familys_coordinates():
    family = density.make_family(density.intervals(8), points=np.arange(8.0) ** 2 - 9)
    settings = {"family": family, "budget": 150, "shrink_budget": 0}
    assert evidence(DecisionTreeClassifier(max_depth=1), "pac", **settings).witness
    assert not evidence(DecisionTreeClassifier(), "pac", **settings).witness


def test_any_number_of_workers_gives_one_result():
    settings = audit_settings("intermediate-estimator") | {"shrink_budget": 80}
    faulty = FAULTY["intermediate-estimator"][0]
    one = audit_in_process(guarantee_for(faulty, **settings))
    two = pqverify.audit(faulty, jobs=2, **settings)
    assert one.verdict == "violated"
    assert (one.counterexample, one.finding) == (two.counterexample, two.finding)


def test_the_command_line_audits_saves_and_replays(tmp_path, monkeypatch, capsys):
    def exit_code(line):
        return run(line.split())

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "from pqverify import density\n"
        "coins = density.make_family([[0, 0], [0, 1]], [[0.5, 0.5], [0.1, 0.9]], hull=True)\n"
        "def fair(family, xs, rng): return [0.5, 0.5]\n"
    )
    promise = "--contract density-estimator --epsilon 0.1 --delta 0.1 --train-size 500"
    assert exit_code(f"audit mine.py:fair --family mine.py:coins {promise} --json found.json") == 1
    assert "VIOLATED" in capsys.readouterr().out
    tails, heads = json.loads((tmp_path / "found.json").read_text())["counterexample"]["weights"]
    assert 0.6 < heads / (heads + tails) <= 0.9
    assert exit_code("replay found.json mine.py:fair --family mine.py:coins") == 1
    fixed = "pqverify.density:empirical_density"
    assert exit_code(f"replay found.json {fixed} --family mine.py:coins") == 0
    assert exit_code("report found.json --out report --formats markdown") == 0
    assert "mine.py:fair" in (tmp_path / "report" / "report.md").read_text()


def test_answers_that_vary_with_the_batch_by_rounding_are_no_evidence():
    def rounding(X, y, rng):
        """Always -1, but in a batch of one a whole number gets +1, which any nudge undoes."""
        return lambda Z: np.where((len(Z) == 1) & (Z[:, 0] % 1 == 0), 1, -1)

    family = density.make_family([[1, 1, 1, 1]], [[1, 1, 1, 1]], points=[1, 2, 3, 4])
    promise = {"epsilon": 0.1, "delta": 0.05, "train_size": 5, "budget": 40}
    result = audit_in_process(guarantee_for(rounding, contract="pac", family=family, **promise))
    assert result.verdict == "no-violation-found"
