"""`report`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pqverify.commands.auditing import audit
from pqverify.commands.checking import check
from pqverify.commands.files import is_result, read_results, require_writable, write_whole
from pqverify.engine.arrays import usual_float_errors
from pqverify.engine.errors import InputError, look_up
from pqverify.engine.results import AuditResult
from pqverify.reporting import latex
from pqverify.reporting.document import Figure, blocks_in
from pqverify.reporting.formats import FIGURE_FOLDER, as_html, as_markdown
from pqverify.reporting.prediction_text import PredictionResult
from pqverify.reporting.saved import Result, encoded_report

EXAMPLE_LEARNER = "pqverify.learners.faulty_example:midpoint_threshold"
_FILES = {
    "html": "report.html",
    "markdown": "report.md",
    "json": "report.json",
    "latex": "report.tex",
}
_REPORT_MARKS = (b"Guarantee report", b'id="versions"', b", pqverify ")
# What every file of ours with that suffix holds.
_MARKS = {
    ".html": _REPORT_MARKS,
    ".md": _REPORT_MARKS,
    ".tex": (latex.MARK.encode(),),
    ".svg": (b"<svg xmlns:xlink",),
    ".pdf": (b"/Creator (pqverify)",),
    ".csv": (b"panel,series,x,y\n",),
}


@dataclass(frozen=True)
class Report:
    """What `report` wrote.

    Attributes
    ----------
    results
        The results that the report is about.
    files
        The main file of each format. It is empty if an interruption kept an earlier report.
    exit_code
        0 if it was given results, whatever they say. Otherwise that of its own check.
    """

    results: tuple[Result, ...]
    files: tuple[Path, ...]
    exit_code: int


@usual_float_errors
def report(
    *results: str | Path | Result | PredictionResult,
    out: str | Path = "pqverify-report",
    formats: Sequence[str] = ("html", "markdown", "json"),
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
        Any of "html", "markdown", "json" and "latex".
    seed, jobs, progress
        As for `check`. The first two are only for a report with no results.

    Returns
    -------
    Report
        The results, and the files that were written.

    Raises
    ------
    InputError
        If a result is damaged, or the report would replace a file that pqverify did not write.
    """
    if results and (seed or jobs is not None):
        raise InputError("`seed` and `jobs` have no meaning for a report on saved results")
    formats = [formats] if isinstance(formats, str) else formats
    paths = [each for each in results if isinstance(each, str | Path)]
    given = [each.summary if isinstance(each, PredictionResult) else each for each in results]
    found = [
        result
        for each in given
        for result in (read_results(each) if isinstance(each, str | Path) else [each])
    ]
    files = tuple(Path(out) / look_up("format", name, _FILES) for name in formats)
    _make_folder(Path(out))
    for file in files:
        require_writable(file, _is_ours, paths)
    exit_code = 0
    if not results:
        found = [check(mutants=True, seed=seed, jobs=jobs, progress=progress)]
        if (exit_code := found[0].exit_code) != 130:
            found.append(_example_audit(seed, progress))
            exit_code = 130 if found[1].exit_code == 130 else exit_code
    if exit_code == 130 and any(file.exists() for file in files):
        return Report(tuple(found), (), exit_code)  # The earlier report says more.
    contents = {Path(out) / name: each for name, each in _contents(found, formats).items()}
    for file in contents.keys() - files:
        _make_folder(file.parent)
        require_writable(file, _is_ours, paths)
    for file, content in contents.items():
        write_whole(file, content)
    return Report(tuple(found), files, exit_code)


def _is_ours(path: Path) -> bool:
    if path.suffix == ".json":
        return is_result(path)
    content = path.read_bytes()
    # Editors and plotting libraries name the groups of an SVG, and we do not.
    named_groups = path.suffix == ".svg" and b"<g id=" in content
    return not named_groups and all(mark in content for mark in _MARKS[path.suffix])


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error


def _contents(results: list[Result], formats: Sequence[str]) -> dict[str, bytes]:
    contents = {_FILES["json"]: encoded_report(results)} if "json" in formats else {}
    if set(formats) <= {"json"}:
        return contents
    # These load matplotlib.
    from pqverify.reporting.outline import outline
    from pqverify.reporting.pictures.canvas import keeping_paper_files

    with contextlib.ExitStack() as stack:
        figures = stack.enter_context(keeping_paper_files()) if "latex" in formats else {}
        document = outline(results)
    if "html" in formats:
        contents[_FILES["html"]] = as_html(document).encode()
    if "markdown" in formats:
        contents[_FILES["markdown"]] = as_markdown(document).encode()
        drawn = (each for each in blocks_in(document) if isinstance(each, Figure))
        figures |= {f"{each.name}.svg": each.svg.encode() for each in drawn}
    if "latex" in formats:
        contents |= {name: text.encode() for name, text in latex.as_latex(document).items()}
    return contents | {f"{FIGURE_FOLDER}/{name}": each for name, each in figures.items()}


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
