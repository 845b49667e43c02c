"""Each awkward shape must really turn up, judged from the drawn points and weights alone."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pqverify import InputError, strategies
from pqverify.engine.drawing import batches
from pqverify.scenarios.classes import CONCEPT_CLASSES


def trained(s):
    return s.points[s.train_weights > 0]


def heights(s):
    w, theta = s.concept.parameters["w"], s.concept.parameters["theta"]
    return (trained(s) @ w - theta) / np.linalg.norm(w)


def unseen_mass(s):
    return s.test.mass(s.train_weights == 0)


def has_gap(s):
    above, below = heights(s)[heights(s) >= 0], -heights(s)[heights(s) < 0]
    return min(len(above), len(below)) > 100 and above.min() + below.min() > np.ptp(heights(s)) / 10


SHAPES = {
    "equal": lambda s: s.unshifted,
    "disjoint": lambda s: unseen_mass(s) == 1,
    "just over epsilon": lambda s: Fraction(1, 10) < unseen_mass(s) < Fraction(21, 200),
    "rare in train": lambda s: (
        (s.train_weights > 0)
        & (s.train_weights * 100 < s.train.total)
        & (s.test_weights * 10 > s.test.total)
    ).any(),
    "gap": has_gap,
    "thin slab": lambda s: 0 < np.abs(heights(s)).max() < 1e-5 * np.ptp(trained(s)),
    "one class": lambda s: len(trained(s)) > 20 and np.ptp(s.labels[s.train_weights > 0]) == 0,
    "low rank": lambda s: len(trained(s)) > 20 and np.linalg.matrix_rank(trained(s)) < 3,
    "heavy atom": lambda s: len(trained(s)) > 20 and s.train_weights.max() * 4 > s.train.total,
    "on the boundary": lambda s: len(trained(s)) > 20 and (heights(s) == 0).mean() > 0.2,
    "tiny scale": lambda s: 0 < np.abs(trained(s)).max() < 1e-8,
    "large offset": lambda s: np.abs(trained(s)).min() > 1e5,
    "thousands of atoms": lambda s: len(trained(s)) > 2000,
}


def test_every_awkward_shape_turns_up():
    drawn = itertools.chain.from_iterable(batches(strategies.scenarios("halfspaces", dim=3), 0))
    missing = list(SHAPES)
    for each in itertools.islice(drawn, 600):
        if not (missing := [name for name in missing if not SHAPES[name](each.value)]):
            break
    assert missing == []


@pytest.mark.parametrize("name", CONCEPT_CLASSES)
@settings(max_examples=30)
@given(data=st.data())
def test_every_class_gives_legal_scenarios(name, data):
    dim = CONCEPT_CLASSES[name].dim or data.draw(st.sampled_from([1, 2, 7, 50]))
    scenario = data.draw(strategies.scenarios(name, dim=dim, support="dozens"))
    assert scenario.points.shape[1] == dim
    assert np.abs(scenario.points).max() <= 1e6
    assert np.array_equal(scenario.concept(scenario.points), scenario.labels)
    assert min(scenario.train_weights.min(), scenario.test_weights.min()) >= 0
    if name in ("conjunctions", "parities", "decision-trees", "dnf"):
        assert np.isin(scenario.points, [0, 1]).all()
    if name == "homogeneous-halfspaces":
        assert scenario.points.any(axis=1).all()


def test_a_kind_of_noise_is_refused_without_noisy_labels():
    with pytest.raises(InputError, match="needs `noisy`"):
        strategies.scenarios(noise="outlier")


@given(strategies.scenarios("halfspaces", dim=3, margin=0.1, radius=1, support="dozens"))
def test_a_stated_margin_and_radius_hold_at_every_point(scenario):
    w, theta = scenario.concept.parameters["w"], scenario.concept.parameters["theta"]
    assert np.abs(scenario.points @ w - theta).min() >= 0.1 * np.linalg.norm(w)
    assert np.linalg.norm(scenario.points, axis=1).max() <= 1


@settings(max_examples=20)
@given(
    strategies.scenarios(
        shift="same-moments",
        shape="gaussian",
        support="many",
        frame="unit",
        layout="plain",
        weights="even",
    )
)
def test_the_linear_program_keeps_means_and_covariances(scenario):
    def moments(weights):
        mean = np.average(scenario.points, axis=0, weights=weights)
        return [*mean, *np.cov(scenario.points.T, aweights=weights, ddof=0).ravel()]

    assert moments(scenario.test_weights) == pytest.approx(
        moments(scenario.train_weights), abs=0.01
    )
    assert not scenario.unshifted
