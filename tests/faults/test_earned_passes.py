"""An audit or a replay exits 0 only when its runs give no reason to doubt the promise."""

import os
import resource
import signal
import sys
import time

import numpy as np
import pytest
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pqverify
from pqverify import ConceptClass, InputError
from pqverify.scenarios.classes import THRESHOLDS
from tests.estimator_kit import Selective
from tests.learner_kit import PROMISE, abstainer, careful, careless


def half_fixed(X, y, X_test, rng, p=0.075, seconds=0):
    time.sleep(seconds)
    return (careless if rng.random() < p else careful)(X, y, X_test, rng)


def flips(X, y, X_test, rng, p=0.1, seconds=0):
    time.sleep(seconds)
    hypothesis, selector = careful(X, y, X_test, rng)
    return (lambda Z: -hypothesis(Z)) if rng.random() < p else hypothesis, selector


@pytest.fixture(scope="module")
def case():
    return pqverify.audit(careless, **PROMISE)


@pytest.mark.parametrize("options", [{}, {"params": {"p": 0.3}, "budget": 20}])
def test_a_half_fix_is_not_called_fixed(case, options):
    result = pqverify.replay(case, half_fixed, **options)
    assert result.exit_code in (1, 4)
    assert "FIXED" not in str(result)


def test_fixed_is_said_only_when_the_rate_is_shown_to_be_within_the_promise(case):
    assert "FIXED" in str(fixed := pqverify.replay(case, careful))
    assert (fixed.exit_code, fixed.worst.upper_bound < 0.05) == (0, True)
    assert pqverify.replay(case, careful, budget=20).exit_code == 4
    unshown = pqverify.replay(case, careful, delta=1e-6)
    assert (unshown.exit_code, "FIXED" in str(unshown)) == (0, False)


def test_a_rare_crash_is_replayed_with_its_own_seed():
    def seldom_raises(X, y, X_test, rng):
        return careful(X, y, X_test, rng) if rng.random() > 0.002 else 1 / 0

    broken = pqverify.audit(seldom_raises, **PROMISE)
    assert [pqverify.replay(broken, seldom_raises, seed=s).exit_code for s in range(3)] == [3] * 3


@pytest.mark.parametrize("seed", range(3))
def test_a_learner_that_fails_at_twice_delta_never_passes(seed):
    assert pqverify.audit(flips, **PROMISE, seed=seed, shrink_budget=0).exit_code == 1


def test_a_budget_that_ends_too_soon_says_which_would_settle_it():
    result = pqverify.audit(careless, **PROMISE, budget=8)
    assert (result.exit_code, "would settle it" in result.inconclusive) == (4, True)


def test_time_that_runs_out_within_a_tenth_of_the_budget_is_no_pass():
    result = pqverify.audit(flips, params={"p": 0, "seconds": 0.1}, **PROMISE, time_limit=4)
    assert result.exit_code == 4


def test_a_clause_that_was_left_out_is_listed_with_the_coverage(tmp_path):
    result = pqverify.audit(abstainer, **PROMISE, clause="accuracy", budget=50)
    text = pqverify.report(result, out=tmp_path, formats=["markdown"]).files[0].read_text()
    unchecked = text.partition("What was not checked")[2].partition("## Audits")[0]
    assert "The rejection clause" in unchecked
    assert "coverage fell to 0%" in unchecked


class Fallback(Selective):
    """Marks its abstentions with a label of their own, as scikit-fallback does."""

    fallback_mode, fallback_label_, select = "return", 9, property()

    def predict(self, X):
        return np.where(self.pair_[1](X), self.pair_[0](X), 9)


@pytest.mark.parametrize(
    "estimator",
    [
        Fallback(),
        make_pipeline(make_pipeline(Selective())),
        GridSearchCV(Selective(), {"selects_everything": [False]}, cv=2, scoring=lambda *_: 0),
    ],
)
def test_abstentions_are_read_however_the_estimator_is_wrapped(audit_here, estimator):
    assert audit_here(estimator, budget=60).verdict == "no-violation-found"


def test_an_estimator_without_a_selector_is_said_to_answer_everything():
    class Plain(Selective):
        select = property()

    assert "taken to answer every row" in str(pqverify.audit(Plain(), **PROMISE))


def test_a_death_that_does_not_recur_is_not_blamed_on_the_learner(tmp_path):
    def killed_once(*inputs):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return careful(*inputs)

    assert pqverify.audit(killed_once, **PROMISE, budget=50).exit_code == 0


@pytest.mark.parametrize("part", ["positive", "edge", "allows", "simpler", "wording"])
def test_an_error_in_a_concept_class_is_one_message(part):
    def positive(X, t):
        return X[:, 0] >= t if part != "positive" or len(X) == 2 else 1 / 0

    parts = {part: lambda *arguments, **keywords: 1 / 0} | {"positive": positive}
    rays = ConceptClass("rays", draw=lambda points, rng: {"t": points[0, 0].item()}, **parts)
    with pytest.raises(InputError, match="of rays raised ZeroDivisionError"):
        pqverify.audit(careless, **PROMISE | {"concepts": rays, "dim": 1})


def test_running_out_of_file_descriptors_is_one_message():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 12, hard))  # noqa: PTH208
    try:
        with pytest.raises(InputError, match="Too many open files"):
            pqverify.audit(careful, **PROMISE, jobs=40)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_system_without_fcntl_gets_one_message(monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    with pytest.raises(InputError, match="Linux or macOS"):
        pqverify.audit(careful, **PROMISE)


def test_numpy_error_settings_change_no_verdict():
    with np.errstate(all="raise"):
        assert pqverify.audit(flips, params={"p": 0.04}, **PROMISE, budget=600).exit_code == 0


def test_noise_is_tried_under_a_marginal(audit_here):
    options = {"contract": "agnostic-pq", "marginal": "gaussian", "train_size": 1000}
    assert "train_noise" in audit_here(careful, **options, shrink_budget=0).counterexample


def test_a_learner_that_always_fails_does_not_pass_at_a_high_delta():
    def constant(X, y, X_test, rng):
        return lambda Z: np.ones(len(Z))

    options = PROMISE | {"contract": "tds", "train_size": 20, "delta": 0.9, "budget": 200}
    assert pqverify.audit(constant, **options).exit_code in (1, 4)


def test_a_clause_that_noise_makes_unbreakable_is_named_or_refused():
    options = PROMISE | {"contract": "agnostic-pq", "noise": "random", "factor": 2, "budget": 20}
    # The limit is 0.1 + 2 x 2 x rate, and no error is over 1 - rate. They meet at a rate of 0.18.
    for rate, is_named in ((0.17, False), (0.18, True)):
        result = pqverify.audit(abstainer, **options, noise_rate=rate, shrink_budget=0)
        assert ("No learner can break the accuracy" in " ".join(result.unchecked)) == is_named
    with pytest.raises(InputError, match="No learner can break"):
        pqverify.audit(abstainer, **options, noise_rate=0.18, clause="accuracy")


def test_a_contract_that_ignores_its_subject_says_so():
    def ignoring(subject, rng):
        return pqverify.trial(False, 0.1)

    def nested(subject, rng):
        return pqverify.trial(any(subject(x) < 0 for x in (1, 2)), 0.1)

    for body in (ignoring, nested):
        result = pqverify.audit(abs, contract=pqverify.claim("c", statement="s")(body), budget=30)
        assert ("never uses `subject`" in str(result)) == (body is ignoring)


def test_always_rejecting_shifted_scenarios_shows_nothing():
    shifted = st.just(pqverify.make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1], [1, 9]))
    options = PROMISE | {"contract": "tds", "scenarios": shifted, "budget": 40}
    rejecter = lambda X, y, X_test, rng: None  # noqa: E731
    assert pqverify.audit(rejecter, **options, clause="completeness").exit_code == 4
    assert "it rejected in every run" in str(pqverify.audit(rejecter, **options))


@pytest.mark.parametrize("end", [np.inf, {1: 0.0}])
def test_a_concept_that_cannot_be_saved_is_refused_at_once(end):
    def positive(X, end):
        return X[:, 0] < (end[1] if isinstance(end, dict) else end)

    concepts = ConceptClass("rays", positive, lambda points, rng: {"end": end})
    with pytest.raises(InputError, match="would not survive being saved"):
        pqverify.audit(careful, **PROMISE | {"concepts": concepts, "dim": 1, "budget": 20})
