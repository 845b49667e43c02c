"""The auditor's own time, and its speed-up on more workers: `python -m benchmarks.scale`."""

import argparse
import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from distributed import LocalCluster

import pqverify
from benchmarks.interfaces import PROMISE, UNSIZED, seconds
from benchmarks.tables import print_table, print_target
from benchmarks.zoo import baseline, load_learner, options_of, read_manifest


@contextlib.contextmanager
def metered(learner: Callable[..., Any]) -> Iterator[tuple[Callable[..., Any], Any]]:
    """The learner, and a cell, shared between processes, of the seconds spent in its code."""
    with tempfile.NamedTemporaryFile() as file:
        cell, path, opened = np.memmap(file.name, float, "w+", shape=1), file.name, []

        def timed(function: Callable[..., Any]) -> Callable[..., Any]:
            def wrapper(*arguments: Any) -> Any:
                started = time.perf_counter()
                result = function(*arguments)
                spent = time.perf_counter() - started
                opened[:] = opened or [np.memmap(path, float, "r+").view(np.ndarray)]
                opened[0][0] += spent
                if isinstance(result, tuple):
                    return tuple(map(timed, result))
                return timed(result) if callable(result) else result

            return wrapper

        yield timed(learner), cell


def own_milliseconds(
    audit: Callable[[Any, int], object], entry: dict[str, Any], calls: int
) -> float:
    """For each call, from the difference between two budgets, which cancels start-up."""
    own = []
    for budget in (10, 10 + calls):
        with metered(load_learner(entry)) as (learner, cell):
            own.append(seconds(audit, learner, budget) - cell[0])
    return 1000 * (own[1] - own[0]) / calls


def overhead(quick: bool) -> None:
    rows, ratios, calls = [], [], 400 if quick else 2000
    for entry in read_manifest():
        if entry["set"] == "original" and not entry["faulty"]:

            def audit(learner: Any, budget: int, entry: Any = entry) -> object:
                return pqverify.audit(learner, **options_of(entry), budget=budget)

            ours = own_milliseconds(audit, entry, calls)
            theirs = own_milliseconds(
                lambda f, budget, e=entry: baseline.audit(f, e, budget, 0), entry, calls
            )
            ratios.append(ours / theirs)
            rows.append([entry["name"], f"{ours:.2f}", f"{theirs:.2f}"])
    print_table(["own ms a learner call", "pqverify", "plain Hypothesis"], rows)
    print_target(
        "at most half the baseline's own time", f"{max(ratios):.2f} at worst", max(ratios) <= 0.5
    )


def slowed(X: Any, y: Any, X_test: Any, rng: Any, *, busy: float = 0, asleep: float = 0) -> Any:
    finish = time.process_time() + busy
    while time.process_time() < finish:
        pass
    time.sleep(asleep)
    low, high = X[y < 0].max(initial=-np.inf), X[y > 0].min(initial=np.inf)
    return lambda Z: np.where(
        Z[:, 0] >= high, 1, -1
    ), lambda Z: (Z[:, 0] <= low) | (Z[:, 0] >= high)


def commands(budget: int, measure_budget: int | None) -> dict[str, Callable[..., Any]]:
    """Each takes the options that say where to run, and how slow the learner is."""
    rare = PROMISE | {"delta": 1e-6, "train_size": 300}
    return {
        "an audit": functools.partial(pqverify.audit, slowed, **PROMISE, budget=budget),
        "a tilted audit": functools.partial(pqverify.audit, slowed, **rare, budget=budget),
        "measure": functools.partial(
            pqverify.measure, slowed, find="train_size", **UNSIZED, budget=measure_budget
        ),
    }


def speed_up(quick: bool) -> None:
    for name, run in commands(*(300, 600) if quick else (2000, 2000)).items():
        one, two = (seconds(run, params={"busy": 0.02}, jobs=jobs) for jobs in (1, 2))
        measured = f"{one / two:.2f} times ({one:.1f} s, {two:.1f} s)"
        target = f"{name}: 2 jobs 1.8 times as fast as 1, at 20 ms a call"
        print_target(target, measured, one / two >= 1.8)


def on_a_cluster(runs: dict[str, Callable[..., Any]]) -> None:
    """One worker would make the same calls, and sleep a second in each. It is charged only that."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=16, silence_logs=50, **options) as cluster:
        for name, run in runs.items():
            started = time.perf_counter()
            result = run(params={"asleep": 1}, scheduler=cluster.scheduler_address)
            taken = time.perf_counter() - started
            calls = (
                result.measurements[0].calls
                if name == "measure"
                else sum(vars(result.learner_calls).values())
            )
            measured = f"{calls / taken:.1f} times ({calls} calls in {taken:.0f} s)"
            target = f"{name}: 16 Dask workers 12 times as fast as 1, at 1 s a call"
            print_target(target, measured, calls / taken >= 12)


PARTS: dict[str, Callable[[bool], None]] = {
    "overhead": overhead,
    "jobs": speed_up,
    "cluster": lambda quick: on_a_cluster(commands(*(160, 320) if quick else (960, 4000))),
    # This sleeps for over 20 minutes, so it is run only if it is named.
    "default-measure": lambda quick: on_a_cluster({"measure": commands(0, None)["measure"]}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS)[:-1])
    options = parser.parse_args()
    for part in options.only:
        PARTS[part](options.quick)


if __name__ == "__main__":
    main()
