"""`measure`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from pqverify.commands.auditing import input_files, open_workers
from pqverify.commands.files import is_result, require_writable, save_result
from pqverify.commands.signatures import with_audit_options
from pqverify.commands.states import open_state
from pqverify.contracts.options import AuditOptions
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.claims import Claim
from pqverify.engine.errors import InputError
from pqverify.engine.exact_search import try_cases
from pqverify.engine.guard import Fault
from pqverify.engine.judging import Effort, gather_evidence
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import RunOptions, checked, declared
from pqverify.engine.results import Evidence, versions
from pqverify.engine.seeds import derive_seed
from pqverify.measuring.constants import MAX_CHECKS, ConstantSearch, with_constant
from pqverify.measuring.plans import MeasurePlan
from pqverify.measuring.results import MeasureResult
from pqverify.reporting.progress import progress_bar
from pqverify.workers.pools import open_pool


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
    if not given.keys() & {"contract", "data"} and isinstance(
        claim := resolved(learners[0]), Claim
    ):
        if learners[1:] or theory or grid or params or state:
            raise InputError(
                "a claim is measured alone, with no `theory`, `grid`, `params` or `state`"
            )
        require_writable(json, is_result)
        result = _best_constant(claim, find.replace("-", "_"), given, scheduler, progress)
    else:
        plan = MeasurePlan(
            [Subject.of(each, params) for each in learners],
            find.replace("-", "_"),
            given,
            theory,
            grid,
        )
        inputs = [*input_files(plan.first), *filter(None, (each.file for each in plan.subjects))]
        require_writable(json, is_result, inputs)
        require_writable(state, lambda path: True, inputs)  # Opening it checks what it holds.
        with (
            open_state(state, learners, plan.first, find=plan.find, grid=plan.points) as opened,
            open_workers(jobs=jobs, progress=progress, scheduler=scheduler, state=opened) as runs,
        ):
            result = plan.run(runs)
    save_result(result, json)
    return result


@dataclass(frozen=True)
class _ConstantSetup:
    claim: Claim
    name: str
    alpha: float

    def __call__(self) -> Callable[[tuple[Any, int, Any]], Evidence]:
        def attack(task: tuple[Any, int, Any]) -> Evidence:
            value, seed, cases = task
            claim = with_constant(self.claim, self.name, value)
            if cases and claim.checker:
                return try_cases(claim.checker, cases)
            return gather_evidence(claim, None, Effort(seed, self.alpha))

        return attack


def _best_constant(
    claim: Claim, name: str, given: Mapping[str, Any], scheduler: str | None, progress: bool
) -> MeasureResult:
    for other in given.keys() - {"seed", "alpha", "timeout"}:
        raise InputError(f"`{other}` has no meaning for the constant of a claim")
    options, seeds, interrupted = checked(given, declared(RunOptions)), itertools.count(), False

    def check(value: Any, cases: list[Any] | None) -> Evidence:
        pool.submit(None, (value, derive_seed(options["seed"], next(seeds)), cases))
        while not (answers := pool.collect()):
            pass
        if not cases:
            advance(f"{name} = {float(value):g}")
        found = answers[0][1]
        return Evidence("none", 0, doubt=found.message) if isinstance(found, Fault) else found

    search, setup = (
        ConstantSearch(claim, name, check),
        _ConstantSetup(claim, name, options["alpha"] / MAX_CHECKS),
    )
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
