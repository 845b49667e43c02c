"""Getting runs done in any order, and handing them back in the order asked for."""

import functools
import random
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pqverify.auditing import guard
from pqverify.auditing.arena import Arena, Case, Fault, Purpose, Run
from pqverify.engine.paths import without_local_paths
from pqverify.engine.pools import Lost, Pool
from pqverify.engine.seeds import derive_seed

_MOST_AHEAD = 128


class Task(NamedTuple):
    """`name` is unique in the audit. With the audit's seed, it gives the run's."""

    name: str
    case: Case
    purpose: Purpose
    share: float | None = None
    seed: str | None = None


class OutOfTime(BaseException):
    """Not an Exception, or Hypothesis would take it for a finding."""


@dataclass(frozen=True)
class RefereeSetup:
    arena: Arena
    seed: int

    def __call__(self) -> Callable[[Task], Run]:
        referee = self.arena.referee()

        def work(task: Task) -> Run:
            seed = derive_seed(task.seed or f"{self.seed}/{task.name}")
            # A learner that uses the global generators must get fresh, repeatable draws too.
            np.random.seed(seed >> 96)
            random.seed(seed >> 64)
            try:
                return referee(task.case, np.random.default_rng(seed), task.purpose, task.share)
            except guard.Misbehaved as error:
                kind, message, trace, _ = error.fault
                if kind == "exception":  # Libraries quote the cells that they stumble on.
                    message = self.arena.redacted(message)
                    trace = (
                        trace
                        if message == error.fault.message
                        else "".join(re.findall(r"^(?:Traceback|  File).*\n", trace, re.M))
                        + message
                    )
                return Run(fault=Fault(kind, message, trace))

        return work


class Journal(Protocol):
    """Keeps each run that was used, so that a resumed audit need not redo it."""

    def recall(self, name: str) -> Run | None: ...

    def note(self, name: str, run: Run) -> None: ...


class Runs:
    """`chapter` keeps apart the audits that share a journal."""

    def __init__(
        self,
        pool: Pool,
        on_run: Callable[[str], None] | None = None,
        journal: Journal | None = None,
        chapter: str = "",
        seed: int = 0,
    ) -> None:
        self._pool, self._journal, self._on_run, self._chapter = pool, journal, on_run, chapter
        self._seed = seed
        self._unused: dict[Any, Run | None] = {}
        self.deadline = float("inf")

    @property
    def speculative(self) -> int:
        return sum(run is None or run.called for run in self._unused.values())

    def finished_early(self, task: Task) -> Run | None:
        """Only for guessing what to start next: whether it is there depends on timing."""
        return self._unused.get(task.name)

    def result(self, task: Task, upcoming: Callable[[], Iterable[Task]] = tuple) -> Run:
        """The task's run. Idle workers meanwhile start on the tasks that are likely to follow."""
        run = self._journal.recall(self._chapter + task.name) if self._journal else None
        if run is None:
            run = self._awaited(task, upcoming)
            if run.fault and run.fault.kind == "crash":
                # Something else may have killed the process. The rerun is never evidence.
                again = self._awaited(task, tuple)
                run = again if again.fault or task.purpose != "confirm" else Run()
            if fault := run.fault:
                message, trace = map(without_local_paths, (fault.message, fault.traceback))
                run = run._replace(
                    fault=Fault(
                        fault.kind, message, trace, task.seed or f"{self._seed}/{task.name}"
                    )
                )
            if self._journal:
                self._journal.note(self._chapter + task.name, run)
        if self._on_run and run.called:
            self._on_run(task.name.partition("/")[0])
        return run

    def _start(self, task: Task) -> None:
        if task.name not in self._unused:
            self._unused[task.name] = None
            self._pool.submit(task.name, task)

    def _awaited(self, task: Task, upcoming: Callable[[], Iterable[Task]]) -> Run:
        self._start(task)
        while (run := self._unused[task.name]) is None:
            if time.monotonic() > self.deadline:
                self._journal = None  # What follows is not what an unbroken audit would do.
                raise OutOfTime
            for likely in upcoming() if self._pool.has_room() else ():
                if likely.name not in self._unused:
                    self._start(likely)
                    if not self._pool.has_room():
                        break
            for name, outcome in self._pool.collect():
                if isinstance(outcome, Lost):
                    trace = outcome.traceback.partition(f'  File "{guard.__file__}"')[0]
                    outcome = Run(fault=Fault(outcome.cause, outcome.message, trace))
                self._unused[name] = outcome
        del self._unused[task.name]
        return run

    def repeated(
        self,
        name: str,
        case: Case,
        purpose: Purpose,
        most: int,
        likely: int = 1,
        share: float | None = None,
    ) -> Iterable[Run]:
        """Up to `most` fresh runs of one case, of which about `likely` will be wanted.

        Past those, workers stay about as far ahead as it has come.
        """

        def tasks(start: int, stop: int) -> Iterable[Task]:
            return (Task(f"{name}/{index}", case, purpose, share) for index in range(start, stop))

        for done, task in enumerate(tasks(0, most), 1):
            stop = min(most, max(likely, 2 * done), done + _MOST_AHEAD)
            yield self.result(task, functools.partial(tasks, done, stop))
