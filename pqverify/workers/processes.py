"""A pool of local processes in which a hang or a crash costs one task, and no other.

An executor's futures would do if a task were slow, but most learner calls take less time than
one future costs. So each worker has a pipe, with a few tasks queued in it.
"""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Hashable, Iterable
from multiprocessing import connection
from pathlib import Path
from typing import Any

import psutil

from pqverify.engine import guard
from pqverify.engine.errors import InputError
from pqverify.engine.guard import CLOCK_BYTES, Fault, seconds_running
from pqverify.engine.runs import Setup
from pqverify.workers.shipping import shipped, task_pickler

_WARM_UP_SECONDS = 15.0
_LOADING_SECONDS = 120.0
_POLL_SECONDS = 0.05
_QUEUED_SECONDS = 0.005
_MAX_QUEUED = 12
# A pipe takes this much without blocking, so a hung worker cannot hang the parent.
_PIPE_BYTES = 12_000
# Where versions 2 and 1 of Linux's control groups state a container's limit.
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def available_memory(limits: Iterable[Path] = _CONTAINER_LIMITS) -> int:
    """The machine's memory in bytes, or a container's limit if that is less."""
    sizes = [psutil.virtual_memory().total]
    for limit in limits:
        with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
            sizes.append(int(limit.read_text()))
    return int(min(sizes))


class _Worker:
    def __init__(self, setup: bytes) -> None:
        task_reader, self.tasks = connection.Pipe(duplex=False)
        self.results, result_writer = connection.Pipe(duplex=False)
        lifeline, self._lifeline = connection.Pipe(duplex=False)
        self.crash_log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.crash_log.write(bytes(CLOCK_BYTES))
        shared = [each.fileno() for each in (task_reader, result_writer, self.crash_log, lifeline)]
        script = f"from pqverify.workers.worker import serve; serve(*{shared})"
        # One thread whatever the number of jobs, since sums round differently on more.
        environment = os.environ | dict.fromkeys(_THREAD_LIMITS, "1")
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        with task_reader, result_writer, lifeline:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=shared,
                env=environment,
                # Ctrl-C then reaches us alone, and one signal ends all that the worker starts.
                start_new_session=True,
            )
        self.pending: deque[tuple[Hashable, bytes]] = deque()
        self.setup = b""
        self.load(setup)

    def load(self, setup: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            if self.setup:
                self.tasks.send_bytes(b"")
            self.tasks.send_bytes(setup)
        self.setup, self.ready, self.warm = setup, False, False

    def takes(self, task: bytes) -> bool:
        queued = sum(len(each) for _, each in self.pending)
        return self.ready and (not self.pending or queued + len(task) < _PIPE_BYTES)

    def resident_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self.process.pid).memory_info().rss
        return 0

    def stop(self, patience: float = 0.0, interrupt: bool = False) -> str:
        """End the process and its children, and give the traceback that it left."""
        if interrupt:
            self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        with self.tasks, self.results, self._lifeline, self.crash_log:
            self.crash_log.seek(CLOCK_BYTES)
            return self.crash_log.read().decode(errors="replace")


class ProcessPool:
    """`jobs` worker processes. A task that kills one gives `Fault`, and is never run again."""

    def __init__(self, setup: Setup, *, jobs: int, timeout: float | None = None) -> None:
        self._setup, self._timeout = shipped(setup), timeout
        self._warm_up, self._depth = _WARM_UP_SECONDS, 1
        self._most_bytes = available_memory() // 2
        self._inspected = time.monotonic()
        self._waiting: deque[tuple[Hashable, bytes]] = deque()
        self._workers: list[_Worker] = []
        self._pickled = task_pickler()
        self.other_versions: dict[str, str] = {}
        if not importlib.util.find_spec("fcntl"):
            raise InputError("workers need Linux or macOS: this system has no fcntl module")
        for _ in range(jobs):
            self._start_worker()

    def _start_worker(self) -> None:
        try:
            self._workers.append(_Worker(self._setup))
        except OSError as error:
            self.close()
            raise InputError(
                f"cannot start a worker process: {error.strerror}. Use fewer jobs, or raise the "
                "system's limit"
            ) from error

    def load(self, setup: Setup) -> None:
        """Go on to another job. A worker first ends its tasks, and their results are dropped."""
        self._setup, self._warm_up = shipped(setup), _WARM_UP_SECONDS
        self._waiting.clear()
        self._dispatch()

    def _is_current(self, worker: _Worker) -> bool:
        return worker.setup is self._setup

    @property
    def has_slow_tasks(self) -> bool:
        return self._depth == 1

    def has_room(self) -> bool:
        queued = len(self._waiting) + sum(len(worker.pending) for worker in self._workers)
        return queued < self._depth * len(self._workers)

    def submit(self, key: Hashable, task: Any) -> None:
        self._waiting.append((key, self._pickled(task)))
        self._dispatch()

    def collect(self) -> list[tuple[Hashable, Any]]:
        done: list[tuple[Hashable, Any]] = []
        answered = connection.wait([worker.results for worker in self._workers], _POLL_SECONDS)
        for worker in [each for each in self._workers if each.results in answered]:
            try:
                seconds, timed, result, error = worker.results.recv()
            except (EOFError, OSError):
                done += self._replace(worker, "crash")
                continue
            if error and self._is_current(worker):
                raise error
            if worker.ready:
                key, _ = worker.pending.popleft()
                done += [(key, result)] if self._is_current(worker) else []
                self._learn_pace(worker, seconds, timed)
            worker.ready = True
        if time.monotonic() - self._inspected > _POLL_SECONDS:
            done += self._inspect()
        self._dispatch()
        return done

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _learn_pace(self, worker: _Worker, seconds: float, timed: float) -> None:
        if timed and not worker.warm:
            worker.warm, self._warm_up = True, 2 * timed
        self._depth = min(_MAX_QUEUED, 1 + int(_QUEUED_SECONDS / max(seconds, 1e-6)))

    def _dispatch(self) -> None:
        for worker in self._workers:
            if worker.ready and not (worker.pending or self._is_current(worker)):
                worker.load(self._setup)
        while self._waiting:
            task, current = self._waiting[0][1], filter(self._is_current, self._workers)
            free = [w for w in current if len(w.pending) < self._depth and w.takes(task)]
            if not free:
                return
            worker = min(free, key=lambda each: len(each.pending))
            worker.pending.append(self._waiting.popleft())
            with contextlib.suppress(BrokenPipeError):  # `collect` finds out why.
                worker.tasks.send_bytes(task)

    def _overdue(self, worker: _Worker) -> bool:
        # A first call may import, compile or load, so it gets longer.
        grace = 0.0 if worker.warm else self._warm_up if worker.ready else _LOADING_SECONDS
        running = seconds_running(worker.crash_log.fileno())
        return self._timeout is not None and running > self._timeout + grace

    def _inspect(self) -> list[tuple[Hashable, Any]]:
        """Catch what no pipe shows: hangs, runaway memory, a death hidden by a living child."""
        self._inspected = time.monotonic()
        sizes = {worker: worker.resident_bytes() for worker in self._workers}
        if sum(sizes.values()) > self._most_bytes:
            return self._replace(max(sizes, key=sizes.__getitem__), "memory")
        for worker in self._workers:
            if self._overdue(worker) and not worker.results.poll():
                return self._replace(worker, "timeout")
            if worker.process.poll() is not None and not worker.results.poll():
                return self._replace(worker, "crash")
        return []

    def _replace(self, worker: _Worker, cause: str) -> list[tuple[Hashable, Any]]:
        self._workers.remove(worker)
        trace = worker.stop(patience=1.0, interrupt=cause != "crash")
        trace = trace.partition(f'  File "{guard.__file__}"')[0]  # The frames below are ours.
        if cause == "timeout":
            message = f"no answer within {self._timeout:g} seconds"
            self._warm_up /= 1 if worker.warm else 4
        elif cause == "memory":
            message = "it took over half of the memory that there is"
        else:
            code = worker.process.returncode
            ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            message = f"the process died ({ending})"
        if not worker.ready:
            raise InputError(f"while the job was loading, {message}")
        self._start_worker()
        if not (worker.pending and self._is_current(worker)):
            return []
        key, _ = worker.pending.popleft()
        self._waiting.extendleft(reversed(worker.pending))  # These never started.
        return [(key, Fault(cause, message, trace))]
