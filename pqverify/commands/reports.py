"""`report`."""

from dataclasses import dataclass
from pathlib import Path

from pqverify.auditing.results import AuditResult
from pqverify.commands.auditing import audit
from pqverify.commands.checking import check
from pqverify.commands.files import read_results, require_writable, write_whole
from pqverify.engine.errors import InputError
from pqverify.engine.verdicts import CheckResult
from pqverify.reporting.html import as_html
from pqverify.reporting.saved import Result, encoded_report

EXAMPLE_LEARNER = "pqverify.learners.faulty_example:midpoint_threshold"
_WRITERS = {"report.html": lambda results: as_html(results).encode(), "report.json": encoded_report}


@dataclass(frozen=True)
class Report:
    """The files written. Findings in saved results, or the example's, are no error of its own."""

    results: tuple[Result, ...]
    files: tuple[Path, ...]
    exit_code: int


def report(
    *results: str | Path | CheckResult | AuditResult,
    out: str | Path = "pqverify-report",
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Write a guarantee report into the folder `out`.

    With no results it checks every claim and mutant, and audits a faulty example learner.
    """
    paths = [each for each in results if isinstance(each, str | Path)]
    found = [
        result
        for each in results
        for result in (read_results(each) if isinstance(each, str | Path) else [each])
    ]
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from error
    files = tuple(Path(out) / name for name in _WRITERS)
    for file in files:
        require_writable(file, paths)
    exit_code = 0
    if not results:
        found = [check(mutants=True, seed=seed, jobs=jobs, progress=progress)]
        if (exit_code := found[0].exit_code) != 130:
            found.append(_example_audit(seed, progress))
            exit_code = 130 if found[1].exit_code == 130 else exit_code
    contents = [write(found) for write in _WRITERS.values()]
    for file, content in zip(files, contents, strict=True):
        write_whole(file, content)
    return Report(tuple(found), files, exit_code)


def _example_audit(seed: int, progress: bool) -> AuditResult:
    return audit(
        EXAMPLE_LEARNER,
        contract="pq",
        concepts="thresholds",
        epsilon=0.1,
        delta=0.05,
        train_size=100,
        seed=seed,
        progress=progress,
    )
