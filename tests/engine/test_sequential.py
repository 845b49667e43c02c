import numpy as np
import pytest
from scipy.stats import beta, binom

from pqverify.engine.sequential import Tally, runs_to_refute, suspect_level


def chance_of_ever_refuting(rate, claimed, alpha, horizon):
    """Exact, by carrying the binomial law of the paths that have not yet been stopped."""
    alive, stopped = np.array([1.0]), 0.0
    for runs in range(1, horizon + 1):
        alive = np.convolve(alive, [1 - rate, rate])
        for failures in np.flatnonzero(alive)[::-1]:
            if not Tally(runs, int(failures)).refutes(claimed, alpha):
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
    assert np.exp(-Tally(runs, failures).log_wealth(0.05)) >= binom.sf(failures - 1, runs, 0.05)


@pytest.mark.parametrize(("runs", "failures"), [(24, 24), (100, 0), (100, 17), (3000, 150)])
def test_bounds_lie_just_outside_clopper_pearson(runs, failures):
    tally = Tally(runs, failures)
    low = beta.ppf(0.01, failures, runs - failures + 1) if failures else 0
    high = beta.ppf(0.99, failures + 1, runs - failures) if failures < runs else 1
    assert low - 0.08 < tally.lower_bound(0.01) <= low
    assert high <= tally.upper_bound(0.01) < high + 0.08


def test_the_fewest_runs_that_refute():
    # 0.05^4 is over 1e-6, so no valid test could do it in four.
    assert runs_to_refute(0.05, 1e-6) in (5, 6)


def test_all_suspects_together_spend_half_of_alpha():
    assert 0.0999 < sum(suspect_level(0.2, k) for k in range(1, 5000)) <= 0.1
