"""Which theorems rest on which lemmas."""

import graphlib
from collections.abc import Sequence
from statistics import fmean

from matplotlib.patches import PathPatch
from matplotlib.path import Path

from pqverify.engine.errors import InputError
from pqverify.engine.verdicts import ClaimResult
from pqverify.reporting import document as doc
from pqverify.reporting.pictures.canvas import INK, MUTED, canvas

_FILLS = {
    "proved": "#bfe5cf",
    "held": "#e6f4ec",
    "refuted": "#f6c4bf",
    "inconclusive": "#f7e6ad",
    "cited": "#eceef0",
}
_LETTER, _GUTTER, _ROW = 0.066, 0.35, 0.3
_LONGEST_LABEL = 32


def _columns(rests_on: dict[str, list[str]]) -> list[list[str]]:
    """Each claim is one column left of the first that uses it, so that most lines are short."""
    try:
        order = list(graphlib.TopologicalSorter(rests_on).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"these claims rest on each other: {', '.join(error.args[1])}") from None
    heights = dict.fromkeys(order, 0)
    for id in reversed(order):
        for lemma in rests_on.get(id, ()):
            heights[lemma] = max(heights[lemma], heights[id] + 1)
    return [[id for id in order if heights[id] == h] for h in range(max(heights.values()), -1, -1)]


def _rows(columns: list[list[str]], rests_on: dict[str, list[str]]) -> dict[str, float]:
    """Sweeps that move each claim towards its neighbours, which uncrosses the lines."""
    tallest = max(map(len, columns))
    rows = {id: float(row) for column in columns for row, id in enumerate(column)}
    neighbours = {
        id: [*rests_on.get(id, ()), *(u for u in rests_on if id in rests_on[u])] for id in rows
    }
    for column in (columns[::-1] + columns) * 3:
        column.sort(key=lambda id: fmean(rows[each] for each in neighbours[id]))
        rows |= {id: (row + 0.5) * tallest / len(column) for row, id in enumerate(column)}
    return rows


def dependency_graph(
    name: str, claims: Sequence[ClaimResult], known: Sequence[ClaimResult]
) -> list[doc.Figure]:
    verdicts = {claim.id: claim.verdict for claim in (*known, *claims)}
    rests_on = {c.id: used for c in claims if (used := [id for id in c.rests_on if id in verdicts])}
    if not rests_on:
        return []
    columns = _columns(rests_on)
    rows, left = _rows(columns, rests_on), 0.0
    boxes: dict[str, tuple[float, float]] = {}
    for column in columns:
        width = _LETTER * (min(_LONGEST_LABEL, max(map(len, column))) + 3)
        boxes |= dict.fromkeys(column, (left, left + width))
        left += width + _GUTTER
    height = max(map(len, columns))
    with canvas(name, left - _GUTTER + 0.2, height * _ROW + 0.2) as drawing:
        drawing.figure.set_layout_engine("none")
        axes = drawing.figure.add_axes(
            (0, 0, 1, 1), xlim=(-0.1, left - _GUTTER + 0.1), ylim=(height + 0.2, -0.2)
        )
        axes.axis("off")
        for id, lemmas in rests_on.items():
            for lemma in lemmas:
                (x0, y0), (x1, y1) = (boxes[lemma][1], rows[lemma]), (boxes[id][0], rows[id])
                bend = [(x0, y0), ((x0 + x1) / 2, y0), ((x0 + x1) / 2, y1), (x1, y1)]
                line = Path(bend, [Path.MOVETO, *[Path.CURVE4] * 3])
                axes.add_patch(PathPatch(line, fill=False, edgecolor=MUTED, linewidth=0.8))
        for id, (start, end) in boxes.items():
            label = f"{doc.STATUSES[verdicts[id]][0]} {id[:_LONGEST_LABEL]}"
            fill = _FILLS[verdicts[id]]
            axes.barh(
                rows[id],
                end - start,
                0.72,
                start,
                color=fill,
                edgecolor=INK,
                linewidth=0.5,
                zorder=2,
            )
            axes.text((start + end) / 2, rows[id], label, ha="center", va="center", size=8)
    signs = ", ".join(f"{doc.STATUSES[verdict][0]} {verdict}" for verdict in _FILLS)
    caption = f"Each claim rests on those joined to its left. {signs}."
    return [doc.Figure(name, drawing.svg, caption, wide=True)]
