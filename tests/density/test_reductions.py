"""The reductions with honest oracles, chained as users would chain them."""

import numpy as np
import pytest

from pqverify import InputError, density

FAMILY = density.make_family(density.intervals(6))
TRUTH = np.array([0.05, 0.3, 0.0, 0.15, 0.4, 0.1])
LIMITS = {"epsilon": 0.2, "delta": 0.01}
INTERMEDIATE = density.intermediate_from_density(density.empirical_density)


def run(algorithm, target=None, family=FAMILY):
    rng = np.random.default_rng(0)
    xs = rng.choice(6, algorithm.sample_size(family, **LIMITS), p=TRUTH)
    labels = () if target is None else (family.hypotheses[target, xs],)
    return algorithm(family, xs, *labels, rng, **LIMITS)


@pytest.mark.parametrize("target", [0, 8, 21])
@pytest.mark.parametrize(
    "learner",
    [
        density.risk_minimiser,
        density.learner_from_intermediate(INTERMEDIATE),
        density.learner_from_intermediate(INTERMEDIATE, fitted=True),
        density.learner_from_uniform(density.uniform_from_density(density.empirical_density)),
    ],
)
def test_learners_learn(learner, target):
    assert TRUTH @ (run(learner, target) != FAMILY.hypotheses[target]) <= 0.2


def test_uniform_to_density_and_back():
    estimate = run(density.density_from_uniform(density.empirical_uniform))
    assert density.class_tv(FAMILY.hypotheses, estimate, TRUTH) <= 0.2
    errors = run(density.uniform_from_density(density.empirical_density), target=8)
    assert np.abs(errors - (FAMILY.hypotheses != FAMILY.hypotheses[8]) @ TRUTH).max() <= 0.2


@pytest.mark.parametrize(
    "estimator",
    [
        density.weak_from_learner(density.risk_minimiser),
        density.weak_from_entropy(),
        density.weak_from_entropy(lambda r: density.covering_number(FAMILY.hypotheses, TRUTH, r)),
    ],
)
def test_weak_estimators_estimate(estimator):
    estimates, witness = run(estimator)
    assert witness(TRUTH).all()
    assert np.abs(estimates - density.distances(FAMILY.hypotheses, TRUTH)).max() <= 0.2


def test_a_cover_takes_one_run_for_each_labeling():
    labelings = []

    def recording(family, xs, ys, *rest):
        labelings.append(ys.tobytes())
        return density.risk_minimiser.run(family, xs, ys, *rest)

    learner = density.Supervised(recording, density.risk_minimiser.sample_size)
    assert density.is_cover(FAMILY.hypotheses, TRUTH, run(density.cover_from_learner(learner)), 0.2)
    assert len(labelings) == len(set(labelings)) == 1 + 5 * 6 // 2  # One point has no mass.


def test_entropy_replaces_the_size_of_the_class_in_the_sample_size():
    oracle = density.Unsupervised(INTERMEDIATE.run, lambda *_: 7)
    learner = density.learner_from_intermediate(oracle, lambda radius: round(0.05 / radius))
    assert learner.sample_size(FAMILY, **LIMITS) == 7 + 1024  # 160 ln(600) is 1023.5.


@pytest.mark.parametrize("hidden", [False, True])
def test_a_real_weak_estimator_finds_the_hidden_half(hidden):
    rng, estimator = np.random.default_rng(0), density.weak_from_entropy()
    size = estimator.sample_size(density.make_family(density.all_subsets(8)), 0.24, 0.01)
    xs = rng.choice([1, 2, 4, 7] if hidden else 8, size)
    assert density.vc_distinguisher(estimator, 8, xs, rng, delta=0.01) is hidden


def test_a_short_sample_is_refused():
    estimator = density.weak_from_learner(density.risk_minimiser)
    with pytest.raises(InputError, match="the oracle alone takes"):
        estimator(FAMILY, [0, 1], np.random.default_rng(0), **LIMITS)


def test_an_oracle_that_gives_signs_is_refused():
    signs = density.Supervised(lambda *_: -np.ones(6), lambda *_: 3)
    with pytest.raises(InputError, match="only 0 and 1"):
        run(density.cover_from_learner(signs))
