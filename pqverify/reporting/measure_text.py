"""A measurement in plain words, and as a table. Every format shows these same sentences."""

import math
from typing import Any

from pqverify.measuring.results import MeasureResult, Need
from pqverify.reporting.plain_text import aligned, indented


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.5g}"


def is_constant(result: MeasureResult) -> bool:
    return "claim" in result.settings


def name_of(need: Need) -> str:
    return need.learner + "".join(f" at {name} {value:g}" for name, value in need.at.items())


def finding(need: Need, result: MeasureResult) -> str:
    find, bound, estimate = result.find, number(need.bound), number(need.estimate)
    if need.estimate is None and need.bound is None:
        return f"Nothing was measured: {need.trouble or 'no value of it was refuted'}."
    if need.estimate is None and is_constant(result):
        low, high = (number(need.curve[end].value) for end in (0, -1))
        return f"It is refuted at every {find} tried, from {low} to {high}."
    if need.estimate is None:
        advice = "A larger budget may reach a value at which it holds."
        return f"The promise failed at every {find} tried, as far as {bound}. {advice}"
    if is_constant(result):
        status = "proved" if need.proved else "not refuted, and not proved"
        form = f" The value {need.closed_form} fits, and is {status}." if need.closed_form else ""
        return f"It is refuted at {find} = {bound}. The best is about {estimate}.{form}"
    sentences = []
    if need.bound is not None:
        sentences.append(f"It needs more than {find} = {bound}. The estimate is {estimate}.")
    elif need.upper_bound is None:
        sentences.append(f"No violation was found, down to {find} = {estimate}.")
    if need.upper_bound is not None:
        upper = number(math.ceil(need.upper_bound * 1e6) / 1e6)
        sentences.append(
            f"On the given scenarios its failure rate is at most {upper} (at level 0.05)."
        )
    if need.theory is not None:
        sentences.append(f"The theory asks for {number(need.theory)}.")
    return " ".join(sentences)


def table(result: MeasureResult) -> list[list[str]]:
    """The header, and a row for each measurement. A column with no number is left out."""
    needs = result.measurements
    grid = needs[0].at if needs else ()
    columns: dict[str, list[Any]] = {
        **{option: [each.at[option] for each in needs] for option in grid},
        "Violated at": [each.bound for each in needs],
        "Estimate": [each.estimate for each in needs],
        "At most": [each.upper_bound for each in needs],
        "Theory": [each.theory for each in needs],
        "Cases" if is_constant(result) else "Calls": [each.calls for each in needs],
    }
    shown = {title: cells for title, cells in columns.items() if cells.count(None) < len(cells)}
    rows = [
        [each.learner, *(number(cells[row]) for cells in shown.values())]
        for row, each in enumerate(needs)
    ]
    return [["Claim" if is_constant(result) else "Learner", *shown], *rows]


def conclusions(result: MeasureResult) -> list[str]:
    """The fitted exponents, and how far the numbers can be trusted."""
    exponents = [
        f"For {name}, {result.find} goes as {option} to the power {power:.2f}."
        for name, power in result.exponents.items()
        for option in result.measurements[0].at
    ]
    alpha = result.settings.get("alpha")
    soundness = (
        f"The chance that any of these violations is wrong is at most {alpha}. "
        "An estimate is a guess: a worse case than the search found may exist."
    )
    interruption = ["It was interrupted; this is what was known by then."] * result.interrupted
    return [*exponents, soundness, *interruption]


def measure_as_text(result: MeasureResult) -> str:
    parts = [f"Promise: {result.promise}", aligned(table(result))]
    for need in result.measurements:
        lines = [f"{name_of(need)}: {finding(need, result)}"]
        if need.scenario and not need.at:
            lines.append(indented(f"The case at {number(need.bound)}:", need.scenario))
        parts.append("\n".join(lines))
    return "\n\n".join([*parts, "\n".join(conclusions(result))])
