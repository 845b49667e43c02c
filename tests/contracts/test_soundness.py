"""The auditor must keep its level, whatever the learner does."""

import numpy as np
import pytest
from hypothesis import strategies as st

from pqverify import make_scenario
from pqverify.engine.losses import exceeds
from pqverify.engine.search import Search
from pqverify.scenarios.classes import THRESHOLDS
from tests.learner_kit import abstainer, careful, everything, signs

AUDITS, ALPHA, DELTA = 30, 0.2, 0.02
TWO_POINTS = make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1])
# Equal scenarios that the auditor cannot tell to be equal, so that each may become a suspect.
COPIES = st.integers().map(lambda _: TWO_POINTS)


def failing_at_delta(crash_rate):
    def learner(X, y, X_test, rng):
        luck = rng.random()
        if luck > 1 - crash_rate:
            raise RuntimeError("crashed")
        return (abstainer if luck < DELTA else careful)(X, y, X_test, rng)

    return learner


def accusations(audit_here, learner, scenarios=COPIES):
    settings = {
        "alpha": ALPHA,
        "delta": DELTA,
        "budget": 300,
        "shrink_budget": 0,
        "scenarios": scenarios,
    }
    verdicts = [audit_here(learner, seed=seed, **settings).verdict for seed in range(AUDITS)]
    return verdicts.count("violated")


@pytest.mark.parametrize("crash_rate", [0, 0.5])
def test_a_learner_that_fails_at_exactly_delta_is_seldom_accused(audit_here, crash_rate):
    assert accusations(audit_here, failing_at_delta(crash_rate)) <= ALPHA * AUDITS


def test_the_level_holds_where_every_run_of_a_fixed_scenario_is_evidence(audit_here):
    assert accusations(audit_here, failing_at_delta(0), st.just(TWO_POINTS)) <= ALPHA * AUDITS


def test_reusing_search_runs_as_evidence_would_break_the_level(audit_here, monkeypatch):
    admit = Search.admit

    def admit_with_its_past(search, candidate):
        if candidate.level is None and candidate.clauses:
            candidate.evidence.add([(1.0, 1), *candidate.seen.counts.items()])
        search.confirmed = candidate if admit(search, candidate).confirmed else None
        return candidate

    monkeypatch.setattr(Search, "admit", admit_with_its_past)
    assert accusations(audit_here, failing_at_delta(0)) > ALPHA * AUDITS


@pytest.mark.parametrize(
    ("epsilon", "weights", "verdict"),
    [
        (0.1, [9, 1], "no-violation-found"),
        (0.3, [7, 3], "no-violation-found"),  # The float 0.3 is under three tenths.
        (0.1, [8999, 1001], "violated"),
    ],
)
def test_a_loss_of_exactly_epsilon_is_no_failure(audit_here, epsilon, weights, verdict):
    def always_negative(X, y, X_test, rng):
        return lambda Z: signs(~everything(Z)), everything

    only = st.just(make_scenario([[0], [1]], THRESHOLDS(t=1), weights))
    found = audit_here(always_negative, epsilon=epsilon, scenarios=only, budget=20, shrink_budget=0)
    assert found.verdict == verdict


@pytest.mark.parametrize("one_coin_a_call", [False, True])
@pytest.mark.parametrize(("rate", "verdict"), [(0.099, "no-violation-found"), (0.3, "violated")])
def test_a_coin_tossing_selector_is_judged_by_its_mean(audit_here, rate, verdict, one_coin_a_call):
    def tosser(X, y, X_test, rng):
        def selector(Z):
            return everything(Z) & (rng.random(1 if one_coin_a_call else len(Z)) >= rate)

        return careful(X, y, X_test, rng)[0], selector

    assert audit_here(tosser, scenarios=COPIES, budget=300, shrink_budget=0).verdict == verdict


def test_a_predictor_that_nearly_always_repeats_itself_is_not_taken_as_fixed(audit_here):
    def nearly_steady(X, y, X_test, rng):
        return lambda Z: signs(Z[:, 0] * (rng.random() < 0.02) > 0), everything

    only = st.just(make_scenario([[0], [1]], THRESHOLDS(t=1), [898, 102]))
    assert audit_here(nearly_steady, scenarios=only, budget=8).verdict == "no-violation-found"


@pytest.mark.parametrize("jackpot", [1.05, 2, 10])
def test_a_loss_at_its_limit_on_average_seldom_exceeds_it(jackpot):
    rng = np.random.default_rng(0)
    verdicts = [exceeds(lambda: jackpot * (rng.random() < 1 / jackpot), 1, 0.1) for _ in range(200)]
    assert 0 < sum(verdicts) <= 20


def test_rounding_that_varies_with_the_batch_is_not_batch_dependence(audit_here):
    def rounding(X, y, X_test, rng):
        hypothesis, selector = careful(X, y, X_test, rng)
        edge = X[y > 0].min(initial=np.inf)
        return hypothesis, lambda Z: selector(Z) & ((Z[:, 0] != edge) | (len(Z) % 2 == 0))

    assert audit_here(rounding, clause="accuracy").misbehaviour == ()
