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
    """Write a guarantee report.

    Parameters
    ----------
    results
        Saved results. With none, it checks every claim and audits a faulty example learner.
    out
        The folder to write into.
    formats
        Any of html, markdown, json and latex.
    seed
        The seed of a fresh run.
    jobs
        The number of worker processes of a fresh run; by default, one a core.
    """
    written = pqverify.report(
        *results, out=out, formats=formats, seed=seed, jobs=jobs, progress=True
    )
    for result in () if results else written.results:
        print(result, end="\n\n")
    print("Wrote", ", ".join(map(str, written.files)) or "nothing")
    return int(written.exit_code)
