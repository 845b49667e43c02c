import inspect
import time

import pytest

from tests import learner_kit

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
