"""The real algorithms, run on small examples and drawn."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pqverify.boosting import Kind, Node, Program, paper_cost, tdsboost
from pqverify.engine.arrays import Rng
from pqverify.engine.seeds import derive_rng
from pqverify.halfspaces import (
    bisection_queries,
    forster,
    isotropy_error,
    learn_halfspace,
    printed_queries,
    provable_queries,
)
from pqverify.learners import interval_tds
from pqverify.reporting import document as doc
from pqverify.reporting.pictures.canvas import INK, MUTED, TEST, TRAIN, canvas
from pqverify.scenarios.classes import INTERVALS
from pqverify.scenarios.halfspaces import HALFSPACES

_BOOSTING: dict[str, Any] = {"epsilon": 0.05, "delta": 0.05, "test_size": 200}
_THICKEST = 16


def _boosted_program(rng: Rng) -> Program:
    """Training shows no positive point, and some test mass lies in each of its three gaps."""
    X = (rng.choice([0, 2, 4, 6], 6000) + rng.random(6000))[:, None]
    X_test = np.vstack([X[:400], (rng.choice([1, 3, 5], 600) + rng.random(600))[:, None]])
    learner = tdsboost(interval_tds, train_size=3000, **_BOOSTING)
    return learner.fit(X, INTERVALS(low=3.2, high=3.8)(X), X_test, rng)


def _height(level: int, position: int) -> float:
    return position - (level + 1) / 2


def _draw_node(axes: Axes, node: Node) -> None:
    here = _height(node.level, node.position)
    for edge in node.edges:
        ends = np.array([here, _height(node.level + 1, edge.position)])
        for mass, shift, colour, dashes in (
            (edge.train_mass, 0.06, TRAIN, "-"),
            (edge.test_mass, -0.06, TEST, (0, (0.6, 0.2))),
        ):
            if mass > 0.002:
                width = max(0.6, _THICKEST * float(mass))
                axes.plot(
                    [node.level, node.level + 1],
                    ends + shift,
                    color=colour,
                    linestyle=dashes,
                    linewidth=width,
                    solid_capstyle="butt",
                )
    role = "splits" if node.kind is Kind.SPLIT else "selects" if node.selects else "abstains"
    label = f"{role}\ntrain {float(node.train_mass):.2f}\ntest {float(node.test_mass):.2f}"
    box = {"boxstyle": "round" if node.edges else "square", "facecolor": "white", "edgecolor": INK}
    axes.text(node.level, here, label, ha="center", va="center", size=8, bbox=box)


def _program(name: str, rng: Rng) -> doc.Figure:
    program = _boosted_program(rng)
    heights = [_height(node.level, node.position) for node in program.nodes]
    with canvas(name, 1.2 + 1.4 * program.depth, 1.4 + 1.3 * np.ptp(heights)) as drawing:
        axes = drawing.figure.subplots()
        for node in program.nodes:
            _draw_node(axes, node)
        axes.plot([], [], color=TRAIN, linewidth=4, label="train mass")
        axes.plot([], [], color=TEST, linewidth=4, linestyle=(0, (0.6, 0.2)), label="test mass")
        axes.set(xlim=(0.6, program.depth + 0.4), ylim=(min(heights) - 0.4, max(heights) + 0.4))
        axes.axis("off")
        drawing.figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "Mass flowing through a TDSboost program for intervals. Where the TDS learner rejects, a "
        "split sends the test mass that alarmed it away from the training mass."
    )
    return doc.Figure(name, drawing.svg, caption, wide=program.depth > 3)


def _forster(name: str, rng: Rng) -> doc.Figure:
    X = rng.standard_normal((120, 2)) @ [[1, 0.6], [0, 0.04]]
    with canvas(name, 5.2, 2.7) as drawing:
        panels = {"before": X, "after": forster(X, tolerance=0.01).transform(X)}
        for axes, (title, rows) in zip(drawing.figure.subplots(1, 2), panels.items(), strict=True):
            units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
            axes.plot(*units.T, "o", color=TRAIN, markersize=4, alpha=0.5)
            axes.set(
                title=f"{title}: isotropy error {isotropy_error(rows):.2g}",
                aspect=1,
                xlim=(-1.1, 1.1),
                ylim=(-1.1, 1.1),
            )
    caption = (
        "Directions before and after the Forster transform. Once they are spread out, no "
        "halfspace can have a tiny margin on most of them."
    )
    return doc.Figure(name, drawing.svg, caption)


def _peeling(name: str, rng: Rng) -> doc.Figure:
    w = rng.standard_normal(5)
    X, concept = rng.standard_normal((2000, 5)), HALFSPACES(w=w, theta=0.0)
    X -= np.outer(X @ w * (1 - 10 ** rng.uniform(-9, 0, len(X))), w / (w @ w))
    rounds = learn_halfspace(X, concept(X), concept, rng, epsilon=0.02).rounds
    numbers = np.arange(1, len(rounds) + 1)
    with canvas(name, 5.2, 2.3) as drawing:
        axes = drawing.figure.subplots()
        left = [each.remaining - each.removed for each in rounds]
        axes.bar(numbers, left, color="white", edgecolor=MUTED, hatch="||", label="left")
        bars = axes.bar(
            numbers, [each.removed for each in rounds], bottom=left, color=TRAIN, label="labelled"
        )
        axes.bar_label(bars, [f"{each.queries} queries" for each in rounds], size=8)
        axes.set(xlabel="round", ylabel="training points", xticks=numbers, ylim=(0, 1.15 * len(X)))
        axes.legend(loc="center right")
    caption = (
        "Peeling 2,000 points in five dimensions, with margins spread from 1 to 1e-9. Each round "
        "spreads out what is left, and labels the points that it is then sure of."
    )
    return doc.Figure(name, drawing.svg, caption)


def _constants(name: str, rng: Rng) -> doc.Figure:
    panels = {
        "TDSboost, oracle calls at ε = 0.05": {
            "the paper's constants": paper_cost(**_BOOSTING).calls,
            "measured on an example": _boosted_program(rng).oracle_calls,
        },
        "Halfspaces, queries a round at n = 20": {
            "the paper's constants": printed_queries(20, 1e-5),
            "provable, same method": provable_queries(20, 1e-5),
            "bisection": bisection_queries(20),
        },
    }
    with canvas(name, 5.2, 2.9) as drawing:
        for axes, (title, costs) in zip(drawing.figure.subplots(2), panels.items(), strict=True):
            digits = np.log10([float(cost) for cost in costs.values()])
            bars = axes.barh(list(costs), digits, color=[MUTED, TRAIN, TRAIN])
            axes.bar_label(
                bars, [f"{c:,}" if c < 1e6 else f"{c:.1e}" for c in costs.values()], padding=3
            )
            axes.set(title=title, xticks=[], xlim=(0, 1.25 * digits.max()), yinverted=True)
            axes.spines.bottom.set_visible(False)
    caption = (
        "The papers' constants beside what suffices, on a log scale. They were chosen for short "
        "proofs, not for running."
    )
    return doc.Figure(name, drawing.svg, caption)


# Each picture, with the claim that it illustrates.
_PICTURES: dict[str, tuple[str, Callable[[str, Rng], doc.Figure]]] = {
    "branching-program": ("tds-boost", _program),
    "forster-transform": ("forster-subspace", _forster),
    "peeling": ("peeling-progress", _peeling),
    "constants": ("chow-estimate", _constants),
}


def illustrations(checked: Collection[str]) -> list[doc.Figure]:
    return [draw(name, derive_rng(name)) for name, (id, draw) in _PICTURES.items() if id in checked]
