import contextlib
import ctypes
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import pqverify
from tests.learner_kit import careful, careless, everything, signs

PROMISE = {
    "contract": "pq",
    "concepts": "thresholds",
    "epsilon": 0.1,
    "delta": 0.05,
    "train_size": 100,
}


def returning(hypothesis, selector=everything):
    return lambda X, y, X_test, rng: (hypothesis, selector)


def late_querier(X, y, query, rng):
    def finish(X_test):
        with contextlib.suppress(Exception):
            query(X_test)
        return careful(X, y, X_test, rng)

    return finish


@pytest.mark.parametrize(
    ("kind", "learner", "contract"),
    [
        ("exception", lambda *inputs: 1 / 0, "pq"),
        ("exit", lambda *inputs: sys.exit(0), "pq"),
        ("memory", lambda *inputs: np.empty(2**58), "pq"),
        ("result", lambda *inputs: None, "pq"),
        ("result", careful, "tds"),
        ("shape", returning(lambda Z: np.ones((len(Z), 1))), "pq"),
        ("nan", returning(lambda Z: np.full(len(Z), np.nan)), "pq"),
        ("labels", returning(lambda Z: np.zeros(len(Z))), "pq"),
        ("labels", returning(lambda Z: np.ones(len(Z)), lambda Z: -np.ones(len(Z))), "pq"),
        ("late-query", late_querier, "pq-queries"),
        ("late-query", lambda X, y, query, rng: (query, everything), "rpu"),
        ("bad-query", lambda X, y, query, rng: query(X * np.nan), "rpu"),
        ("batch-dependence", returning(lambda Z: signs(Z[:, 0] >= Z[:, 0].mean())), "pq"),
        ("batch-dependence", returning(lambda Z: signs(Z[:, 0] > np.median(Z))), "pq"),
    ],
)
def test_each_breach_is_named_and_is_no_evidence(audit_here, kind, learner, contract):
    found = audit_here(learner, contract=contract)
    assert (found.verdict, [each.kind for each in found.misbehaviour]) == ("broken", [kind])


def test_a_crash_comes_with_its_own_traceback_and_the_smallest_input(audit_here):
    def needs_a_positive(X, y, X_test, rng):
        X[y > 0].min()
        return careful(X, y, X_test, rng)

    (fault,) = audit_here(needs_a_positive).misbehaviour
    assert fault.input["labels"] == [-1]
    assert "needs_a_positive" in fault.traceback
    assert "guard.py" not in fault.traceback


def test_a_violation_outranks_a_crash(audit_here):
    found = audit_here(
        lambda X, y, X_test, rng: careless(X, y, X_test, rng) if rng.random() < 0.5 else 1 / 0
    )
    assert (found.verdict, found.misbehaviour[0].kind) == ("violated", "exception")


def test_a_crash_that_only_shrinking_meets_is_reported_too(audit_here):
    def needs_variety(X, y, X_test, rng):
        if len(np.unique(X)) == len(np.unique(X_test)) == 1 and X[0] != X_test[0]:
            raise ValueError("one point")
        return careless(X, y, X_test, rng)

    found = audit_here(needs_variety)
    assert (found.verdict, found.misbehaviour[0].message) == ("violated", "ValueError: one point")


@pytest.mark.parametrize(
    ("kind", "disaster"),
    [
        ("timeout", lambda: sum(range(10**15))),
        ("crash", lambda: ctypes.string_at(0)),
        ("crash", lambda: os._exit(0)),
    ],
)
def test_a_lost_process_costs_one_run(kind, disaster, monkeypatch):
    monkeypatch.setattr("pqverify.workers.processes._WARM_UP_SECONDS", 3)

    def fragile(X, y, X_test, rng):
        if (y < 0).all():
            disaster()
        return careful(X, y, X_test, rng)

    result = pqverify.audit(fragile, **PROMISE, budget=30, timeout=1, shrink_budget=0)
    assert (result.exit_code, result.misbehaviour[0].kind) == (3, kind)
    assert result.learner_calls.search + result.learner_calls.confirm == 30
    assert (
        "fragile" in result.misbehaviour[0].traceback
        or "exit status 0" in result.misbehaviour[0].message
    )


def test_bad_manners_are_no_fault(capfd):
    def rude(X, y, X_test, rng, *, epsilon, nap):
        assert epsilon == 0.1
        print("noise")
        time.sleep(0 if hasattr(np, "warmed_up") else nap)
        np.warmed_up = True
        hypothesis, selector = careful(X, y, X_test, rng)
        X[:], y[:], X_test[:] = 0, 1, 0

        def clobbering(Z):
            answers, Z[:] = hypothesis(Z), np.nan
            return answers.tolist()

        return clobbering, selector

    result = pqverify.audit(rude, params={"nap": 2}, **PROMISE, budget=100, timeout=1)
    assert (result.exit_code, capfd.readouterr().out) == (0, "")


def test_the_global_generator_is_fresh_and_repeatable(audit_here):
    def draws():
        seen = []

        def learner(*inputs):
            seen.append(np.random.rand())
            return careful(*inputs)

        audit_here(learner, budget=40)
        return seen

    assert draws() == draws()
    assert len(set(draws())) == 40


def test_nothing_that_a_learner_starts_outlives_the_audit(tmp_path):
    def spawner(*inputs):
        if not (tmp_path / "pids").exists():
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid}")
        return careful(*inputs)

    pqverify.audit(spawner, **PROMISE, budget=10)
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        with contextlib.suppress(psutil.NoSuchProcess):
            time.sleep(0.2)
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_running_out_of_time_too_soon_is_inconclusive():
    result = pqverify.audit(lambda *inputs: time.sleep(60), **PROMISE, time_limit=1)
    assert (result.exit_code, result.ending) == (4, "time")
