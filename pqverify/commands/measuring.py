"""`measure`."""

import contextlib
import dataclasses
import inspect
import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from pqverify.commands.auditing import input_files, open_runs
from pqverify.commands.files import is_result, require_writable, save_result
from pqverify.commands.signatures import with_audit_options
from pqverify.commands.states import open_state
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.options import AuditOptions
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.claims import Claim
from pqverify.engine.errors import InputError, blaming, look_up
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.guard import Fault
from pqverify.engine.judging import Effort, gather_evidence
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import RunOptions, checked, declared
from pqverify.engine.results import AuditResult, Evidence, versions
from pqverify.engine.runner import run_audit
from pqverify.engine.runs import Runs
from pqverify.engine.seeds import derive_seed
from pqverify.measuring.certifying import certified_rate, fixed_cases
from pqverify.measuring.constants import MAX_CHECKS, ConstantSearch, with_constant
from pqverify.measuring.needs import MAX_AUDITS, SCALES, NeedSearch
from pqverify.measuring.results import MeasureResult, Need
from pqverify.reporting.progress import progress_bar
from pqverify.workers.pools import open_pool

DEFAULT_BUDGET = 20_000
_SHRINK_BUDGET = 150
_CONSTANT_EFFORT = 2.0

OpenRuns = Callable[[Guarantee], contextlib.AbstractContextManager[Runs]]


@with_audit_options
@usual_float_errors
def measure(
    *learners: Any,
    find: str,
    theory: Any = None,
    grid: Mapping[str, Sequence[float]] | None = None,
    params: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    json: str | Path | None = None,
    state: str | Path | None = None,
    progress: bool = False,
    **options: Unpack[AuditOptions],
) -> MeasureResult:
    """Find the size or the limit that learners really need, or the best constant of a claim.

    Parameters
    ----------
    *learners
        As for `audit`; each is attacked with the worst cases of the others too. Or one claim.
    find
        "train_size", "test_size", "epsilon" or "delta"; or a parameter of the claim.
    theory
        A function, or "FILE.py:NAME" of one, that gives the value which a theorem asks for. It
        gets the options that it names, such as `epsilon`, `delta` and `dim`.
    grid
        One other option, and the values of it at which to measure: {"epsilon": [0.05, 0.1]}.
    params
        Keyword arguments for the learners.
    jobs
        The number of worker processes.
    scheduler
        The address of a Dask cluster to run on.
    json
        Where to save the result.
    state
        A file that records the runs as they go. If it exists, the work resumes from it.
    progress
        Whether to show progress on standard error.
    **options
        Those of `audit`, less the one to find. `budget` is the most calls for each learner at each
        point of the grid: 20,000 by default.

    Returns
    -------
    MeasureResult
        For each learner a certified bound with its counterexample, an estimate, and the curve.

    Raises
    ------
    InputError
        As `audit` does, or if `find` names nothing that can be measured.

    Examples
    --------
    >>> found = measure(
    ...     "pqverify.learners:threshold_tds", find="test_size", train_size=2000, budget=3000,
    ...     contract="tds", concepts="thresholds", epsilon=0.2, delta=0.1,
    ... ).measurements[0]
    >>> found.bound < found.estimate
    True
    """
    given = {name: value for name, value in options.items() if value is not None}
    if not learners:
        raise InputError("give a learner, or a claim, to measure")
    for name in given.keys() & {"max_budget", "time_limit"}:
        raise InputError(f"`{name}` has no meaning for measure, whose only cap is `budget`")
    # Only a claim is measured with no contract, so a learner's own code never runs here.
    if not given.keys() & {"contract", "data"} and isinstance(claim := resolved(learners[0]), Claim):
        if learners[1:] or theory or grid or params or state:
            raise InputError("a claim is measured alone, with no `theory`, `grid`, `params` or `state`")
        require_writable(json, is_result)
        result = _best_constant(claim, find.replace("-", "_"), given, scheduler, progress)
    else:
        plan = _Plan([Subject.of(each, params) for each in learners], find.replace("-", "_"), given, theory, grid)
        first = plan.guarantee(plan.subjects[0], plan.points[0], plan.scale.first)
        inputs = [*input_files(first), *filter(None, (each.file for each in plan.subjects))]
        require_writable(json, is_result, inputs)
        require_writable(state, lambda path: True, inputs)  # Opening it checks what it holds.
        with open_state(state, learners, first, find=plan.find, grid=plan.points) as opened:
            result = plan.run(
                lambda each: open_runs(
                    each, f"{each.subject.name} at {plan.find} {each.options[plan.find]:g}", jobs=jobs, progress=progress, scheduler=scheduler, state=opened
                )
            )
    save_result(result, json)
    return result


class _Plan:
    """The audits of one `measure` of learners. Alpha is split evenly among all that there can be."""

    def __init__(
        self,
        subjects: list[Subject],
        find: str,
        given: Mapping[str, Any],
        theory: Any = None,
        grid: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.subjects, self.find, self._theory = subjects, find, resolved(theory)
        self.scale = look_up("value of `find`", find, SCALES)
        grid = {name.replace("-", "_"): values for name, values in (grid or {}).items()}
        if len(grid) > 1 or not all(map(len, grid.values())) or find in grid:
            raise InputError("`grid` takes one option, other than the one to find, and its values")
        for name in given.keys() & {find, *grid}:
            raise InputError(f"`{name}` is being varied, so leave it out")
        self.points = [{name: each} for name, values in grid.items() for each in values] or [{}]
        self._given, runs = given, {name: given[name] for name in given.keys() & declared(RunOptions)}
        self._run_options = checked({"budget": DEFAULT_BUDGET, **runs}, declared(RunOptions))
        self._audits = itertools.count()

    def guarantee(self, subject: Subject, point: Mapping[str, float], value: float, **more: Any) -> Guarantee:
        return guarantee_for(subject, **{**self._given, **point, self.find: value, **more})

    def _audit(
        self, open_runs: OpenRuns, subject: Subject, point: Mapping[str, float]
    ) -> Callable[[float, int, list[dict[str, Any]]], AuditResult]:
        alpha = self._run_options["alpha"] / (MAX_AUDITS * len(self.subjects) * len(self.points))

        def audit(value: float, budget: int, cases: list[dict[str, Any]]) -> AuditResult:
            seed = derive_seed(self._run_options["seed"], next(self._audits)) % 2**63
            shrinking = min(self._given.get("shrink_budget", _SHRINK_BUDGET), budget // 4)
            limits = {"budget": budget - shrinking, "shrink_budget": shrinking}
            guarantee = self.guarantee(subject, point, value, alpha=alpha, seed=seed, **limits)
            for saved in cases:
                with contextlib.suppress(InputError):  # This promise does not cover that case.
                    guarantee.first_cases = [*guarantee.first_cases, guarantee.loaded(saved)]
            with open_runs(guarantee) as runs:
                return run_audit(runs)

        return audit

    def _theory_at(self, point: Mapping[str, float]) -> float | None:
        if self._theory is None:
            return None
        known = {**self._given, **point}
        with blaming("your theory"):
            named = inspect.signature(self._theory).parameters.keys() & known.keys()
            found = self._theory(**{name: known[name] for name in named})
            return float(getattr(found, self.find, found))

    def run(self, open_runs: OpenRuns) -> MeasureResult:
        first = self.guarantee(self.subjects[0], self.points[0], self.scale.first)
        theories, budget = list(map(self._theory_at, self.points)), self._run_options["budget"]
        cases: list[dict[str, Any]] = []
        # On fixed scenarios the question is how high delta can be, and every run answers that.
        certifying = self.find == "delta" and fixed_cases(first)
        needs: dict[tuple[int, int], Callable[[], Need]] = {}
        interrupted = False
        try:
            for place, point in enumerate(self.points):
                searches = []
                for position, subject in enumerate(self.subjects):
                    if certifying:
                        share = self._run_options["alpha"] / (len(self.subjects) * len(self.points))
                        with open_runs(self.guarantee(subject, point, 0.05, budget=budget, alpha=share)) as runs:
                            needs[place, position] = lambda need=certified_rate(runs): need  # type: ignore[misc]
                        continue
                    search = NeedSearch(self.scale, self._audit(open_runs, subject, point), budget, cases)
                    needs[place, position] = lambda search=search, name=subject.name: search.need(name)  # type: ignore[misc]
                    searches.append(search)
                for search in searches + searches[:-1]:
                    search.run()
        except KeyboardInterrupt:
            interrupted = True
        found = [dataclasses.replace(need(), at=self.points[place], theory=theories[place]) for (place, _), need in needs.items()]
        left_out = {self.find, *self.points[0], "max_budget"}
        settings = {name: each for name, each in first.settings.items() if name not in left_out}
        stated = ", ".join(f"{name} {each}" for name, each in settings.items() if name not in declared(RunOptions) and each != getattr(first.declared.get(name), "default", None))
        return MeasureResult(
            seed=self._run_options["seed"],
            settings=settings | {"budget": budget},
            versions=versions(),
            find=self.find,
            promise=f"The least {self.find} at which the promise is kept, with {stated}.",
            measurements=tuple(found),
            exponents=dict(_exponents(found)),
            interrupted=interrupted,
        )


def _exponents(needs: list[Need]) -> Iterator[tuple[str, float]]:
    """The slope of each line on logarithmic axes."""
    lines: dict[str, set[tuple[float, float]]] = {}
    for need, at in ((need, at) for need in needs for at in need.at.values()):
        for name, value in ((need.learner, need.estimate), ("the theory", need.theory)):
            if value and value > 0 < at:
                lines.setdefault(name, set()).add((math.log(at), math.log(value)))
    for name, points in lines.items():
        if len(dict(points)) > 1:
            yield name, statistics.linear_regression(*zip(*sorted(points), strict=True)).slope


@dataclass(frozen=True)
class _ConstantSetup:
    claim: Claim
    name: str
    alpha: float

    def __call__(self) -> Callable[[tuple[Any, int]], Evidence]:
        def attack(task: tuple[Any, int]) -> Evidence:
            value, seed = task
            claim = with_constant(self.claim, self.name, value)
            return gather_evidence(claim, None, Effort(seed, self.alpha, _CONSTANT_EFFORT))

        return attack


def _best_constant(
    claim: Claim, name: str, given: Mapping[str, Any], scheduler: str | None, progress: bool
) -> MeasureResult:
    for other in given.keys() - {"seed", "alpha", "timeout"}:
        raise InputError(f"`{other}` has no meaning for the constant of a claim")
    options, seeds, interrupted = checked(given, declared(RunOptions)), itertools.count(), False

    def check(value: Any) -> Evidence:
        pool.submit(None, (value, derive_seed(options["seed"], next(seeds))))
        while not (answers := pool.collect()):
            pass
        advance(f"{name} = {float(value):g}")
        found = answers[0][1]
        return Evidence("none", 0, doubt=found.message) if isinstance(found, Fault) else found

    search, setup = ConstantSearch(claim, name, check), _ConstantSetup(claim, name, options["alpha"] / MAX_CHECKS)
    with (
        open_pool(setup, jobs=1, scheduler=scheduler, timeout=options["timeout"]) as pool,
        progress_bar("Measuring", MAX_CHECKS, shown=progress) as advance,
    ):
        try:
            search.run()
        except KeyboardInterrupt:
            interrupted = True
    return MeasureResult(
        seed=options["seed"],
        settings={"claim": claim.id, "alpha": options["alpha"]},
        versions=versions(),
        find=name,
        promise=claim.statement,
        measurements=(search.need(),),
        interrupted=interrupted,
    )
