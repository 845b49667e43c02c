import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pqverify import InputError, make_scenario, strategies
from pqverify.scenarios.classes import INTERVALS, THRESHOLDS
from pqverify.scenarios.halfspaces import above

any_float = st.floats(allow_nan=False, allow_infinity=False)
awkward = st.sampled_from([0.0, 0.1, 0.2, 0.3, -0.1, 1e6, 1e-30, 2.0**-1074]) | st.floats(-9, 9)


def exact_side(row, w, theta):
    return sum(Fraction(a) * Fraction(b) for a, b in zip(row, w, strict=True)) >= theta


@given(
    st.lists(st.tuples(awkward | any_float, awkward), min_size=1, max_size=6), st.integers(-1, 1)
)
def test_halfspace_labels_are_exact_at_the_boundary(pairs, ulps):
    row, w = np.array(pairs).T
    with np.errstate(all="ignore"):
        theta = float(np.nan_to_num(row @ w + ulps * np.spacing(row @ w)))
    assert above(row[None], w, theta)[0] == exact_side(row, w, theta)


@given(strategies.scenarios("halfspaces", dim=3, support="dozens"))
def test_a_scenario_is_labelled_by_its_concept(scenario):
    expected = [exact_side(row, **scenario.concept.parameters) for row in scenario.points]
    assert (scenario.labels > 0).tolist() == expected


@given(strategies.halfspaces(min_dim=2, max_dim=4, homogeneous=True))
def test_the_origin_is_on_the_positive_side_of_a_homogeneous_halfspace(concept):
    assert concept(np.zeros((1, len(concept.parameters["w"])))).tolist() == [1]


@pytest.mark.parametrize("family", [THRESHOLDS, INTERVALS])
@given(atoms=st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.sampled_from([-1, 1])), max_size=7))
def test_lambda_is_the_least_joint_error_of_the_class(family, atoms):
    x, train, test, labels = np.array([(2, 1, 1, -1), *atoms]).T
    concept = family(t=0.0) if family is THRESHOLDS else family(low=0.0, high=9.0)
    scenario = make_scenario(x[:, None], concept, train, test, labels=labels)
    highs = [9] if family is THRESHOLDS else range(-1, 6)
    errors = [
        Fraction(int(train @ wrong), int(train.sum()))
        + Fraction(int(test @ wrong), int(test.sum()))
        for low, high in itertools.product(range(6), highs)
        for wrong in [((low <= x) & (x <= high)) != (labels > 0)]
    ]
    assert scenario.joint_error == min(errors)


@pytest.mark.parametrize(
    ("points", "train", "test", "unshifted"),
    [
        ([0, 1], [1, 2], [3, 6], True),
        ([0, 1, 1], [1, 2, 0], [1, 1, 1], True),
        ([0.0, -0.0], [1, 0], [0, 1], True),
        ([0, 1], [10**15, 10**15 + 1], [1, 1], False),
        ([1, np.nextafter(1, 2)], [1, 0], [0, 1], False),
    ],
)
def test_no_shift_means_proportional_weights_on_merged_rows(points, train, test, unshifted):
    assert make_scenario(np.c_[points], THRESHOLDS(t=0), train, test).unshifted == unshifted


@pytest.mark.parametrize("scale", [1, 10**9])
def test_samples_follow_the_weights(scale):
    scenario = make_scenario([[0], [1], [2]], THRESHOLDS(t=1), np.array([1, 0, 3]) * scale)
    X, y, _ = scenario.sample(40_000, 0, np.random.default_rng(0))
    assert set(X[:, 0]) == {0, 2}
    assert (y > 0).mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("points", "weights"),
    [([[2e6]], [1]), ([[np.nan]], [1]), ([[0]], [0.5]), ([[0]], [0]), ([[0], [1]], [2, -1])],
)
def test_a_malformed_scenario_is_refused(points, weights):
    with pytest.raises(InputError):
        make_scenario(points, THRESHOLDS(t=0), weights)
