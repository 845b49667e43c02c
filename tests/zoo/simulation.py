"""The contracts restated in plain numpy, so that the zoo's truth owes nothing to the auditor."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.zoo import load_learner

ROUNDING = 1e-9
COIN_TOSSERS = {"coin_tossing_threshold", "gambling_threshold"}


@dataclass(frozen=True)
class World:
    points: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray
    concept: Callable


def world(points, concept, train=1, test=None, flipped=()):
    """Weights broadcast, the test defaults to the training, and `flipped` rows are noise."""
    points = np.array(points, dtype=float).reshape(len(points), -1)
    labels = concept(points)
    labels[list(flipped)] *= -1
    weights = (np.broadcast_to(w, len(points)) for w in (train, train if test is None else test))
    return World(points, labels, *(w / w.sum() for w in weights), concept)


def between(low, high=np.inf):
    return lambda Z: np.where(((low <= Z) & (high >= Z)).all(axis=1), 1, -1)


def above(w):
    return lambda Z: np.where(Z[:, : len(w)] @ w >= 0, 1, -1)


def all_of(ones, zeros=()):
    return lambda Z: np.where(Z[:, list(ones)].all(axis=1) & ~Z[:, list(zeros)].any(axis=1), 1, -1)


def odd(members):
    return lambda Z: np.where(Z[:, list(members)].sum(axis=1) % 2 == 1, 1, -1)


def least_joint_error(case):
    """Lambda over thresholds, by trying every cut."""
    x = case.points[:, 0]
    predictions = np.where(x >= np.append(x, np.inf)[:, None], 1, -1)
    return ((predictions != case.labels) @ (case.train + case.test)).min()


def marginals_agree(case):
    atoms = np.unique(case.points, axis=0, return_inverse=True)[1]
    return np.abs(np.bincount(atoms, case.train - case.test)).max() < 1e-12


def run_once(entry, case, rng):
    """The learner's hypothesis (None if it rejects), and each point's chance of selection."""
    learner, contract = load_learner(entry), entry["contract"].removeprefix("agnostic-")
    rows = rng.choice(len(case.points), entry["train_size"], p=case.train)
    X_test = case.points[rng.choice(len(case.points), entry["test_size"], p=case.test)]
    third = {"pac": (), "rpu": (case.concept,), "pq-queries": (case.concept,)}
    result = learner(case.points[rows], case.labels[rows], *third.get(contract, (X_test,)), rng)
    if contract in ("tds", "pac"):
        return result, np.ones(len(case.points))
    hypothesis, selector = result(X_test) if contract == "pq-queries" else result
    tosses = 100_000 // len(case.points) if entry["name"] in COIN_TOSSERS else 1
    selected = selector(np.tile(case.points, (tosses, 1)))
    assert selected.dtype == bool
    return hypothesis, selected.reshape(tosses, -1).mean(axis=0)


def count_failures(entry, case, runs, seed):
    """How many runs break each clause, and under "any" how many break at least one."""
    rng, contract = np.random.default_rng(seed), entry["contract"]
    error_limit = 0 if contract == "rpu" else entry["epsilon"]
    if "factor" in entry:
        error_limit += entry["factor"] * least_joint_error(case)
    weights = {"pac": case.train, "rpu": np.ones(len(case.points))}.get(contract, case.test)
    unshifted, failures = marginals_agree(case), Counter()
    for _ in range(runs):
        hypothesis, selected = run_once(entry, case, rng)
        if hypothesis is None:
            broken = {"completeness": unshifted}
        else:
            predictions = hypothesis(case.points)
            assert (np.abs(predictions) == 1).all()
            error = weights @ (selected * (predictions != case.labels))
            rejected = case.train @ (1 - selected)
            broken = {
                "soundness" if contract.endswith("tds") else "accuracy": error
                > error_limit + ROUNDING,
                "rejection": rejected > entry.get("rejection_limit", entry["epsilon"]) + ROUNDING,
            }
        failures.update(clause for clause, happened in broken.items() if happened)
        failures["any"] += any(broken.values())
    return failures
