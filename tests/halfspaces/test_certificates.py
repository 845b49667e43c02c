"""The intervals behind the selector, against exact weights and an oracle that errs all it may."""

from fractions import Fraction

import numpy as np
import pytest

from pqverify.engine.exactness import made_exact
from pqverify.halfspaces import forster
from pqverify.halfspaces.margin_learners import BisectionLearner, axis_rule
from pqverify.halfspaces.oracles import (
    PRECISIONS,
    FramedOracle,
    Oracle,
    Precision,
    completed_frame,
    max_condition,
)
from pqverify.halfspaces.ties import Normal, integer_normal
from pqverify.scenarios.halfspaces import HALFSPACES

COARSE = Precision(2.0**-16, 16, 2.0**70)


def biased_oracle(w, theta, bias):
    """Moves every score by the whole of the rounding allowed, in the direction `bias(rows)`."""

    def query(rows):
        allowed = (len(w) + 3) * COARSE.roundoff * (np.abs(rows) @ np.abs(w) + abs(theta))
        return np.where(rows @ w - theta + bias(rows) * allowed >= 0, 1, -1)

    return Oracle(query, len(w), COARSE)


BIASES = [lambda rows: 1, lambda rows: -1, lambda rows: np.sign(rows[:, 0])]


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("seed", range(25))
def test_bisection_brackets_the_normal_in_its_frame(seed, bias):
    rng, learner = np.random.default_rng(seed), BisectionLearner()
    w, theta = rng.standard_normal(2), rng.standard_normal()
    oracle, noise = biased_oracle(w, theta, bias), learner.tolerated_noise(3, 0.1)
    transform = forster(rng.standard_normal((20, 2)) @ rng.standard_normal((2, 3)))
    frame = completed_frame(transform, max_condition(oracle, noise, learner.query_length(3)))
    centre, spread, _ = learner.estimate(FramedOracle(oracle, frame, noise), 0.1, rng)
    normal = np.linalg.solve(frame.matrix, np.append(w, -theta))
    assert (np.abs(normal / abs(normal[spread.argmin()]) - centre) <= spread).all()
    assert spread.max() < 1 / 12


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("seed", range(10))
def test_the_axis_round_is_right_and_reaches_its_margin(seed, bias):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.uniform(-4, 4, 4)
    w, theta, X = (
        rng.standard_normal(4) / scales,
        rng.standard_normal(),
        rng.standard_normal((2000, 4)) * scales,
    )
    oracle = biased_oracle(w, theta, bias)
    X[:, 0] -= (X @ w - theta) / w[0]
    margins = rng.uniform(-12, 12, 2000) * oracle.slack
    X[:, 0] += margins * (np.abs(X) @ np.abs(w) + abs(theta)) / w[0]
    answers = axis_rule(oracle)(X)
    assert (answers * margins >= 0).all()
    assert answers[np.abs(margins) > 11 * oracle.slack].all()


@pytest.mark.parametrize("seed", range(20))
def test_the_ratios_of_float_weights_are_found_exactly(seed):
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(5) * 10.0 ** rng.integers(-25, 25, 5) * (rng.random(5) < 0.8)
    w[seed % 5] = rng.choice([1, 3, 1 - 2.0**-53, 1 + 2.0**-52])
    oracle = Oracle(HALFSPACES(w=w, theta=rng.standard_normal()), 5, PRECISIONS["exact"])
    found = integer_normal(oracle, np.ones(5, dtype=bool))
    scale = Fraction(w[seed % 5]) / found[seed % 5]
    assert scale > 0
    assert [scale * each for each in found] == made_exact(w).tolist()


def test_heights_are_exact():
    X = np.array([[0.1, 5e-324, 1e308], [-0.0, 1.0, -3.5], [1e-310, 2.0**60, 0.3]])
    weights = [3, -(2**70) - 1, 0]
    heights = Normal(weights).heights(X)
    assert (heights / Fraction(2**1126) == made_exact(X) @ np.array(weights, dtype=object)).all()
