"""Reductions that run a supervised oracle on labels of their own making."""

import dataclasses

import numpy as np

from pqverify.density.algorithms import (
    DensityEstimator,
    Learner,
    Supervised,
    UniformEstimator,
    Unsupervised,
    WeakEstimator,
    Witness,
    after_oracle,
    hoeffding_size,
)
from pqverify.density.covers import Cover
from pqverify.density.families import Family
from pqverify.density.fitting import fit
from pqverify.density.matrices import distinct_rows
from pqverify.density.metric import true_errors
from pqverify.engine.arrays import Floats, Integers, Mask, Rng, as_bits, as_reals, require_finite


def _most_labelings(family: Family, size: int) -> int:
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
    """Estimate each distance between what the learner makes of the two (Proposition 4.2)."""

    def weak_from_learner(
        family: Family, xs: Integers, rng: Rng, epsilon: float, delta: float
    ) -> tuple[Floats, Witness]:
        fresh = after_oracle(xs, used := learner.sample_size(family, epsilon / 4, delta))
        cover = outputs_on_labelings(learner, family, xs[:used], rng, epsilon / 4, delta)

        def witness(distribution: Floats) -> Mask:
            return true_errors(family.hypotheses, cover.stand_ins, distribution) <= epsilon / 4

        return cover.lifted_distances(fresh), witness

    def size(family: Family, epsilon: float, delta: float) -> int:
        used = learner.sample_size(family, epsilon / 4, delta)
        return used + hoeffding_size(_most_labelings(family, used) ** 2, epsilon / 2, delta)

    return Unsupervised(weak_from_learner, size)


def cover_from_learner(learner: Learner) -> Unsupervised[Mask]:
    """Rows of labels that cover the whole class at once, from unlabelled points (Lemma 5.2)."""

    def confidence(family: Family, epsilon: float, delta: float) -> float:
        """The learner must succeed on every member of a maximal epsilon/2-packing."""
        labelings = _most_labelings(family, learner.sample_size(family, epsilon / 4, 1 / 2))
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
    name = "the estimated errors"
    errors = as_reals(name, estimator(family, xs, ys, rng, **limits), (family.size,))
    require_finite(name, errors)
    return errors


def learner_from_uniform(estimator: UniformEstimator) -> Learner:
    """The hypothesis with the least estimated error, which is a proper learner."""

    def learner_from_uniform(
        family: Family, xs: Integers, ys: Mask, rng: Rng, epsilon: float, delta: float
    ) -> Mask:
        errors = _errors(estimator, family, xs, ys, rng, epsilon=epsilon / 2, delta=delta)
        best: Mask = family.hypotheses[errors.argmin()]
        return best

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
    """
    coverer = cover_from_learner(learner_from_uniform(estimator))

    def stages(family: Family, epsilon: float, delta: float) -> tuple[int, int, int]:
        """The points for the cover, the most centres that it can have, the points for the map."""
        first = coverer.sample_size(family, epsilon / 16, delta / 3)
        most = _most_labelings(family, first)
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
