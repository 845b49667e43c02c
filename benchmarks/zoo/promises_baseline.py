"""The plain-Hypothesis audit of these promises that a competent user would write.

Hypothesis draws a mixture, a rule for the labels with some noise, and a shift. The mixture is
frozen to a finite support, so a run's risk is exact. An example is run 8 times, and then twice as
often for as long as it is over its limit. Each time it is judged by a binomial test for a rate, or
by Hoeffding's inequality for a mean, Bonferroni corrected over the most looks that the budget
allows, at overall level 1e-6. There is no shrinking.
"""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from scipy.stats import binom

from benchmarks.zoo.baseline import ALPHA, ROUNDING, Stop, freeze, mixtures, vectors

FIRST_LOOK = 8


def _labelled(entry: dict[str, Any], X: Any, p: Any, score: Any, noise: float, rng: Any) -> Any:
    """Each point twice: with a label that follows `score`, and with a noisy one."""
    if entry["contract"] == "prediction-interval":
        labels = np.tile(score, 2) + 2 * noise * rng.standard_normal(2 * len(X))
        return np.vstack([X, X]), labels, np.tile(p, 2) / 2
    classes = entry["classes"] or 2
    usual = np.floor(score).astype(int) % classes if entry["classes"] else (score > 0) * 1
    labels = np.append(usual, (usual + rng.integers(1, classes, len(X))) % classes)
    labels = labels if entry["classes"] else 2 * labels - 1
    return np.vstack([X, X]), labels, np.append((1 - noise) * p, noise * p)


def _shifted(entry: dict[str, Any], X: Any, y: Any, p: Any, slope: Any) -> Any:
    """The test masses, and the keywords that the shift gives the learner."""
    if entry["shift"] == "known":
        scale = p @ np.exp(X @ slope)
        return p * np.exp(X @ slope) / scale, {"ratio": lambda Z: np.exp(Z @ slope) / scale}
    if entry["shift"] == "bounded":
        order, q = np.argsort(X @ slope + y), np.zeros(len(p))
        q[order] = np.diff((entry["ratio_bound"] * p[order]).cumsum().clip(max=1), prepend=0)
        return q, {}
    return p, {}


def _loss(learner: Any, entry: dict[str, Any], case: Any, rng: Any) -> float:
    """Whether one run failed or, with no delta, its miscoverage."""
    X, y, cumulative, q, keywords = case
    rows = cumulative.searchsorted(rng.random(entry["train_size"]))
    if entry["contract"] == "shift-test":
        others = cumulative.searchsorted(rng.random(entry["test_size"]))
        return learner(X[rows], X[others], rng) <= entry["delta"]
    answer = learner(X[rows], y[rows], rng, **keywords)
    if entry["contract"] == "prediction-set":
        risk = q @ ~answer(X)[np.arange(len(X)), y]
    elif entry["contract"] == "prediction-interval":
        low, high = answer(X)
        risk = q @ ((y < low) | (y > high))
    else:
        selected = q * answer[1](X)
        risk = selected @ (answer[0](X) != y) / (selected.sum() or 1)
    return risk if entry["delta"] is None else risk > entry["epsilon"] + ROUNDING


def audit(
    learner: Callable[..., Any], entry: dict[str, Any], budget: int, random_seed: int
) -> int | None:
    """The calls that it took to find a violation of the entry's promise, or None."""
    level, limit = ALPHA * FIRST_LOOK / budget, entry["delta"] or entry["epsilon"]
    named = inspect.signature(learner).parameters
    offered = {name: entry[name] for name in ("epsilon", "delta") if name in named}
    rng, calls, found = np.random.default_rng(random_seed), 0, False

    def refutes(total: float, runs: int) -> bool:
        if entry["delta"]:
            return binom.sf(total - 1, runs, limit) <= level
        return math.exp(-2 * runs * max(0, total / runs - limit) ** 2) <= level

    @seed(random_seed)
    @settings(
        max_examples=10 * budget,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(mixtures(dim := entry["dim"]), vectors(dim), st.floats(0, 0.5), vectors(dim, 2))
    def check(mixture: Any, direction: Any, noise: float, slope: Any) -> None:
        nonlocal calls, found
        X, p = freeze(mixture, rng)
        y = None
        if entry["contract"] != "shift-test":
            X, y, p = _labelled(entry, X, p, X @ direction, noise, rng)
        q, keywords = _shifted(entry, X, y, p, slope)
        case, total, runs = (X, y, np.append(p.cumsum()[:-1], 1), q, keywords | offered), 0.0, 0
        while not runs or total > limit * runs:
            for _ in range(min(runs or FIRST_LOOK, budget - calls)):
                total += _loss(learner, entry, case, rng)
                runs, calls = runs + 1, calls + 1
            if (found := refutes(total, runs)) or calls == budget:
                raise Stop

    with contextlib.suppress(Stop):
        check()
    return calls if found else None
