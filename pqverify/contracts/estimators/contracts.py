"""How each kind of estimator is called, and the loss of what it returns.

Losses are computed in floating point from whole-number weights. One counts only if it is over
epsilon by more than `ROUNDING`, which is far more than that arithmetic can be off by.
"""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pqverify.contracts import classifiers
from pqverify.contracts.classifiers import Clause, Contract, Inputs, LearnerGuarantee
from pqverify.contracts.estimators.cases import FamilyCase
from pqverify.contracts.learners import is_estimator
from pqverify.density.families import Family
from pqverify.density.matrices import as_members, estimates_on
from pqverify.density.metric import distances, true_errors
from pqverify.engine import guard
from pqverify.engine.arrays import Floats, Integers, Mask, as_bits, as_finite, signs
from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Loss, Request, Trial
from pqverify.scenarios.scenario import Distribution

PAC = classifiers.CONTRACTS["pac"]
ROUNDING = 1e-9
# A pair is off if either of its members is missing, or accuracy fails: three events of delta each.
PAIR_ALLOWANCE = 3
_FOLLOW_UPS = 2
_TOTAL_TOLERANCE = 1e-5


class Untestable(InputError):
    """The options ask for a test that this estimator's answers do not allow. It is not at fault."""


class Truth:
    """What the estimator must find out, worked out once for the many runs of a case."""

    def __init__(self, family: Family, weights: Integers) -> None:
        self.family, self.distribution = family, Distribution(weights)

    @cached_property
    def distances(self) -> Floats:
        return distances(self.family.hypotheses, self.distribution.weights)


@dataclass(frozen=True)
class Question:
    """What one run's answer is measured against."""

    guarantee: LearnerGuarantee
    truth: Truth
    case: FamilyCase
    request: Request

    @property
    def family(self) -> Family:
        return self.truth.family

    @property
    def labels(self) -> Mask:
        labels: Mask = self.family.hypotheses[self.case.target]
        return labels

    def measured(self, clause: str, value: float, **shown: Any) -> Trial:
        limit = self.guarantee.epsilon
        loss = Loss(clause, float(value), limit, thresholds=(limit + ROUNDING,) * 2)
        return Trial(
            [loss], shown | {"loss": loss.value} if self.request.purpose == "exhibit" else None
        )

    def worst_of(self, clause: str, estimates: Floats, truths: Floats, *axes: Integers) -> Trial:
        """`axes` name the hypothesis at each position along the two arrays."""
        if not estimates.size:
            return Trial()
        misses = np.abs(estimates - truths)
        worst = np.unravel_index(misses.argmax(), misses.shape)
        return self.measured(
            clause,
            misses[worst],
            hypotheses=[int(axis[place]) for axis, place in zip(axes, worst, strict=True)],
            estimate=float(estimates[worst]),
            truth=float(truths[worst]),
        )

    def following_up(self, trial: Trial, focuses: list[list[int]]) -> Trial:
        """The search next tries the same case with each of these as its `focus`."""
        return trial._replace(hint=focuses) if self.request.purpose == "search" else trial


def takes_family(learner: Any) -> bool:
    """Whether it is called with the family and point indices, as its first parameter says."""
    if is_estimator(learner) or not callable(learner):
        return False
    return next(iter(inspect.signature(learner).parameters), None) == "family"


def classifier_trial(learner: Any, xs: Integers, question: Question) -> Trial:
    """For a learner of the ordinary `pac` contract, which sees coordinates and gives a function."""
    points, labels, request = question.family.points, signs(question.labels), question.request
    predictor = PAC.learn(
        learner, Inputs(points[xs], labels[xs], points[:0], None, request.subject_rng)
    )
    assert predictor is not None
    support = np.flatnonzero(weights := question.truth.distribution.weights)
    rows, limit = points[support], question.guarantee.error_limit
    measured = (predictor.on(rows), predictor(rows), labels[support], weights[support])
    return Trial([PAC.clauses[0].loss(limit, *measured, request.rng)])


def _labels(returned: Any, question: Question) -> Trial:
    labels = as_bits("the learner's labels", returned, question.labels.shape)
    return question.measured(
        "accuracy", float(question.truth.distribution.mass(labels != question.labels))
    )


def _uniform(returned: Any, question: Question) -> Trial:
    family, weights = question.family, question.truth.distribution.weights
    estimates = as_finite("the estimated errors", returned, (family.size,))
    truths = true_errors(family.hypotheses, question.labels, weights)
    return question.worst_of("accuracy", estimates, truths, np.arange(family.size))


def _density(returned: Any, question: Question) -> Trial:
    masses = as_finite("the estimated distribution", returned, (len(question.family.points),))
    if masses.min() < -ROUNDING or abs(masses.sum() - 1) > _TOTAL_TOLERANCE:
        raise InputError(
            "the estimated distribution must be probabilities that sum to 1, but its least is "
            f"{masses.min():g} and its sum is {masses.sum():g}"
        )
    estimates = distances(question.family.hypotheses, np.maximum(masses, 0))
    everyone = np.arange(question.family.size)
    return question.worst_of("accuracy", estimates, question.truth.distances, everyone, everyone)


def _on_subset(estimates: Any, subset: Any, question: Question) -> Trial:
    members = as_members(np.array(None) if subset is None else subset, question.family.size)
    within, inside = estimates_on(estimates, members), np.flatnonzero(members)
    if focus := question.case.focus:
        return Trial([Loss("membership", float(not members[focus[0]]))])
    truths = question.truth.distances[np.ix_(inside, inside)]
    trial = question.worst_of("accuracy", within, truths, inside, inside)
    if "membership" not in question.guarantee.audited:
        return trial
    missing = question.request.rng.permutation(np.flatnonzero(~members))[:_FOLLOW_UPS]
    return question.following_up(trial, missing[:, None].tolist())


def _is_pair(returned: Any) -> bool:
    return isinstance(returned, tuple | list) and len(returned) == 2


def _intermediate(returned: Any, question: Question) -> Trial:
    if not _is_pair(returned):
        raise InputError(f"expected (distances, declared), but got a {type(returned).__name__}")
    return _on_subset(returned[0], returned[1], question)


def _on_one_pair(returned: Any, question: Question) -> Trial:
    """A pair may be off 3 delta of the time, so a miss counts once in three, against delta."""
    size, truths, rng = question.family.size, question.truth.distances, question.request.rng
    if PAIR_ALLOWANCE * question.guarantee.delta >= 1:
        raise Untestable("with no witness, nothing can be tested at a `delta` of 1/3 or more")
    estimates = as_finite("the estimated distances", returned, (size, size))
    if not question.case.focus:
        misses, limit = np.abs(estimates - truths), question.guarantee.epsilon + ROUNDING
        worst = np.argwhere(misses >= min(misses.max(), limit))
        count = _FOLLOW_UPS * PAIR_ALLOWANCE if misses.max() > limit else 1
        return question.following_up(Trial(), rng.choice(worst, count).tolist())
    if rng.integers(PAIR_ALLOWANCE):
        return Trial()
    first, second = (np.array([each]) for each in question.case.focus)
    cell = np.ix_(first, second)
    return question.worst_of("pair", estimates[cell], truths[cell], first, second)


def _weak(returned: Any, question: Question) -> Trial:
    paired = _is_pair(returned) and (returned[1] is None or callable(returned[1]))
    estimates, witness = returned if paired else (returned, None)
    focus, audited = question.case.focus, question.guarantee.audited
    if len(focus) == 2 or audited == ("pair",):
        return _on_one_pair(estimates, question)
    if witness is not None:
        distribution = question.truth.distribution
        subset = guard.call(witness, distribution.weights / distribution.total)
        return _on_subset(estimates, subset, question)
    if focus or "pair" not in audited:
        raise Untestable("this clause needs (distances, witness) from every run")
    return _on_one_pair(estimates, question)


def _contract(name: str, arguments: tuple[str, ...], finish: Any, **clauses: str) -> Contract:
    """A clause's wording has {first} and {second} for the hypotheses that it is about."""
    return Contract(name, arguments, finish, tuple(map(Clause, clauses, clauses.values())))


_OFF = "is off by more than {}"
_UNLABELLED, _LABELLED = ("family", "xs", "rng"), ("family", "xs", "ys", "rng")
CONTRACTS = {
    contract.name: contract
    for contract in (
        _contract(
            "density-estimator",
            _UNLABELLED,
            _density,
            accuracy=f"some pair's distance under the estimated distribution {_OFF}",
        ),
        _contract(
            "intermediate-estimator",
            _UNLABELLED,
            _intermediate,
            accuracy=f"the distance of two declared hypotheses {_OFF}",
            membership="{first} is not declared",
        ),
        _contract(
            "weak-estimator",
            _UNLABELLED,
            _weak,
            accuracy=f"the distance of two hypotheses in its witness {_OFF}",
            membership="{first} is not in its witness",
            pair=f"the distance from {{first}} to {{second}} {_OFF} (no witness can excuse that "
            "more than 3 x delta of the time, so one such run in three is counted)",
        ),
        _contract(
            "uniform-estimator",
            _LABELLED,
            _uniform,
            accuracy=f"some hypothesis's estimated error {_OFF}",
        ),
        _contract("pac", _LABELLED, _labels, accuracy="P[wrong] > {}"),
    )
}
