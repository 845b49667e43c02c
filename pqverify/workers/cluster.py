"""A pool on a Dask cluster. Dask reruns a lost worker's task, and its seed gives one result."""

import contextlib
import queue
import secrets
import time
import warnings
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from typing import Any

from pqverify.engine.errors import InputError, PQVerifyError
from pqverify.engine.results import versions
from pqverify.engine.runs import Setup
from pqverify.workers import dask_worker
from pqverify.workers.shipping import shipped, task_pickler

_CONNECT_SECONDS, _FETCH_SECONDS = 4, 10
_FIRST_WORKER_SECONDS, _NEXT_WORKER_SECONDS = 10, 120
_POLL_SECONDS, _CENSUS_SECONDS = 0.05, 1.0
_QUICK_SECONDS, _QUICK_DEPTH = 0.1, 4
_MAX_MISHAPS = 20


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: install pqverify's `cluster` extra") from error
    # Dask's own thread uses `random`, and Hypothesis blames whichever strategy is being drawn.
    warnings.filterwarnings("ignore", "Do not use the `random` module inside strategies")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


class ClusterPool:
    def __init__(self, setup: Setup, *, address: str, timeout: float | None = None) -> None:
        self._job = dask_worker.Job(secrets.token_hex(8), 0, shipped(setup), timeout)
        self._address, self._client = address, _connect(address)
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._running: dict[Any, tuple[Hashable, bytes, str, float]] = {}
        self._waiting: deque[tuple[Hashable, bytes]] = deque()
        self._dropped: set[Any] = set()
        self._threads: dict[str, int] = {}
        self._briefed: set[str] = set()
        self._pickled = task_pickler()
        self.other_versions: dict[str, str] = {}
        self._depth, self._mishaps, self._counted = 1, 0, 0.0
        try:
            self._count_workers(_FIRST_WORKER_SECONDS)
        except BaseException:
            self._client.close()
            raise

    def load(self, setup: Setup) -> None:
        """Go on to another job. The tasks that are running end first, and are dropped."""
        self._job = self._job._replace(number=self._job.number + 1, setup=shipped(setup))
        self._dropped = set(self._running)
        self._waiting.clear()
        self._briefed.clear()

    @property
    def _slots(self) -> int:
        return self._depth * sum(self._threads.values())

    @property
    def has_slow_tasks(self) -> bool:
        return self._depth == 1

    def has_room(self) -> bool:
        return len(self._running) + len(self._waiting) < self._slots

    def submit(self, key: Hashable, task: Any) -> None:
        self._waiting.append((key, self._pickled(task)))
        self._dispatch()

    def collect(self) -> list[tuple[Hashable, Any]]:
        if time.monotonic() - self._counted > _CENSUS_SECONDS:
            self._count_workers(_NEXT_WORKER_SECONDS)
        self._dispatch()
        try:
            future = self._finished.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return []
        if future not in self._running:
            return []
        key, task, worker, sent = self._running.pop(future)
        if future in self._dropped:
            return []
        try:
            # If its worker dies before the result is fetched, Dask would wait for that worker.
            result = self._client.sync(
                lambda: self._client.gather(future, asynchronous=True),
                callback_timeout=_FETCH_SECONDS,
            )
        except PQVerifyError:
            raise
        except Exception as error:  # The cluster's trouble, never the task's: that gives `Fault`.
            self._mishaps += not isinstance(error, dask_worker.UnknownJob)
            if self._mishaps > _MAX_MISHAPS:
                raise InputError(f"the cluster keeps failing to run a task: {error!r}") from error
            self._briefed.clear()
            self._waiting.appendleft((key, task))
            return []
        self._briefed.add(worker)
        self._depth = _QUICK_DEPTH if time.monotonic() - sent < _QUICK_SECONDS else 1
        self._mishaps = 0
        return [(key, result)]

    def close(self) -> None:
        with contextlib.suppress(Exception):  # Unreached workers give the job up by themselves.
            self._client.cancel(list(self._running))
            self._client.run(dask_worker.dismiss, self._job.token, on_error="ignore")
        self._client.close()

    def _dispatch(self) -> None:
        while self._waiting and len(self._running) < self._slots:
            self._send(*self._waiting.popleft())

    def _send(self, key: Hashable, task: bytes) -> None:
        """To the least busy worker: Dask cannot know that our tasks may take minutes."""
        load = Counter(worker for _, _, worker, _ in self._running.values())
        worker = min(self._threads, key=lambda each: load[each] / self._threads[each])
        job = self._job._replace(setup=None) if worker in self._briefed else self._job
        with self._reaching_the_scheduler():
            future = self._client.submit(
                dask_worker.run, *job, task, pure=False, workers=[worker], allow_other_workers=True
            )
        self._running[future] = (key, task, worker, time.monotonic())
        future.add_done_callback(self._finished.put)

    def _count_workers(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        with self._reaching_the_scheduler():
            while not (threads := self._client.nthreads()) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        if not threads:
            raise InputError(f"the Dask scheduler at {self._address} has no workers")
        if joined := list(threads.keys() - self._threads.keys()):
            self._compare_versions(joined)
        self._threads, self._counted = threads, time.monotonic()
        # Dask holds a task for the worker that it was sent to, even if that one never returns.
        for future, (key, task, worker, _) in list(self._running.items()):
            if worker not in threads and not future.done():
                del self._running[future]
                future.cancel()
                self._waiting.extendleft([] if future in self._dropped else [(key, task)])

    def _compare_versions(self, workers: list[str]) -> None:
        ours = versions()
        for theirs in self._client.run(versions, workers=workers, on_error="ignore").values():
            for name in (name for name in theirs if theirs[name] != ours[name]):
                self.other_versions[f"{name} on a Dask worker"] = theirs[name]

    @contextlib.contextmanager
    def _reaching_the_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(f"lost the Dask scheduler at {self._address}: {error}") from error
