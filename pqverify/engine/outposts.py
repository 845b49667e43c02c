"""What runs on a Dask worker. Each thread does its tasks in a process of its own, so that a
learner that hangs or crashes is told apart from a lost machine, and harms no one else's job.
"""

import functools
import threading
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle

from pqverify.engine.pools import Lost
from pqverify.engine.processes import ProcessPool

# A client that was killed dismisses nothing, so idle processes end by themselves.
_IDLE_SECONDS = 30.0
_LAST_WORDS_SECONDS = 0.5


class Job(NamedTuple):
    token: str
    setup: bytes | None
    timeout: float | None


class UnknownJob(Exception):
    """The task came without its setup to a worker that has none."""


@dataclass
class _Outpost:
    setup: bytes
    idle: list[ProcessPool] = field(default_factory=list)
    busy: int = 0
    used: float = 0.0
    dismissed: bool = False


_outposts: dict[str, _Outpost] = {}
_lock = threading.Lock()


def _set_up(setup: bytes) -> Any:
    work = cloudpickle.loads(setup)()
    return lambda task: work(cloudpickle.loads(task))


def dismiss(token: str) -> None:
    with _lock:
        outpost = _outposts.pop(token, _Outpost(b""))
        outpost.dismissed = True
    for pool in outpost.idle:
        pool.close()


def _dismiss_when_idle(token: str, outpost: _Outpost) -> None:
    while not outpost.dismissed:
        time.sleep(1)
        if not outpost.busy and time.monotonic() - outpost.used > _IDLE_SECONDS:
            dismiss(token)


def run(token: str, setup: bytes | None, timeout: float | None, task: bytes) -> Any:
    with _lock:
        if token not in _outposts:
            if setup is None:
                raise UnknownJob
            _outposts[token] = _Outpost(setup)
            watch = (token, _outposts[token])
            threading.Thread(target=_dismiss_when_idle, args=watch, daemon=True).start()
        outpost = _outposts[token]
        outpost.busy += 1
        pool = outpost.idle.pop() if outpost.idle else None
    answers: list[Any] = []
    try:
        pool = pool or ProcessPool(
            functools.partial(_set_up, outpost.setup), jobs=1, timeout=timeout
        )
        pool.submit(None, task)
        while not outpost.dismissed and not (answers := pool.collect()):
            pass
    finally:
        with _lock:
            outpost.busy, outpost.used = outpost.busy - 1, time.monotonic()
            if reusable := bool(pool and answers and not outpost.dismissed):
                outpost.idle += filter(None, [pool])
        if pool and not reusable:
            pool.close()
    if not answers:
        raise UnknownJob
    if isinstance(answers[0][1], Lost):
        time.sleep(_LAST_WORDS_SECONDS)  # If the whole machine is going down, blame no learner.
    return answers[0][1]
