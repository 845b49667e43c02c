"""The learning models, as the auditor's own contracts judge them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    atom_rows,
    atoms_of,
    law_of,
    total_variation,
    weight_lists,
)
from pqverify.contracts.classifiers import CONTRACTS, REJECTION, Clause, Contract, Inputs
from pqverify.contracts.predictors import ConceptOracle, Predictor
from pqverify.contracts.shift.guarantee import ShiftGuarantee
from pqverify.engine.arrays import Floats
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.guard import Misbehaved
from pqverify.engine.loading import Subject
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, premise
from pqverify.engine.results import Remark
from pqverify.learners.discrepancy import agnostic_threshold_tds
from pqverify.learners.rejecting import rejectron
from pqverify.probability.claims.strategies import lists_of
from pqverify.scenarios.classes import THRESHOLDS
from pqverify.scenarios.scenario import Scenario, make_scenario

_ATOMS = 4
_EPSILON = Fraction(1, 10)
_TEST_REJECTION = dataclasses.replace(REJECTION, side="test")


def _for_each_atom(*values: Any) -> st.SearchStrategy[list[Any]]:
    return lists_of(st.sampled_from(values), _ATOMS)


_LINES = {
    "train": weight_lists(_ATOMS),
    "test": weight_lists(_ATOMS),
    "cut": st.integers(0, _ATOMS),
}


def _line(train: list[int], test: list[int], cut: int) -> Scenario:
    return make_scenario(atom_rows(len(train)), THRESHOLDS(t=cut), train, test)


def _table(answers: Any) -> Callable[[Floats], Any]:
    return lambda rows: np.array(answers)[atoms_of(rows)]


def _learnt(contract: Contract, learner: Any, scenario: Scenario) -> Predictor | None:
    """Through `contract`, on samples that hold each atom exactly in proportion to its weight."""
    rows = np.arange(len(scenario.points)).repeat(scenario.train_weights)
    X, y = scenario.points[rows], scenario.labels[rows]
    X_test, query = (
        scenario.points.repeat(scenario.test_weights, 0),
        ConceptOracle(scenario.concept, 1),
    )
    return contract.learn(learner, Inputs(X, y, X_test, query, np.random.default_rng(0)))


def _loss(clause: Clause, predictor: Predictor | None, scenario: Scenario) -> Fraction:
    assert predictor
    points, weights = scenario.points, scenario.weights_on(clause.side)
    measured = (predictor.on(points), predictor(points), scenario.labels, weights)
    return Fraction(clause.loss(_EPSILON, *measured, np.random.default_rng(0)).value)


def _mass(weights: list[int], event: Any) -> Fraction:
    return Fraction(sum(itertools.compress(weights, event)), sum(weights))


@claim(
    "tds-contract",
    source="arXiv:2605.07005, Definition 1",
    statement=r"A TDS learner may reject. With probability $1 - \delta$, its test error is at most "
    r"$\epsilon$ if it accepts, and it accepts if there is no shift. The auditor measures just "
    r"that. Training error bounds test error only up to the total variation between the sides.",
    given={**_LINES, "labels": _for_each_atom(-1, 1), "rescaled": st.sampled_from([0, 0, 0, 3])},
    mutants=[Mutant("up to 0.9 of the total variation", share=Fraction(9, 10))],
    examples=250,
)
def tds_contract(
    train: list[int],
    test: list[int],
    cut: int,
    labels: list[int],
    rescaled: int,
    share: Any = 1,
) -> list[Comparison]:
    test = [rescaled * weight for weight in train] if rescaled else test
    contract, scenario = CONTRACTS["tds"], _line(train, test, cut)
    error = _loss(
        contract.clauses[0], _learnt(contract, lambda *_: _table(labels), scenario), scenario
    )
    wrong = [(label > 0) != (atom >= cut) for atom, label in enumerate(labels)]
    shift = total_variation(law_of(train), law_of(test))
    return [
        equal(error, _mass(test, wrong), "the auditor's loss"),
        equal(int(scenario.unshifted), int(shift == 0), "whether it must accept"),
        equal(int(_learnt(contract, lambda *_: None, scenario) is None), 1, "whether None rejects"),
        at_most(error, _mass(train, wrong) + shift * share, "the test error"),
    ]


@claim(
    "pq-contract",
    source="arXiv:2605.07005, Definition 2",
    statement=r"With probability $1 - \delta$, at most $\epsilon$ of the test mass is selected and "
    r"wrong, and at most $\epsilon$ of the training mass is not selected. The auditor measures "
    r"just that, and Rejectron meets it. Test rejection cannot be bounded too: where two concepts "
    r"agree on all training data, a learner must abstain or err for one of them.",
    given={**_LINES, "answers": _for_each_atom(-1, 0, 1), "rival": st.integers(0, _ATOMS)},
    guards=["learners.rejectron"],
    mutants=[Mutant("test rejection is at most epsilon too", further=(_TEST_REJECTION,))],
    examples=100,
)
def pq_contract(
    train: list[int],
    test: list[int],
    cut: int,
    answers: list[int],
    rival: int,
    further: tuple[Clause, ...] = (),
) -> list[Comparison]:
    contract, scenario, other = CONTRACTS["pq"], _line(train, test, cut), _line(train, test, rival)
    pair = _table([answer or 1 for answer in answers]), _table(np.array(answers) != 0)
    given = _learnt(contract, lambda *_: pair, scenario)
    error, dropped = (_loss(clause, given, scenario) for clause in contract.clauses)
    wrong = [answer == (-1 if atom >= cut else 1) for atom, answer in enumerate(answers)]
    either = error + _loss(contract.clauses[0], given, other) + _loss(_TEST_REJECTION, given, other)
    fitted = _learnt(
        contract, lambda *s: rejectron(*s, concepts="thresholds", epsilon=0.1), scenario
    )
    return [
        equal(error, _mass(test, wrong), "the auditor's error"),
        equal(dropped, _mass(train, [not each for each in answers]), "the auditor's rejection"),
        at_least(
            either, _mass(test, scenario.labels != other.labels), "both errors plus rejection"
        ),
        *(
            at_most(_loss(clause, fitted, scenario), _EPSILON, f"Rejectron's {clause.side} loss")
            for clause in contract.clauses + further
        ),
    ]


def _leaving_it_open(returned: Any, inputs: Inputs) -> Predictor | None:
    assert inputs.query
    inputs.query.closed = False
    predictor: Predictor = CONTRACTS["pq-queries"].finish(returned, inputs)
    return predictor


@claim(
    "query-contract",
    source="arXiv:2605.07005, Definition 11",
    statement="As for PQ learning, but the learner may ask for the label of any point, before it "
    "sees any test point. The auditor answers those queries exactly, and refuses later ones.",
    given={**_LINES, "asked": _for_each_atom(False, True)},
    rests_on=["pq-contract"],
    mutants=[
        Mutant("test rejection is at most epsilon too", further=(_TEST_REJECTION,)),
        Mutant(
            "late queries are answered",
            contract=dataclasses.replace(CONTRACTS["pq-queries"], finish=_leaving_it_open),
        ),
    ],
    examples=60,
)
def query_contract(
    train: list[int],
    test: list[int],
    cut: int,
    asked: list[bool],
    further: tuple[Clause, ...] = (),
    contract: Contract = CONTRACTS["pq-queries"],
) -> list[Comparison]:
    scenario = _line(train, test, cut)

    def memoriser(X: Floats, y: Any, query: ConceptOracle, rng: Any) -> Any:
        known = np.zeros(_ATOMS, dtype=int)
        known[atoms_of(X)], known[asked] = y, query(scenario.points[asked])
        return lambda X_test: (_table(np.where(known, known, 1)), _table(known != 0))

    def latecomer(X: Floats, y: Any, query: ConceptOracle, rng: Any) -> Any:
        return lambda X_test: (query(X_test), memoriser(X, y, query, rng)(X_test))[1]

    try:
        answered_late = _learnt(contract, latecomer, scenario) is not None
    except Misbehaved as refusal:
        answered_late = refusal.fault.kind != "late-query"
    fitted = _learnt(contract, memoriser, scenario)
    return [
        equal(int(answered_late), 0, "whether a late query is answered"),
        *(
            at_most(_loss(clause, fitted, scenario), _EPSILON, f"a memoriser's {clause.side} loss")
            for clause in contract.clauses + further
        ),
    ]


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
        "epsilon": float(_EPSILON),
        "delta": 0.1,
        "train_size": 1,
        "factor": _FACTOR,
        "rejection_limit": float(_ETA),
    }
    return ShiftGuarantee(Subject.of(_table), options)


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
    guards=["learners.agnostic_threshold_tds"],
    mutants=[Mutant("without lambda", factor=0)],
    examples=100,
)
def agnostic_tds(
    train: list[int], test: list[int], relabelled: bool, factor: int = _FACTOR
) -> list[Comparison]:
    """If `relabelled`, the test side is the training side with one point's labels exchanged."""
    test = [train[1], train[0], *train[2:]] if relabelled else test
    promise, scenario = _promise("agnostic-tds"), _noisy(train, test)
    learner = functools.partial(agnostic_threshold_tds, epsilon=float(_EPSILON))
    fitted, soundness = _learnt(promise.contract, learner, scenario), promise.contract.clauses[0]
    premise(fitted or scenario.unshifted)
    error = _loss(soundness, fitted, scenario) if fitted else 0
    joint = (_errors(train) + _errors(test)).min()
    return [
        equal(int(fitted is None), 0, "whether it rejects with no shift"),
        at_most(error, factor * joint + _EPSILON, "the test error"),
        equal(
            promise.limit_on(soundness, scenario), _FACTOR * joint + _EPSILON, "the auditor's limit"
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
    pair = THRESHOLDS(t=int(sums.argmin())), _table(np.arange(_POINTS) != dropped)
    fitted = _learnt(promise.contract, lambda *_: pair, scenario)
    lost = Fraction(sum(train[2 * dropped : 2 * dropped + 2]), sum(train))
    premise(lost <= _ETA)
    limit = _FACTOR * sums.min() + _EPSILON
    return [
        at_most(_loss(accuracy, fitted, scenario), factor * sums.min() + _EPSILON, "the error"),
        equal(_loss(rejection, fitted, scenario), lost, "the auditor's rejection"),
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
