"""`audit` and `replay`."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pqverify.commands.files import (
    is_result,
    read_results,
    require_writable,
    save_result,
    saving,
    write_whole,
)
from pqverify.commands.signatures import with_audit_options
from pqverify.commands.states import State, open_state
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.options import AuditOptions
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import DEFAULT_BUDGET, RunOptions, declared, required
from pqverify.engine.replaying import run_replay
from pqverify.engine.results import AuditResult, CheckResult, SweepPoint
from pqverify.engine.runner import require_enough_budget, run_audit
from pqverify.engine.runs import OpenRuns, Runs, RunSetup
from pqverify.measuring.results import MeasureResult
from pqverify.reporting import regression
from pqverify.reporting.progress import progress_bar
from pqverify.workers.pools import open_pool

# What the progress bar says during a run, by the start of the run's name.
_PHASES = {
    "search": "searching",
    "first": "searching",
    "shrink": "shrinking",
    "exhibit": "shrinking",
}


@contextlib.contextmanager
def open_workers(
    *, jobs: int, progress: bool, scheduler: str | None = None, state: State | None = None
) -> Iterator[OpenRuns]:
    """Gives a function that opens a guarantee's runs, with a progress bar and perhaps a journal.

    One guarantee after another uses the same workers, since starting them can take seconds.
    """
    pool = None

    @contextlib.contextmanager
    def open_runs(guarantee: Guarantee, title: str) -> Iterator[Runs]:
        nonlocal pool
        setup, options = RunSetup(guarantee), guarantee.options
        if pool is None:
            opened = open_pool(setup, jobs=jobs, scheduler=scheduler, timeout=options["timeout"])
            pool = stack.enter_context(opened)
        else:
            pool.load(setup)
        with progress_bar(title, options["budget"], shown=progress) as advance:
            yield Runs(
                guarantee,
                pool,
                lambda phase: advance(f"calls, {_PHASES.get(phase, 'confirming')}"),
                state and state.next_journal(),
            )

    with contextlib.ExitStack() as stack:
        yield open_runs


def input_files(guarantee: Guarantee) -> list[str | Path]:
    named = [guarantee.subject.file, guarantee.given.get("data")]
    return [each for each in named if isinstance(each, str | Path)]


@with_audit_options
@usual_float_errors
def audit(
    learner: Any,
    *,
    params: Mapping[str, Any] | None = None,
    sweep: Sequence[int] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    json: str | Path | None = None,
    state: str | Path | None = None,
    regression_test: str | Path | None = None,
    progress: bool = False,
    **options: Unpack[AuditOptions],
) -> AuditResult:
    """Search for a case on which `learner` breaks its promise.

    Parameters
    ----------
    learner
        A function, a scikit-learn estimator, or "FILE.py:NAME" or "MODULE:NAME" of one.
    params
        Keyword arguments for the learner. One that names `epsilon` or `delta` also gets those.
    sweep
        Further training sizes to audit at, with the test size in proportion. All the sizes
        share alpha and the time limit; the verdict is that of `train_size`.
    jobs
        The number of worker processes.
    scheduler
        The address of a Dask cluster to run on.
    json
        Where to save the result.
    state
        A file that records the audit as it goes. If it exists, the audit resumes from it.
    regression_test
        Where to write what is found as a pytest file.
    progress
        Whether to show progress on standard error.
    **options
        The promise, and how hard to try. A contract of your own takes its own parameters too.

    Returns
    -------
    AuditResult
        The verdict, with a counterexample or with what was tried.

    Raises
    ------
    InputError
        If an option is missing, out of range or not one of this contract's, or if an output
        would replace a file that pqverify did not write.

    Examples
    --------
    >>> result = audit(
    ...     "pqverify.learners.faulty_example:midpoint_threshold",
    ...     contract="pq", concepts="thresholds", epsilon=0.1, delta=0.05, train_size=100,
    ... )
    >>> result.verdict.value, result.clause
    ('violated', 'accuracy')
    """
    stated = guarantee_for(subject := Subject.of(learner, params), **options)
    outputs = [each for each in (json, state, regression_test) if each is not None]
    if len({Path(each).resolve() for each in outputs}) < len(outputs):
        raise InputError("`json`, `state` and `regression_test` must be different files")
    require_writable(json, is_result, inputs := input_files(stated))
    require_writable(regression_test, regression.is_regression_test, inputs)
    require_writable(state, lambda path: True, inputs)  # Opening it checks what it holds.
    references = regression.references(learner, stated) if regression_test else {}
    sweep = np.ravel(sweep).tolist()
    swept = [guarantee_for(subject, **{**options, **each}) for each in _sweep(stated, sweep)]
    rounds = swept or [stated]
    require_enough_budget(rounds[0])
    results: list[AuditResult] = []
    with (
        open_state(state, learner, stated, sweep=sweep) as opened,
        open_workers(jobs=jobs, progress=progress, scheduler=scheduler, state=opened) as open_runs,
    ):
        for each in rounds:
            with open_runs(each, "Auditing") as runs:
                results.append(run_audit(runs))
            if results[-1].ending == "interrupted":
                break
    save_result(result := _with_sweep(results, stated) if sweep else results[0], json)
    if regression_test and result.exit_code in (1, 3):
        code = regression.regression_test(result, references, Path(regression_test).parent)
        with saving(result):
            write_whole(regression_test, code.encode())
    return result


def _sweep(stated: Guarantee, sweep: Sequence[int]) -> Iterator[dict[str, Any]]:
    """The options that change for each size."""
    given = stated.given
    for size in sweep:
        require_count("sweep", size)
    sizes = list(dict.fromkeys([required(given, "train_size"), *sweep])) if sweep else []
    for size in sizes:
        yield {
            "data": stated.read_table,
            "train_size": size,
            "test_size": given.get("test_size") and math.ceil(given["test_size"] * size / sizes[0]),
            "alpha": given["alpha"] / len(sizes),
            "time_limit": given.get("time_limit") and given["time_limit"] / len(sizes),
        }


def _with_sweep(results: list[AuditResult], stated: Guarantee) -> AuditResult:
    points = [
        SweepPoint(
            each.settings["train_size"],
            each.settings.get("test_size"),
            each.verdict,
            each.clause,
            each.inconclusive,
        )
        for each in results
        if each.ending != "interrupted"
    ]
    return dataclasses.replace(
        results[0],
        settings=stated.settings,
        sweep=tuple(sorted(points, key=lambda point: point.train_size)),
        ending="interrupted" if results[-1].ending == "interrupted" else results[0].ending,
    )


@with_audit_options
@usual_float_errors
def replay(
    result: str | Path | AuditResult | CheckResult | MeasureResult | Mapping[str, Any],
    learner: Any,
    *,
    params: Mapping[str, Any] | None = None,
    jobs: int = 1,
    json: str | Path | None = None,
    progress: bool = False,
    **options: Unpack[AuditOptions],
) -> AuditResult:
    """Run `learner` on a saved counterexample, in a new process and on fresh seeds.

    It stops when the violation is confirmed again, when the promise is shown to be kept on this
    case, or at the budget.

    Parameters
    ----------
    result
        A result or its file; or a mapping with its `settings` and `counterexample`.
    learner
        As for `audit`. For the result of a check, the claim whose witness is replayed.
    params
        Keyword arguments for the learner, which replace the saved ones.
    jobs
        The number of worker processes.
    json
        Where to save the result.
    progress
        Whether to show progress on standard error.
    **options
        These replace the saved ones. Code and tables of your own must be given again, since a
        saved result is never allowed to load anything.

    Returns
    -------
    AuditResult
        Its `ending` is "cleared" if the case is shown to be fixed.

    Raises
    ------
    InputError
        If the result holds no counterexample, one that the promise does not cover, or several
        that the learner's name and the options do not choose between.
    """
    if options.get("time_limit") is not None:
        raise InputError("`time_limit` has no meaning for a replay, whose only cap is `budget`")
    guarantee, saved = _saved_case(result, learner, params or {}, options)
    read = [result] if isinstance(result, str | Path) else []
    require_writable(json, is_result, [*input_files(guarantee), *read])
    require_enough_budget(guarantee)
    case = guarantee.loaded(saved["counterexample"])
    with (
        open_workers(jobs=jobs, progress=progress) as open_runs,
        open_runs(guarantee, "Replaying") as runs,
    ):
        replayed = run_replay(runs, case, saved.get("seed"))
    save_result(replayed, json)
    return replayed


def _saved_case(
    result: Any, learner: Any, params: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[Guarantee, Mapping[str, Any]]:
    """A report's file holds many results. Of those, it takes the case that is about `learner`."""
    is_file, name = isinstance(result, str | Path), Subject.of(learner).name
    source, results = (str(result), read_results(result)) if is_file else ("the result", [result])
    cases = [(each, case) for each in results if (case := _case_in(each, name))]
    own = [case for each, case in cases if _is_audit_of(each, name)]
    checks = [each for each in results if isinstance(each, CheckResult)]
    constants = [e for e in results if isinstance(e, MeasureResult) and "claim" in e.settings]
    if (checks or constants) and not own:
        claim = resolved(learner)
        about_claims: list[CheckResult | MeasureResult] = [*checks, *constants]
        for check in about_claims:
            if witness := check.counterexample_of(getattr(claim, "id", None)):
                return _claim_guarantee(claim, params, options), {"counterexample": witness}
    if not cases:
        refuted = [claim.id for check in checks for claim in check.claims if claim.witness]
        advice = f" for {name}. Give FILE.py:NAME of a refuted claim: {', '.join(refuted)}"
        raise InputError(f"{source} holds no counterexample{advice if refuted else ''}")
    saved = _only_case(own or [case for _, case in cases], options, source)
    return _saved_guarantee(dict(saved.get("settings", {})), learner, params, options), saved


def _case_in(result: Any, learner: str) -> Any:
    if isinstance(result, MeasureResult):
        return result.saved_case(learner)
    return result if isinstance(result, Mapping) else getattr(result, "saved_case", None)


def _is_audit_of(result: Any, learner: str) -> bool:
    """A result from pytest names a function without its file."""
    names = getattr(result, "learner", ""), learner
    if all(":" in name for name in names):
        return names[0] == names[1]
    return names[0].rpartition(":")[2] == names[1].rpartition(":")[2]


def _only_case(cases: list[Any], options: Mapping[str, Any], source: str) -> Any:
    """Replaying just any of several cases could report a fix for the wrong fault."""
    given = {name: each for name, each in options.items() if isinstance(each, str | int | float)}
    agreeing = [
        case
        for case in cases
        if all(case.get("settings", {}).get(name, each) == each for name, each in given.items())
    ]
    first, *others = agreeing or cases
    if any(case != first for case in others):
        raise InputError(
            f"{source} holds {1 + len(others)} counterexamples. Choose one by giving the learner "
            "that it was found for, and any option in which its audit differs from the others"
        )
    return first


def _claim_guarantee(
    claim: Any, params: Mapping[str, Any], options: Mapping[str, Any]
) -> Guarantee:
    given = {name: value for name, value in options.items() if value is not None}
    if unused := sorted(given.keys() - declared(RunOptions).keys()) + ["params"] * bool(params):
        raise InputError(f"`{unused[0]}` has no meaning for the witness of a claim")
    guarantee: Guarantee = claim.as_guarantee(None, given)
    return guarantee


def _saved_guarantee(
    saved: dict[str, Any], learner: Any, params: Mapping[str, Any], options: Mapping[str, Any]
) -> Guarantee:
    if not isinstance(saved_params := saved.pop("params", {}), dict):
        raise InputError("the result is damaged: its params are not a mapping")
    for name, option in declared(AuditOptions).items():
        if name in saved and option.names_own(saved[name]):
            if options.get(name) is None and not option.for_search:
                raise InputError(
                    f"the audit used your own {name}, {saved[name]}; give `{name}` again"
                )
            del saved[name]
    # The budget that found the case may be too small to clear it.
    saved.pop("max_budget", None)
    if saved.get("budget", 0) <= DEFAULT_BUDGET:
        saved.pop("budget", None)
    return guarantee_for(learner, {**saved_params, **params}, **{**saved, **options})
