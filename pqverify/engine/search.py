"""The search for a counterexample: try cases, refine them, and confirm those that fail.

Candidates are admitted to confirmation in turn, and the k-th is tested at alpha/(2k(k+1)) on runs
made after its admission. The test is anytime-valid, so it may be paused and resumed freely.
"""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from operator import methodcaller

from pqverify.engine.candidates import Candidate, Prospect, Ranking
from pqverify.engine.drawing import StopSearch
from pqverify.engine.faults import Faults
from pqverify.engine.guarantee import Case, Purpose, Run
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, untilted
from pqverify.engine.runs import Runs, Task
from pqverify.engine.search_queue import SearchQueue
from pqverify.engine.seeds import derive_seed
from pqverify.engine.sequential import DOUBT_LEVEL, Tally, candidate_share
from pqverify.engine.tilted_search import RARE, TiltedSearch

# The constants below trade calls on gross faults against calls on slight ones, and were set by
# `benchmarks.auditor`. Each admission makes later confirmations dearer, so after the first few a
# candidate must be likely to be over its bound.
_FREE_ADMISSIONS = 3
# We assume that finding a better candidate would take this many times the calls used so far.
_SEARCH_PESSIMISM = 6.0
# A candidate that deserves this many runs for each fresh case gets all of the runs.
_SPRINT_PACE = 4.0
# A case whose loss came to this share of its limit is run again, this often and after this wait.
_NEAR_MISS, _NEAR_MISS_RUNS, _NEAR_MISS_WAIT = 0.6, 6, 3
_NEIGHBOURS, _NEIGHBOUR_WAIT = 3, 8
# A case that is known to be hard is worth more than one run, which it might pass by luck.
_FIRST_CASE_RUNS = 4
_CONTENDERS = 16
# Idle workers start on refined cases only while those wait less than this. They make this many
# runs of a case that will soon be a candidate, and up to this many of the favourite, of which
# this many come before each task of the queue. These were set by `benchmarks.scale`.
_FORESIGHT_LAG, _FIRST_RERUNS, _MAX_RERUNS, _MAX_PACE = 12, 4, 128, 8
_MAX_SKIPPED = 500
# Gross faults are found in the first few calls, so tilting waits for this many.
_HEAD_START, _RARE_HEAD_START = 128, 16
_MAX_TILTED_ATOMS = 512


def _rerun(name: str, case: Case, admission: int) -> Task:
    """The task that a candidate's runs repeat. Only those after its admission are evidence."""
    if not admission:
        return Task(f"candidate/{name}/search", case, "search")
    return Task(f"candidate/{name}/confirm{admission}", case, "confirm", candidate_share(admission))


class Search:
    """`explore`, `compare` and `measure_worst` are its phases. Each ends once one is `confirmed`.

    `pooled` holds the evidence of all the candidates together, each score over its own bound.
    `tiltable` has the cases that tilting could examine, each with how near it came to failing,
    and the name of the run that offered it.
    """

    def __init__(self, runs: Runs, min_budget: int) -> None:
        self._runs, self._guarantee, self._min_budget = runs, runs.guarantee, min_budget
        self._options = self._guarantee.options
        own_cases = self._guarantee.cases(self._options["seed"])
        first_cases = [*map(untilted, self._guarantee.first_cases)] * _FIRST_CASE_RUNS
        self._queue = SearchQueue(self._fresh_tasks(itertools.chain(first_cases, own_cases)))
        self._ranking = Ranking()
        self._favourite: Prospect | None = None
        self._sprinter: Candidate | None = None
        self._admitted = self._explored = self._skipped = 0
        self._least_allowed = math.inf
        self._drew: set[Case] = set()
        self._pace, self._credit, self._is_comparing = 0.0, 0.0, True
        self._runs_by_case: Counter[Case] = Counter()
        self._undecided: Counter[Case] = Counter()
        self.calls: Counter[str] = Counter()
        self.tried: Counter[str] = Counter()
        self.bounds: dict[Case, Bound | None] = {}
        self.candidates: dict[Case, Candidate] = {}
        self.losses: dict[str, float] = {}
        self.notes: set[str] = set()
        self.faults, self.pooled = Faults(), Tally(1.0)
        self.nearest: tuple[float, Case] | None = None
        self.confirmed: Candidate | None = None
        self.worst: Candidate | None = None
        self.tiltable: dict[Case, tuple[float, str]] = {}
        self.tilted: TiltedSearch | None = None
        for case in self._guarantee.fixed_cases:
            self.admit(self.candidate(case, self._guarantee.bound))

    def _fresh_tasks(self, cases: Iterator[Case]) -> Iterator[Task]:
        """A case that the user fixed was not chosen by its runs, so they are evidence.

        Its first run is still a search run, whose hint may refine it.
        """
        shares: dict[Case, float | None] = {}
        for number, case in enumerate(cases, 1):
            purpose: Purpose = "confirm" if case in shares else "search"
            yield Task(f"search/{number}", case, purpose, shares.get(case))
            if case in self._guarantee.fixed_cases:
                shares[case] = self.candidates[case].share

    @property
    def left(self) -> int:
        return int(self._options["budget"] - self.calls.total())

    @property
    def spare(self) -> int:
        return int(self._options["max_budget"] - self.calls.total())

    @property
    def last_calls(self) -> int:
        """Those that are kept for measuring the worst case."""
        budget: int = self._options["budget"]
        return min(budget // 20, budget - self._min_budget)

    @property
    def is_sprinting(self) -> bool:
        return self._sprinter is not None

    @property
    def _reserve(self) -> int:
        """A twentieth of the budget, or a third if some candidates are worth comparing."""
        budget: int = self._options["budget"]
        third = min(budget // 3, budget - self._min_budget)
        if self.left <= third and not any(each.excess > 1 for each in self._leaders()):
            self._is_comparing = False
        return third if self._is_comparing else self.last_calls

    @property
    def left_to_explore(self) -> int:
        """After the run that is being made. It is only for guessing what to start next."""
        return max(0, self.left - 1 - self.last_calls)

    @property
    def may_explore(self) -> bool:
        return not self.is_settled and self.left > self._reserve * (not self._sprinter)

    @property
    def is_settled(self) -> bool:
        return self.confirmed is not None or self.faults.too_many

    @property
    def _lag(self) -> float:
        """Refined cases wait this long, so that workers need not. Early on, calls matter more."""
        return min(max(0, self.calls.total() - 32) / 8, 24)

    @property
    def _next_level(self) -> float:
        alpha: float = self._options["alpha"] * self._guarantee.alpha_share
        return alpha * candidate_share(self._admitted + 1)

    def bounds_as_tested(self) -> dict[Case, Bound | None]:
        """Each case's bound. Those among which tilting chose are marked as `Tilted`."""
        drew = self._drew if self.tilted and self.tilted.examined else ()
        return {Tilted(case) if case in drew else case: each for case, each in self.bounds.items()}

    def _leaders(self) -> list[Candidate]:
        """Those that seem over their bound, or have not been run again, the worst first."""
        leaders = (c for c in self.candidates.values() if c.excess >= 0 and not c.is_tilted)
        return sorted(leaders, key=lambda each: -each.excess)

    def explore(self) -> None:
        """Try plain cases and, once one of them has drawn a finite sample, tilted ones in turn."""
        carried = [each for each in self._guarantee.first_cases if isinstance(each, Tilted)]
        while (
            not (carried and self._least_allowed < math.inf)
            and not self._is_time_to_tilt
            and self.step()
        ):
            pass
        if self.may_explore and self._least_allowed < math.inf:
            self.tilted = TiltedSearch(self, self._runs, self._least_allowed)
            with contextlib.suppress(StopSearch):
                functions = (methodcaller("examine_given", case) for case in carried)
                self.tilted.make_all("carried", functions)
                self._guarantee.search_tilted(self.tilted)
        while self.step():
            pass
        if self.tilted:
            self.tilted.finish()

    @property
    def _is_time_to_tilt(self) -> bool:
        head_start = _RARE_HEAD_START if self._least_allowed < RARE else _HEAD_START
        return self._least_allowed < math.inf and self.calls.total() >= head_start

    def step(self, upcoming: Callable[[], Iterator[Task]] | None = None) -> bool:
        """Make the next run of the plain search, unless that is over."""
        if not self.may_explore or self._skipped > _MAX_SKIPPED:
            return False
        if not (task := self._sprinter or self._queue.pop()):
            return False
        if isinstance(task, Candidate):
            task = self._runs.next_repeat(self._rerun(task))
        run = self._runs.result(task, upcoming or (lambda: self.likely_next(self.left_to_explore)))
        self._skipped = 0 if run.scores else self._skipped + 1
        self._take(task, run)
        return True

    def compare(self) -> None:
        """Successive halving: run the leading candidates alike, and keep the worse half."""
        leaders, calls = (
            self._leaders()[:_CONTENDERS],
            (self.left - self._options["budget"] // 20) // 2,
        )
        rounds = math.ceil(math.log2(len(leaders) or 1))
        while len(leaders) > 1 and (each_gets := calls // rounds // len(leaders)) >= 1:
            for candidate in leaders:
                self.repeat(candidate, each_gets)
            leaders = sorted(leaders, key=lambda each: -each.excess)[: (len(leaders) + 1) // 2]
            self.worst = leaders[0]

    def measure_worst(self) -> None:
        """Spend the last calls on the worst case, and go past the budget while it is winning."""
        if self.is_settled or self.nearest is None:
            return
        if self._undecided:
            unsure = self.admit(self.candidate(self._undecided.most_common(1)[0][0]))
            self.repeat(
                unsure, self.left // 2, lambda: unsure.doubts.mean > 0.5 or not unsure.calls
            )
        leaders = self._leaders()
        worst = self.worst if self.worst in leaders else next(iter(leaders), None)
        planned = self.left if worst else min(self.left, self._options["budget"] // 20 + 1)
        self.worst = worst = self.admit(worst or self.candidate(self.nearest[1]))
        self.repeat(worst, planned)

        def is_winning(each: Candidate) -> bool:
            return each.calls_to_confirm <= 2 * self.spare or self.pooled.refutes(DOUBT_LEVEL)

        for each in [worst, *(c for c in self.candidates.values() if c.evidence.refutes(0.01))]:
            self.repeat(each, self.spare, lambda each=each: is_winning(each), each.calls_to_confirm)  # type: ignore[misc]

    def repeat(
        self,
        candidate: Candidate,
        most: int,
        wanted: Callable[[], bool] | None = None,
        likely: float = 1,
    ) -> None:
        task = self._rerun(candidate)
        runs = self._runs.repeated(task, most, likely=int(min(most, likely)) if wanted else most)
        while not self.is_settled and (not wanted or wanted()) and (run := next(runs, None)):
            self.count(task, run)

    def likely_next(self, count: int) -> Iterator[Task]:
        """For idle workers: about `count` tasks, those first that are likely to be due soonest."""
        repeats = functools.cache(self._runs.repeats_to_come)
        failed: set[Case] = set()

        def foreseen(task: Task | Candidate) -> Iterator[Task]:
            """The task and, if a worker has done it already, those to which it will lead."""
            if isinstance(task, Candidate):
                yield next(repeats(self._rerun(task)))
                return
            yield task
            if not (run := self._runs.finished_early(task)):
                return
            if run.clause and task.case not in self.candidates and task.case not in failed:
                failed.add(task.case)
                admission = self._admitted + len(failed)
                rerun = _rerun(task.name, task.case, admission * (admission <= _FREE_ADMISSIONS))
                yield from itertools.islice(repeats(rerun), _FIRST_RERUNS)
            for _, refined in self._refined(task, run) if self._lag < _FORESIGHT_LAG else ():
                yield from foreseen(refined)

        favoured: Iterator[Task] = iter(())
        if (favourite := self._favourite) and favourite.speed:
            needed = min(count, 1 + round(1 / max(favourite.speed, 1 / _MAX_RERUNS)))
            favoured = itertools.islice(repeats(self._rerun(favourite.candidate)), needed)
        for task in self._queue.upcoming(count):
            yield from itertools.islice(favoured, min(round(self._pace), _MAX_PACE))
            yield from foreseen(task)
        yield from favoured

    def _refined(self, task: Task, run: Run) -> Iterator[tuple[float, Task]]:
        refined = self._guarantee.refined(task.case, run) if run.hint is not None else ()
        for position, (wait, case) in enumerate(refined):
            yield wait, Task(f"{task.name}.{position}", case, "search")

    def candidate(self, case: Case, bound: Bound | None = None, name: str = "") -> Candidate:
        if case not in self.candidates:
            bound, name = bound or self.bounds[case], name or str(len(self.candidates))
            assert bound is not None
            self.candidates[case] = Candidate(case, bound, self._guarantee, name)
        return self.candidates[case]

    def count(self, task: Task, run: Run) -> None:
        is_tilted = isinstance(task.case, Tilted)
        if not is_tilted:
            self._count_plain(task, run)
        if not run.scores:
            return
        self.calls["confirm" if task.purpose == "confirm" else "search"] += 1
        self.tried["unlucky samples" if is_tilted else self._guarantee.adversary(task.case)] += 1
        self.faults.record(task.case, run)
        if run.note:
            self.notes.add(run.note)
        if run.seed:  # No failure is allowed, so this one needs no fresh runs.
            self.admit(self.candidate(task.case, run.bound, task.name))
        if candidate := self.candidates.get(task.case):
            candidate.record(run, as_evidence=task.purpose == "confirm" or bool(run.seed))
            self.confirmed = candidate if candidate.confirmed else None
            if task.purpose == "confirm" and candidate.allowed:
                self.pooled.add((score / candidate.allowed, n) for score, n in run.scores)

    def _count_plain(self, task: Task, run: Run) -> None:
        case = task.case
        self.bounds[case] = self.bounds.get(case) or run.bound
        if not run.scores:
            return
        self._runs_by_case[case] += 1
        if run.undecided:
            self._undecided[case] += 1
        for clause, loss in (run.losses or {}).items():
            self.losses[clause] = max(loss, self.losses.get(clause, loss))
        if not (bound := run.bound):
            return
        if self.nearest is None or run.nearness > self.nearest[0]:
            self.nearest = (run.nearness, case)
        # Rare samples add little to a mean, unless its limit is tiny.
        if run.atoms and 0 < bound.allowed < (RARE if bound.within else 1):
            self._least_allowed = min(self._least_allowed, bound.allowed)
            # A fit may be unlucky, so a case is offered again each time that its runs double.
            is_due = run.clause or self._runs_by_case[case].bit_count() == 1
            if run.atoms <= _MAX_TILTED_ATOMS and is_due:
                self._drew.add(case)
                self.tiltable[case] = (min(run.nearness, 1) + bool(run.clause), task.name)

    def _take(self, task: Task, run: Run) -> None:
        record = self.nearest[0] if self.nearest else 0
        self.count(task, run)
        if not run.scores:
            self._sprinter = None
            return
        if run.hint is not None and (enough := self._guarantee.adapt_to(run.hint)):
            self._options["budget"] = min(self._options["budget"], enough)
            self._options["max_budget"] = min(self._options["max_budget"], 2 * enough)
        if is_new := bool(run.clause and task.case not in self.candidates):
            self.candidate(task.case, name=task.name).scores_of(run)
        if candidate := self.candidates.get(task.case):
            self._ranking.update(candidate)
            self._favourite = self._ranking.best(self._next_level, self.left)
        elif run.nearness > _NEAR_MISS and self._runs_by_case[task.case] < _NEAR_MISS_RUNS:
            self._queue.add(task._replace(name=f"{task.name}.again"), _NEAR_MISS_WAIT + self._lag)
        if is_new or self._runs_by_case[task.case] == 1:
            for wait, refined in self._refined(task, run):
                self._queue.add(refined, wait + self._lag)
        if run.nearness > max(record, _NEAR_MISS / 2):
            self._climb_from(task)
        explored = task.name.startswith("search")
        self._explored += explored
        if self._favourite and not self.is_settled:
            self._back(self._favourite, explored)

    def _climb_from(self, task: Task) -> None:
        """Steer by slack: try the neighbours of a case that came nearer than any before it."""
        seed = derive_seed(self._options["seed"], task.name)
        for position, case in enumerate(self._guarantee.neighbours(task.case, seed, _NEIGHBOURS)):
            near = Task(f"{task.name}.near{position}", case, "search")
            self._queue.add(near, _NEIGHBOUR_WAIT + self._lag)

    def _back(self, favourite: Prospect, explored: bool) -> None:
        """Share the calls between it and the search, by which should finish sooner."""
        self._pace = (favourite.speed * _SEARCH_PESSIMISM * (self._explored + 4)) ** 2
        self._sprinter = favourite.candidate if self._pace >= _SPRINT_PACE else None
        self._credit += self._pace * (explored and not self._sprinter)
        if not (self._sprinter or self._credit >= 1):
            return
        candidate = favourite.candidate
        if self._admitted < _FREE_ADMISSIONS or (candidate.excess > 0 and favourite.likely):
            self.admit(candidate)
        while self._credit >= 1:
            self._credit -= 1
            self._queue.add(candidate, self._lag)

    def _rerun(self, candidate: Candidate) -> Task:
        return _rerun(candidate.name, candidate.case, candidate.admission)

    def admit(self, candidate: Candidate) -> Candidate:
        if candidate.level is None:
            candidate.level, candidate.admission = self._next_level, self._admitted + 1
            self._admitted += 1
        return candidate
