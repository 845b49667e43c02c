"""A counterexample: both distributions, the concept, and where the learner abstains and errs."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from pqverify.engine.errors import InputError
from pqverify.engine.results import AuditResult
from pqverify.reporting import document as doc
from pqverify.reporting.pictures.canvas import INK, MUTED, TEST, TRAIN, WRONG, Canvas, canvas
from pqverify.scenarios.concepts import shown

_MAX_DRAWN = 400
# Test rows this many times farther out than any training row would squash the rest of the picture.
_MAX_LINEAR = 10
_LOOKS: dict[str, dict[str, Any]] = {
    "right": {"facecolor": "#ffffff", "edgecolor": MUTED},
    "abstains": {"facecolor": "#eceef0", "edgecolor": MUTED, "hatch": "||"},
    "wrong": {"facecolor": "#fceae8", "edgecolor": WRONG, "hatch": "////"},
}


@dataclass
class _Grid:
    low: list[float]
    high: list[float]
    answers: str
    labels: str

    def masks(self) -> dict[str, Any]:
        answers, labels = np.array(list(self.answers)), np.array(list(self.labels))
        masks = {"abstains": answers == "0", "wrong": (answers != "0") & (answers != labels)}
        return masks | {"positive": labels == "+"}


@dataclass
class _Case:
    labels: list[int]
    train_weights: list[int]
    test_weights: list[int]
    points: Any = None
    marginal_weight: int = 0
    answers: list[int] | None = None
    grid: _Grid | None = None

    def sides(self) -> list[tuple[str, Any, str]]:
        train, test = np.array(self.train_weights, float), np.array(self.test_weights, float)
        return [
            ("train", train / (train.sum() or 1), TRAIN),
            ("test", test / (test.sum() + self.marginal_weight), TEST),
        ]


def _outcomes(answers: Any, labels: Any) -> Any:
    """Three masks: the rows that are right, those abstained on, and those that are wrong."""
    return np.array(answers) * np.array(labels) == np.c_[[1, 0, -1]]


def _heaviest(masses: Any) -> Any:
    """Of many equal atoms, the first would all lie at one end, so those are picked at random."""
    ties = np.random.default_rng(0).random(len(masses))
    return np.lexsort((ties, -masses))[: min(_MAX_DRAWN, np.count_nonzero(masses))]


def _on_a_line(axes: Axes, case: _Case, grid: _Grid) -> None:
    line, masks = np.linspace(grid.low[0], grid.high[0], len(grid.answers)), grid.masks()
    x = np.array(case.points, dtype=float).reshape(-1)
    for outcome in ("abstains", "wrong"):
        axes.fill_between(line, -1.2, 1.2, masks[outcome], linewidth=0, **_LOOKS[outcome])
    axes.plot(
        line,
        np.where(masks["positive"], 0, np.nan),
        color=INK,
        linewidth=5,
        solid_capstyle="butt",
        label="the concept is +1",
    )
    axes.axhline(0, color=INK, linewidth=0.6)
    tallest = max(masses.max(initial=1e-9) for _, masses, _ in case.sides())
    for (name, masses, colour), sign, marker in zip(case.sides(), (1, -1), "oD", strict=True):
        rows = _heaviest(masses)
        axes.vlines(x[rows], 0, sign * masses[rows] / tallest, colour, linewidth=1.2)
        size = 6 if len(rows) < 30 else 2
        axes.plot(
            x[rows],
            sign * masses[rows] / tallest,
            marker,
            color=colour,
            markersize=size,
            label=f"{name} mass",
        )
    axes.set_yticks([-1, 0, 1], [f"test {tallest:.2g}", "0", f"train {tallest:.2g}"])
    axes.set(xlabel="x", xlim=(line[0], line[-1]), ylim=(-1.2, 1.2))


def _in_the_plane(axes: Axes, case: _Case, grid: _Grid) -> None:
    side = math.isqrt(len(grid.answers))
    across, up = np.linspace(grid.low, grid.high, side).T
    points = np.array(case.points, dtype=float).reshape(-1, 2)
    masks = {name: mask.reshape(side, side) * 1.0 for name, mask in grid.masks().items()}
    for outcome in ("abstains", "wrong"):
        look = _LOOKS[outcome]
        region = axes.contourf(
            across, up, masks[outcome], [0.5, 2], colors=look["facecolor"], hatches=[look["hatch"]]
        )
        region.set(edgecolor=look["edgecolor"], linewidth=0)
    if np.ptp(masks["positive"]):
        axes.contour(across, up, masks["positive"], [0.5], colors=INK, linewidths=1.5)
        axes.plot([], [], color=INK, label="the concept's boundary")
    for (name, masses, colour), marker, area in zip(case.sides(), "oD", (1, 1.6), strict=True):
        rows = _heaviest(masses)
        axes.scatter(
            *points[rows].T,
            area * (8 + 400 * masses[rows] ** 0.7),
            marker=marker,
            facecolors="none",
            edgecolors=colour,
            linewidths=1.5,
        )  # type: ignore[misc]
        axes.plot([], [], marker, color=colour, fillstyle="none", label=f"{name} mass")
    for point, label in zip(points, case.labels, strict=True) if len(points) < 30 else ():
        axes.text(
            point[0], point[1], "+" if label > 0 else "−", ha="center", va="center", weight="bold"
        )
    axes.set(xlabel="x1", ylabel="x2")


def _by_outcome(axes: Axes, shares: dict[str, list[float]]) -> None:
    """For each distribution, the mass that is right, abstained on and wrong."""
    for row, masses in enumerate(shares.values()):
        for look, mass, end in zip(_LOOKS.values(), masses, np.cumsum(masses), strict=True):
            axes.barh(row, mass, 0.6, end - mass, **look)
    axes.set_yticks(range(len(shares)), list(shares))
    axes.set(xlabel="probability", xlim=(0, 1), ylim=(len(shares) - 0.4, -0.6))


def _legend(drawing: Canvas) -> None:
    regions = [Patch(label=f"learner: {outcome}", **look) for outcome, look in _LOOKS.items()]
    handles = [*drawing.figure.axes[0].get_legend_handles_labels()[0], *regions]
    drawing.figure.legend(handles=handles, loc="outside upper center", ncols=3)


def _of_a_scenario(name: str, saved: dict[str, Any]) -> doc.Figure:
    case = msgspec.convert(saved, _Case)
    dim = len(case.grid.low) if case.grid else 0
    with canvas(name, 5.2, {1: 2.5, 2: 4.0}.get(dim, 1.7)) as drawing:
        axes = drawing.figure.subplots()
        if case.grid:
            (_on_a_line if dim == 1 else _in_the_plane)(axes, case, case.grid)
        else:
            outcomes = _outcomes(case.answers, case.labels)
            _by_outcome(axes, {side: list(outcomes @ masses) for side, masses, _ in case.sides()})
        _legend(drawing)
    caption = "The counterexample, and what the learner answered in one failing run."
    return doc.Figure(name, drawing.svg, caption)


@dataclass
class _Rows:
    positions: list[list[float]]
    labels: list[int]
    answers: list[int]

    @property
    def outcomes(self) -> Any:
        return _outcomes(self.answers, self.labels)


def _of_a_sample(name: str, saved: dict[str, Any]) -> doc.Figure:
    sides = msgspec.convert(saved["sample"], dict[str, _Rows])
    with canvas(name, 5.2, 4.2) as drawing:
        axes, bars = drawing.figure.subplots(2, height_ratios=[3, 1])
        for row, (side, colour) in enumerate({"train": TRAIN, "test": TEST}.items()):
            along, *others = np.array(sides[side].positions).T
            # On the line, the rows of each side are spread over a strip of their own.
            up = others[0] if others else np.linspace(-0.3, 0.3, len(along)) - row
            wrong = sides[side].outcomes[-1]
            axes.plot(along, up, ".", color=colour, markersize=3, label=f"{side} rows")
            axes.plot(along[wrong], up[wrong], "x", color=WRONG, markersize=4, markeredgewidth=0.7)
        axes.plot([], [], "x", color=WRONG, label="a wrong answer")
        axes.set(xlabel="w.x", ylabel="across w")
        axes.yaxis.set_visible(bool(others))
        if np.abs(axes.get_xlim()).max() > _MAX_LINEAR * np.abs(sides["train"].positions).max():
            axes.set_xscale("symlog")
            axes.xaxis.set_major_formatter("{x:g}")
        _by_outcome(bars, {side: list(rows.outcomes.mean(axis=1)) for side, rows in sides.items()})
        _legend(drawing)
    caption = (
        f"Rows of the counterexample along w = {shown(saved['w'])}, and what the learner answered "
        "in one failing run."
    )
    return doc.Figure(name, drawing.svg, caption)


@dataclass
class _Population:
    points: list[list[float]]
    labels: list[float] | None
    train_weights: list[int]
    test_weights: list[int]


def _of_a_population(name: str, saved: dict[str, Any]) -> doc.Figure:
    """Along the column with the most values: the label of each atom or, with none, its mass."""
    population = msgspec.convert(saved, _Population)
    columns, labels = np.array(population.points).T, population.labels
    column = int(np.argmax([len(np.unique(each)) for each in columns]))
    sides = _Case([], population.train_weights, population.test_weights).sides()
    if np.allclose(sides[0][1], sides[1][1]):
        sides = [("train and test", *sides[0][1:])]
    with canvas(name, 5.2, 2.8) as drawing:
        axes = drawing.figure.subplots()
        for (side, masses, colour), marker in zip(sides, "oD", strict=False):
            rows, heights = _heaviest(masses), masses if labels is None else np.array(labels)
            look: dict[str, Any] = {"marker": marker, "facecolors": "none", "edgecolors": colour}
            axes.scatter(columns[column, rows], heights[rows], 8 + 400 * masses[rows], **look)
            axes.plot([], [], marker, color=colour, fillstyle="none", label=f"{side} mass")
        across = f"x{column + 1}" if len(columns) > 1 else "x"
        axes.set(xlabel=across, ylabel="probability" if labels is None else "label")
        axes.margins(0.1, 0.25)
        if labels is None:
            axes.set_ylim(0, 1.25 * max(masses.max() for _, masses, _ in sides))
        axes.locator_params("y", integer=all(each % 1 == 0 for each in labels or [0.5]))
        drawing.figure.legend(loc="outside upper center", ncols=2)
    caption = "The distribution on which it fails. A larger mark has more mass."
    return doc.Figure(name, drawing.svg, caption)


def _of_a_slice(name: str, saved: dict[str, Any]) -> doc.Figure:
    selected, wrong = float(saved["selected"]), float(saved["selected_and_wrong"])
    with canvas(name, 5.2, 1.3) as drawing:
        _by_outcome(drawing.figure.subplots(), {"test": [selected - wrong, 1 - selected, wrong]})
        _legend(drawing)
    return doc.Figure(
        name, drawing.svg, "What the learner answered on the slice in one failing run."
    )


def _of_a_family(name: str, saved: dict[str, Any]) -> doc.Figure:
    masses = np.array(saved["weights"], dtype=float) / sum(saved["weights"])
    with canvas(name, 5.2, 1.7) as drawing:
        axes, rows = drawing.figure.subplots(), _heaviest(masses)
        axes.stem(rows, masses[rows], basefmt=" ")
        axes.set(xlabel="point", ylabel="probability", xlim=(-0.5, len(masses) - 0.5), ylim=0)
        axes.locator_params("x", integer=True)
    return doc.Figure(name, drawing.svg, "The distribution on which it fails.")


# Each kind of counterexample, by a key that only it has.
_PICTURES = {
    "answers": _of_a_scenario,
    "sample": _of_a_sample,
    "summary": _of_a_population,
    "selected": _of_a_slice,
    "weights": _of_a_family,
}


def counterexample_picture(name: str, result: AuditResult) -> list[doc.Figure]:
    """It is empty if no failing run was kept, as when shrinking had no budget."""
    saved = {**(result.counterexample or {}), **(result.exhibit or {})}
    try:
        return [draw(name, saved) for key, draw in _PICTURES.items() if saved.get(key) is not None]
    except (msgspec.ValidationError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the counterexample for {result.learner} is damaged: {error}") from error
