"""Reference values, each by two routes, and the lazy samplers against their laws."""

import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import stats

from pqverify import InputError, LimitError, density
from pqverify.density.claims.cube import enumerated_successes, naming_the_noisiest

EIGHTH, QUARTER = Fraction(1, 8), Fraction(1, 4)


def assert_mean(draws, expected):
    draws = np.asarray(draws)
    if draws.dtype == bool:
        assert stats.binomtest(draws.sum(), len(draws), float(expected)).pvalue > 1e-6
    else:
        assert abs(draws.mean() - expected) <= 5 * stats.sem(draws)


def test_majority_failure():
    flips = itertools.product([0, 1], repeat=5)
    wrong = [each for each in flips if density.majority_label(each)]
    enumerated = sum(math.prod(EIGHTH if bit else 1 - EIGHTH for bit in each) for each in wrong)
    assert density.majority_failure(5, 0.125) == enumerated == Fraction(263, 16384)
    assert density.majority_failure(2, QUARTER) == 1 - Fraction(9, 16)


@pytest.mark.parametrize(
    ("dimension", "samples", "expected"),
    [(3, 2, Fraction(351, 512)), (4, 3, Fraction(108621, 131072)), (2, 2, Fraction(27, 32))],
)
def test_best_confident_success(dimension, samples, expected):
    assert density.exact_confident_success(dimension, samples, QUARTER) == expected
    enumerated = enumerated_successes(density.noisy_majority, dimension, samples, QUARTER)
    assert enumerated == (expected, expected)


def test_naming_the_noisiest_is_worse():
    assert enumerated_successes(naming_the_noisiest, 2, 2, QUARTER)[0] == Fraction(21, 32)


@pytest.mark.parametrize("dimension", [1, 2, 7, 60])
@pytest.mark.parametrize(("samples", "noise"), [(1, 0.25), (4, 0.4), (9, 0.125), (6, 0.001)])
def test_the_log_space_sum_matches_the_exact_one(dimension, samples, noise):
    exact = float(density.exact_confident_success(dimension, samples, noise))
    assert density.best_confident_success(dimension, samples, noise) == pytest.approx(exact, 1e-10)


def test_a_million_dimensions_by_formula_and_by_histograms():
    best = density.best_confident_success(10**6, 8, EIGHTH)
    assert best == pytest.approx(0.24935, abs=5e-6)
    rng = np.random.default_rng(0)
    assert_mean(density.sampled_confident_success(10**6, 8, EIGHTH, rng), best)
    assert density.sampled_confident_success(2**62, 8, EIGHTH, rng).max() == 0


def test_noisy_majority_on_lazy_samples_meets_the_formula():
    rng, outcomes = np.random.default_rng(0), []
    for seed in range(600):
        cube = density.NoisyCube(40, 0.2, seed)
        answer = density.noisy_majority(cube.sample(4, rng).columns(0, 40))
        outcomes.append(density.is_confident(answer, cube.centre(0, 40)))
    assert_mean(outcomes, density.best_confident_success(40, 4, 0.2))


def test_a_lazy_cube_reads_the_same_in_any_order_and_has_its_distances():
    cube, far = density.NoisyCube(2**500, 0.2, seed=3), 2**499 - 3
    sample = cube.sample(4000, np.random.default_rng(0))
    last, bits = sample.column(far + 5), sample.columns(far, far + 6)
    assert np.array_equal(bits[:, 5], last)
    for other in range(1, 6):
        assert_mean(bits[:, 0] != bits[:, other], cube.distance(far, far + other))
        assert_mean(bits[:, other] != 1, cube.constant_error(1, far + other))


@pytest.mark.parametrize("start", [1, 1020, 10**400], ids=["first", "across blocks", "far"])
def test_a_lazy_ternary_sample_has_its_rates_and_distances(start):
    world = density.TernaryWorld(start + 2)
    symbols = world.sample(4000, np.random.default_rng(0)).columns(start, start + 8)
    for offset in range(8):
        rate = 1 / 2 if offset == 2 else 1 / math.log2(start + offset + 256)
        assert_mean(symbols[:, offset] == 0, rate)
        assert_mean(symbols[:, offset] == 1, rate)
        differing = (symbols[:, 0] == 1) != (symbols[:, offset] == 1)
        assert_mean(differing, world.distance(start, start + offset))


def test_the_hidden_half():
    halves = [set(half) for half in itertools.combinations(range(8), 4)]
    gaps = (
        abs(Fraction(sum(half >= set(xs) for half in halves), 70 * 4**4) - Fraction(1, 8**4))
        for xs in itertools.product(range(8), repeat=4)
    )
    assert density.hidden_half_tv(8, 4) == sum(gaps) / 2 == Fraction(81, 256)
    assert density.least_weak_samples(10**6, 0.05) == 708  # 708 x 707 is the first past 500,000.
    assert density.least_weak_samples(100, 0.2) == 0


def sampled_proper_success(prefix, samples, rng):
    """Unbiased estimates of the rate: one over the number of symbols that match the labels."""
    matches = np.log2(np.arange(1, prefix + 1) + 256) ** -float(samples)
    targets = rng.choice(prefix, size=1000, p=matches / matches.sum())
    return [1 / (1 + np.delete(rng.random(prefix) < matches, each).sum()) for each in targets]


def test_best_proper_success():
    rates = [Fraction(1, each) for each in (8, 9, 10)]
    assert density.exact_proper_success(rates, 2) == Fraction(4860, 4921)
    assert density.best_proper_success(10**4, 2) == pytest.approx(0.0139639, abs=5e-8)
    draws = sampled_proper_success(10**4, 2, np.random.default_rng(0))
    assert_mean(draws, 0.0139639)


@pytest.mark.parametrize("prefix", [2**14 + 1, 10**5, 2 * 10**6])
@pytest.mark.parametrize("samples", [1, 4, 5, 12, 100])
def test_the_integral_matches_the_sum(prefix, samples):
    matches = np.log2(np.arange(1, prefix + 1) + 256) ** -float(samples)
    expected = -np.expm1(np.log1p(-matches).sum()) / matches.sum()
    assert density.best_proper_success(prefix, samples) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("bits", [80, 900])
def test_huge_prefixes_match_the_logarithmic_integral(bits):
    expected = float(1 / (mpmath.li(mpmath.mpf(2) ** bits) * mpmath.log(2)))
    assert density.best_proper_success(2**bits, 1) == pytest.approx(expected, rel=1e-7, abs=0)


def test_the_prefix_that_defeats_every_learner():
    assert density.hard_prefix(10, 0.25, 0.1) == 2**73 - 256
    assert density.learner_success_bound(2**73 - 256, 10, 0.25) == Fraction(2 * 73**11, 2**73 - 256)


@pytest.mark.parametrize("radius", [0.9, 0.25, 0.22, 0.2, Fraction(1, 7), 0.13])
def test_the_ternary_cover_keeps_exactly_the_heavy_indices(radius):
    heavy = sum(density.ternary_rate(index) > float(radius) / 2 for index in range(1, 50_000))
    assert density.ternary_cover(density.TernaryWorld(1), radius).heavy == heavy


def test_finite_sets():
    sets = density.FiniteSets(10, 3)
    gaps = [sets.convergence_gap(xs) for xs in itertools.product(range(10), repeat=3)]
    assert sets.mean_convergence_gap(3) == sum(gaps) / 1000 == Fraction(729, 1000)
    huge = density.FiniteSets(2**60, 1000)
    assert huge.convergence_gap(huge.sample(1000, np.random.default_rng(0))) > 1 - 1e-14


def test_the_union_learner_scans_a_whole_block_and_no_more():
    rng, size = np.random.default_rng(0), density.union_sample_size(0.06, 0.1)
    sample = density.union_block(4).sample(size, rng)
    assert density.learn_union(4, sample, sample.column(60_000), 0.06).coordinate == 60_000
    with pytest.raises(LimitError, match="scanned"):
        density.learn_union(5, density.union_block(5).sample(3, rng), [1, 1, 1], 0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: density.NoisyCube(5, 0.5), "between 0 and 1/2"),
        (lambda rng: density.NoisyCube(5, 0.1).sample(3, rng).column(5), "no coordinate 5"),
        (lambda rng: density.NoisyCube(2**99, 0.1).sample(3, rng).columns(0, 2**99), "limit"),
        (lambda rng: density.TernaryWorld(1).sample(3, rng).column(0), "at least 1"),
        (lambda rng: density.ternary_family([0.6]), "at most 1/2"),
        (lambda rng: density.hidden_half_tv(7, 2), "even"),
        (lambda rng: density.best_confident_success(10**8, 3, 0.1), "limit"),
        (lambda rng: density.hard_prefix(3, 0.5, 0.1), "below 1/2"),
        (lambda rng: density.FiniteSets(1000, 500).family(), "limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(np.random.default_rng(0))
