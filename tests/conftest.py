import inspect
import random
import signal
import subprocess
import sys
import time

import hypothesis
import numpy as np
import pytest

from pqverify.cli.app import run
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from tests import learner_kit

hypothesis.settings.register_profile(
    "seeded",
    hypothesis.settings.get_profile("default"),
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_globals():
    """An estimator whose `random_state` is None draws from these."""
    random.seed(0)
    np.random.seed(0)


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit code, output and errors."""

    def command(*arguments):
        code = run([str(each) for each in arguments])
        captured = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, code, captured.out, captured.err)

    return command


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m ...` in the test's folder, and kills what is left of it afterwards."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A test run in the background ignores Ctrl-C, and its children would inherit that.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stdout.close()
        process.wait()


@pytest.fixture
def audit_here():
    """The real audit, without the cost of starting a process."""

    def audit(learner, **changes):
        usual = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 0.05}
        options = usual | {"train_size": 100, "budget": 400} | changes
        return audit_in_process(guarantee_for(learner, **options))

    return audit


SLOW = """

def slow(X, y, X_test, rng):
    import os, time
    with open({log!r}, "a") as log:
        print(os.getpid(), file=log)
    time.sleep(0.01)
    return careful(X, y, X_test, rng)
"""


@pytest.fixture
def kit(tmp_path, monkeypatch):
    """The kit as a user's file in the working folder. Its `slow` learner logs each call."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "mine.py"
    path.write_text(inspect.getsource(learner_kit) + SLOW.format(log=str(tmp_path / "calls")))
    return path


@pytest.fixture
def promise():
    return [
        "--contract",
        "pq",
        "--concepts",
        "thresholds",
        "--epsilon",
        "0.1",
        "--delta",
        "0.05",
        "--train-size",
        "47",
    ]


@pytest.fixture
def callers(tmp_path):
    """Waits for at least `count` calls of `slow`, and gives the process id of each."""

    def wait(count=0):
        log, deadline = tmp_path / "calls", time.monotonic() + 120
        log.touch()
        while len(pids := log.read_text().split()) < count:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return list(map(int, pids))

    return wait
