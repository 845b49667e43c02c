"""The one runner: a whole audit of a guarantee, or a replay of one of its cases."""

import contextlib
import itertools
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.errors import InputError
from pqverify.engine.faults import Faults
from pqverify.engine.guarantee import Case, Guarantee, Run
from pqverify.engine.options import DEFAULT_BUDGET
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import Tilted, untilted
from pqverify.engine.results import (
    AuditResult,
    AuditVerdict,
    Ending,
    LearnerCalls,
    Measurement,
    Misbehaviour,
    versions,
)
from pqverify.engine.runs import InlinePool, OutOfTime, Runs, RunSetup, Task
from pqverify.engine.search import Search
from pqverify.engine.seeds import derive_rng
from pqverify.engine.sequential import (
    DOUBT_LEVEL,
    Tally,
    candidate_share,
    mirrored,
    trials_to_confirm,
)
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.tilted_search import RARE
from pqverify.engine.tilting import refitted

# Confirmation stops at a bound barely over the limit. This many runs give one worth reading.
_RUNS_SHOWN = 24
_EXHIBIT_TRIES, _BOUND_TRIES = 60, 8
_UPPER_BOUND_LEVEL = 0.05
_MAX_CANDIDATES_SHOWN = 3
_MIN_RUNS_ALL_FAILED = 3
_ROUNDING = 1e-9


def require_enough_budget(guarantee: Guarantee) -> int:
    """The fewest calls that can confirm a violation. A smaller budget is refused."""
    if guarantee.bound is None:
        return 1
    allowed, options = guarantee.bound.allowed + guarantee.allowance, guarantee.options
    if allowed >= 1:
        raise InputError(
            f"a limit of {guarantee.bound.limit:g} is so high that nothing can break it"
        )
    level = options["alpha"] * guarantee.alpha_share * candidate_share(1)
    if options["budget"] < (least := 1 + int(trials_to_confirm(1, allowed, level))):
        raise InputError(
            f"a budget of {options['budget']} calls can never confirm a violation at a limit of "
            f"{guarantee.bound.limit:g} and alpha {options['alpha']:g}; "
            f"the least that can is {least}"
        )
    return least


def _measurement(guarantee: Guarantee, candidate: Candidate) -> Measurement:
    """A lower bound if it is confirmed or tilted, and otherwise an upper one."""
    evidence, bound = candidate.evidence, candidate.bound
    if candidate.level and candidate.confirmed:
        lower = evidence.lower_bound(candidate.level) - guarantee.allowance
        bounds = {
            "level": candidate.level / guarantee.alpha_share,
            "lower_bound": bound.loss_of(lower),
        }
    else:  # Any of the candidates might have been shown, so each has only its share of the level.
        level = _UPPER_BOUND_LEVEL * min(1, 2 * (candidate.share or 1))
        bounds = {"level": _UPPER_BOUND_LEVEL}
        if candidate.is_tilted:
            lower = max(0, evidence.lower_bound(level) - guarantee.allowance)
            bounds["lower_bound"] = bound.loss_of(lower)
        else:
            bounds["upper_bound"] = bound.loss_of(candidate.doubts.upper_bound(level))
    return Measurement(
        scenario=guarantee.in_words(candidate.case),
        runs=evidence.trials,
        failures=0 if bound.within else candidate.failures,
        mean=bound.loss_of(evidence.mean) if bound.within else None,
        undecided=candidate.undecided,
        limit=bound.limit,
        weighted=bound.loss_of(evidence.mean) if candidate.is_tilted else None,
        loss=statistics.median(candidate.failing_losses) if candidate.failing_losses else None,
        **bounds,
    )


def _doubt_about(candidate: Candidate, guarantee: Guarantee, calls: int) -> str:
    if (doubts := candidate.doubts).total > 2 * candidate.evidence.total:
        count = candidate.failures + candidate.undecided
        return (
            f"in {count} of {doubts.trials} fresh runs its loss was over the limit, but "
            "by too little to rule out chance or rounding"
        )
    needed = 2 * (calls + candidate.calls_to_confirm)
    advice = f"; a budget of about {needed:,.0f} would settle it" if needed < math.inf else ""
    return (
        f"on one case {_measurement(guarantee, candidate).count}, which is over the limit{advice}"
    )


def _always_failed(candidate: Candidate) -> bool:
    """With a high limit and a small budget, even that may be too little for the test of doubt."""
    is_rate = not (candidate.is_tilted or candidate.bound.within) and candidate.allowed < 1
    return is_rate and candidate.failures == candidate.evidence.trials >= _MIN_RUNS_ALL_FAILED


def _result(runs: Runs, confirmed: Candidate | None, faults: Faults, **more: Any) -> AuditResult:
    guarantee = runs.guarantee
    misbehaviour = tuple(
        Misbehaviour(
            **fault._asdict(),
            runs=faults.counts[kind],
            scenario=guarantee.in_words(case),
            input=guarantee.dumped(case),
        )
        for kind, (case, fault) in faults.examples.items()
    )
    more["verdict"] = AuditVerdict.BROKEN if misbehaviour else AuditVerdict.NO_VIOLATION_FOUND
    if confirmed:
        more["verdict"], more["clause"] = (
            AuditVerdict.VIOLATED,
            confirmed.clauses.most_common()[0][0],
        )
        more["failure"] = guarantee.failure(more["clause"], untilted(confirmed.case))
        more["counterexample"] = guarantee.dumped(confirmed.case)
        more["finding"] = _measurement(guarantee, confirmed)
    return AuditResult(
        seed=guarantee.options["seed"],
        settings=guarantee.settings,
        versions=versions() | runs.pool.other_versions,
        learner=guarantee.subject.name,
        promise=guarantee.promise,
        speculative=runs.speculative,
        misbehaviour=misbehaviour,
        **more,
    )


class _Audit:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._guarantee, self._options = runs, runs.guarantee, runs.guarantee.options
        self._min_budget = require_enough_budget(self._guarantee)
        self._search = Search(runs, self._min_budget)
        budget = self._options.get("shrink_budget", self._options["budget"])
        self._shrinker = Shrinker(runs, self._search.faults, budget)
        self._shrunk: Candidate | None = None
        self._exhibit: Any = None
        self._ending: Ending = "budget"

    def run(self) -> AuditResult:
        search, started = self._search, time.monotonic()
        # Each phase, and the share of the time limit by which it must end.
        phases = {
            search.explore: 0.9,
            search.compare: 0.95,
            search.measure_worst: 1,
            self._shrink: 1,
        }
        try:
            for phase, share in phases.items():
                self._runs.deadline = started + share * self._options.get("time_limit", math.inf)
                try:
                    phase()
                except OutOfTime:
                    self._ending = "time"
        except KeyboardInterrupt:
            self._ending = "interrupted"
        return _result(
            self._runs,
            self._shrunk or search.confirmed,
            search.faults,
            learner_calls=LearnerCalls(
                search.calls["search"], search.calls["confirm"], self._shrinker.calls
            ),
            ending=self._ending,
            exhibit=self._exhibit,
            scenarios=sum(map(bool, search.bounds.values())),
            tried=dict(search.tried.most_common()),
            losses=search.losses,
            unchecked=self._unchecked(),
            **({} if search.confirmed else self._without_violation()),
        )

    def _shrink(self) -> None:
        shrinker, faults = self._shrinker, self._search.faults
        if faults.too_many:
            self._ending = "faults"
        if original := self._search.confirmed:
            self._ending = "violation"
            if shrinker.left > original.calls:
                shrinker.shrink_violation(
                    original, shrinker.left - 3 * original.calls - _RUNS_SHOWN - 3
                )
                self._confirm_shrunk(original)
            self._find_exhibit(self._shrunk or original)
        for position, kind in enumerate(kinds := list(faults.examples)):
            shrinker.shrink_fault(kind, shrinker.left // (len(kinds) - position) // 2)

    def _confirm_shrunk(self, original: Candidate) -> None:
        """On the case as it will be saved, so that a replay meets exactly what was confirmed."""
        guarantee, shrunk = self._guarantee, None
        case = guarantee.loaded(guarantee.dumped(self._shrinker.smallest))
        most = min(self._shrinker.left - 1, 6 * original.calls + 10 * _RUNS_SHOWN)
        shown = min(most, max(_RUNS_SHOWN, 2 * original.calls * original.is_tilted))
        task = Task("shrunk", case, "confirm", original.share)
        for run in self._shrinker.counted(task, most, likely=shown):
            # A case may have a bound of its own, which its first sound run shows.
            if bound := run.bound or guarantee.bound or (shrunk and shrunk.bound):
                shrunk = shrunk or Candidate(case, bound, guarantee)
                shrunk.level = self._options["alpha"] * guarantee.alpha_share / 2
                shrunk.record(run, as_evidence=True)
                if shrunk.confirmed and shrunk.evidence.trials >= shown:
                    self._shrunk = shrunk
                    return

    def _find_exhibit(self, confirmed: Candidate) -> None:
        case = self._guarantee.loaded(self._guarantee.dumped(confirmed.case))
        for run in self._shrinker.counted(Task("exhibit", case, "exhibit"), _EXHIBIT_TRIES):
            if run.clause:
                self._exhibit = run.hint
                shown = self._guarantee.with_exhibit(untilted(case), run.hint)
                confirmed.case = Tilted(shown, case.events) if isinstance(case, Tilted) else shown
                return

    def _unchecked(self) -> tuple[str, ...]:
        guarantee, losses = self._guarantee, self._search.losses
        clauses = [
            f"The {name} clause ({failure}) was not audited."
            + (f" Its loss was up to {losses[name]:.3g}." if name in losses else "")
            for name, failure in guarantee.clauses.items()
            if name not in guarantee.audited
        ]
        notes = [*sorted(self._search.notes), *self._out_of_reach()]
        return (*clauses, *notes, *guarantee.unchecked(losses))

    def _out_of_reach(self) -> list[str]:
        search, bound = self._search, self._guarantee.bound
        if search.confirmed:
            return []
        if search.tilted and search.tilted.examined:
            return [
                "Rare bad luck in the learner's own coins, or in a pattern of rows other than how "
                "many fall on some atoms. Unlucky counts were made common on "
                f"{search.tilted.examined} cases."
            ]
        if bound and 0 < bound.allowed < RARE:
            return [
                f"Failures nearly as rare as {bound.limit:g}. No sample was tilted, so only a far "
                "higher rate could have been found."
            ]
        return []

    def _without_violation(self) -> dict[str, Any]:
        search, guarantee = self._search, self._guarantee
        admitted = [each for each in search.candidates.values() if each.calls]
        admitted.sort(key=lambda each: -each.doubts.log_wealth)
        notable = [
            each for each in admitted if each is not search.worst and each.doubts.refutes(0.05)
        ]
        return {
            "inconclusive": self._doubt(admitted),
            "nearest": search.nearest and search.nearest[0],
            "worst": _measurement(guarantee, search.worst) if search.worst in admitted else None,
            "suspects": tuple(_measurement(guarantee, c) for c in notable[:_MAX_CANDIDATES_SHOWN]),
        }

    def _doubt(self, admitted: list[Candidate]) -> str | None:
        """Half of the level of doubt is shared among the candidates; half is for them pooled."""
        search, calls, budget = self._search, self._search.calls.total(), self._options["budget"]
        for each in admitted:
            own_level = DOUBT_LEVEL * (each.share or 0)
            if each.doubts.refutes(own_level) or search.pooled.refutes(DOUBT_LEVEL / 2):
                return _doubt_about(each, self._guarantee, calls)
        if (worst := search.worst) and _always_failed(worst):
            return _doubt_about(worst, self._guarantee, calls)
        if self._ending == "time" and calls < max(budget / 10, self._min_budget):
            return f"time ran out after {calls} of its {budget:,} calls"
        if self._ending == "budget" and not calls and self._guarantee.bound:
            raise InputError("no case that the auditor can build meets the assumptions")
        return self._guarantee.doubt(search.bounds_as_tested())


def run_audit(runs: Runs) -> AuditResult:
    """Search for a counterexample, shrink it, confirm what was shrunk, and say what was found."""
    return _Audit(runs).run()


def audit_in_process(
    guarantee: Guarantee, on_run: Callable[[str], None] | None = None
) -> AuditResult:
    """Without workers, which is safe only for code that cannot hang or crash this process."""
    with contextlib.closing(InlinePool(RunSetup(guarantee))) as pool:
        result = run_audit(Runs(guarantee, pool, on_run))
    if result.ending == "interrupted":
        raise KeyboardInterrupt
    return result


class _Replay:
    def __init__(self, runs: Runs, case: Case) -> None:
        self._runs, self._guarantee, self._options = runs, runs.guarantee, runs.guarantee.options
        self._case, self._faults, self._calls = case, Faults(), Counter[str]()
        self._candidates: list[Candidate] = []

    def run(self, fault_seed: str | None) -> AuditResult:
        try:
            first = self._searched(Task("first", self._case, "search", seed=fault_seed))
            for attempt in range(_BOUND_TRIES * (fault_seed is None and not self._guarantee.bound)):
                if first.fault and not self._faults.too_many:  # Only a sound run shows the bound.
                    first = self._searched(Task(f"first/{attempt}", self._case, "search"))
            if (bound := first.bound or self._guarantee.bound) is None:
                skipped = None if first.fault else "the saved case no longer meets the premises"
                return self._result("faults", inconclusive=skipped)
            # A saved proposal, a new one and plain runs each get a third of alpha.
            share = 1 / 3 if isinstance(self._case, Tilted) else 1
            for case in self._cases(first):
                if (ending := self._test(case, bound, share)) in ("violation", "faults"):
                    break
        except KeyboardInterrupt:
            return self._result("interrupted")
        last = self._candidates[-1]
        if last.confirmed:
            return self._result(ending, last, scenarios=1)
        worst = None if last.is_tilted else _measurement(self._guarantee, last)
        return self._result(ending, scenarios=1, inconclusive=self._doubt(ending), worst=worst)

    def _cases(self, first: Run) -> Iterator[Case]:
        """Plain runs come last, since they alone can show that the promise is kept."""
        case, names = self._case, itertools.count()

        def run(cases: Sequence[Tilted]) -> list[Run]:
            return [self._searched(Task(f"search/{next(names)}", c, "search")) for c in cases]

        if isinstance(case, Tilted):
            # A proposal tilts nothing at another sample size, and every ratio is then 1.
            if not math.isclose(first.ratio or 0, 1, rel_tol=1e-6):
                yield case
            rng = derive_rng(self._options["seed"], "replay")
            fit = refitted(run, case.case, self._guarantee.allowance, rng, case.events)
            if fit.calls < math.inf:
                yield fit.case
        yield untilted(case)

    def _searched(self, task: Task) -> Run:
        self._faults.record(task.case, run := self._runs.result(task))
        self._calls["search"] += 1
        return run

    def _test(self, case: Case, bound: Bound, share: float) -> Ending:
        """For a tilted case, "cleared" speaks only of the samples that its proposal draws."""
        options, top = self._options, case.max_ratio if isinstance(case, Tilted) else 1
        candidate, margin = Candidate(case, bound, self._guarantee), Tally(1 - bound.allowed / top)
        candidate.level = options["alpha"] * self._guarantee.alpha_share * share
        name = "replay" + f"/tilted{len(self._candidates)}" * candidate.is_tilted
        self._candidates.append(candidate)
        if candidate.is_tilted and top <= bound.allowed:
            return "cleared"
        for run in self._runs.repeated(Task(name, case, "confirm"), options["max_budget"]):
            candidate.record(run, as_evidence=True)
            self._faults.record(case, run)
            self._calls["confirm"] += 1
            scores = mirrored((min(1, score / top), count) for score, count in run.scores)
            margin.add(() if run.fault else ((0.0, 1),) if run.undecided else scores)
            if candidate.confirmed:
                return "violation"
            if self._faults.too_many:
                return "faults"
            if margin.refutes(DOUBT_LEVEL):
                return "cleared"
            spare = options["max_budget"] - candidate.calls
            nearest = min(candidate.calls_to_confirm, margin.trials_to_refute(DOUBT_LEVEL))
            if candidate.calls >= options["budget"] and nearest > 2 * spare:
                break
        return "budget"

    def _doubt(self, ending: Ending) -> str | None:
        for each in self._candidates:
            if each.doubts.mean > each.bound.allowed * (1 + _ROUNDING):
                return _doubt_about(each, self._guarantee, each.calls)
        if ending == "budget" and min(each.calls, each.doubts.trials) < DEFAULT_BUDGET:
            return f"{each.doubts.trials} runs are too few to show that it is fixed"
        return None

    def _result(
        self, ending: Ending, confirmed: Candidate | None = None, **more: Any
    ) -> AuditResult:
        more |= {"learner_calls": LearnerCalls(**self._calls), "ending": ending, "replayed": True}
        return _result(self._runs, confirmed, self._faults, **more)


def run_replay(runs: Runs, case: Case, fault_seed: str | None) -> AuditResult:
    """Run one case on fresh seeds, until it is confirmed or shown to be within its bound.

    A saved fault is first tried with its own seed, since fresh ones might never meet it.
    """
    return _Replay(runs, case).run(fault_seed)
