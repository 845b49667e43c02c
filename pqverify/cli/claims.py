"""`pqverify list` and `pqverify check`."""

from pathlib import Path

import pqverify


def list_claims(*targets: str) -> None:
    """List the claims that `check` would check.

    Parameters
    ----------
    targets
        Your own FILE.py or FILE.py:NAME, or the ids or subjects of the papers' claims. By default,
        every claim of both papers.
    """
    claims = pqverify.list_claims(*targets)
    width = max((len(claim.id) for claim in claims), default=0)
    for claim in claims:
        print(f"{claim.id:{width}}  {claim.subject:11}  {claim.source}".rstrip())


def check(
    *targets: str,
    mutants: bool = False,
    seed: int = 0,
    effort: float = 1.0,
    timeout: float = 60.0,
    jobs: int | None = None,
    scheduler: str | None = None,
    json: Path | None = None,
) -> int:
    """Try to prove or refute claims: your own lemmas, or those of the two papers.

    The exit code is 0 if every claim stands, 1 if one is refuted or a mutant survives, 2 for bad
    input, and 4 if a claim is inconclusive.

    Parameters
    ----------
    targets
        Your own FILE.py or FILE.py:NAME, or the ids or subjects of the papers' claims. By default,
        every claim of both papers.
    mutants
        Also require that each claim's search refutes its mutants, which are false variants of it.
    seed
        One seed gives one result, with any number of workers.
    effort
        Multiplies the number of cases drawn for each claim.
    timeout
        The seconds that one case, or one proof, may take.
    jobs
        The number of worker processes; by default, one a core.
    scheduler
        The address of a Dask cluster to run on.
    json
        Where to save the result.
    """
    result = pqverify.check(
        *targets,
        mutants=mutants,
        seed=seed,
        effort=effort,
        timeout=timeout,
        jobs=jobs,
        scheduler=scheduler,
        json=json,
        progress=True,
    )
    print(result)
    return result.exit_code
