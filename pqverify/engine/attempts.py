"""One attempt of the tilted search, and foreseeing the runs that it will ask for.

Within an attempt each run depends on the last. But an attempt depends only on its name and its own
runs, so it can be played ahead of time: on the runs that are done, and on guesses about the others.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Case, Guarantee, Purpose, Run
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, untilted
from pqverify.engine.runs import Runs, Task
from pqverify.engine.seeds import derive_rng, derive_seed
from pqverify.engine.tilting import (
    Direction,
    Fitter,
    ProposalFit,
    Samples,
    refitted,
    unweighted_score,
)

# Each further guess doubles the runs that are started, and halves the chance that one is used.
_MAX_GUESSES = 3


def _bare_run(score: float, failed: bool) -> Run:
    return Run(((score, 1),), clause="failed" if failed else None)


class Examiner:
    """What one attempt works with. Any method ends the search when the calls run out."""

    def __init__(
        self,
        guarantee: Guarantee,
        name: str,
        run: Callable[[list[Task]], list[Run]],
        consider: Callable[[ProposalFit, Bound], None],
    ) -> None:
        self._guarantee, self._run_tasks, self._consider = guarantee, run, consider
        self._names = (f"search/tilted/{name}/{number}" for number in itertools.count())
        self._history = 0
        self.rng = derive_rng(guarantee.options["seed"], "tilted", name)

    def _run(self, cases: Sequence[Tilted], purpose: Purpose = "search") -> list[Run]:
        """A task's name includes how the tilted runs before it ended, since that may be a guess.

        Nothing else about those runs is passed on, so one name always stands for one case.
        """
        runs = self._run_tasks([self._task(case, purpose) for case in cases])
        for position, (case, run) in enumerate(zip(cases, runs, strict=True)):
            if case.events:
                runs[position] = _bare_run(unweighted_score(run), bool(run.clause))
                self._history = derive_seed(self._history, str(runs[position]))
        return runs

    def _task(self, case: Tilted, purpose: Purpose) -> Task:
        task = Task(next(self._names), case, purpose)
        seed = task.seed_under(self._guarantee)
        return task._replace(name=f"{task.name}/{self._history:x}", seed=seed)

    def probe(self, case: Case) -> Any:
        """The hint of one probe run, whose samples are not tilted."""
        return self._run([Tilted(case)], "probe")[0].hint

    def examine(self, case: Case, samples: Samples, directions: Iterable[Direction]) -> ProposalFit:
        """Fit a proposal to a case that is as it would be saved, and confirm it if that may pay."""
        bound = self._guarantee.bound
        assert bound is not None
        allowed = bound.allowed + self._guarantee.allowance
        fit = Fitter(self._run, case, samples, allowed, self.rng).fit(directions)
        self._consider(fit, bound)
        return fit

    def examine_given(self, case: Case) -> None:
        """Fit a proposal to any case. If it has one already, the fit starts from that."""
        guarantee, bounds = self._guarantee, list[Bound]()

        def run(cases: Sequence[Tilted]) -> list[Run]:
            runs = self._run(cases)
            bounds.extend(each.bound for each in runs if each.bound)
            return runs

        like = case.events if isinstance(case, Tilted) else ()
        saved = guarantee.loaded(guarantee.saved(untilted(case)))
        fit = refitted(run, saved, guarantee.allowance, self.rng, like)
        if bounds:
            self._consider(fit, bounds[0])


class Attempt(NamedTuple):
    """`name` is unique in the audit. `function` has no effect but through its examiner."""

    name: str
    function: Callable[[Examiner], object]


class _NotYetRun(Exception):
    pass


class Foresight:
    """What idle workers can start on. It depends on timing, so it must never affect a result."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._batches: dict[str, list[list[Task]]] = {}
        self._current: Attempt | None = None
        self._used: dict[str, Run] = {}
        # The next runs of the current attempt, by whether each guessed batch before them failed.
        self._after: dict[tuple[bool, ...], list[Task]] = {}

    def begin(self, attempt: Attempt) -> None:
        self._batches.pop(attempt.name, None)
        self._current, self._used, self._after = attempt, {}, {}

    def note(self, task: Task, run: Run) -> None:
        """The current attempt has used this run."""
        self._used[task.name] = run

    def batches(self, attempt: Attempt) -> list[list[Task]]:
        """Its batches of runs, as far as the first that is not done. An empty one ends them."""
        known = self._batches.get(attempt.name)
        if not known or self._is_done(known[-1]):
            known = self._batches[attempt.name] = self._played(attempt, ())
        return known

    def guessed(self) -> Iterator[Task]:
        """What the current attempt asks for next if its open runs all fail, or all pass.

        The runs of a batch are mostly independent, so this covers mixed outcomes too.
        """
        assert self._current is not None
        if () not in self._after or self._is_done(self._after[()]):
            self._after = {(): self._played(self._current, ())[-1]}
        yield from self._after[()]
        for count in range(1, _MAX_GUESSES + 1):
            for guesses in itertools.product((True, False), repeat=count):
                if guesses not in self._after and self._after.get(guesses[:-1]):
                    self._after[guesses] = self._played(self._current, guesses)[-1]
                yield from self._after.get(guesses, ())

    def _finished(self, task: Task) -> Run | None:
        return self._used.get(task.name) or self._runs.finished_early(task)

    def _is_done(self, tasks: list[Task]) -> bool:
        return bool(tasks) and all(map(self._finished, tasks))

    def _played(self, attempt: Attempt, guesses: tuple[bool, ...]) -> list[list[Task]]:
        batches: list[list[Task]] = [[]]
        guessed_runs = (_bare_run(float(failed), failed) for failed in guesses)

        def run(tasks: list[Task]) -> list[Run]:
            batches.append(tasks)
            # A crash is tried again when its turn comes, and may then end otherwise.
            runs = [None if r and r.fault else r for r in map(self._finished, tasks)]
            guess = Run() if all(runs) else next(guessed_runs, None)
            # Only the ending of a tilted run can be guessed, and not what a probe or a survey saw.
            if guess is None or not (all(runs) or all(each.case.events for each in tasks)):
                raise _NotYetRun
            return [each or guess for each in runs]

        with contextlib.suppress(_NotYetRun, InputError):
            attempt.function(Examiner(self._runs.guarantee, attempt.name, run, lambda *_: None))
            batches.append([])
        return batches
