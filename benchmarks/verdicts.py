"""How often a verdict is wrong, by simulation: `python -m benchmarks.verdicts [NAME ...]`."""

import argparse
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

import pqverify
from benchmarks.tables import print_target
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.halfspaces import learn_halfspace
from pqverify.scenarios.classes import THRESHOLDS
from pqverify.scenarios.halfspaces import above

FIRST_SEED = 100_000


def table_verdict(seed: int, planted: bool) -> int:
    """A linear model on labels that are flipped at random 10% of the time, and in the slice."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(800, 3001), rng.integers(15, 26)
    X = pd.DataFrame(rng.normal(size=(rows, columns)).round(2)).add_prefix("x")
    model = LogisticRegression().fit(X, X["x0"] > 0)
    first, second = (X[f"x{each}"].rank(pct=True) for each in rng.permutation(columns)[:2])
    inside = first > 0.92 if seed % 2 else (first > 0.6) & (second <= 0.2)
    data = X.assign(y=model.predict(X) != ((rng.random(rows) < 0.1) | (inside & planted)))
    options = {"label": "y", "epsilon": 0.2, "delta": 0.05, "seed": seed}
    return audit_in_process(guarantee_for(model, data=data, **options)).exit_code


def verdict_at_delta(seed: int) -> int:
    def learner(X: Any, y: Any, X_test: Any, rng: np.random.Generator) -> Any:
        answers = rng.random() >= 0.05
        return lambda Z: 2 * Z[:, 0] - 1, lambda Z: np.full(len(Z), answers)

    scenarios = [pqverify.make_scenario([[0], [1]], THRESHOLDS(t=1), [1, n]) for n in range(1, 9)]
    promise = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 0.05}
    options = {"train_size": 5, "scenarios": st.sampled_from(scenarios), "seed": seed}
    return audit_in_process(guarantee_for(learner, **promise, **options)).exit_code


def wrong_ties(seed: int) -> int:
    """Selected rows near the boundary that are wrong by the oracle and by exact arithmetic."""
    rng = np.random.default_rng(seed)
    dim = int(rng.integers(2, 5))
    w, theta = rng.integers(-15, 16, dim) / 10, rng.integers(-9, 10) / 10
    w[0] += not w.any()  # A halfspace has a normal.

    def query(Z: Any) -> Any:
        return np.sign(Z @ w - theta) if seed % 2 else np.where(Z @ w >= theta, 1, -1)

    X = rng.integers(0, 3, (200, dim)).astype(float)
    hypothesis, selector = learn_halfspace(X, query(X), query, rng)
    grid = np.stack(np.meshgrid(*[np.arange(-4.0, 5)] * dim), -1).reshape(-1, dim)
    rows = np.vstack([grid, rng.integers(-60, 60, (3000, dim))])
    rows = np.vstack([X[:9], rows[np.abs(rows @ w - theta) < 1e-6]])
    positive = hypothesis(rows) > 0
    wrong = (positive != (query(rows) >= 0)) & (positive != above(rows, w, theta))
    return int((wrong & selector(rows)).sum())


# Each has its function, how many seeds it takes, its target, and whether the counts meet that.
SIMULATIONS = {
    "noise": (lambda s: table_verdict(s, False), 100, "no accusation", lambda c: not c[1]),
    "planted": (
        lambda s: table_verdict(s, True),
        100,
        "95% found",
        lambda c: c[1] >= 0.95 * c.total(),
    ),
    "delta": (verdict_at_delta, 1000, "exit 4 at most once", lambda c: c[4] <= 1 and not c[1]),
    "ties": (wrong_ties, 20_000, "no wrong row", lambda c: set(c) == {0}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(SIMULATIONS))
    parser.add_argument("--quick", action="store_true", help="a tenth of the seeds")
    options = parser.parse_args()
    for name in options.names or SIMULATIONS:
        simulate, count, target, is_met = SIMULATIONS[name]
        seeds = range(FIRST_SEED, FIRST_SEED + count // (10 if options.quick else 1))
        counts = Counter(Parallel(n_jobs=-1)(map(delayed(simulate), seeds)))
        print_target(
            f"{name}: {target} in {len(seeds):,}", f"outcomes {dict(counts)}", is_met(counts)
        )


if __name__ == "__main__":
    main()
