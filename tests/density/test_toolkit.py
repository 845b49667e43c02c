"""The toolkit against its definitions, written out naively."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import pdist, squareform

from pqverify import InputError, LimitError, density
from pqverify.density.matrices import as_weights


def small_class(seed):
    """Some have one hypothesis, repeated rows, constant columns or points of no mass."""
    rng = np.random.default_rng(seed)
    count, points = rng.integers(1, 13), rng.integers(1, 8)
    weights = rng.integers(4, size=points)
    weights[rng.integers(points)] += 1
    return rng.random((count, points)) < rng.choice([0.2, 0.5]), weights, rng


def exact_distances(hypotheses, weights):
    total = int(sum(weights))
    return [[Fraction(int(weights[h != g].sum()), total) for g in hypotheses] for h in hypotheses]


seeds = pytest.mark.parametrize("seed", range(40))


@seeds
def test_distances_are_correctly_rounded_however_the_distribution_is_written(seed):
    hypotheses, weights, _ = small_class(seed)
    expected = np.array(exact_distances(hypotheses, weights), dtype=float)
    fractions = [Fraction(int(each), int(weights.sum())) for each in weights]
    for written in (weights, weights / weights.sum(), fractions, weights * 2**55):
        assert np.array_equal(density.distances(hypotheses, written), expected)


@pytest.mark.parametrize("weighting", ["uniform", "large counts", "floats"])
def test_distances_agree_with_scipy_across_blocks(weighting):
    rng = np.random.default_rng(0)
    hypotheses = rng.random((400, 4200)) < 0.3
    hypotheses[-1] = hypotheses[0]
    choices = {"large counts": rng.integers(10**6, size=4200), "floats": rng.random(4200)}
    found = density.distances(hypotheses, weights := choices.get(weighting))
    expected = squareform(pdist(hypotheses[::-7], "hamming", w=weights))
    assert np.allclose(found[::-7, ::-7], expected, rtol=0, atol=1e-12)
    assert np.array_equal(found, found.T)
    assert found[0, -1] == 0


def test_extreme_floats_are_still_a_distribution():
    assert as_weights([1e308, 1e308], 2).tolist() == [1, 1]
    assert as_weights([5e-324, 1.5e-323], 2).tolist() == [1, 3]


@seeds
def test_empirical_quantities_count_the_sample(seed):
    hypotheses, weights, rng = small_class(seed)
    xs, ys = rng.integers(len(weights), size=9), rng.integers(2, size=9)
    seen = hypotheses[:, xs]
    assert np.allclose(density.empirical_distance(hypotheses, xs), (seen[:, None] != seen).mean(2))
    assert np.allclose(density.empirical_errors(hypotheses, xs, ys), (seen != ys).mean(1))
    errors = density.true_errors(hypotheses, hypotheses[0], weights)
    assert errors.tolist() == [float(each) for each in exact_distances(hypotheses, weights)[0]]


def test_class_tv_of_thresholds_is_the_range_of_the_prefix_sums():
    other = np.array([0.4, 0.1, 0.4, 0.1])
    assert np.ptp(np.cumsum(other - 0.25)) == pytest.approx(0.15)
    assert density.class_tv(density.thresholds(4), [1] * 4, other) == pytest.approx(0.15)


@seeds
def test_growth_and_vc_dimension_match_enumeration(seed):
    hypotheses, weights, _ = small_class(seed)
    growths = [
        max(
            len({tuple(row[list(subset)]) for row in hypotheses})
            for subset in itertools.combinations(range(len(weights)), size)
        )
        for size in range(len(weights) + 1)
    ]
    assert [density.growth(hypotheses, size) for size in range(len(growths))] == growths
    assert density.growth(hypotheses, 10**9) == growths[-1]
    assert density.vc_dim(hypotheses) == max(n for n, g in enumerate(growths) if g == 2**n)


def test_textbook_dimensions_and_growths():
    assert density.vc_dim(density.thresholds(300)) == 1
    assert density.vc_dim(density.intervals(60)) == 2
    assert density.vc_dim(density.all_subsets(12)) == 12
    assert density.growth(density.intervals(14), 5) == 1 + 5 * 6 // 2
    assert density.growth(density.thresholds(66), 64) == 65
    assert density.growth(density.all_subsets(14), 7) == 128


@seeds
def test_covering_numbers_match_enumeration(seed):
    hypotheses, weights, rng = small_class(seed)
    apart = np.array(exact_distances(hypotheses, weights))
    radius = rng.choice(apart.ravel())  # On a boundary, where rounding would show.
    least = next(
        size
        for size in itertools.count(1)
        for centres in itertools.combinations(apart <= radius, size)
        if np.any(centres, axis=0).all()
    )
    cover = density.smallest_cover(hypotheses, weights / weights.sum(), float(radius))
    assert len(cover) == density.covering_number(hypotheses, weights, radius) == least
    assert density.is_cover(hypotheses, weights, cover, radius)
    assert not density.is_cover(hypotheses, weights, cover[1:], radius)


def test_a_cover_may_come_from_outside_the_class():
    assert density.is_cover(np.eye(4), [1] * 4, [[0, 0, 0, 0]], 0.25)
    assert not density.is_cover(np.eye(4), [1] * 4, [0], 0.25)


def test_a_mixture_can_have_more_entropy_than_its_parts():
    subsets = density.all_subsets(4)
    assert density.metric_entropy(density.make_family(subsets, np.eye(4)), 0.2) == 2
    assert density.covering_number(subsets, [1] * 4, 0.2) == 16
    with pytest.raises(InputError, match="only for a list"):
        density.metric_entropy(density.make_family(subsets, np.eye(4), hull=True), 0.2)


def test_a_net_ignores_what_is_not_declared():
    estimates = [[0, np.nan, 0.5], [np.nan] * 3, [0.5, np.nan, 0]]
    assert density.net(estimates, 0.4, [True, False, True]).tolist() == [0, 2]
    assert density.net(estimates, 0.4, [False] * 3).tolist() == []


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("hull", [False, True])
def test_the_fit_is_as_good_as_the_whole_linear_program(seed, hull):
    rng = np.random.default_rng(seed)
    count = 30 if seed < 3 else rng.integers(1, 6)
    hypotheses, corners = rng.random((count, 7)) < 0.5, rng.dirichlet(np.ones(7), 3)
    family = density.make_family(hypotheses, corners if hull else None, hull=hull)
    estimates = density.distances(hypotheses) + rng.uniform(-0.1, 0.1, (count, count))
    masses = (hypotheses[:, None] != hypotheses).reshape(-1, 7) @ (corners.T if hull else np.eye(7))
    slack, unknowns = -np.ones((count**2, 1)), masses.shape[1]
    best = linprog(
        [0] * unknowns + [1],
        np.block([[masses, slack], [-masses, slack]]),
        np.append(estimates, -estimates),
        [[1] * unknowns + [0]],
        [1],
    )
    found = density.fit(family, estimates)
    assert found.error == pytest.approx(best.fun, abs=1e-6)
    misses = density.distances(hypotheses, found.distribution) - estimates
    assert np.abs(misses).max() == pytest.approx(found.error)


def test_a_fit_over_a_list_never_mixes():
    family = density.make_family([[0, 0], [0, 1]], [[1, 0], [0, 1]])
    found = density.fit(family, [[0, 0.6], [0.6, 0]])
    assert (found.distribution.tolist(), found.error) == ([0, 1], pytest.approx(0.4))
    assert density.fit(family, np.full((2, 2), np.nan), [False, False]).error == 0


def test_a_family_stays_equal_and_read_only_in_a_worker():
    family = density.make_family(density.thresholds(3), [[1, 2, 3]])
    copy = pickle.loads(pickle.dumps(family, protocol=4))
    assert copy == family != density.make_family(density.thresholds(3))
    with pytest.raises(ValueError, match="read-only"):
        copy.hypotheses[0, 0] = False


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: density.distances([[1, -1]]), "only 0 and 1, not -1"),
        (lambda: density.distances([1, 0]), "a row per hypothesis"),
        (lambda: density.distances([[1], [0, 1]]), "regular array"),
        (lambda: density.distances([["a"]]), "only 0 and 1"),
        (lambda: density.distances([[1, 0]], [1]), "shape"),
        (lambda: density.distances([[1, 0]], [1, -1]), "at least 0"),
        (lambda: density.distances([[1, 0]], [0, 0]), "not all 0"),
        (lambda: density.distances([[1, 0]], [1, np.nan]), "finite"),
        (lambda: density.distances([[1, 0]], ["1", "2"]), "numbers"),
        (lambda: density.empirical_distance([[1, 0]], [-1]), "outside 0 to 1"),
        (lambda: density.empirical_distance([[1, 0]], []), "at least 1"),
        (lambda: density.empirical_distance([[1, 0]], [0.5]), "whole numbers"),
        (lambda: density.net([[0]], -1), "radius"),
        (lambda: density.net(np.zeros((2, 2)), 1, [0, 1]), "one bool per hypothesis"),
        (lambda: density.make_family([[1, 0]], []), "at least one distribution"),
        (lambda: density.make_family([[1, 0]], [0.5, 0.5]), "shape"),
        (lambda: density.make_family([[1, 0]], points=[3, 3]), "distinct rows"),
        (lambda: density.fit([[1, 0]], [[0]]), "expected a Family"),
        (lambda: density.metric_entropy([[1, 0]], 0.1), "expected a Family"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda wide: density.growth(density.intervals(60), 12), "growth is between 79 and"),
        (lambda wide: density.vc_dim(wide), "VC dimension is at least"),
        (lambda wide: density.covering_number(density.thresholds(2100), [1] * 2100, 0.1), "from"),
        (lambda wide: density.fit(density.make_family(wide), np.zeros((200, 200))), "unknowns"),
        (lambda wide: density.distances(np.zeros((20_000, 1))), "16,384"),
    ],
)
def test_jobs_past_a_limit_are_refused(call, message):
    with pytest.raises(LimitError, match=message):
        call(np.random.default_rng(0).random((200, 2500)) < 0.5)
