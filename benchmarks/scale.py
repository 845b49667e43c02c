"""Overhead, parallel speed-up and start-up, through the public functions and the command:
`python -m benchmarks.scale`. The runs on one Dask worker sleep for a quarter of an hour.
"""

import argparse
import contextlib
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from distributed import LocalCluster

import pqverify
from benchmarks.tables import print_table, print_target
from benchmarks.zoo import baseline, load_learner, options_of, read_manifest

CAREFUL = "benchmarks.zoo.correct:version_space_threshold"
PROMISE: dict[str, Any] = {
    "contract": "pq",
    "concepts": "thresholds",
    "epsilon": 0.1,
    "delta": 0.05,
    "train_size": 100,
}
FLAGS = [word for key, value in PROMISE.items() for word in (f"--{key.replace('_', '-')}", value)]


def seconds(job: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    started = time.perf_counter()
    job(*arguments, **keywords)
    return time.perf_counter() - started


def command(*words: object) -> None:
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True)
    if done.returncode not in (0, 1, 5):
        raise RuntimeError(done.stdout + done.stderr)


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


def own_milliseconds(audit: Callable[[Any, int], object], entry: dict[str, Any]) -> float:
    """For each call, from the difference between two budgets, which cancels start-up."""
    own = []
    for budget in (10, 4010):
        with metered(load_learner(entry)) as (learner, cell):
            own.append(seconds(audit, learner, budget) - cell[0])
    return (own[1] - own[0]) / 4


def overhead() -> None:
    rows, ratios = [], []
    for entry in read_manifest():
        if entry["set"] == "original" and not entry["faulty"]:

            def audit(learner: Any, budget: int, entry: Any = entry) -> object:
                return pqverify.audit(learner, **options_of(entry), budget=budget)

            ours = own_milliseconds(audit, entry)
            theirs = own_milliseconds(
                lambda f, budget, e=entry: baseline.audit(f, e, budget, 0), entry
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


def commands(budget: int) -> dict[str, Callable[..., object]]:
    """Each takes the options that say where to run, and how slow the learner is."""
    rare = PROMISE | {"delta": 1e-6, "train_size": 300}
    unsized = {name: each for name, each in PROMISE.items() if name != "train_size"}
    return {
        "an audit": functools.partial(pqverify.audit, slowed, **PROMISE, budget=budget),
        "a tilted audit": functools.partial(pqverify.audit, slowed, **rare, budget=budget),
        "measure": functools.partial(
            pqverify.measure, slowed, find="train_size", **unsized, budget=2 * budget
        ),
    }


def speed_up(quick: bool) -> None:
    for name, run in commands(300 if quick else 2000).items():
        one, two = (seconds(run, params={"busy": 0.02}, jobs=jobs) for jobs in (1, 2))
        measured = f"{one / two:.2f} times ({one:.1f} s, {two:.1f} s)"
        target = f"{name}: 2 jobs 1.8 times as fast as 1, at 20 ms a call"
        print_target(target, measured, one / two >= 1.8)


def on_a_cluster(quick: bool) -> None:
    """The one-worker runs only sleep, so they run at the same time, each on its own cluster."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}

    def timed(run: Callable[..., object], cluster: LocalCluster) -> float:
        return seconds(run, params={"asleep": 1}, scheduler=cluster.scheduler_address)

    runs = commands(48 if quick else 480)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(runs)) as threads:
        clusters = [stack.enter_context(LocalCluster(n_workers=1, **options)) for _ in runs]
        with_one = list(threads.map(timed, runs.values(), clusters))
    with LocalCluster(n_workers=16, silence_logs=50, **options) as cluster:
        with_many = [timed(run, cluster) for run in runs.values()]
    for name, one, many in zip(runs, with_one, with_many, strict=True):
        measured = f"{one / many:.1f} times ({one:.0f} s, {many:.1f} s)"
        target = f"{name}: 16 Dask workers 12 times as fast as 1, at 1 s a call"
        print_target(target, measured, one / many >= 12)


def interfaces(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        audit, faulty = (
            ["pqverify", "audit", CAREFUL, *FLAGS],
            "pqverify.learners.faulty_example:midpoint_threshold",
        )
        (folder / "test_audit.py").write_text(
            "from pqverify.testing import assert_guarantee\n"
            f"def test(): assert_guarantee({CAREFUL!r}, **{PROMISE!r})\n"
        )
        (folder / "test_other.py").write_text("def test(): pass\n")
        pytest = ["pytest", "-p", "no:cacheprovider", "--rootdir", folder]
        check = ["pqverify", "check", *["probability"] * quick]
        jobs = {
            "`pqverify --help`": ["pqverify", "--help"],
            "`audit`, a fault found and shrunk": [
                *audit[:2],
                faulty,
                *FLAGS,
                "--json",
                folder / "a.json",
            ],
            "`replay`": ["pqverify", "replay", folder / "a.json", faulty],
            "`audit`, 2,000 calls": audit,
            "`audit`, 20,000 calls": [*audit, "--budget", 20_000],
            "`audit`, 2,000 calls of 100,000 test rows": [*audit, "--test-size", 100_000],
            "`assert_guarantee` in pytest, 2,000 calls": [*pytest, folder / "test_audit.py"],
            "an unrelated pytest run": [*pytest, folder / "test_other.py"],
            "the same without our plugin": [*pytest, "-p", "no:pqverify", folder / "test_other.py"],
            "`measure --find train-size`": [
                "pqverify",
                "measure",
                CAREFUL,
                *FLAGS[:-2],
                "--find",
                "train-size",
            ],
            "`check`, both papers": check,
            "`check --mutants`": [*check, "--mutants", "--json", folder / "c.json"],
            "`report` from those results": [
                "pqverify",
                "report",
                folder / "c.json",
                folder / "a.json",
                "--out",
                folder,
            ],
        }
        times = {title: seconds(command, *words) for title, words in jobs.items()}
    print_table(["command", "seconds"], [[title, f"{time:.2f}"] for title, time in times.items()])
    checking = times["`check`, both papers"]
    print_target("both papers checked in a minute and a half", f"{checking:.0f} s", checking <= 90)


PARTS: dict[str, Callable[[bool], None]] = {
    "overhead": lambda quick: overhead(),
    "jobs": speed_up,
    "interfaces": interfaces,
    "cluster": on_a_cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    for part in options.only:
        PARTS[part](options.quick)


if __name__ == "__main__":
    main()
