"""`replay`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pqverify.auditing.auditor import require_enough_budget
from pqverify.auditing.replaying import replay_case
from pqverify.auditing.results import AuditResult
from pqverify.auditing.runs import RefereeSetup, Runs
from pqverify.auditing.settings import DEFAULT_BUDGET, own_settings
from pqverify.commands.arenas import (
    arena_for,
    entrant_of,
    input_files,
    settings_from,
)
from pqverify.commands.auditing import result_of
from pqverify.commands.files import is_result, read_results, require_writable, save_result
from pqverify.commands.workers import open_pool
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.errors import InputError
from pqverify.reporting.progress import progress_bar


@usual_float_errors
def replay(
    result: str | Path | AuditResult | Mapping[str, Any],
    learner: Any,
    *,
    params: Mapping[str, Any] | None = None,
    jobs: int = 1,
    json: str | Path | None = None,
    progress: bool = False,
    **settings: Any,
) -> AuditResult:
    """Run `learner` on a saved counterexample, in a new process and on fresh seeds.

    It stops when the violation is confirmed again, when the failure rate is shown to be under
    delta, or at the budget.

    Parameters
    ----------
    result
        An audit's result or its file; or a mapping with its `settings` and `counterexample`.
    params, **settings
        These replace the saved ones. Code and tables of your own must be given again, since a
        saved result is never allowed to load anything.
    """
    kept = _saved_case(result)
    saved, case = dict(kept["settings"]), kept["counterexample"]
    saved.pop("max_budget", None)
    if saved.get("budget", 0) <= DEFAULT_BUDGET:
        saved.pop("budget", None)
    saved.pop("scenarios", None)
    for name in own_settings(saved):
        if settings.get(name) is None:
            raise InputError(f"the audit used your own {name}, {saved[name]}; give --{name} again")
    entrant = entrant_of(learner, {**saved.pop("params", {}), **(params or {})})
    stated = settings_from(saved | settings)
    read = [result] if isinstance(result, str | Path) else []
    require_writable(json, is_result, [*input_files(entrant, stated), *read])
    arena = arena_for(entrant, stated)
    require_enough_budget(arena, stated)
    restored, setup = arena.restored(case), RefereeSetup(arena, stated.seed)
    with (
        open_pool(setup, jobs=jobs, scheduler=None, timeout=stated.timeout) as pool,
        progress_bar("Replaying", stated.calls, shown=progress) as advance,
    ):
        found = replay_case(
            arena, restored, Runs(pool, advance, seed=stated.seed), stated, kept.get("seed")
        )
    replayed = result_of(entrant, stated, arena.promise, found)
    save_result(replayed, json)
    return replayed


def _saved_case(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    name = str(result) if isinstance(result, str | Path) else "the result"
    audits = [result] if isinstance(result, AuditResult) else read_results(result)
    for each in audits:
        if isinstance(each, AuditResult) and (each.counterexample or each.misbehaviour):
            if not isinstance(each.settings.get("params", {}), dict):
                raise InputError(f"{name} is damaged: its params are no mapping")
            return each.saved_case
    raise InputError(f"{name} holds no counterexample to replay")
