"""The search for rare and slight failures: attempts that take turns with the plain search."""

import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import methodcaller
from typing import TYPE_CHECKING

from pqverify.engine.attempts import Attempt, Examiner, Foresight
from pqverify.engine.candidates import Candidate
from pqverify.engine.drawing import StopSearch
from pqverify.engine.guarantee import Case, Run
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, is_untilted
from pqverify.engine.runs import Runs, Task
from pqverify.engine.seeds import derive_rng
from pqverify.engine.tilting import ProposalFit, calls_to_refute

if TYPE_CHECKING:
    from pqverify.engine.search import Search

RARE = 0.005
"""Under this allowed rate the plain search finds only gross faults, so tilting gets most calls."""

MAX_FOLLOWING = 32
"""How many attempts idle workers may start ahead of time."""

# These were set by `benchmarks.rare`. A proposal is confirmed at once if that should take no more
# than this many calls, and otherwise when the search has had about as many: it may find a better.
_RARE_SHARE, _QUICK, _PATIENCE = 0.8, 200, 1.5
# The log odds against a hoped-for rate at which its confirmation is given up.
_GIVE_UP = -2.5
_MAX_MISSED_SHARE = 1 / 4
# Idle workers start on this many plain runs before any tilted ones that may not be needed.
_PLAIN_AHEAD = 16


class TiltedSearch:
    """What `Guarantee.search_tilted` works with. Any method ends it when the calls run out."""

    def __init__(self, search: "Search", runs: Runs, allowed: float) -> None:
        self._search, self._runs, self._guarantee = search, runs, runs.guarantee
        self._share = _RARE_SHARE if allowed < RARE else self._guarantee.tilted_share
        self._owed = 0.0
        self._waiting: list[tuple[ProposalFit, Bound]] = []
        self._following: Sequence[Attempt] = ()
        self._foresight, self._attempts = Foresight(runs), 0
        self.rng = derive_rng(self._guarantee.options["seed"], "tilted")
        self._examined, self._has_tilted = 0, False
        self._tilted_runs = self._missed_runs = 0

    @property
    def examined(self) -> int:
        """How many cases were tilted. It is 0 if the sizes of their samples keep changing."""
        return self._examined * (self._missed_runs <= _MAX_MISSED_SHARE * self._tilted_runs)

    def make(self, attempt: Attempt, following: Sequence[Attempt] = ()) -> object:
        """What its function returns. Idle workers meanwhile start on the `following` ones."""
        self._following = following
        self._attempts += 1
        self._foresight.begin(attempt)
        return attempt.function(Examiner(self._guarantee, attempt.name, self._run, self._consider))

    def make_all(self, name: str, functions: Iterable[Callable[[Examiner], object]]) -> None:
        attempts = [Attempt(f"{name}/{number}", each) for number, each in enumerate(functions)]
        for done, attempt in enumerate(attempts, 1):
            self.make(attempt, attempts[done:])

    def suspect(self, case: Case, times: float) -> None:
        """Test in due course, without tilting, whether it fails this many `times` too often."""
        bound = self._guarantee.bound
        assert bound is not None
        rate, allowed = min(1, times * bound.allowed), bound.allowed + self._guarantee.allowance
        self._waiting.append(
            (ProposalFit(case, (), rate, calls_to_refute(rate, 1, allowed)), bound)
        )

    def examine_plain_cases(self) -> None:
        """Those of the plain search, starting with the ones that came nearest to failing."""
        while True:
            while not (waiting := self._search.tiltable):
                if not self._search.step():
                    return
            cases = heapq.nlargest(1 + MAX_FOLLOWING, waiting, key=lambda case: waiting[case][0])
            first, *following = (
                Attempt(waiting[case][1], methodcaller("examine_given", case)) for case in cases
            )
            del waiting[cases[0]]
            self.make(first, following)

    def finish(self) -> None:
        """Spend what calls are left on the proposals that were waiting."""
        self._confirm_waiting(math.inf)

    def _run(self, tasks: list[Task]) -> list[Run]:
        search, runs = self._search, []
        self._owed += len(tasks) * (1 - self._share) / self._share
        while (self._owed >= 1 or search.is_sprinting) and search.step(lambda: self._likely(tasks)):
            self._owed = max(0, self._owed - 1)
        for done, task in enumerate(tasks, 1):
            if not search.may_explore:
                raise StopSearch
            runs.append(self._runs.result(task, functools.partial(self._likely, tasks[done:])))
            self._foresight.note(task, runs[-1])
            search.count(task, runs[-1])
            if (ratio := runs[-1].ratio) is not None:
                self._has_tilted, self._tilted_runs = True, self._tilted_runs + 1
                self._missed_runs += is_untilted(ratio)
        return runs

    def _likely(self, tasks: list[Task]) -> Iterator[Task]:
        """The plain runs that are owed, these tasks, and then those that are less sure to come."""
        left = self._search.left_to_explore
        owed = left if self._search.is_sprinting else min(left, int(self._owed))
        tilted = (left - owed) * self._share
        plain = self._search.likely_next(math.ceil(left - tilted))
        yield from itertools.islice(plain, owed)
        yield from tasks
        yield from itertools.islice(plain, _PLAIN_AHEAD)
        if not self._runs.pool.has_slow_tasks:
            return  # Looking further ahead would take longer than the runs do.
        # A search is likely to make as many attempts again as it has made, and any more are less
        # likely than a guess about this one.
        following = self._next_of_following(tilted)
        yield from itertools.chain.from_iterable(itertools.islice(following, 1 + self._attempts))
        yield from self._foresight.guessed()
        yield from itertools.chain.from_iterable(following)
        yield from plain

    def _next_of_following(self, calls: float) -> Iterator[list[Task]]:
        """The next runs of each following attempt, as far as so many calls can reach."""
        for attempt in self._following:
            if calls <= 0:
                return
            batches = self._foresight.batches(attempt)
            calls -= sum(map(len, batches))
            yield batches[-1]

    def _consider(self, fit: ProposalFit, bound: Bound) -> None:
        self._examined += self._has_tilted
        self._has_tilted = False
        if fit.calls < math.inf:
            self._waiting.append((fit, bound))
        self._confirm_waiting(max(_QUICK, _PATIENCE * self._search.calls.total()))

    def _confirm_waiting(self, most: float) -> None:
        self._waiting.sort(key=lambda each: -each[0].calls)
        while self._waiting and self._waiting[-1][0].calls <= min(most, 2 * self._search.spare):
            if self._search.is_settled or self._search.left <= self._search.last_calls:
                return
            self._confirm(*self._waiting.pop())

    def _confirm(self, fit: ProposalFit, bound: Bound) -> None:
        search = self._search
        candidate = search.admit(search.candidate(fit.case, bound))
        before = search.calls.total()
        is_hopeful = functools.partial(_is_hopeful, candidate, fit)
        search.repeat(candidate, search.left - search.last_calls, is_hopeful, likely=fit.calls)
        # Or false hopes could take all of the calls.
        self._owed += (search.calls.total() - before) * (1 - self._share)


def _is_hopeful(candidate: Candidate, fit: ProposalFit) -> bool:
    """Whether its fresh runs still look more like the fitted rate than like the allowed one."""
    evidence = candidate.evidence
    top = fit.case.max_ratio if isinstance(fit.case, Tilted) else 1
    fair, failed = candidate.allowed / top, evidence.total / top
    hoped = min(fair + 0.7 * (fit.rate / top - fair), 3 * fair)
    passed = evidence.trials - failed
    odds = failed * math.log(hoped / fair) + passed * math.log((1 - hoped) / (1 - fair))
    return odds > _GIVE_UP and (evidence.trials < 3 * fit.calls + 30 or evidence.log_wealth > 0)
