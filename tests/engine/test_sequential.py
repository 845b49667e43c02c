from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import beta, binom

from pqverify.engine.candidates import Candidate, Ranking
from pqverify.engine.outcomes import Bound
from pqverify.engine.sequential import Tally, candidate_share, trials_to_confirm


def counted(runs, failures, allowed=0.05):
    return Tally(allowed, [(1.0, failures), (0.0, runs - failures)])


def chance_of_ever_refuting(rate, claimed, alpha, horizon):
    """Exact, by carrying the binomial law of the paths that have not yet been stopped."""
    alive, stopped = np.array([1.0]), 0.0
    for runs in range(1, horizon + 1):
        alive = np.convolve(alive, [1 - rate, rate])
        for failures in np.flatnonzero(alive)[::-1]:
            if not counted(runs, int(failures), claimed).refutes(alpha):
                break
            stopped, alive[failures] = stopped + alive[failures], 0
    return stopped


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.5])
@pytest.mark.parametrize("alpha", [0.2, 1e-3])
def test_peeking_after_every_run_keeps_the_level_and_spends_much_of_it(rate, alpha):
    assert alpha / 5 < chance_of_ever_refuting(rate, rate, alpha, 600) <= alpha


def test_a_rate_of_three_times_the_claim_is_refuted():
    assert chance_of_ever_refuting(0.15, 0.05, 1e-6, 800) > 0.999


@pytest.mark.parametrize(("runs", "failures"), [(1, 1), (6, 6), (40, 0), (40, 9), (2000, 131)])
def test_wealth_never_claims_more_than_the_binomial_tail(runs, failures):
    assert np.exp(-counted(runs, failures).log_wealth) >= binom.sf(failures - 1, runs, 0.05)


@pytest.mark.parametrize(("runs", "failures"), [(24, 24), (100, 0), (100, 17), (3000, 150)])
def test_bounds_lie_just_outside_clopper_pearson(runs, failures):
    tally = counted(runs, failures)
    low = beta.ppf(0.01, failures, runs - failures + 1) if failures else 0
    high = beta.ppf(0.99, failures + 1, runs - failures) if failures < runs else 1
    assert low - 0.08 < tally.lower_bound(0.01) <= low
    assert high <= tally.upper_bound(0.01) < high + 0.08


def test_the_fewest_runs_that_refute():
    # 0.05^4 is over 1e-6, so no valid test could do it in four.
    assert trials_to_confirm(1, 0.05, 1e-6) in (5, 6)


def test_all_candidates_together_spend_half_of_alpha():
    assert 0.0999 < sum(0.2 * candidate_share(k) for k in range(1, 5000)) <= 0.1


def trials_until_refuted(draw, allowed, level, most):
    tally = Tally(allowed)
    while tally.trials < most and not tally.refutes(level):
        tally.add([(draw(), 1)])
    return tally.trials if tally.refutes(level) else None


@pytest.mark.parametrize("shape", [0.05, 1, 20])
def test_a_mean_exactly_at_its_bound_is_seldom_refuted(shape):
    rng = np.random.default_rng(0)
    ends = [
        trials_until_refuted(lambda: rng.beta(shape, 4 * shape), 0.2, 0.2, 150) for _ in range(150)
    ]
    assert sum(map(bool, ends)) <= 30


def test_scores_that_vary_little_are_refuted_far_sooner_than_hoeffding_allows():
    rng = np.random.default_rng(0)
    hoeffding = np.log(1e6) / (2 * 0.015**2)
    assert trials_until_refuted(lambda: rng.normal(0.115, 0.01), 0.1, 1e-6, 9999) < hoeffding / 100


def test_a_candidate_just_at_its_limit_does_not_keep_the_calls_from_a_worse_one():
    guarantee, ranking = SimpleNamespace(allowance=0), Ranking()
    for name, failures, trials in (("at the limit", 7100, 69_400), ("over it", 36, 200)):
        candidate = Candidate(name, Bound(0.1), guarantee)
        candidate.trials_a_run = 200
        candidate.seen.add([(1.0, failures), (0.0, trials - failures)])
        ranking.update(candidate)
    assert ranking.best(1e-9, calls_left=300).candidate.case == "over it"
