"""A measurement in plain words, as a table, and drawn."""

import math
from collections.abc import Iterator
from typing import Any

from pqverify.measuring.results import MeasureResult, Need
from pqverify.reporting import document as doc

_MARKERS, _MAX_SUMMARISED = "osD^vP*X", 4


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 and abs(value) < 1e12 else f"{value:.5g}"


def _is_constant(result: MeasureResult) -> bool:
    return "claim" in result.settings


def _name(need: Need) -> str:
    return need.learner + "".join(f", {name} {value:g}" for name, value in need.at.items())


def finding(need: Need, result: MeasureResult) -> str:
    find, bound = result.find, _number(need.bound)
    if need.estimate is None and need.bound is None:
        return f"Nothing was measured: {need.trouble or 'no value of it was refuted'}."
    if need.estimate is None:
        return f"The promise failed at every {find} tried, as far as {bound}."
    if _is_constant(result):
        status = "proved" if need.proved else "not refuted, and not proved"
        form = f" The value {need.closed_form} fits, and is {status}." if need.closed_form else ""
        return (
            f"It is refuted at {find} = {bound}. The best is about {_number(need.estimate)}.{form}"
        )
    words = f"It needs more than {find} = {bound}, and about {_number(need.estimate)}."
    if need.bound is None:
        words = f"No violation was found, down to {find} = {_number(need.estimate)}."
    if need.upper_bound is not None:
        upper = _number(math.ceil(need.upper_bound * 1e6) / 1e6)
        words = f"{words} " * (need.bound is not None)
        words += f"On the given scenarios its failure rate is at most {upper} (at level 0.05)."
    return words + f" The theory asks for {_number(need.theory)}." * (need.theory is not None)


def table(result: MeasureResult, name: str = "") -> doc.Table:
    needs = result.measurements
    columns: dict[str, list[Any]] = {
        **{
            option: [each.at[option] for each in needs] for option in (needs[0].at if needs else ())
        },
        "Violated at": [each.bound for each in needs],
        "Estimate": [each.estimate for each in needs],
        "At most": [each.upper_bound for each in needs],
        "Theory": [each.theory for each in needs],
        "Cases" if _is_constant(result) else "Calls": [each.calls for each in needs],
    }
    shown = {title: cells for title, cells in columns.items() if cells.count(None) < len(cells)}
    rows = [
        [each.learner, *(_number(cells[row]) for cells in shown.values())]
        for row, each in enumerate(needs)
    ]
    return doc.Table(["Claim" if _is_constant(result) else "Learner", *shown], rows, name)


def _exponents(result: MeasureResult) -> list[str]:
    return [
        f"{name}: {result.find} goes as {option} to the power {power:.2f}."
        for name, power in result.exponents.items()
        for option in result.measurements[0].at
    ]


def _soundness(result: MeasureResult) -> str:
    return (
        f"A violation is wrong with probability at most {result.settings.get('alpha')} in all. "
        "An estimate is a guess: a worse case than the search found may exist."
        + " It was interrupted; this is what was known by then."
        * result.interrupted
    )


def measure_as_text(result: MeasureResult) -> str:
    grid = table(result)
    rows = [list(grid.header), *([str(cell) for cell in row] for row in grid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    parts = [
        f"Promise: {result.promise}",
        "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
    ]
    for need in result.measurements:
        case = [f"The case at {_number(need.bound)}:", *(f"  {each}" for each in need.scenario)]
        shown = need.scenario and not need.at
        parts.append(
            "\n".join([f"{_name(need)}: {finding(need, result)}", *(case if shown else ())])
        )
    return "\n\n".join([*parts, "\n".join([*_exponents(result), _soundness(result)])])


def _curves(name: str, result: MeasureResult) -> Iterator[doc.Figure]:
    from pqverify.reporting.pictures.canvas import MUTED, canvas

    needs = [each for each in result.measurements if any(point.rate for point in each.curve)]
    if not 0 < len(needs) <= len(_MARKERS):  # More curves could not be told apart.
        return
    with canvas(name, 5.2, 3.0 + 0.18 * len(needs)) as drawing:
        axes = drawing.figure.subplots()
        for position, need in enumerate(needs):
            points = [point for point in need.curve if point.rate]
            values, rates = [p.value for p in points], [p.rate or 0 for p in points]
            marker, colour = _MARKERS[position % len(_MARKERS)], f"C{position}"
            axes.plot(
                values, rates, marker=marker, color=colour, fillstyle="none", label=_name(need)
            )
            filled = [(p.value, p.rate) for p in points if p.outcome == "violated"]
            axes.plot(*zip(*filled, strict=True), marker, color=colour) if filled else None
        limits = sorted({(p.value, p.limit) for need in needs for p in need.curve if p.limit})
        axes.plot(*zip(*limits, strict=True), "--", color=MUTED, label="the limit")
        _log_axes(axes, result.find, "worst failure rate or expected loss")
        drawing.figure.legend(loc="outside upper center")
    yield doc.Figure(
        name, drawing.svg, "The worst case at each value. A filled mark is a violation."
    )


def _log_axes(axes: Any, across: str, up: str) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    axes.set(xscale="log", yscale="log", xlabel=across, ylabel=up)
    for axis, (low, high) in ((axes.xaxis, axes.get_xlim()), (axes.yaxis, axes.get_ylim())):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _on_grid(name: str, result: MeasureResult) -> Iterator[doc.Figure]:
    from pqverify.reporting.pictures.canvas import MUTED, canvas

    needs, (option,) = result.measurements, result.measurements[0].at
    learners = list(dict.fromkeys(each.learner for each in needs))
    with canvas(name, 5.2, 3.0 + 0.18 * len(learners)) as drawing:
        axes = drawing.figure.subplots()
        for learner, marker in zip(learners, _MARKERS * len(learners), strict=False):
            own = [each for each in needs if each.learner == learner]
            axes.plot(
                [e.at[option] for e in own],
                [e.estimate or math.nan for e in own],
                marker=marker,
                label=learner,
            )
        if theory := sorted({(each.at[option], each.theory) for each in needs if each.theory}):
            axes.plot(*zip(*theory, strict=True), "--", color=MUTED, label="the theory")
        _log_axes(axes, option, f"{result.find} needed")
        drawing.figure.legend(loc="outside upper center")
    yield doc.Figure(name, drawing.svg, "The estimated need.")


def measure_section(result: MeasureResult, number: int) -> doc.Section:
    name, needs = f"measure-{number}", result.measurements
    blocks: list[doc.Block] = [
        doc.Facts(
            [("Promise", doc.prose(result.promise) if _is_constant(result) else result.promise)]
        ),
        table(result, name),
    ]
    if any(each.estimate for each in needs) or not (needs and needs[0].at):
        blocks += (_on_grid if needs and needs[0].at else _curves)(name, result)
    for need in (each for each in needs if not each.at):
        blocks.append(doc.Paragraph(f"{_name(need)}: {finding(need, result)}"))
        blocks += [doc.Listing("\n".join(need.scenario))] * bool(need.scenario)
    blocks += map(doc.Paragraph, [*_exponents(result), _soundness(result)])
    return doc.Section(f"The {result.find} that is needed", blocks, name)


def measure_summary(result: MeasureResult, number: int) -> doc.Line:
    needs, anchor = result.measurements, f"measure-{number}"
    if len(needs) == 1:
        return [doc.Link(needs[0].learner, anchor), f": {finding(needs[0], result)}"]
    link = doc.Link(f"The {result.find} that is needed", anchor)
    if len(needs) > _MAX_SUMMARISED:
        return [link, f", in {len(needs)} measurements."]
    estimates = (f"{_number(each.estimate)} for {_name(each)}" for each in needs if each.estimate)
    return [link, f", as estimated: {'; '.join(estimates) or 'no value was enough'}."]
