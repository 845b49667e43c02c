import numpy as np
import pytest
from scipy import stats

from pqverify.learners.selective.calibration import (
    calibrate,
    calibrate_error,
    held_out_count,
    rows_needed,
)


@pytest.mark.parametrize(("count", "rate"), [(29, 0.1), (119, 0.1), (1000, 0.02), (40, 0.5)])
def test_the_bound_is_clopper_pearson_and_spends_all_that_it_can(count, rate):
    scores = np.arange(count, dtype=float)
    found = calibrate(scores, rate, 0.95, min_threshold=-1)
    above = int((scores > found.threshold).sum())
    bound, next_bound = (
        stats.binomtest(each, count, alternative="less").proportion_ci(0.95).high
        for each in (above, above + 1)
    )
    assert found.bound == pytest.approx(bound)
    assert bound <= rate < next_bound


@pytest.mark.parametrize("harmless", [-1, 0.9, 0.93, 0.97])
@pytest.mark.parametrize("steps", [10**9, 40])
def test_the_bound_fails_no_more_often_than_stated(harmless, steps):
    # Scores are uniform on a grid, so the mass above a threshold is known. A coarse one has ties.
    rng, trials, misses = np.random.default_rng(0), 1500, 0
    for _ in range(trials):
        found = calibrate(rng.integers(1, steps + 1, 150) / steps, 0.1, 0.9, harmless)
        misses += 1 - np.floor(found.threshold * steps + 1e-6) / steps > found.bound
    assert stats.binomtest(misses, trials, 0.1, alternative="greater").pvalue > 1e-3


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.3, 0.99])
def test_rows_needed_is_the_least_that_gives_the_bound(rate):
    def bounded(rows):
        held_out = held_out_count(rows, rate, 0.95)
        return held_out and calibrate(np.ones(held_out), rate, 0.95, 0).bound <= rate

    needed = rows_needed(rate, 0.95)
    assert not bounded(needed - 1)
    assert all(map(bounded, [needed, needed + 1, 7 * needed, 10**6]))


def worst_error(wrong, abstained, ratio_bound):
    """The test mass goes to mistakes first, then to abstentions, and the rest to right answers."""
    mistakes = min(1, ratio_bound * wrong)
    right = max(0, 1 - mistakes - ratio_bound * abstained)
    return mistakes and mistakes / (mistakes + right)


@pytest.mark.parametrize("ratio_bound", [1, 2])
@pytest.mark.parametrize(("power", "scale"), [(0, 1.02), (8, 12)])
def test_the_error_passes_its_target_no_more_often_than_promised(ratio_bound, power, scale):
    """Scores are uniform, and a row is wrong with a chance that grows as a power of its score."""
    rng, height, failures, coverages = np.random.default_rng(0), scale * 0.08 / ratio_bound, 0, []
    for _ in range(200):
        scores = rng.random(3000)
        wrong = rng.random(3000) < height * scores**power
        kept = np.clip(calibrate_error(scores, wrong, 0.08, ratio_bound, 0.9).threshold, 0, 1)
        mistakes = height * kept ** (power + 1) / (power + 1)
        failures += worst_error(mistakes, 1 - kept, ratio_bound) > 0.08
        coverages.append(kept)
    assert failures <= 20
    assert not power or np.mean(coverages) > 0.75
