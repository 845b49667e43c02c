"""Each feature's time from Python, the command line and pytest: `python -m benchmarks.interfaces`.

A feature is timed at a usual size through each interface that it has, and through the command at
ten times that size. A time from Python leaves out the imports, and includes starting the workers.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import pqverify
from benchmarks.tables import print_table, print_target
from benchmarks.zoo import options_of, promises, read_manifest

CAREFUL = "benchmarks.zoo.correct:version_space_threshold"
FAULTY = "pqverify.learners.faulty_example:midpoint_threshold"
UNSIZED = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 0.05}
PROMISE = UNSIZED | {"train_size": 100}
BUDGET, TABLE_ROWS, COLUMNS = 500, 5000, [f"x{number}" for number in range(12)]


class Job(NamedTuple):
    """The function `pqverify.<command>`, or the command of that name, with its arguments."""

    command: str
    arguments: list[Any]
    options: dict[str, Any]


def table(rows: int, shift: float = 0) -> pd.DataFrame:
    rng = np.random.default_rng(rows)
    X = pd.DataFrame(rng.normal(shift, size=(rows, len(COLUMNS))).round(3), columns=COLUMNS)
    return X.assign(label=X["x0"] + X["x1"] + rng.normal(size=rows) / 3 > 0)


MODEL = LogisticRegression().fit(table(500)[COLUMNS], table(500)["label"])


def table_file(rows: int, shift: float = 0) -> str:
    table(rows, shift).to_csv(name := f"table-{rows}-{shift}.csv", index=False)
    return name


def audit_of(zoo: str, name: str) -> Callable[[int], Job]:
    """An audit of one of a zoo's correct learners, whose samples grow with the scale."""
    entry = next(each for each in read_manifest(zoo) if each["name"] == name)
    learner = f"{entry.get('module', promises.__name__)}:{name}"
    options = {key: value for key, value in options_of(entry).items() if value is not None}

    def job(scale: int) -> Job:
        sizes = {key: scale * options[key] for key in options.keys() & {"train_size", "test_size"}}
        return Job("audit", [learner], options | sizes | {"budget": BUDGET})

    return job


def audit_of_a_table(scale: int) -> Job:
    options = {"data": table_file(scale * TABLE_ROWS), "label": "label"}
    return Job("audit", ["benchmarks.interfaces:MODEL"], options | {"epsilon": 0.3, "delta": 0.05})


def audit_of_an_estimator(scale: int) -> Job:
    options = {"contract": "uniform-estimator", "family": "intervals", "epsilon": 0.2, "delta": 0.1}
    options |= {"train_size": 2000 * scale, "budget": BUDGET}
    return Job("audit", ["benchmarks.density:uniform_at_its_limit"], options)


def fault(scale: int) -> Job:
    return Job("audit", [FAULTY], UNSIZED | {"train_size": 100 * scale, "json": f"{scale}.json"})


def measurement(scale: int) -> Job:
    options = UNSIZED | {"contract": "pac", "epsilon": 0.1 / scale, "find": "train_size"}
    return Job("measure", ["benchmarks.measure:least_positive"], options)


def prediction(scale: int) -> Job:
    files = [table_file(scale * TABLE_ROWS, shift) for shift in (0, 0.3)]
    return Job("predict", files, {"label": "label", "out": f"predictions-{scale}.csv"})


# Each feature has what grows tenfold, and its job at a scale. A replay needs the audit before it.
FEATURES: dict[str, tuple[str, Callable[[int], Job]]] = {
    "`audit`: a fault, found and shrunk": ("rows", fault),
    "`replay` of it": ("rows", lambda scale: Job("replay", [f"{scale}.json", FAULTY], {})),
    "`audit`: 2,000 calls": (
        "calls",
        lambda s: Job("audit", [CAREFUL], PROMISE | {"budget": 2000 * s}),
    ),
    "`audit`: boxes in 10 dimensions": ("rows", audit_of("manifest", "closure_boxes")),
    "`audit`: a Gaussian marginal": ("rows", audit_of("marginal", "band_halfspace")),
    "`audit`: prediction sets": ("rows", audit_of("promises", "set_weighted")),
    "`audit`: a shift test": ("rows", audit_of("promises", "shift_permutation")),
    "`audit`: a uniform estimator": ("rows", audit_of_an_estimator),
    "`audit`: a model on 5,000 rows": ("rows", audit_of_a_table),
    "`measure` of the rows needed": ("rows", measurement),
    "`predict` on 5,000 rows": ("rows", prediction),
    "`check` of one claim": ("cases", lambda s: Job("check", ["balance"], {"effort": s})),
    "`report` of an audit": ("results", lambda s: Job("report", ["1.json"] * s, {"out": f"{s}"})),
}


def seconds(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    started = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - started


def run(*words: object) -> None:
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Error" in done.stdout + done.stderr:
        raise RuntimeError(done.stdout + done.stderr)


def from_python(job: Job) -> float:
    return seconds(getattr(pqverify, job.command), *job.arguments, **job.options)


def from_the_command_line(job: Job) -> float:
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in job.options.items())
    return seconds(run, "pqverify", job.command, *job.arguments, *flags)


def in_pytest(source: str, *options: str) -> float:
    Path("test_it.py").write_text(source)
    return seconds(run, "pytest", "-p", "no:cacheprovider", "--tb=no", *options, "test_it.py")


def from_pytest(job: Job) -> float | None:
    """None for a feature that pytest does not offer. A failing test takes as long as any other."""
    tests = {
        "audit": f"def test(): assert_guarantee(*{job.arguments}, **{job.options})",
        "check": f"test = claim_tests(*{job.arguments})",
    }
    head = "from pqverify.testing import assert_guarantee, claim_tests\n"
    return in_pytest(head + tests[job.command]) if job.command in tests else None


def _row(title: str, grows: str, job_at: Callable[[int], Job], quick: bool) -> list[str]:
    times = [each(job_at(1)) for each in (from_python, from_the_command_line, from_pytest)]
    tenfold = "" if quick else f"{from_the_command_line(job_at(10)):.1f} ({grows})"
    return [title, *("" if each is None else f"{each:.1f}" for each in times), tenfold]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the usual sizes")
    quick = parser.parse_args().quick
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table(
            ["Seconds", "Python", "Command", "pytest", "Command, at ten times the size"],
            (_row(title, *feature, quick) for title, feature in FEATURES.items()),
        )
        unrelated, check = "def test(): pass", ["pqverify", "check", *["probability"] * quick]
        times = {
            "`pqverify --help`": seconds(run, "pqverify", "--help"),
            "An unrelated pytest run": in_pytest(unrelated),
            "The same without our plugin": in_pytest(unrelated, "-p", "no:pqverify"),
            "`check` of both papers": seconds(run, *check, "--json", "papers.json"),
            "`report` of that check": seconds(run, "pqverify", "report", "papers.json"),
        }
    print_table(["Command", "Seconds"], [[title, f"{each:.2f}"] for title, each in times.items()])
    checking = times["`check` of both papers"]
    print_target("both papers checked in a minute and a half", f"{checking:.0f} s", checking <= 90)


if __name__ == "__main__":
    main()
