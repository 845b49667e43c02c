"""`audit`."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pqverify.auditing.auditor import Audit, require_enough_budget
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.results import AuditResult, SweepPoint
from pqverify.auditing.runs import RefereeSetup, Runs
from pqverify.auditing.settings import AuditSettings
from pqverify.commands.arenas import (
    arena_for,
    entrant_of,
    input_files,
    saved_settings,
    settings_from,
)
from pqverify.commands.files import is_result, require_writable, save_result, saving, write_whole
from pqverify.commands.identities import identity_of, references_of
from pqverify.commands.states import open_state
from pqverify.commands.workers import open_pool
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.errors import InputError
from pqverify.engine.pools import versions
from pqverify.reporting import regression
from pqverify.reporting.progress import progress_bar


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
    **settings: Any,
) -> AuditResult:
    """Search for a scenario on which `learner` breaks its promise.

    Parameters
    ----------
    learner
        A function, a scikit-learn estimator, or "FILE.py:NAME" or "MODULE:NAME" of one.
    params
        Keyword arguments for the learner. One that names `epsilon` or `delta` also gets those.
    sweep
        Further training sizes to audit at, with the test size in proportion. All the sizes
        share alpha and the time limit; the verdict is that of `train_size`.
    jobs, scheduler
        The number of worker processes, or the address of a Dask cluster.
    json
        Where to save the result.
    state
        A file that records the audit as it goes. If it exists, the audit resumes from it.
    regression_test
        Where to write what is found as a pytest file.
    **settings
        The fields of `AuditSettings`: `contract`, `concepts`, `dim`, `epsilon`, `delta`,
        `train_size` and so on.

    Examples
    --------
    >>> result = audit(
    ...     "pqverify.learners.faulty_example:midpoint_threshold",
    ...     contract="pq", concepts="thresholds", epsilon=0.1, delta=0.05, train_size=100,
    ... )
    >>> result.verdict.value, result.clause
    ('violated', 'accuracy')
    """
    stated, entrant = settings_from(settings), entrant_of(learner, params)
    outputs = [each for each in (json, state, regression_test) if each is not None]
    if len({Path(each).resolve() for each in outputs}) < len(outputs):
        raise InputError("json, state and regression_test must be different files")
    inputs = input_files(entrant, stated)
    require_writable(json, is_result, inputs)
    require_writable(regression_test, regression.is_regression_test, inputs)
    require_writable(state, lambda path: True, inputs)  # Opening it checks what it holds.
    references = references_of(learner, stated) if regression_test else {}
    rounds = _rounds(stated, sweep)
    arenas = [arena_for(entrant, each) for each in rounds]
    require_enough_budget(arenas[0], rounds[0])
    identity = identity_of(learner, entrant, stated) | {"sweep": list(sweep)} if state else {}
    results: list[AuditResult] = []
    with open_state(Path(state), identity) if state else contextlib.nullcontext() as journal:
        for arena, each in zip(arenas, rounds, strict=True):
            setup = RefereeSetup(arena, each.seed)
            with (
                open_pool(setup, jobs=jobs, scheduler=scheduler, timeout=each.timeout) as pool,
                progress_bar("Auditing", each.calls, shown=progress) as advance,
            ):
                runs = Runs(pool, advance, journal, chapter=f"{len(results)}/", seed=each.seed)
                found = result_of(entrant, each, arena.promise, Audit(arena, runs, each).run())
                results.append(
                    dataclasses.replace(found, versions=versions() | pool.other_versions)
                )
            if results[-1].ending == "interrupted":
                break
    result = _with_sweep(results, stated) if sweep else results[0]
    save_result(result, json)
    if (
        regression_test
        and result.exit_code != 130
        and (result.counterexample or result.misbehaviour)
    ):
        code = regression.regression_test(result, references, Path(regression_test).parent)
        with saving(result):
            write_whole(regression_test, code.encode())
    return result


def result_of(
    entrant: Entrant, settings: AuditSettings, promise: str, found: dict[str, Any]
) -> AuditResult:
    return AuditResult(
        seed=settings.seed,
        settings=saved_settings(settings, entrant),
        versions=versions(),
        learner=entrant.name,
        promise=promise,
        **found,
    )


def _rounds(stated: AuditSettings, sweep: Sequence[int]) -> list[AuditSettings]:
    if not sweep:
        return [stated]
    sizes = list(dict.fromkeys([stated.required("train_size"), *sweep]))
    return [
        stated.but(train_size=size).but(
            test_size=stated.test_size and -(-stated.test_size * size // sizes[0]),
            alpha=stated.alpha / len(sizes),
            time_limit=stated.time_limit and stated.time_limit / len(sizes),
        )
        for size in sizes
    ]


def _with_sweep(results: list[AuditResult], stated: AuditSettings) -> AuditResult:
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
        settings=results[0].settings | {"alpha": stated.alpha},
        sweep=tuple(sorted(points, key=lambda point: point.train_size)),
        ending="interrupted" if results[-1].ending == "interrupted" else results[0].ending,
    )
