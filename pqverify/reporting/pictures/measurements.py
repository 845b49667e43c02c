"""A measurement: the failure rate at each value that was tried, or the need across a grid."""

import itertools
import math

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from pqverify.measuring.results import MeasureResult
from pqverify.reporting import document as doc
from pqverify.reporting.measure_text import name_of
from pqverify.reporting.pictures.canvas import MUTED, canvas

_MARKERS = "osD^vP*X"


def _log_axes(axes: Axes, across: str, up: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=across, ylabel=up)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _curves(name: str, result: MeasureResult) -> list[doc.Figure]:
    needs = [each for each in result.measurements if any(point.rate for point in each.curve)]
    if not 0 < len(needs) <= len(_MARKERS):  # More curves could not be told apart.
        return []
    with canvas(name, 5.2, 3.0 + 0.18 * len(needs)) as drawing:
        axes = drawing.figure.subplots()
        for position, need in enumerate(needs):
            points = [point for point in need.curve if point.rate]
            values, rates = [p.value for p in points], [p.rate or 0 for p in points]
            marker, colour = _MARKERS[position], f"C{position}"
            axes.plot(
                values, rates, marker=marker, color=colour, fillstyle="none", label=name_of(need)
            )
            if filled := [(p.value, p.rate) for p in points if p.outcome == "violated"]:
                axes.plot(*zip(*filled, strict=True), marker, color=colour)
        if limits := sorted({(p.value, p.limit) for each in needs for p in each.curve if p.limit}):
            axes.plot(*zip(*limits, strict=True), "--", color=MUTED, label="the limit")
        _log_axes(axes, result.find, "worst failure rate or expected loss")
        drawing.figure.legend(loc="outside upper center")
    caption = "The worst case at each value. A filled mark is a violation."
    return [doc.Figure(name, drawing.svg, caption)]


def _on_grid(name: str, result: MeasureResult) -> list[doc.Figure]:
    needs, (option,) = result.measurements, result.measurements[0].at
    if not any(each.estimate for each in needs):
        return []
    learners = list(dict.fromkeys(each.learner for each in needs))
    with canvas(name, 5.2, 3.0 + 0.18 * len(learners)) as drawing:
        axes = drawing.figure.subplots()
        for learner, marker in zip(learners, itertools.cycle(_MARKERS)):
            own = [each for each in needs if each.learner == learner]
            estimates = [each.estimate or math.nan for each in own]
            axes.plot([each.at[option] for each in own], estimates, marker=marker, label=learner)
        if theory := sorted({(each.at[option], each.theory) for each in needs if each.theory}):
            axes.plot(*zip(*theory, strict=True), "--", color=MUTED, label="the theory")
        _log_axes(axes, option, f"{result.find} needed")
        drawing.figure.legend(loc="outside upper center")
    caption = f"The estimate of the {result.find} that is needed, at each {option}."
    return [doc.Figure(name, drawing.svg, caption)]


def measurement_picture(name: str, result: MeasureResult) -> list[doc.Figure]:
    has_grid = any(each.at for each in result.measurements)
    return _on_grid(name, result) if has_grid else _curves(name, result)
