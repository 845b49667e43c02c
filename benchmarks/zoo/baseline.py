"""The plain-Hypothesis auditor that a competent user would write without pqverify.

Hypothesis draws a concept and a pair of mixtures (Gaussian, uniform, atoms;
sometimes equal, sometimes a contamination of one by the other). Each mixture is
frozen to a finite support, so a run's risks are exact. An example is run a fixed
number of times and judged by a one-sided binomial test against delta, Bonferroni
corrected over the most examples the budget allows, at overall level 1e-6. It is
dropped once it can no longer reach significance. There is no shrinking.

The default number of repetitions is the smallest that can reach significance (8
at a budget of 2000). More repetitions see rarer failures in fewer examples.

It knows the tds, pq and rpu contracts, on thresholds, intervals, boxes and halfspaces.
"""

import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from scipy.stats import binom

from benchmarks.zoo.signatures import Hypothesis, Rows, Values

ALPHA = 1e-6
SUPPORT = 1000  # points per continuous component
ROUNDING = 1e-9  # so that a sum of weights equal to epsilon is not a failure

Component = tuple[str, Values, Values, float]
Distribution = tuple[Rows, Values]


class Stop(BaseException):
    """Ends the search without Hypothesis replaying the example."""


def vectors(dim: int, bound: float = 5.0) -> st.SearchStrategy[Values]:
    numbers = st.floats(-bound, bound, allow_subnormal=False)
    return st.tuples(*[numbers] * dim).map(np.array)


def mixtures(dim: int) -> st.SearchStrategy[list[Component]]:
    component = st.tuples(
        st.sampled_from(["gaussian", "uniform", "atom"]),
        vectors(dim),
        st.tuples(*[st.floats(0.01, 3.0)] * dim).map(np.array),
        st.floats(0.05, 1.0),
    )
    return st.lists(component, min_size=1, max_size=3)


def concepts(kind: str, dim: int) -> st.SearchStrategy[tuple[Values, Values | float]]:
    """A strategy for (normal, offset) of a halfspace, or (low, high) of a box."""
    if kind == "thresholds":
        return st.tuples(vectors(1), st.just(np.inf))
    if kind in ("intervals", "boxes"):
        corners = st.tuples(vectors(dim), vectors(dim))
        return corners.map(lambda c: (np.minimum(*c), np.maximum(*c)))
    normal = vectors(dim, 1.0).filter(lambda w: np.abs(w).max() > 1e-3)
    return st.tuples(normal, st.floats(-3, 3) if kind == "halfspaces" else st.just(0.0))


def labeller(kind: str, a: Values, b: Values | float) -> Hypothesis:
    if kind.endswith("halfspaces"):
        return lambda Z: np.where(Z @ a >= b, 1, -1)
    return lambda Z: np.where(((a <= Z) & (b >= Z)).all(axis=1), 1, -1)


def freeze(mixture: list[Component], rng: np.random.Generator) -> Distribution:
    """A finite distribution (points, probabilities) drawn from the mixture."""
    points, weights = [], []
    for shape, centre, spread, weight in mixture:
        size = (SUPPORT, len(centre))
        if shape == "gaussian":
            P = centre + spread * rng.standard_normal(size)
        elif shape == "uniform":
            P = centre + spread * rng.uniform(-1, 1, size)
        else:
            P = centre[None, :]
        points.append(P)
        weights.append(np.full(len(P), weight / len(P)))
    weights = np.concatenate(weights)
    return np.vstack(points), weights / weights.sum()


def well_labelled(kind: str, a: Values, b: Values | float, Z: Rows) -> bool:
    """False if a point is the origin or rounding could decide its halfspace label."""
    if not kind.endswith("halfspaces") or Z.shape[1] == 1:
        return True
    return bool((np.abs(Z @ a - b) > 1e-12 * (np.abs(Z) @ np.abs(a)) + 1e-200).all())


def run_fails(
    learner: Callable[..., Any],
    claim: dict[str, Any],
    concept: Hypothesis,
    train: Distribution,
    test: Distribution,
    rng: np.random.Generator,
) -> bool:
    (P, p), (Q, q) = train, test
    contract, limit = claim["contract"], claim["epsilon"] + ROUNDING
    X = P[rng.choice(len(P), claim["train_size"], p=p)]
    X_test = Q[rng.choice(len(Q), claim["test_size"], p=q)]
    result = learner(X, concept(X), concept if contract == "rpu" else X_test, rng)
    if contract == "tds":
        return test is train if result is None else q @ (result(Q) != concept(Q)) > limit
    hypothesis, selector = result
    selected = selector(P)
    if p @ ~selected > limit:
        return True
    wrong = (selected if test is train else selector(Q)) & (hypothesis(Q) != concept(Q))
    if contract == "pq":
        return q @ wrong > limit
    return wrong.any() or (selected & (hypothesis(P) != concept(P))).any()


def audit(
    learner: Callable[..., Any],
    claim: dict[str, Any],
    budget: int,
    random_seed: int,
    repetitions: int | None = None,
) -> dict[str, Any]:
    """Search for a violation of a manifest entry's claim, within a budget of learner calls."""
    level, delta = ALPHA / budget, claim["delta"]
    runs = repetitions or next(r for r in itertools.count(1) if delta**r <= level)
    needed = next(k for k in itertools.count(1) if binom.sf(k - 1, runs, delta) <= level)
    if needed > runs:
        raise ValueError(f"{runs} repetitions can never reach significance")
    kind, dim = claim["concepts"], claim["dim"]
    rng = np.random.default_rng(random_seed)
    calls, found, start = 0, False, time.perf_counter()

    @seed(random_seed)
    @settings(
        max_examples=10 * budget,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        concepts(kind, dim),
        mixtures(dim),
        st.none() | mixtures(dim),
        st.just(1.0) | st.floats(0.05, 1.0),
    )
    def check(
        parameters: tuple[Values, Values | float],
        source: list[Component],
        target: list[Component] | None,
        share: float,
    ) -> None:
        nonlocal calls, found
        train = test = freeze(source, rng)
        if target is not None:
            test = freeze(target, rng)
            if share < 1:
                test = (
                    np.vstack([train[0], test[0]]),
                    np.concatenate([(1 - share) * train[1], share * test[1]]),
                )
        if not all(well_labelled(kind, *parameters, Z) for Z, _ in (train, test)):
            return
        concept, failures = labeller(kind, *parameters), 0
        for done in range(runs):
            if failures + runs - done < needed:
                return
            if calls == budget:
                raise Stop
            calls += 1
            failures += bool(run_fails(learner, claim, concept, train, test, rng))
            if failures == needed:
                found = True
                raise Stop

    with contextlib.suppress(Stop):
        check()
    seconds = round(time.perf_counter() - start, 2)
    return {
        "name": claim["name"],
        "found": found,
        "learner_calls": calls,
        "seconds": seconds,
    }
