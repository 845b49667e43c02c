"""Promises under a marginal, with noise, a tolerance, or another kind of loss."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.stats import norm

import pqverify
from pqverify import InputError, make_scenario, strategies
from pqverify.contracts.catalogue import guarantee_for
from pqverify.reporting.pictures.counterexamples import counterexample_picture
from pqverify.scenarios.classes import THRESHOLDS
from pqverify.scenarios.noise import Noise
from pqverify.scenarios.sampling import Rows
from pqverify.scenarios.transforms import Moved, Scaled
from tests.learner_kit import careful, careless, everything, signs

PROMISE = {"concepts": "thresholds", "epsilon": 0.1, "delta": 0.05, "train_size": 100}
GAUSSIAN = {"marginal": "gaussian"}
PASSED = "no-violation-found"


def under_gaussian(**fields):
    plain = make_scenario(np.empty((0, 1)), THRESHOLDS(t=0.0), [], marginal_weight=1)
    return dataclasses.replace(plain, **fields)


def only(scenario):
    """Equal scenarios that the auditor cannot tell to be equal, so that each may be a candidate."""
    return st.integers().map(lambda _: scenario)


def cut_at(t):
    return lambda Z: signs(Z[:, 0] >= t)


def refuses_atoms(X, y, X_test, rng):
    return None if len(np.unique(X_test)) < len(X_test) else careless(X, y, X_test, rng)[0]


def counting(limit):
    def learner(X, y, X_test, rng):
        hypothesis, selector = careful(X, y, X_test, rng)
        return hypothesis if (~selector(X_test)).mean() <= limit else None

    return learner


def test_a_continuous_counterexample_is_told_saved_replayed_and_drawn(audit_here, tmp_path):
    found = audit_here(refuses_atoms, contract="tds", **GAUSSIAN)
    case = json.loads(json.dumps(found.counterexample))
    assert (case["points"], found.finding.scenario[1]) == ([], "Train: the Gaussian")
    assert found.finding.scenario[2].startswith("Test: the Gaussian, ")
    assert len(json.dumps(case["transform"])) < 140
    guarantee = guarantee_for(refuses_atoms, contract="tds", **PROMISE, **GAUSSIAN)
    assert guarantee.saved(guarantee.loaded(case)) == case
    assert pqverify.replay(found, refuses_atoms).verdict == "violated"
    (figure,) = counterexample_picture("case", found)
    assert "a wrong answer" in figure.svg


def test_continuous_shifts_are_tried_with_no_marginal_stated(audit_here):
    def forgetful(X, y, X_test, rng):
        """Careful only if a row repeats, as one soon does on any finite scenario."""
        rows = np.vstack([X, X_test])
        return (careful if len(np.unique(rows)) < len(rows) else careless)(X, y, X_test, rng)

    found = audit_here(forgetful, train_size=1000, budget=2000, shrink_budget=0)
    assert found.counterexample["marginal"] in ("gaussian", "uniform")


# The test rows are N(0, 0.25), and those over 0.5 have their labels flipped one time in five.
# Training labels under -1.5 are all flipped. Cutting at t < 0 adds P[t <= x < 0] to the error.
SHIFT_WITH_NOISE = under_gaussian(
    transform=Scaled((1.0,), 0.0, 0.5),
    train_noise=Noise(1.0, w=(1.0,), high=-1.5),
    test_noise=Noise(0.2, w=(1.0,), low=0.5),
)
TRAIN_FLIPS, TEST_FLIPS = norm.cdf(-1.5), 0.2 * norm.sf(1)
AT_THE_LIMIT = 0.5 * norm.ppf(0.5 - 0.1 - TRAIN_FLIPS)


def accusations(audit_here, rate, audits):
    """Of a learner that fails at this rate, and otherwise has an error of exactly its limit."""

    def learner(X, y, X_test, rng):
        return cut_at(-9 if rng.random() < rate else AT_THE_LIMIT)

    options = {"contract": "agnostic-tds", "alpha": 0.2, "delta": 0.2, "train_size": 5, **GAUSSIAN}
    options |= {"budget": 15, "shrink_budget": 0, "scenarios": only(SHIFT_WITH_NOISE)}
    verdicts = [audit_here(learner, seed=seed, **options).verdict for seed in range(audits)]
    return verdicts.count("violated")


def test_the_level_holds_for_a_continuous_shift_with_noise(audit_here):
    assert accusations(audit_here, 0.2, 20) <= 0.2 * 20
    assert accusations(audit_here, 0.9, 3) == 3


def test_a_lambda_that_is_a_little_low_would_break_the_level(audit_here, monkeypatch):
    monkeypatch.setattr(Rows, "joint_error", lambda rows, level: TRAIN_FLIPS + TEST_FLIPS - 0.02)
    assert accusations(audit_here, 0.2, 4) > 0.2 * 4


def test_the_bound_on_lambda_is_above_it_and_close():
    setting = guarantee_for(careful, contract="agnostic-pq", **PROMISE, **GAUSSIAN).setting
    rows = Rows(SHIFT_WITH_NOISE, setting, np.random.default_rng(0))
    excess = [rows.joint_error(1e-3) - TRAIN_FLIPS - TEST_FLIPS for _ in range(20)]
    assert 0 < min(excess) < max(excess) < 0.02


@pytest.mark.parametrize("marginal", [{}, GAUSSIAN])
@pytest.mark.parametrize("noise", ["random", "massart"])
def test_every_scenario_keeps_the_stated_noise(noise, marginal):
    stated = {"noise": noise, "noise_rate": 0.15, **marginal}
    guarantee = guarantee_for(careful, contract="agnostic-pq", **PROMISE, **stated)
    plans = [each for each, _ in zip(guarantee.cases(0), range(24), strict=False)]
    saved = [guarantee.saved(each) for each in plans if each.shift == "equal"]
    noises = [each.get(side) for each in saved for side in ("train_noise", "test_noise")]
    if noise == "random":
        assert noises == [{"rate": 0.15}] * len(noises)
    else:
        assert 0 < max(each["rate"] for each in noises if each) <= 0.15
    for each in saved:
        assert each["labels"] == [1 if x >= each["concept"]["t"] else -1 for (x,) in each["points"]]


def test_a_learner_for_random_noise_is_broken_only_by_other_noise(audit_here):
    def debiased(X, y, X_test, rng):
        return cut_at(norm.ppf(np.clip(((y < 0).mean() - 0.3) / 0.4, 0.001, 0.999)))

    options = {"contract": "agnostic-tds", "train_size": 4000, "test_size": 1, "factor": 0.5}
    options |= {"noise_rate": 0.3, "budget": 40, "shrink_budget": 0, **GAUSSIAN}
    clean = dataclasses.replace(under_gaussian(), concept=THRESHOLDS(t=-0.6))
    assert audit_here(debiased, noise="random", scenarios=only(clean), **options).verdict == PASSED
    assert audit_here(debiased, noise="massart", scenarios=only(clean), **options).clause


@pytest.mark.parametrize("marginal", [{}, GAUSSIAN])
def test_a_tolerance_must_be_accepted(audit_here, marginal):
    options = {"contract": "tds", "train_size": 2000, "clause": "completeness", **marginal}
    options |= {"budget": 100, "shrink_budget": 0}
    assert audit_here(counting(0.04), tolerance=0.01, **options).verdict == PASSED
    assert audit_here(counting(0.04), tolerance=0.06, **options).clause == "completeness"


@pytest.mark.parametrize(("weights", "clause"), [([6, 4], "completeness"), ([601, 399], None)])
def test_the_total_variation_is_exact(audit_here, weights, clause):
    scenario = make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1], weights)
    options = {"contract": "tds", "tolerance": 0.1, "scenarios": st.just(scenario), "budget": 20}
    assert audit_here(lambda *inputs: None, **options).clause == clause


def test_a_transductive_loss_is_measured_on_the_test_rows(audit_here):
    def memorising(X, y, X_test, rng):
        hypothesis, selector = careful(X, y, X_test, rng)
        seen = X_test[:, 0].copy()
        return hypothesis, lambda Z: selector(Z) | ~np.isin(Z[:, 0], seen)

    options = {"budget": 100, "shrink_budget": 0, **GAUSSIAN}
    assert audit_here(memorising, **options).clause == "accuracy"
    assert audit_here(memorising, transductive=True, **options).verdict == PASSED
    assert audit_here(careless, transductive=True, **options).clause == "accuracy"


@pytest.mark.parametrize(("epsilon", "verdict"), [(0.1, PASSED), (0.05, "violated")])
def test_an_expected_loss_is_tested_against_epsilon(audit_here, epsilon, verdict):
    """The gap between the classes of 19 rows has an expected mass of just under 2/20."""
    options = {"expected": True, "delta": None, "clause": "rejection", "shrink_budget": 0}
    found = audit_here(careful, epsilon=epsilon, train_size=19, **options, **GAUSSIAN)
    assert found.verdict == verdict
    assert (found.finding or found.worst).mean == pytest.approx(0.1, abs=0.04)


def test_an_expected_error_has_the_allowance_for_noise(audit_here):
    options = {"contract": "agnostic-tds", "expected": True, "delta": None, **GAUSSIAN}
    options |= {"noise": "random", "noise_rate": 0.1, "scenarios": only(under_gaussian())}
    assert audit_here(lambda *inputs: cut_at(0.5), **options, budget=100).verdict == PASSED
    assert audit_here(lambda *inputs: cut_at(2), **options).finding.limit == pytest.approx(0.3)


def test_a_marginal_is_conditioned_on_the_margin(audit_here):
    gaps = []

    def midpoint(X, y, X_test, rng):
        low, high = X[y < 0].max(initial=-9), X[y > 0].min(initial=9)
        gaps.append(high - low)
        return cut_at((low + high) / 2), everything

    options = {"marginal": "uniform", "train_size": 2000, "budget": 60, "shrink_budget": 0}
    assert audit_here(midpoint, margin=0.02, **options).verdict == PASSED
    assert min(gaps) >= 0.04
    assert audit_here(midpoint, **options).clause == "accuracy"


def test_a_class_with_a_size_reaches_a_worker_and_a_report(cli, kit):
    flags = "--contract pq --concepts intersections --concept-size 3 --dim 1 --marginal gaussian"
    flags += " --epsilon 0.01 --expected --clause rejection --train-size 5 --shrink-budget 90"
    audit = cli("audit", "mine.py:abstainer", *flags.split(), "--json", "found.json")
    assert audit.returncode == 1
    assert "intersections of 3 halfspaces" in audit.stdout
    assert "E[P_train[not selected]] > 0.01" in audit.stdout
    assert cli("report", "found.json", "--out", "report").returncode == 0


def test_the_public_strategy_can_be_audited_on(audit_here):
    squeezes = strategies.marginal_scenarios("thresholds", shift="squeeze")
    found = audit_here(careless, scenarios=squeezes, **GAUSSIAN)
    assert found.counterexample["transform"]["kind"] == "scaled"
    with pytest.raises(InputError, match="states another"):
        audit_here(careless, scenarios=squeezes, marginal="uniform")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "random", "noise_rate": 0.1}, "`noise` is for the agnostic"),
        ({"contract": "agnostic-pq", "noise": "random"}, "needs a `noise_rate`"),
        ({"contract": "agnostic-pq", "noise": "massart", "noise_rate": 0.5}, "under 0.5"),
        ({"contract": "agnostic-pq", "noise_rate": 0.1}, "is for random or massart"),
        ({"contract": "agnostic-pq", "noise": "masart"}, "the nearest is 'massart'"),
        ({"tolerance": 0.1}, "may reject"),
        ({"contract": "pac", "transductive": True}, "needs a test sample"),
        ({"expected": True}, "has no `delta`"),
        ({"expected": True, "delta": None}, "accuracy or rejection"),
        ({"concept_size": 3}, "not for thresholds"),
        ({"marginal": "uniform", "margin": 5}, "meets the assumptions"),
    ],
)
def test_what_cannot_be_honoured_is_refused(audit_here, options, message):
    with pytest.raises(InputError, match=message):
        audit_here(careful, **options)


@pytest.mark.parametrize(
    "damage",
    [
        {"transform": {"kind": "scaled", "w": [0], "at": 0, "factor": 1}},
        {"transform": {"kind": "moved", "w": [1, 1], "by": 1}},
        {"transform": {"kind": "moved", "w": [1], "by": 1, "share": 2}},
        {"transform": {"kind": "eval"}},
        {"train_noise": {"rate": 0.3}},
        {"marginal": "uniform"},
    ],
)
def test_a_saved_case_outside_the_promise_is_refused(damage):
    stated = {"contract": "agnostic-pq", "noise": "massart", "noise_rate": 0.2, **GAUSSIAN}
    guarantee = guarantee_for(careful, **PROMISE, **stated)
    saved = guarantee.saved(under_gaussian(transform=Moved((1.0,), 1.0)))
    assert guarantee.loaded(saved).transform.by == 1
    with pytest.raises(InputError):
        guarantee.loaded(saved | damage)
