"""The agnostic learning models, as the auditor's own contracts judge them."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.claims.exact_sites import atom_rows, law_of, weight_lists
from pqverify.boosting.claims.models import EPSILON, learnt, loss, table
from pqverify.contracts.shift.guarantee import ShiftGuarantee
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.loading import Subject
from pqverify.engine.outcomes import Comparison, at_most, equal, premise
from pqverify.engine.results import Remark
from pqverify.learners.agnostic import agnostic_threshold_tds
from pqverify.scenarios.classes import THRESHOLDS
from pqverify.scenarios.scenario import Scenario, make_scenario

_POINTS, _FACTOR, _ETA = 3, 2, Fraction(1, 4)
_LABELS = np.tile([-1, 1], _POINTS)
_WEIGHTS = {"train": weight_lists(2 * _POINTS), "test": weight_lists(2 * _POINTS)}


def _noisy(train: list[int], test: list[int]) -> Scenario:
    """Each point twice, once with each label."""
    points = atom_rows(_POINTS).repeat(2, axis=0)
    return make_scenario(points, THRESHOLDS(t=0), train, test, labels=_LABELS)


def _errors(weights: list[int]) -> Any:
    """Of each threshold in turn, by enumeration."""
    wrong = [[(k // 2 >= cut) != k % 2 for k in range(2 * _POINTS)] for cut in range(_POINTS + 1)]
    return np.array(wrong, dtype=object) @ law_of(weights)


@functools.cache
def _promise(contract: str) -> ShiftGuarantee:
    options = {
        "contract": contract,
        "concepts": "thresholds",
        "epsilon": float(EPSILON),
        "delta": 0.1,
        "train_size": 1,
        "factor": _FACTOR,
        "rejection_limit": float(_ETA),
    }
    return ShiftGuarantee(Subject.of(table), options)


@claim(
    "joint-error",
    source="arXiv:2605.07005, Definition 29",
    statement=r"$\lambda$ is the least sum of training error and test error that one concept "
    r"attains. For thresholds, the auditor's value equals that found by trying every one.",
    given=_WEIGHTS,
    mutants=[Mutant("minimise the two separately", least=lambda a, b: a.min() + b.min())],
    examples=100,
)
def joint_error(
    train: list[int], test: list[int], least: Callable[..., Any] = lambda a, b: (a + b).min()
) -> Comparison:
    return equal(_noisy(train, test).joint_error, least(_errors(train), _errors(test)), "lambda")


@claim(
    "agnostic-tds",
    source="arXiv:2605.07005, Definition 30",
    statement=r"As for TDS learning, but labels may be noisy, and on acceptance the test error is "
    r"at most $A\lambda + \epsilon$. That is the auditor's limit, and the reference learner for "
    r"thresholds meets it with $A = 2$.",
    given={**_WEIGHTS, "relabelled": st.booleans()},
    rests_on=["tds-contract", "joint-error"],
    mutants=[Mutant("without lambda", factor=0)],
    examples=100,
)
def agnostic_tds(
    train: list[int], test: list[int], relabelled: bool, factor: int = _FACTOR
) -> list[Comparison]:
    """If `relabelled`, the test side is the training side with one point's labels exchanged."""
    test = [train[1], train[0], *train[2:]] if relabelled else test
    promise, scenario = _promise("agnostic-tds"), _noisy(train, test)
    learner = functools.partial(agnostic_threshold_tds, epsilon=float(EPSILON))
    fitted, soundness = learnt(promise.contract, learner, scenario), promise.contract.clauses[0]
    premise(fitted or scenario.unshifted)
    error = loss(soundness, fitted, scenario) if fitted else 0
    joint = (_errors(train) + _errors(test)).min()
    return [
        equal(int(fitted is None), 0, "whether it rejects with no shift"),
        at_most(error, factor * joint + EPSILON, "the test error"),
        equal(
            promise.limit_on(soundness, scenario), _FACTOR * joint + EPSILON, "the auditor's limit"
        ),
    ]


@claim(
    "agnostic-pq",
    source="arXiv:2605.07005, Definition 31",
    statement=r"As for PQ learning, but at most $A\lambda + \epsilon$ of the test mass is selected "
    r"and wrong, and at most $\eta$ of the training mass is not selected. Those are the auditor's "
    r"limits, and the concept that attains $\lambda$ meets them.",
    given={**_WEIGHTS, "dropped": st.integers(0, _POINTS)},
    rests_on=["pq-contract", "joint-error"],
    mutants=[Mutant("without lambda", factor=0)],
    examples=100,
)
def agnostic_pq(
    train: list[int], test: list[int], dropped: int, factor: int = _FACTOR
) -> list[Comparison]:
    promise, scenario = _promise("agnostic-pq"), _noisy(train, test)
    sums, (accuracy, rejection) = _errors(train) + _errors(test), promise.contract.clauses
    pair = THRESHOLDS(t=int(sums.argmin())), table(np.arange(_POINTS) != dropped)
    fitted = learnt(promise.contract, lambda *_: pair, scenario)
    lost = Fraction(sum(train[2 * dropped : 2 * dropped + 2]), sum(train))
    premise(lost <= _ETA)
    limit = _FACTOR * sums.min() + EPSILON
    return [
        at_most(loss(accuracy, fitted, scenario), factor * sums.min() + EPSILON, "the error"),
        equal(loss(rejection, fitted, scenario), lost, "the auditor's rejection"),
        equal(promise.limit_on(accuracy, scenario), limit, "the auditor's error limit"),
        equal(promise.limit_on(rejection, scenario), _ETA, "the auditor's rejection limit"),
    ]


noisy_label = Remark(
    id="agnostic-pq-label",
    of="agnostic-pq",
    kind="typo",
    source="arXiv:2605.07005, Definition 31",
    printed=r"The error is measured against $f(x)$.",
    repair=r"It is measured against the label $y$, as in Definition 30: there is no true $f$.",
    consequence="None.",
)
