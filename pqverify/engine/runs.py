"""Getting runs done by any pool, in any order, and handing them back in the order asked for."""

import functools
import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from pqverify.engine import guard
from pqverify.engine.guarantee import Case, Guarantee, Purpose, Request, Run
from pqverify.engine.guard import Fault
from pqverify.engine.losses import judge
from pqverify.engine.proposals import Draws, Tilted, untilted
from pqverify.engine.seeds import derive_seed, reseed
from pqverify.engine.witnesses import without_local_paths

Setup: TypeAlias = Callable[[], Callable[[Any], Any]]
"""Called once in each worker. It gives the function that does one task."""

_MAX_AHEAD = 128


class Pool(Protocol):
    """Workers. A task that takes its process with it gives a `Fault` for a result."""

    other_versions: dict[str, str]
    """The libraries of which some worker has another version than this process."""

    @property
    def has_slow_tasks(self) -> bool:
        """Whether they take so long that a worker is given only one at a time."""

    def has_room(self) -> bool:
        """Whether a task submitted now would start soon."""

    def submit(self, key: Hashable, task: Any) -> None: ...

    def collect(self) -> list[tuple[Hashable, Any]]:
        """Wait briefly, and give the results that came. An error of the setup is raised here."""

    def close(self) -> None: ...


class InlinePool:
    """Does each task at once, in this process: for trusted code that cannot hang or crash."""

    has_slow_tasks = False

    def __init__(self, setup: Setup) -> None:
        self._work, self._generators = setup(), (random.getstate(), np.random.get_state())
        self._done: list[tuple[Hashable, Any]] = []
        self.other_versions: dict[str, str] = {}

    def has_room(self) -> bool:
        return not self._done

    def submit(self, key: Hashable, task: Any) -> None:
        self._done.append((key, self._work(task)))

    def collect(self) -> list[tuple[Hashable, Any]]:
        done, self._done = self._done, []
        return done

    def close(self) -> None:
        """Runs reseed the global generators, which here are the caller's."""
        random.setstate(self._generators[0])
        np.random.set_state(self._generators[1])


class Task(NamedTuple):
    """`name` is unique in the audit, and gives the run its seed unless `seed` repeats another's."""

    name: str
    case: Case
    purpose: Purpose
    share: float | None = None
    seed: str | None = None

    def seed_under(self, guarantee: Guarantee) -> str:
        return self.seed or f"{guarantee.options['seed']}/{self.name}"


class OutOfTime(BaseException):
    """Not an Exception, or Hypothesis would take it for a finding."""


@dataclass(frozen=True)
class RunSetup:
    guarantee: Guarantee

    def __call__(self) -> Callable[[Task], Run]:
        guarantee, trial = self.guarantee, self.guarantee.prepare()
        generators = np.random.default_rng(), np.random.default_rng()

        def work(task: Task) -> Run:
            seed = derive_seed(task.seed_under(guarantee))
            # A subject that uses the global generators must get fresh, repeatable draws too.
            np.random.seed(seed >> 96)
            random.seed(seed >> 64)
            for stream, rng in enumerate(generators):
                reseed(rng, seed, stream)
            events = task.case.events if isinstance(task.case, Tilted) else None
            draws = Draws(events or (), generators[0])
            request = Request(*generators, task.purpose, task.share, draws)
            try:
                measured = trial(untilted(task.case), request)
                run = judge(measured, guarantee, task.purpose, draws.close())
            except guard.Misbehaved as error:
                return Run(fault=guarantee.redacted(error.fault))
            if run.clause and run.bound and not run.bound.allowed + guarantee.allowance:
                run = run._replace(seed=task.seed_under(guarantee))
            if events == () and task.purpose == "search":
                return run._replace(samples=draws.samples())
            return run._replace(atoms=draws.atoms, took_delta="delta" in guarantee.subject.taken)

        return work


class Journal(Protocol):
    """Keeps each run that was used, so that a resumed audit need not redo it."""

    def recall(self, name: str) -> Run | None: ...

    def note(self, name: str, run: Run) -> None: ...


class Runs:
    """The runs of one guarantee. `on_run` is told the phase of each that called the subject."""

    def __init__(
        self,
        guarantee: Guarantee,
        pool: Pool,
        on_run: Callable[[str], None] | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.guarantee, self.pool, self._on_run, self._journal = guarantee, pool, on_run, journal
        self._unused: dict[Any, Run | None] = {}
        self._repeats: Counter[str] = Counter()
        self.deadline = math.inf

    @property
    def speculative(self) -> int:
        return sum(run is None or bool(run.scores) for run in self._unused.values())

    def finished_early(self, task: Task) -> Run | None:
        """Only for guessing what to start next: whether it is there depends on timing."""
        return self._unused.get(task.name)

    def result(self, task: Task, upcoming: Callable[[], Iterable[Task]] = tuple) -> Run:
        """The task's run. Idle workers meanwhile start on the tasks that are likely to follow."""
        run = self._journal.recall(task.name) if self._journal else None
        if run is None:
            run = self._awaited(task, upcoming)
            if run.fault and run.fault.kind == "crash":
                # Something else may have killed the process. The second try is never evidence.
                again = self._awaited(task, tuple)
                run = again if again.fault or task.purpose != "confirm" else Run()
            if fault := run.fault:
                message, trace = map(without_local_paths, (fault.message, fault.traceback))
                run = Run(fault=Fault(fault.kind, message, trace, task.seed_under(self.guarantee)))
            if self._journal:
                self._journal.note(task.name, run)
        if self._on_run and run.scores:
            self._on_run(task.name.partition("/")[0])
        return run

    def _start(self, task: Task) -> None:
        if task.name not in self._unused:
            self._unused[task.name] = None
            self.pool.submit(task.name, task)

    def _awaited(self, task: Task, upcoming: Callable[[], Iterable[Task]]) -> Run:
        self._start(task)
        while (run := self._unused[task.name]) is None:
            if time.monotonic() > self.deadline:
                self._journal = None  # What follows is not what an unbroken audit would do.
                raise OutOfTime
            for likely in upcoming() if self.pool.has_room() else ():
                self._start(likely)
                if not self.pool.has_room():
                    break
            for name, outcome in self.pool.collect():
                self._unused[name] = Run(fault=outcome) if isinstance(outcome, Fault) else outcome
        del self._unused[task.name]
        return run

    def repeats_to_come(self, task: Task) -> Iterator[Task]:
        """The task's fresh repeats, from the first that `next_repeat` has not yet given.

        Each has its name in advance, so one that a worker starts early is used whenever it is due.
        """
        for index in itertools.count(self._repeats[task.name]):
            yield task._replace(name=f"{task.name}/{index}")

    def next_repeat(self, task: Task) -> Task:
        repeat = next(self.repeats_to_come(task))
        self._repeats[task.name] += 1
        return repeat

    def repeated(self, task: Task, most: int, likely: int = 1) -> Iterator[Run]:
        """Up to `most` fresh runs of the task's case, of which about `likely` will be wanted.

        Past those, workers stay about as far ahead as it has come.
        """

        def upcoming(count: int) -> Iterator[Task]:
            return itertools.islice(self.repeats_to_come(task), count)

        for done in range(1, most + 1):
            ahead = min(most - done, max(likely - done, done), _MAX_AHEAD)
            yield self.result(self.next_repeat(task), functools.partial(upcoming, ahead))


OpenRuns: TypeAlias = Callable[[Guarantee, str], AbstractContextManager[Runs]]
"""Opens the runs of a guarantee, under a title for its progress."""
