"""The reductions between learners and estimators (Sections 3 to 5)."""

import dataclasses
import math
from typing import Any

import numpy as np

from pqverify.density.algorithms import (
    AccurateSet,
    DensityEstimator,
    Entropy,
    IntermediateEstimator,
    Learner,
    Supervised,
    UniformEstimator,
    Unsupervised,
    WeakEstimator,
    after_oracle,
    cover_bound,
    hoeffding_size,
    least_wrong,
)
from pqverify.density.covers import Cover, fit, net
from pqverify.density.families import Family
from pqverify.density.matrices import as_members, distinct_rows
from pqverify.density.metric import distances, empirical_errors, true_errors
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits, as_finite


def net_radius(epsilon: Any) -> Any:
    """Hypotheses that seem farther apart than this cannot share a centre of an epsilon/8-cover."""
    return 3 * epsilon / 8


def candidates(
    family: Family, estimates: Floats, declared: Mask, epsilon: float, *, fitted: bool = False
) -> Integers:
    """From distances within epsilon/8, at most m(epsilon/8) hypotheses that cover within epsilon/2.

    With `fitted` they are a net under the nearest distribution of the family, as in the paper.
    """
    if not fitted:
        return net(estimates, net_radius(epsilon), declared)
    nearest = fit(family, estimates, declared).distribution
    return net(distances(family.hypotheses, nearest), epsilon / 4, declared)


def cover_from_density(family: Family, distribution: Floats, epsilon: float) -> Cover:
    """`distribution` need not belong to the family."""
    apart = distances(family.hypotheses, distribution)
    chosen = candidates(family, apart, np.ones(family.size, dtype=bool), epsilon)
    return Cover.nearest(family.hypotheses, chosen, apart[chosen])


def intermediate_from_density(estimator: DensityEstimator) -> IntermediateEstimator:
    """The distances under the estimated distribution, declared for the whole class.

    Parameters
    ----------
    estimator
        A density estimator.

    Returns
    -------
    Unsupervised
        It gives the distances, and one bool per hypothesis.
    """

    def intermediate_from_density(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, Mask]:
        estimate = estimator(family, xs, rng, epsilon=epsilon, delta=delta)
        return distances(family.hypotheses, estimate), np.ones(family.size, dtype=bool)

    return Unsupervised(intermediate_from_density, estimator.sample_size)


def learner_from_intermediate(
    estimator: IntermediateEstimator, entropy: Entropy | None = None, *, fitted: bool = False
) -> Learner:
    """Minimise empirical risk over a net of what the estimator declares (Proposition 3.1).

    Parameters
    ----------
    estimator
        An intermediate estimator.
    entropy
        Bounds the covering number at each radius. By default, the size of the class.
    fitted
        Build the net under a distribution fitted to the estimates. It is slower, and no better.

    Returns
    -------
    Supervised
        It gives the labels of a hypothesis in the class.
    """

    def oracle_size(family: Family, epsilon: float, delta: float) -> int:
        return estimator.sample_size(family, epsilon / 8, delta / 3)

    def learner_from_intermediate(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Mask:
        fresh = after_oracle(xs, used := oracle_size(family, epsilon, delta))
        estimates, subset = estimator(family, xs[:used], rng, epsilon=epsilon / 8, delta=delta / 3)
        declared = as_members(subset, family.size)
        chosen = candidates(family, estimates, declared, epsilon, fitted=fitted)
        # Declaring nothing is one of the failures that the estimator is allowed.
        return least_wrong(family.hypotheses[chosen if len(chosen) else [0]], fresh, ys[used:])

    def size(family: Family, epsilon: float, delta: float) -> int:
        labels = 32 / epsilon * math.log(3 * cover_bound(family, entropy, epsilon / 8) / delta)
        return oracle_size(family, epsilon, delta) + math.ceil(labels)

    return Supervised(learner_from_intermediate, size)


def uniform_from_density(
    estimator: DensityEstimator, entropy: Entropy | None = None
) -> UniformEstimator:
    """Give each hypothesis the empirical error of its centre in a cover (Theorem 5.1).

    Parameters
    ----------
    estimator
        A density estimator.
    entropy
        As for `learner_from_intermediate`.

    Returns
    -------
    Supervised
        It gives one error per hypothesis.
    """

    def oracle_size(family: Family, epsilon: float, delta: float) -> int:
        return estimator.sample_size(family, epsilon / 8, delta / 2)

    def uniform_from_density(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Floats:
        fresh = after_oracle(xs, used := oracle_size(family, epsilon, delta))
        estimate = estimator(family, xs[:used], rng, epsilon=epsilon / 8, delta=delta / 2)
        cover = cover_from_density(family, estimate, epsilon)
        return empirical_errors(cover.centres, fresh, ys[used:])[cover.centre_of]

    def size(family: Family, epsilon: float, delta: float) -> int:
        labels = hoeffding_size(cover_bound(family, entropy, epsilon / 8), epsilon / 2, delta / 2)
        return oracle_size(family, epsilon, delta) + labels

    return Supervised(uniform_from_density, size)


def _max_labelings(family: Family, size: int) -> int:
    """A bound on the growth function that costs nothing to compute."""
    return min(family.size, 1 << min(size, family.size.bit_length()))


def outputs_on_labelings(
    learner: Learner, family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
) -> Cover:
    """The learner's outputs, with one run for each labeling that the class gives `xs`."""
    hypotheses = family.hypotheses
    labelers, labeling_of = distinct_rows(hypotheses[:, np.unique(xs)])
    answers = (
        learner(family, xs, hypotheses[labeler, xs], rng, epsilon=epsilon, delta=delta)
        for labeler in labelers
    )
    outputs = np.array([as_bits("a learner's labels", a, hypotheses.shape[1:]) for a in answers])
    distinct, output_of = distinct_rows(outputs)
    return Cover(outputs[distinct], output_of[labeling_of])


def weak_from_learner(learner: Learner) -> WeakEstimator:
    """Estimate each distance between what the learner makes of the two (Proposition 4.2).

    Parameters
    ----------
    learner
        A PAC learner.

    Returns
    -------
    Unsupervised
        It gives the distances, and a witness.
    """

    def weak_from_learner(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, AccurateSet]:
        fresh = after_oracle(xs, used := learner.sample_size(family, epsilon / 4, delta))
        cover = outputs_on_labelings(learner, family, xs[:used], rng, epsilon / 4, delta)

        def witness(distribution: Floats) -> Mask:
            return true_errors(family.hypotheses, cover.centre_labels, distribution) <= epsilon / 4

        return cover.lifted_distances(fresh), witness

    def size(family: Family, epsilon: float, delta: float) -> int:
        used = learner.sample_size(family, epsilon / 4, delta)
        return used + hoeffding_size(_max_labelings(family, used) ** 2, epsilon / 2, delta)

    return Unsupervised(weak_from_learner, size)


def cover_from_learner(learner: Learner) -> Unsupervised[Mask]:
    """Rows of labels that cover the whole class at once, from unlabelled points (Lemma 5.2).

    Parameters
    ----------
    learner
        A PAC learner.

    Returns
    -------
    Unsupervised
        It gives a 0/1 matrix with a row per centre.
    """

    def confidence(family: Family, epsilon: float, delta: float) -> float:
        """The learner must succeed on every member of a maximal epsilon/2-packing."""
        labelings = _max_labelings(family, learner.sample_size(family, epsilon / 4, 1 / 2))
        return delta / min(family.size, 2 * labelings)

    def cover_from_learner(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> Mask:
        each = confidence(family, epsilon, delta)
        return outputs_on_labelings(learner, family, xs, rng, epsilon / 2, each).centres

    def size(family: Family, epsilon: float, delta: float) -> int:
        return learner.sample_size(family, epsilon / 2, confidence(family, epsilon, delta))

    return Unsupervised(cover_from_learner, size)


def _errors(
    estimator: UniformEstimator, family: Family, xs: Integers, ys: Mask, rng: Rng, **limits: float
) -> Floats:
    errors = estimator(family, xs, ys, rng, **limits)
    return as_finite("the estimated errors", errors, (family.size,))


def learner_from_uniform(estimator: UniformEstimator) -> Learner:
    """The hypothesis with the least estimated error, which is a proper learner.

    Parameters
    ----------
    estimator
        A uniform estimator.

    Returns
    -------
    Supervised
        It gives the labels of that hypothesis.
    """

    def learner_from_uniform(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Mask:
        errors = _errors(estimator, family, xs, ys, rng, epsilon=epsilon / 2, delta=delta)
        return np.asarray(family.hypotheses[errors.argmin()])

    return Supervised(
        learner_from_uniform,
        lambda family, epsilon, delta: estimator.sample_size(family, epsilon / 2, delta),
    )


def covering_map(
    estimator: UniformEstimator,
    family: Family,
    centres: Mask,
    xs: Integers,
    rng: Rng,
    **limits: float,
) -> Cover:
    """Label `xs` by each centre in turn, and send each hypothesis to the one that seems nearest."""
    gaps = [_errors(estimator, family, xs, centre[xs], rng, **limits) for centre in centres]
    return Cover(centres, np.argmin(gaps, axis=0))


def density_from_uniform(estimator: UniformEstimator) -> DensityEstimator:
    """Learn a cover and its map, estimate the centres' distances, and fit them (Theorem 5.1).

    The distribution that it gives need not belong to the family.

    Parameters
    ----------
    estimator
        A uniform estimator.

    Returns
    -------
    Unsupervised
        It gives one probability per point.
    """
    coverer = cover_from_learner(learner_from_uniform(estimator))

    def stages(family: Family, epsilon: float, delta: float) -> tuple[int, int, int]:
        """The points for the cover, the most centres that it can have, the points for the map."""
        first = coverer.sample_size(family, epsilon / 16, delta / 3)
        most = _max_labelings(family, first)
        return first, most, estimator.sample_size(family, epsilon / 16, delta / (3 * most))

    def density_from_uniform(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> Floats:
        first, most, second = stages(family, epsilon, delta)
        fresh, for_map = after_oracle(xs, first + second), xs[first : first + second]
        centres = coverer(family, xs[:first], rng, epsilon=epsilon / 16, delta=delta / 3)
        limits = {"epsilon": epsilon / 16, "delta": delta / (3 * most)}
        cover = covering_map(estimator, family, centres, for_map, rng, **limits)
        unrestricted = dataclasses.replace(family, weights=None, hull=False)
        return fit(unrestricted, cover.lifted_distances(fresh)).distribution

    def size(family: Family, epsilon: float, delta: float) -> int:
        first, most, second = stages(family, epsilon, delta)
        return first + second + hoeffding_size(most**2, epsilon / 8, delta / 3)

    return Unsupervised(density_from_uniform, size)
