"""What runs on a Dask worker. Each thread does its tasks in a process of its own, so that a
learner that hangs or crashes is told apart from a lost machine, and harms no one else's job.
"""

import functools
import threading
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle

from pqverify.engine.guard import Fault
from pqverify.workers.processes import ProcessPool

# A client that was killed dismisses nothing, so idle processes end by themselves.
_IDLE_SECONDS = 30.0
_LAST_WORDS_SECONDS = 0.5


class Job(NamedTuple):
    """`token` names a client's pool, and `number` counts the jobs that it has had."""

    token: str
    number: int
    setup: bytes | None
    timeout: float | None


class UnknownJob(Exception):
    """The task came without its setup to a worker that has none."""


@dataclass
class _Hosted:
    """Each idle process has the number of the job that it has loaded."""

    setup: bytes = b""
    number: int = -1
    idle: list[tuple[ProcessPool, int]] = field(default_factory=list)
    busy: int = 0
    used: float = 0.0
    dismissed: bool = False


_jobs: dict[str, _Hosted] = {}
_lock = threading.Lock()


def _set_up(setup: bytes) -> Any:
    work = cloudpickle.loads(setup)()
    return lambda task: work(cloudpickle.loads(task))


def dismiss(token: str) -> None:
    with _lock:
        job = _jobs.pop(token, _Hosted())
        job.dismissed = True
    for pool, _ in job.idle:
        pool.close()


def _dismiss_when_idle(token: str, job: _Hosted) -> None:
    while not job.dismissed:
        time.sleep(1)
        if not job.busy and time.monotonic() - job.used > _IDLE_SECONDS:
            dismiss(token)


def run(token: str, number: int, setup: bytes | None, timeout: float | None, task: bytes) -> Any:
    with _lock:
        if token not in _jobs:
            _jobs[token] = _Hosted(used=time.monotonic())
            watch = (token, _jobs[token])
            threading.Thread(target=_dismiss_when_idle, args=watch, daemon=True).start()
        job = _jobs[token]
        if number > job.number and setup is not None:
            job.setup, job.number = setup, number
        if number != job.number:
            raise UnknownJob
        job.busy += 1
        pool, loaded = job.idle.pop() if job.idle else (None, number)
        set_up = functools.partial(_set_up, job.setup)
    answers: list[Any] = []
    try:
        pool = pool or ProcessPool(set_up, jobs=1, timeout=timeout)
        if loaded != number:
            pool.load(set_up)
        pool.submit(None, task)
        while not job.dismissed and not (answers := pool.collect()):
            pass
    finally:
        with _lock:
            job.busy, job.used = job.busy - 1, time.monotonic()
            if reusable := bool(pool and answers and not job.dismissed):
                job.idle += [(pool, number)] if pool else []
        if pool and not reusable:
            pool.close()
    if not answers:
        raise UnknownJob
    if isinstance(answers[0][1], Fault):
        time.sleep(_LAST_WORDS_SECONDS)  # If the whole machine is going down, blame no learner.
    return answers[0][1]
