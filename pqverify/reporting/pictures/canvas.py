"""The look that all figures share, and how one becomes SVG that is the same on every run."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

TRAIN, TEST, WRONG, MUTED, INK = "#0a5fb4", "#d97400", "#b3261e", "#8a929b", "#1b1f24"
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "hatch.linewidth": 0.6,
}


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
    svg = text.getvalue()
    # Group ids repeat from figure to figure, and nothing refers to them.
    drawing.svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
