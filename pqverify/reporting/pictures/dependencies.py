"""Which theorems rest on which lemmas."""

import graphlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from matplotlib.patches import PathPatch
from matplotlib.path import Path

from pqverify.engine.errors import InputError
from pqverify.engine.results import ClaimResult
from pqverify.reporting import document as doc
from pqverify.reporting.pictures.canvas import INK, MUTED, canvas

_FILLS = {
    "proved": "#bfe5cf",
    "held": "#e6f4ec",
    "refuted": "#f6c4bf",
    "inconclusive": "#f7e6ad",
    "cited": "#eceef0",
}
# In inches.
_LETTER, _GUTTER, _BOX, _ROW, _LANE = 0.064, 0.4, 0.22, 0.32, 0.1
_LONGEST_LABEL = 32
_SWEEPS = 8


class _Slot(NamedTuple):
    """A claim's box or, for a line from it that passes this column, a lane between the boxes."""

    id: str
    column: int
    is_box: bool


def _links(rests_on: dict[str, list[str]]) -> list[tuple[_Slot, _Slot]]:
    """Each claim is one column left of the first that uses it, so that most lines are short."""
    try:
        order = list(graphlib.TopologicalSorter(rests_on).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"these claims rest on each other: {', '.join(error.args[1])}") from None
    columns = dict.fromkeys(order, 0)
    links: dict[tuple[_Slot, _Slot], None] = {}
    for id in reversed(order):
        for lemma in rests_on.get(id, ()):
            columns[lemma] = min(columns[lemma], columns[id] - 1)
    for id, lemmas in rests_on.items():
        for lemma in lemmas:
            steps = [
                _Slot(lemma, c, c == columns[lemma]) for c in range(columns[lemma], columns[id])
            ]
            links |= dict.fromkeys(itertools.pairwise([*steps, _Slot(id, columns[id], True)]))
    return list(links)


def _heights(links: list[tuple[_Slot, _Slot]]) -> dict[_Slot, float]:
    """Sweeps that move each slot towards its neighbours, which uncrosses the lines."""
    neighbours = defaultdict(list)
    for left, right in links:
        neighbours[left].append(right)
        neighbours[right].append(left)
    slots = sorted(neighbours, key=lambda slot: slot.column)
    columns = [list(each) for _, each in itertools.groupby(slots, lambda slot: slot.column)]
    heights = dict.fromkeys(slots, 0.0)
    for column in (columns[::-1] + columns) * _SWEEPS:
        column.sort(key=lambda slot: fmean(heights[each] for each in neighbours[slot]))
        sizes = [_ROW if slot.is_box else _LANE for slot in column]
        ends = itertools.accumulate(sizes)
        heights |= {
            s: end - (size + sum(sizes)) / 2
            for s, size, end in zip(column, sizes, ends, strict=True)
        }
    return heights


def _spans(slots: Sequence[_Slot]) -> dict[int, tuple[float, float]]:
    spans, left = {}, 0.0
    for column in sorted({slot.column for slot in slots}):
        letters = max(len(slot.id) for slot in slots if slot.column == column and slot.is_box)
        spans[column] = (left, left + _LETTER * (min(_LONGEST_LABEL, letters) + 5))
        left = spans[column][1] + _GUTTER
    return spans


def dependency_graph(
    name: str, claims: Sequence[ClaimResult], known: Sequence[ClaimResult]
) -> list[doc.Figure]:
    verdicts = {claim.id: claim.verdict for claim in (*known, *claims)}
    links = _links({claim.id: [id for id in claim.rests_on if id in verdicts] for claim in claims})
    if not links:
        return []
    heights = _heights(links)
    spans, reach = _spans(list(heights)), max(map(abs, heights.values())) + _ROW / 2
    with canvas(name, spans[0][1] + 0.2, 2 * reach) as drawing:
        drawing.figure.set_layout_engine("none")
        axes = drawing.figure.add_axes((0, 0, 1, 1))
        axes.set(xlim=(-0.1, spans[0][1] + 0.1), ylim=(reach, -reach))
        axes.axis("off")
        for left, right in links:
            (start, x0), x1 = spans[left.column], spans[right.column][0]
            y0, y1, middle = heights[left], heights[right], (x0 + x1) / 2
            corners = [(start, y0), (x0, y0), (middle, y0), (middle, y1), (x1, y1)]
            line = Path(corners, [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3])
            axes.add_patch(PathPatch(line, fill=False, edgecolor=MUTED, linewidth=0.8))
        for slot in (slot for slot in heights if slot.is_box):
            (start, end), verdict = spans[slot.column], verdicts[slot.id]
            look = {"color": _FILLS[verdict], "edgecolor": INK, "linewidth": 0.5, "zorder": 2}
            axes.barh(heights[slot], end - start, _BOX, start, **look)  # type: ignore[arg-type]
            label = f"{doc.STATUSES[verdict][0]} {slot.id[:_LONGEST_LABEL]}"
            axes.text((start + end) / 2, heights[slot], label, ha="center", va="center", size=8)
    signs = ", ".join(f"{doc.STATUSES[verdict][0]} {verdict}" for verdict in _FILLS)
    caption = f"Each claim rests on those joined to its left. {signs}."
    return [doc.Figure(name, drawing.svg, caption, wide=True)]
