"""The look that all figures share, and how one becomes SVG that is the same on every run."""

import contextlib
import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

TRAIN, TEST, WRONG, MUTED, INK = "#0a5fb4", "#d97400", "#b3261e", "#8a929b", "#1b1f24"
_STYLE = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "hatch.linewidth": 0.6,
}


_paper_files: ContextVar[dict[str, bytes]] = ContextVar("paper_files")


@contextlib.contextmanager
def keeping_paper_files() -> Iterator[dict[str, bytes]]:
    """Gives, by file name, a PDF of each figure drawn meanwhile, and its data as CSV."""
    files: dict[str, bytes] = {}
    token = _paper_files.set(files)
    try:
        yield files
    finally:
        _paper_files.reset(token)


def _plotted(figure: Figure) -> bytes:
    """The points of its lines and marks, and the far corner of each bar."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for panel, axes in enumerate(figure.axes, 1):
        series: list[tuple[Any, Any]] = [(each, each.get_xydata()) for each in axes.lines]
        series += [(c, c.get_offsets()) for c in axes.collections if isinstance(c, PathCollection)]
        series += [(p, p.get_corners()[2:3]) for p in axes.patches if isinstance(p, Rectangle)]
        for artist, points in series:
            # A spreadsheet would run a label that starts like a formula.
            label = re.sub(r"^(?=\s*[-=+@])", "'", re.sub(r"^_child", "", str(artist.get_label())))
            writer.writerows([panel, label, float(x), float(y)] for x, y in points)
    return b"panel,series,x,y\n" + text.getvalue().encode()


@dataclass
class Canvas:
    figure: Figure
    svg: str = ""


@contextlib.contextmanager
def canvas(name: str, width: float, height: float) -> Iterator[Canvas]:
    """Draw on `figure` inside the block, and read `svg` after it."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's fonts draw the text, not ours.
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": name})  # type: ignore[arg-type]
        drawing, text = Canvas(Figure((width, height), layout="constrained")), io.StringIO()
        yield drawing
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        drawing.figure.savefig(text, format="svg", metadata=blank)
        if (files := _paper_files.get(None)) is not None:
            metadata = {"Creator": "pqverify", "CreationDate": None}
            drawing.figure.savefig(pdf := io.BytesIO(), format="pdf", metadata=metadata)
            files |= {f"{name}.pdf": pdf.getvalue(), f"{name}.csv": _plotted(drawing.figure)}
    svg = text.getvalue()
    # Group ids repeat from figure to figure, and nothing refers to them.
    drawing.svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
