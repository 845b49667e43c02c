"""A learner of the ordinary `pac` contract, which sees coordinates and gives a function."""

import inspect
from typing import Any

import numpy as np

from pqverify.auditing.arena import Run
from pqverify.auditing.batches import require_independent_rows
from pqverify.auditing.bounding import exceeds, within_reach
from pqverify.auditing.contracts import CONTRACTS, Inputs
from pqverify.auditing.entrants import is_estimator
from pqverify.auditing.predictors import Oracle
from pqverify.density.auditing.contracts import ROUNDING, Match
from pqverify.engine.arrays import Integers, Rng, signs

PAC = CONTRACTS["pac"]


def takes_family(learner: Any) -> bool:
    """Whether it is called with the family and point indices, as its first parameter says."""
    if is_estimator(learner) or not callable(learner):
        return False
    return next(iter(inspect.signature(learner).parameters), None) == "family"


def play_classifier(match: Match, learner: Any, xs: Integers, rng: Rng, leeway: float) -> Run:
    """Its hypothesis may toss coins, so evidence comes from a bound on its expected error."""
    points, labels = match.family.points, signs(match.labels)
    unused = Oracle(lambda rows: labels[:0], points.shape[1])
    predictor = PAC.learn(learner, Inputs(points[xs], labels[xs], points[:0], unused, rng))
    assert predictor is not None
    support = np.flatnonzero(match.truth.distribution.weights)
    masses = match.truth.distribution.weights[support] / match.truth.distribution.total
    rows, truths, limit = points[support], labels[support], match.epsilon + ROUNDING
    answers = predictor(rows)
    run = match.verdict("accuracy", loss := float(masses @ (answers != truths)))
    if not (
        within_reach(loss / limit, leeway)
        and require_independent_rows(predictor.on(rows), rows.shape, match.rng)
    ):
        return run._replace(clause=None)
    beyond_doubt = match.purpose != "confirm" or exceeds(
        lambda: float(masses @ (predictor(rows) != truths)) / limit, leeway
    )
    return run if beyond_doubt else run._replace(clause=None)
