"""`list_claims` and `check`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from threadpoolctl import threadpool_limits

from pqverify.commands.catalogue import Catalogue, Selection, Target
from pqverify.commands.files import is_result, require_writable, save_result
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.claims import Claim, Erratum
from pqverify.engine.errors import InputError, require_count, require_positive
from pqverify.engine.guard import Fault
from pqverify.engine.judging import (
    Effort,
    gather_evidence,
    judge_claim,
    judge_combined,
    judge_erratum,
)
from pqverify.engine.results import CheckResult, Evidence, versions
from pqverify.engine.runs import InlinePool, Pool
from pqverify.engine.witnesses import without_local_paths
from pqverify.reporting.progress import progress_bar
from pqverify.workers.pools import MAX_JOBS, cores, open_pool
from pqverify.workers.shipping import shipped

ALPHA = 1e-6
# Alpha is split at least this many ways, so a claim's result is the same alone as among others.
_MIN_SHARES = 512
TIMEOUT = 60.0

_Job: TypeAlias = tuple[str, int | None]
"""The id of a claim or erratum, and the position of a mutant or None."""


@dataclass(frozen=True)
class ListedClaim:
    """A claim as `list_claims` gives it, before it is checked.

    Attributes
    ----------
    id, source, statement, rests_on
        As they were given to `claim`.
    subject
        The part of the papers that it belongs to, or the name of your file.
    mutants
        The names of its mutants.
    """

    id: str
    subject: str
    source: str
    statement: str
    rests_on: tuple[str, ...]
    mutants: tuple[str, ...]


def list_claims(*targets: Target) -> list[ListedClaim]:
    """List the claims that `check` would check.

    Parameters
    ----------
    *targets
        As for `check`.

    Returns
    -------
    list of ListedClaim
        Each claim, after any that it combines.

    Raises
    ------
    InputError
        If a target is unknown, or a file cannot be loaded or declares no claim.
    """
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

    def __call__(self) -> Callable[[_Job], Evidence]:
        catalogue, _ = self.selection.open()
        targets: dict[str, Claim | Erratum] = {**catalogue.claims, **catalogue.errata}
        return lambda job: gather_evidence(targets[job[0]], job[1], self.effort)


def _can_be_shipped(selection: Selection) -> bool:
    with contextlib.suppress(InputError):
        return bool(shipped(selection))
    return False


def _gathered(pool: Pool, jobs: list[_Job]) -> Iterator[tuple[Any, Evidence]]:
    waiting, unanswered = jobs[::-1], len(jobs)
    while unanswered:
        while waiting and pool.has_room():
            job = waiting.pop()
            pool.submit(job, job)
        for key, found in pool.collect():
            unanswered -= 1
            lost = isinstance(found, Fault)
            yield key, Evidence("none", 0, doubt=found.message) if lost else found


@usual_float_errors
def check(
    *targets: Target,
    mutants: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    scheduler: str | None = None,
    json: str | Path | None = None,
    progress: bool = False,
) -> CheckResult:
    """Try to prove or refute claims, and look for a witness of each erratum beside them.

    Parameters
    ----------
    *targets
        Claims, "FILE.py" or "FILE.py:NAME" of your own, or the ids or subjects of the papers'
        claims. By default, every claim of both papers.
    mutants
        Also require that each claim's search refutes its mutants.
    seed
        One seed gives one result, with any number of workers.
    effort
        Multiplies the number of cases drawn for each claim.
    timeout
        The seconds that one case, or one proof, may take.
    jobs, scheduler
        The number of worker processes (by default, one a core), or the address of a Dask cluster.
    json
        Where to save the result.
    progress
        Whether to show progress on standard error.

    Returns
    -------
    CheckResult
        A verdict for each claim, and a witness for each erratum.

    Raises
    ------
    InputError
        If a target is unknown, or a file cannot be loaded or declares no claim.

    Examples
    --------
    >>> check("reverse-markov").claims[0].verdict.value
    'proved'
    """
    selection = Selection.of(targets)
    require_writable(json, is_result, [source.path for source in selection.sources])
    result = check_selected(
        selection,
        *selection.open(),
        mutants=mutants,
        seed=seed,
        effort=effort,
        timeout=timeout,
        jobs=cores() if jobs is None else jobs,
        scheduler=scheduler,
        progress=progress,
    )
    save_result(result, json)
    return result


def _judged(
    catalogue: Catalogue, ids: list[str], found: dict[_Job, Evidence], mutants: bool
) -> dict[str, Any]:
    """The result for each id. A combined claim comes after its parts, and needs them all."""
    results: dict[str, Any] = {}
    for id in ids:
        claim, subject = catalogue.claims.get(id), catalogue.subjects[id]
        if id in catalogue.errata:
            results[id] = judge_erratum(catalogue.errata[id], found[id, None])
        elif claim and not claim.parts:
            of_mutants = [found[id, each] for each in range(len(claim.mutants)) if mutants]
            results[id] = judge_claim(claim, subject, found.get((id, None)), of_mutants)
        elif claim and results.keys() >= set(claim.parts):
            results[id] = judge_combined(claim, subject, [results[part] for part in claim.parts])
    return results


def check_selected(
    selection: Selection,
    catalogue: Catalogue,
    ids: list[str],
    *,
    mutants: bool,
    seed: int,
    effort: float,
    timeout: float = TIMEOUT,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
    found: dict[_Job, Evidence] | None = None,
) -> CheckResult:
    """`found` has the searches that are already done with these settings, and gets the others."""
    require_count("seed", seed, least=0, most=2**63 - 1)
    require_positive("effort", effort)
    require_count("jobs", jobs, most=MAX_JOBS)
    require_positive("timeout", timeout)
    claims = [catalogue.claims[id] for id in ids if id in catalogue.claims]
    searches: list[_Job] = [(claim.id, None) for claim in claims if claim.checker]
    searches += [(id, None) for id in ids if id in catalogue.errata]
    of_mutants = [(claim.id, each) for claim in claims for each in range(len(claim.mutants))]
    shares = max(_MIN_SHARES, len(searches) + len(of_mutants))
    searches += of_mutants if mutants else []
    setup = _JudgeSetup(selection, Effort(seed, ALPHA / shares, effort))
    found = {} if found is None else found
    other_versions: dict[str, str] = {}
    pool: Pool
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Checking", len(searches), shown=progress))
        jobs = max(1, min(jobs, len(searches) // 2))
        # A user's claim may hang or crash, so it runs in a worker if it can be sent to one.
        if scheduler or (_can_be_shipped(selection) and (jobs > 1 or selection.is_users)):
            opened = open_pool(setup, jobs=jobs, scheduler=scheduler, timeout=timeout)
            pool = stack.enter_context(opened)
        else:
            stack.enter_context(threadpool_limits(1))  # As in a worker, or sums would round anew.
            pool = stack.enter_context(contextlib.closing(InlinePool(setup)))
        other_versions = pool.other_versions
        for job, evidence in _gathered(pool, [each for each in searches if each not in found]):
            found[job] = evidence
            advance(job[0])
    unfinished = {id for id, mutant in searches if (id, mutant) not in found}
    results = _judged(catalogue, [id for id in ids if id not in unfinished], found, mutants)
    return CheckResult(
        seed=seed,
        settings={
            "files": {
                each.path.name: without_local_paths(each.typed) for each in selection.sources
            },
            "mutants": mutants,
            "effort": effort,
            "alpha": ALPHA,
        },
        versions=versions() | other_versions,
        claims=tuple(results[claim.id] for claim in claims if claim.id in results),
        errata=tuple(results[id] for id in ids if id in catalogue.errata and id in results),
        remarks=tuple(catalogue.remarks[id] for id in ids if id in catalogue.remarks),
        interrupted=bool(unfinished),
    )
