"""`pqverify report`."""

from pathlib import Path

import pqverify
from pqverify.reporting.audit_text import audit_as_text
from pqverify.reporting.check_text import check_as_text


def report(
    *results: Path, out: Path = Path("pqverify-report"), seed: int = 0, jobs: int | None = None
) -> int:
    """Write a guarantee report.

    Parameters
    ----------
    results
        Saved results. With none, it checks every claim and audits a faulty example learner.
    out
        The folder to write into.
    seed
        The seed of a fresh run.
    jobs
        The number of worker processes of a fresh run; by default, one a core.
    """
    written = pqverify.report(*results, out=out, seed=seed, jobs=jobs, progress=True)
    for result in () if results else written.results:
        print(
            check_as_text(result) if result.kind == "check" else audit_as_text(result), end="\n\n"
        )
    print("Wrote", ", ".join(map(str, written.files)))
    return int(written.exit_code)
