"""A prediction's error at each coverage, and the columns that shifted or drive its abstentions."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from pqverify.reporting import document as doc
from pqverify.reporting.pictures.canvas import INK, MUTED, TEST, TRAIN, canvas
from pqverify.reporting.prediction_text import PredictionSummary

# Narrow enough that a phone shows them whole, with text that can be read.
_WIDTH = 4.4
_MAX_COLUMNS, _MAX_LETTERS = 8, 22


def curve_picture(name: str, summary: PredictionSummary) -> list[doc.Figure]:
    if not summary.curve or not (mistakes := summary.overall.mistakes):
        return []
    coverage, ours, confidence = np.array(summary.curve).T
    with canvas(name := f"{name}-curve", _WIDTH, 2.8) as drawing:
        axes = drawing.figure.subplots()
        axes.plot(coverage, ours, color=TRAIN, label="by the abstention score")
        axes.plot(coverage, confidence, "--", color=MUTED, label="by the model's confidence")
        if mistakes.selected:
            used = (
                mistakes.selected / mistakes.rows,
                mistakes.selected_and_wrong / mistakes.selected,
            )
            axes.plot(*used, "o", color=INK, label="the threshold in use", clip_on=False)
        top = max(ours.max(), confidence.max(), 0.01)
        axes.set(
            xlabel="Coverage", ylabel="Error among the answers", xlim=(0, 1), ylim=(0, 1.45 * top)
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="upper left")
    caption = "The error on the labelled test rows, as more of them are answered. Lower is better."
    return [doc.Figure(name, drawing.svg, caption)]


def columns_picture(name: str, summary: PredictionSummary) -> list[doc.Figure]:
    shifts, drivers = summary.shifts, summary.drivers
    ranked = sorted(
        shifts | drivers, key=lambda each: -max(shifts.get(each, 0), drivers.get(each, 0))
    )
    if not (columns := ranked[:_MAX_COLUMNS]):
        return []
    with canvas(name := f"{name}-columns", _WIDTH, 0.7 + 0.24 * len(columns)) as drawing:
        panels = drawing.figure.subplots(1, 2, sharey=True)
        parts = ("Shift", shifts, TEST), ("Share in abstention", drivers, TRAIN)
        for axes, (title, shares, colour) in zip(panels, parts, strict=True):
            values = [shares.get(each, 0) for each in columns]
            bars = axes.barh(range(len(columns)), values, 0.65, color=colour)
            axes.bar_label(bars, [f"{each:.0%}" for each in values], padding=2)
            axes.set(xlim=(0, 1.3), xticks=[])
            axes.set_title(title, loc="left")
            axes.spines["bottom"].set_visible(False)
        short = [
            each if len(each) <= _MAX_LETTERS else f"{each[: _MAX_LETTERS - 1]}…"
            for each in columns
        ]
        panels[0].set_yticks(range(len(columns)), short)
        panels[0].invert_yaxis()
    caption = (
        "Shift is the largest difference between the two tables in the share of rows below a cut, "
        "or in a set of categories. The other share is the column's in telling the rows that were "
        "not answered from the rest. Neither shows a cause."
    )
    return [doc.Figure(name, drawing.svg, caption)]
