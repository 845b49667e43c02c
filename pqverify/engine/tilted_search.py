"""The search for rare and slight failures, which takes turns with the plain search."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.drawing import StopSearch
from pqverify.engine.guarantee import Case, Purpose, Run
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, untilted
from pqverify.engine.runs import Runs, Task
from pqverify.engine.seeds import derive_rng
from pqverify.engine.tilting import Direction, Fit, Fitter, Samples, calls_to_refute, refitted

if TYPE_CHECKING:
    from pqverify.engine.search import Search

RARE = 0.005
"""Under this allowed rate the plain search finds only gross faults, so tilting gets most calls."""

# These were set by `benchmarks.rare`. A proposal is confirmed at once if that should take no more
# than this many calls, and otherwise when the search has had about as many: it may find a better.
_RARE_SHARE, _QUICK, _PATIENCE = 0.8, 200, 1.5
# The log odds against a hoped-for rate at which its confirmation is given up.
_GIVE_UP = -2.5


class TiltedSearch:
    """What `Guarantee.search_tilted` works with. Any method ends it when the calls run out."""

    def __init__(self, search: "Search", runs: Runs, allowed: float) -> None:
        self._search, self._runs, self._guarantee = search, runs, runs.guarantee
        self._share = _RARE_SHARE if allowed < RARE else self._guarantee.tilted_share
        self._names, self._owed = itertools.count(), 0.0
        self._waiting: list[tuple[Fit, Bound]] = []
        self.rng = derive_rng(self._guarantee.options["seed"], "tilted")
        self.examined, self._has_tilted = 0, False

    def exhibit(self, case: Case) -> Any:
        """The hint of one exhibit run, whose samples are not tilted."""
        return self._run([Tilted(case)], "exhibit")[0].hint

    def examine(self, case: Case, samples: Samples, directions: Iterable[Direction]) -> Fit:
        """Fit a proposal to a case that is as it would be saved, and confirm it if that may pay."""
        bound = self._guarantee.bound
        assert bound is not None
        allowed = bound.allowed + self._guarantee.allowance
        fit = Fitter(self._run, case, samples, allowed, self.rng).fit(directions)
        self._consider(fit, bound)
        return fit

    def suspect(self, case: Case, times: float) -> None:
        """Test in due course, without tilting, whether it fails this many `times` too often."""
        bound = self._guarantee.bound
        assert bound is not None
        rate, allowed = min(1, times * bound.allowed), bound.allowed + self._guarantee.allowance
        self._waiting.append((Fit(case, (), rate, calls_to_refute(rate, 1, allowed)), bound))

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

    def examine_plain_cases(self) -> None:
        """Those of the plain search, starting with the ones that came nearest to failing."""
        while True:
            while not (waiting := self._search.tiltable):
                if not self._search.step():
                    return
            del waiting[case := max(waiting, key=waiting.__getitem__)]
            self.examine_given(case)

    def finish(self) -> None:
        """Spend what calls are left on the proposals that were waiting."""
        self._confirm_waiting(math.inf)

    def _run(self, cases: Sequence[Tilted], purpose: Purpose = "search") -> list[Run]:
        search, runs = self._search, []
        self._owed += len(cases) * (1 - self._share) / self._share
        while (self._owed >= 1 or search.is_sprinting) and search.step():
            self._owed = max(0, self._owed - 1)
        tasks = [Task(f"search/tilted/{next(self._names)}", case, purpose) for case in cases]
        for done, task in enumerate(tasks, 1):
            if not search.may_explore:
                raise StopSearch
            runs.append(self._runs.result(task, lambda done=done: tasks[done:]))  # type: ignore[misc]
            search.count(task, runs[-1])
            self._has_tilted |= runs[-1].ratio is not None
        return runs

    def _consider(self, fit: Fit, bound: Bound) -> None:
        self.examined += self._has_tilted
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

    def _confirm(self, fit: Fit, bound: Bound) -> None:
        search = self._search
        candidate = search.admit(search.candidate(fit.case, bound))
        before = search.calls.total()
        search.repeat(
            candidate, search.left - search.last_calls, lambda: _is_hopeful(candidate, fit)
        )
        # Or false hopes could take all of the calls.
        self._owed += (search.calls.total() - before) * (1 - self._share)


def _is_hopeful(candidate: Candidate, fit: Fit) -> bool:
    """Whether its fresh runs still look more like the fitted rate than like the allowed one."""
    evidence = candidate.evidence
    top = fit.case.max_ratio if isinstance(fit.case, Tilted) else 1
    fair, failed = candidate.allowed / top, evidence.total / top
    hoped = min(fair + 0.7 * (fit.rate / top - fair), 3 * fair)
    passed = evidence.trials - failed
    odds = failed * math.log(hoped / fair) + passed * math.log((1 - hoped) / (1 - fair))
    return odds > _GIVE_UP and (evidence.trials < 3 * fit.calls + 30 or evidence.log_wealth > 0)
