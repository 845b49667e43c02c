"""A claim that takes `subject` gets all that a built-in contract has."""

import inspect
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.optimiser import Optimiser

import pqverify
from pqverify import InputError, at_most, average, claim, trial
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.strategies import finite_distributions
from tests.learner_kit import PROMISE, careful

CONTRACTS = """
from hypothesis import strategies as st
from pqverify import average, claim, trial

@claim("rate", statement="Rarely.", given={"p": st.fractions(0, 1), "x": st.floats(0, 1)})
def rate(subject, p, x, rng, delta, cut_off=0.5):
    return trial(subject(p) > cut_off and rng.random() < 0.5, delta)

@claim("lemma", statement="Rarely.", given={"p": st.fractions(0, 1)})
def lemma(p, rng):
    return trial(rng.random(10) < p, 0.5)

def same(p): return p
def zero(p): return 0
"""


@claim("mean", statement="The mean is at most 3.", given={"n": st.integers(0, 100)})
def mean(subject, n, rng):
    return average(subject(n) + rng.uniform(-1, 1), at_most=3, within=(-5, 15))


def audited(subject, contract, **options):
    return audit_in_process(guarantee_for(subject, contract=contract, **options))


@pytest.fixture
def contracts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.py").write_text(CONTRACTS)


def test_its_flags_are_saved_replayed_and_reported(contracts, cli, spawn):
    audit = ["audit", "c.py:same", "--contract", "c.py:rate", "--delta", 0.05, "--cut-off", 0.9]
    outputs = ["--json", "r.json", "--regression-test", "test_r.py", "--state", "state"]
    found = cli(*audit, *outputs)
    assert (found.returncode, "cut_off = 0.9" in found.stdout) == (1, True)
    assert found.stdout == cli(*audit, *outputs, "--jobs", 2).stdout
    replay = found.stdout.split("Try a fix with: pqverify")[1].split()
    assert cli(*replay).returncode == 1
    assert "FIXED" in cli(*replay, "--cut-off", 1).stdout
    assert cli("report", "r.json").returncode == 0
    assert "1 failed" in spawn("pytest", "test_r.py").communicate()[0]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("audit c.py:same --contract c.py:rate", "needs --delta"),
        ("audit c.py:same --contract c.py:rate --delta 2", "--delta must lie"),
        ("audit c.py:same --contract c.py:rate --delta .1 --cutoff 1", "nearest is 'cut_off'"),
        ("audit c.py:same --contract c.py:lemma", "takes no `subject`"),
        ("audit c.py:same --contract conformal", "the choices are tds, "),
    ],
)
def test_a_wrong_flag_is_named_as_a_flag(contracts, cli, command, cause):
    assert cause in cli(*command.split()).stderr


def test_a_python_caller_is_told_of_keywords():
    with pytest.raises(InputError, match="needs `train_size`"):
        pqverify.audit(careful, **PROMISE | {"train_size": None})
    assert {"epsilon", "min_slice"} <= inspect.signature(pqverify.audit).parameters.keys()


def test_the_witness_of_a_random_claim_replays(contracts, cli):
    assert cli("check", "c.py", "--json", "r.json").returncode == 1
    assert cli("replay", "r.json", "c.py:lemma").returncode == 1
    Path("c.py").write_text(CONTRACTS.replace("< p, 0.5", "< p / 4, 0.5"))
    assert "FIXED" in cli("replay", "r.json", "c.py:lemma").stdout


def test_the_witness_of_an_audited_theorem_replays():
    @claim("theorem", statement="It is right with 5 rows.")
    def theorem(seed, alpha):
        return guarantee_for(careful, **PROMISE | {"train_size": 5}, seed=seed, alpha=alpha)

    assert pqverify.replay(pqverify.check(theorem), theorem).clause == "rejection"


def test_a_mean_is_climbed_to_bounded_and_shrunk():
    found = audited(lambda n: n / 25, mean)
    n = found.counterexample["arguments"]["n"]
    assert 3 < found.finding.lower_bound < n / 25
    passed = audited(lambda n: n / 50, mean)
    assert (passed.exit_code, 2 < passed.worst.upper_bound < 3) == (0, True)


def test_a_mean_at_exactly_its_bound_is_seldom_accused():
    options = {"alpha": 0.2, "budget": 150, "shrink_budget": 0}
    verdicts = [audited(lambda n: 3, mean, seed=seed, **options).verdict for seed in range(40)]
    assert verdicts.count("violated") <= 8


def test_a_loss_outside_its_range_is_no_evidence():
    assert "not within" in audited(lambda n: 99, mean).misbehaviour[0].message


def test_comparisons_must_hold_in_every_run():
    @claim("root", statement="It is a root.", given={"n": st.integers(0, 999)})
    def root(subject, n):
        return at_most(subject(n) ** 2, n)

    assert audited(lambda n: int(n**0.5), root, budget=200).exit_code == 0
    assert audited(lambda n: n // 2, root).counterexample == {"arguments": {"n": 6}}


def test_a_limit_that_the_budget_cannot_test_is_no_pass():
    rare = claim("rare", statement="")(lambda subject, rng: trial(rng.random() < 1e-4, 1e-9))
    assert audited(len, rare).exit_code == 4


@settings(max_examples=2)
@given(st.integers(0, 9))
def test_an_audit_works_inside_given(seed):
    assert pqverify.audit(careful, **PROMISE, seed=seed, budget=50).exit_code == 0


def test_audits_in_threads_give_their_own_results_and_patch_nothing():
    def tried(seed):
        return pqverify.audit(careful, **PROMISE, seed=seed % 2, budget=200).tried

    before = Optimiser.run
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(tried, range(4))) == [tried(0), tried(1)] * 2
    assert Optimiser.run is before


def test_a_subject_answers_for_its_floats():
    @pqverify.claim("unit", statement="At most 1.", given={"n": st.integers(5, 50)})
    def unit(subject, n, rng):
        return pqverify.at_most(subject(rng.random(n)), 1)

    assert pqverify.audit(np.sum, contract=unit, budget=50).exit_code == 1
    assert pqverify.audit(np.mean, contract=unit, budget=50).exit_code == 0


def test_one_failure_breaks_a_promise_that_allows_none_and_is_replayed():
    @pqverify.claim("never", statement="Never negative.", given={"n": st.integers(3, 60)})
    def never(subject, n, rng):
        return pqverify.at_least(subject(int(rng.integers(1000))), 0)

    def seldom(number):
        return -1 if number < 10 else 1

    for seed in range(3):
        result = pqverify.audit(seldom, contract=never, seed=seed, budget=1500, shrink_budget=20)
        again = pqverify.replay(result, seldom, contract=never, budget=5)
        assert (result.exit_code, again.exit_code) == (1, 1)


def test_a_replay_does_not_count_runs_that_a_premise_sets_aside():
    @pqverify.claim("fifth", statement="Given the premise.", given={"n": st.integers(1, 3)})
    def fifth(subject, n, rng):
        pqverify.premise(rng.random() < 0.2)
        return pqverify.trial(rng.random() < subject(), 0.1)

    saved = {"settings": {}, "counterexample": {"arguments": {"n": 1}}}
    for rate, code in ((0.4, 1), (0, 0)):
        assert pqverify.replay(saved, lambda r=rate: r, contract=fifth).exit_code == code
    with pytest.raises(pqverify.InputError, match="cannot be used"):
        pqverify.replay({"counterexample": {"arguments": {"m": 1}}}, float, contract=fifth)


def test_rounding_alone_is_no_doubt_about_a_subject():
    @pqverify.claim("mean", statement="It is the mean.", given={"n": st.integers(3, 60)})
    def mean(subject, n, rng):
        return pqverify.equal(subject(values := rng.normal(size=n)), math.fsum(values) / n)

    assert pqverify.audit(np.mean, contract=mean, budget=100).exit_code == 0


def test_samples_of_random_sizes_do_not_count_as_tilted():
    @pqverify.claim("tail", statement="Rare.", given={"source": finite_distributions()})
    def tail(subject, source, rng):
        sample = source.sample(int(rng.integers(30, 90)), rng)
        return pqverify.trial(subject(sample) > 2, 1e-6)

    assert pqverify.audit(np.mean, contract=tail, budget=300).exit_code == 4
