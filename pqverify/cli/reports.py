"""`pqverify report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import pqverify


def report(
    *results: Path,
    out: Path = Path("pqverify-report"),
    formats: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (
        "html",
        "markdown",
        "json",
    ),
    seed: int = 0,
    jobs: int | None = None,
) -> int:
    """Write a report from saved results, or on the claims of the two papers.

    Parameters
    ----------
    results
        Files that `--json` saved. With none, it checks every claim of both papers and audits a
        faulty example learner, which takes minutes.
    out
        The folder to write into.
    formats
        Any of html, markdown, json and latex.
    seed
        With no results, the seed of the check and the audit.
    jobs
        With no results, the number of worker processes; by default, one a core.
    """
    written = pqverify.report(
        *results, out=out, formats=formats, seed=seed, jobs=jobs, progress=True
    )
    for result in () if results else written.results:
        print(result, end="\n\n")
    print("Wrote", ", ".join(map(str, written.files)) or "nothing")
    return written.exit_code
