"""`list_claims` and `check`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from pqverify.commands.catalogue import Catalogue, Selection, Target
from pqverify.commands.files import require_writable, save_result, versions
from pqverify.commands.workers import MOST_JOBS, cores, open_pool
from pqverify.engine.claims import Claim
from pqverify.engine.errors import InputError, require_count, require_positive
from pqverify.engine.judging import Effort, judge_claim, judge_combined, judge_erratum
from pqverify.engine.pools import InlinePool, Lost, Pool
from pqverify.engine.verdicts import CheckResult, ClaimResult, ErratumResult
from pqverify.reporting.progress import progress_bar

ALPHA = 1e-6
# Alpha is split at least this many ways, so a claim's result is the same alone as among others.
_LEAST_SHARES = 512


@dataclass(frozen=True)
class ListedClaim:
    id: str
    subject: str
    source: str
    statement: str
    rests_on: tuple[str, ...]
    mutants: tuple[str, ...]


def list_claims(*targets: Target) -> list[ListedClaim]:
    """The claims that `check` would check."""
    catalogue, ids = Selection.of(targets).open()
    claims = [catalogue.claims[id] for id in ids if id in catalogue.claims]
    return [_listed(claim, catalogue.subjects[claim.id]) for claim in claims]


def _listed(claim: Claim, subject: str) -> ListedClaim:
    mutants = tuple(mutant.name for mutant in claim.mutants)
    return ListedClaim(claim.id, subject, claim.source, claim.statement, claim.rests_on, mutants)


@dataclass(frozen=True)
class _JudgeSetup:
    selection: Selection
    effort: Effort

    def __call__(self) -> Callable[[str], ClaimResult | ErratumResult]:
        catalogue, _ = self.selection.open()

        def judge(id: str) -> ClaimResult | ErratumResult:
            if id in catalogue.errata:
                return judge_erratum(catalogue.errata[id], self.effort)
            return judge_claim(catalogue.claims[id], catalogue.subjects[id], self.effort)

        return judge


def _judged(pool: Pool, ids: list[str]) -> Iterator[tuple[Any, Any]]:
    waiting, unanswered = ids[::-1], len(ids)
    while unanswered:
        while waiting and pool.has_room():
            pool.submit(waiting[-1], waiting.pop())
        for id, result in pool.collect():
            if isinstance(result, Lost):
                raise InputError(f"while {id} was being checked, {result.message}")
            unanswered -= 1
            yield id, result


def check(
    *targets: Target,
    mutants: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    jobs: int | None = None,
    scheduler: str | None = None,
    json: str | Path | None = None,
    progress: bool = False,
) -> CheckResult:
    """Attack claims, and the errata beside them.

    Parameters
    ----------
    *targets
        Claim ids, subjects, Python files or claims. By default, every claim of both papers.
    mutants
        Also require that each claim's search refutes its mutants.
    effort
        Multiplies the number of cases drawn for each claim.
    jobs, scheduler
        The number of worker processes (by default, one a core), or the address of a Dask cluster.
    json
        Where to save the result.

    Examples
    --------
    >>> check("reverse-markov").claims[0].verdict.value
    'proved'
    """
    selection = Selection.of(targets)
    require_writable(json, [source.path for source in selection.sources])
    result = check_selected(
        selection,
        *selection.open(),
        mutants=mutants,
        seed=seed,
        effort=effort,
        jobs=cores() if jobs is None else jobs,
        scheduler=scheduler,
        progress=progress,
    )
    save_result(result, json)
    return result


def check_selected(
    selection: Selection,
    catalogue: Catalogue,
    ids: list[str],
    *,
    mutants: bool,
    seed: int,
    effort: float,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> CheckResult:
    require_count("seed", seed, least=0, most=2**63 - 1)
    require_positive("effort", effort)
    require_count("jobs", jobs, most=MOST_JOBS)
    claims = [catalogue.claims[id] for id in ids if id in catalogue.claims]
    searched = [claim.id for claim in claims if not claim.parts]
    searched += [id for id in ids if id in catalogue.errata]
    shares = max(_LEAST_SHARES, len(searched) + sum(len(claim.mutants) for claim in claims))
    setup = _JudgeSetup(selection, Effort(seed, ALPHA / shares, mutants, effort))
    results: dict[str, Any] = {}
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Checking", len(searched), shown=progress))
        if scheduler or (min(jobs, len(searched) // 2) > 1 and not selection.objects):
            pool = stack.enter_context(open_pool(setup, jobs=jobs, scheduler=scheduler))
        else:
            stack.enter_context(threadpool_limits(1))  # As in a worker, or sums would round anew.
            pool = InlinePool(setup)
        for id, judged in _judged(pool, searched):
            results[id] = judged
            advance(id)
    for claim in claims:
        if claim.parts and results.keys() >= set(claim.parts):
            parts = [results[part] for part in claim.parts]
            results[claim.id] = judge_combined(claim, catalogue.subjects[claim.id], parts)
    return CheckResult(
        seed=seed,
        settings={
            "files": {each.path.name: each.typed for each in selection.sources},
            "mutants": mutants,
            "effort": effort,
            "alpha": ALPHA,
        },
        versions=versions(),
        claims=tuple(results[claim.id] for claim in claims if claim.id in results),
        errata=tuple(results[id] for id in ids if id in catalogue.errata and id in results),
        remarks=tuple(catalogue.remarks[id] for id in ids if id in catalogue.remarks),
        interrupted=not results.keys() >= set(searched),
    )
