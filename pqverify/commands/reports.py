"""`report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pqverify.commands.auditing import audit
from pqverify.commands.checking import check
from pqverify.commands.files import is_result, read_results, require_writable, write_whole
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.errors import InputError, look_up
from pqverify.engine.results import AuditResult, CheckResult
from pqverify.reporting.document import figures_in
from pqverify.reporting.formats import FIGURE_FOLDER, as_html, as_markdown
from pqverify.reporting.outline import outline
from pqverify.reporting.saved import Result, encoded_report

EXAMPLE_LEARNER = "pqverify.learners.faulty_example:midpoint_threshold"
_FILES = {"html": "report.html", "markdown": "report.md", "json": "report.json"}


@dataclass(frozen=True)
class Report:
    """The files written. Findings in saved results, or the example's, are no error of its own."""

    results: tuple[Result, ...]
    files: tuple[Path, ...]
    exit_code: int


@usual_float_errors
def report(
    *results: str | Path | CheckResult | AuditResult,
    out: str | Path = "pqverify-report",
    formats: Sequence[str] = tuple(_FILES),
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> Report:
    """Write a guarantee report into the folder `out`.

    Parameters
    ----------
    *results
        Results, or their files. With none, it checks every claim and mutant, and audits a faulty
        example learner.
    out
        The folder to write into.
    formats
        Any of "html", "markdown" and "json".
    seed, jobs, progress
        As for `check`, if there are no results.

    Returns
    -------
    Report
        The results, and the files that were written.

    Raises
    ------
    InputError
        If a result is damaged, or the report would replace a file that pqverify did not write.
    """
    paths = [each for each in results if isinstance(each, str | Path)]
    found = [
        result
        for each in results
        for result in (read_results(each) if isinstance(each, str | Path) else [each])
    ]
    files = tuple(Path(out) / look_up("format", name, _FILES) for name in formats)
    _make_folder(Path(out))
    for file in files:
        require_writable(file, is_result if file.suffix == ".json" else _is_report, paths)
    exit_code = 0
    if not results:
        found = [check(mutants=True, seed=seed, jobs=jobs, progress=progress)]
        if (exit_code := found[0].exit_code) != 130:
            found.append(_example_audit(seed, progress))
            exit_code = 130 if found[1].exit_code == 130 else exit_code
    if exit_code == 130 and any(file.exists() for file in files):
        return Report(tuple(found), (), exit_code)  # The earlier report says more.
    contents = {Path(out) / name: each for name, each in _contents(found, formats).items()}
    for figure in (file for file in contents if file.suffix == ".svg"):
        _make_folder(figure.parent)
        require_writable(figure, _is_figure)
    for file, content in contents.items():
        write_whole(file, content)
    return Report(tuple(found), files, exit_code)


def _is_report(path: Path) -> bool:
    content = path.read_bytes()
    return all(mark in content for mark in (b"Guarantee report", b'id="versions"', b", pqverify "))


def _is_figure(path: Path) -> bool:
    """Editors and plotting libraries name their groups or start with a prologue, and we do not."""
    content = path.read_bytes()
    return content.startswith(b"<svg xmlns:xlink") and b"<g id=" not in content


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _contents(results: list[Result], formats: Sequence[str]) -> dict[str, bytes]:
    contents, document = {}, outline(results)
    if "html" in formats:
        contents[_FILES["html"]] = as_html(document).encode()
    if "markdown" in formats:
        for figure in figures_in(document):
            contents[f"{FIGURE_FOLDER}/{figure.name}.svg"] = figure.svg.encode()
        contents[_FILES["markdown"]] = as_markdown(document).encode()
    if "json" in formats:
        contents[_FILES["json"]] = encoded_report(results)
    return contents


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
