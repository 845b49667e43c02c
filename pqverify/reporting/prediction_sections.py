"""The report on a prediction: its lines on the first screen, and its own section."""

import math
from collections.abc import Iterator, Sequence

from pqverify.engine.sequential import binomial_lower_bound, binomial_upper_bound
from pqverify.reporting import document as doc
from pqverify.reporting import prediction_text as text
from pqverify.reporting.pictures.predictions import columns_picture, curve_picture
from pqverify.reporting.prediction_text import ALPHA, Counts, PredictionSummary

_INTERVALS = f"In brackets are exact {1 - ALPHA:.0%} intervals."


def interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval for a share."""
    level = ALPHA / 2
    return binomial_lower_bound(count, total, level), binomial_upper_bound(count, total, level)


def _share(count: int, total: int) -> str:
    """The interval is rounded outwards."""
    if not total:
        return "no rows"
    low, high = interval(count, total)
    ends = f"{math.floor(low * 1000) / 10} to\u00a0{math.ceil(high * 1000) / 10}"
    return f"{count / total:.1%} ({ends})"


def _title(summary: PredictionSummary) -> str:
    return f"{summary.model} on {summary.test.name}"


def _measured(summary: PredictionSummary) -> Iterator[str]:
    overall = summary.overall
    answered = f"{_share(overall.selected, overall.rows)} of {overall.rows:,} test rows"
    yield f"It answered {answered}. {_INTERVALS}"
    if found := overall.mistakes:
        wrong = f"{_share(found.selected_and_wrong, found.selected)} of its answers were wrong"
        unselective = f"{_share(found.wrong, found.rows)} would be wrong with no abstention."
        errors = f"{wrong}, and {unselective}" if found.selected else unselective
        yield f"On {found.rows:,} labelled rows, {errors}"
    yield from text.worst_slice(summary)
    if shifted := text.leading(summary.shifts):
        yield f"The largest shifts are in {', '.join(f'{n} ({s:.0%})' for n, s in shifted)}."


def _unchecked(summary: PredictionSummary) -> Iterator[str]:
    if summary.max_error is None:
        yield "Mistakes are not bounded. Labels may have changed on rows that look the same."
    else:
        yield f"That {text.assumed_shift(summary)}, which the error bound assumes."
    if not summary.overall.mistakes:
        yield "No test row has a label, so no mistake was counted."
    elif summary.slices is None:
        yield "Too few labelled rows were answered to search for slices."
    if summary.settings.get("groups"):
        yield "That the groups are independent. Intervals and slices assume that test rows are."
    else:
        yield "That the rows are independent, which every bound, interval and slice assumes."
    if summary.already_fitted:
        yield "That the model was not fitted to the training table, which the bounds assume."


def first_screen(summaries: Sequence[PredictionSummary]) -> list[list[doc.Line]]:
    """What is guaranteed, what was only measured, and what was not checked."""
    parts: list[list[doc.Line]] = [[], [], []]
    for number, summary in enumerate(summaries, 1):
        link = doc.Link(_title(summary), f"prediction-{number}")
        said = text.guarantees(summary), _measured(summary), _unchecked(summary)
        for lines, sentences in zip(parts, said, strict=True):
            if len(summaries) > 1:
                lines.append([link, f" ({number}). ", " ".join(sentences)])
            else:
                lines += sentences
        if len(summaries) == 1:
            parts[0][0] = [link, ". ", *doc.spans_of(parts[0][0])]
    return parts


def _counts_table(title: str, groups: Sequence[Counts]) -> doc.Table:
    labelled = any(each.mistakes for each in groups)
    header = [title, "Rows", "Coverage", *["Error among answers", "With no abstention"] * labelled]
    rows = [[each.name, f"{each.rows:,}", _share(each.selected, each.rows)] for each in groups]
    for row, found in zip(rows, (each.mistakes for each in groups), strict=True):
        if found:
            row += _share(found.selected_and_wrong, found.selected), _share(found.wrong, found.rows)
    return doc.Table(header, [row + [""] * (len(header) - len(row)) for row in rows])


def _slices(slices: Sequence[Counts]) -> Iterator[doc.Block]:
    rows = [
        [each.name, f"{each.rows:,}", _share(each.mistakes.wrong, each.rows)]
        for each in slices
        if each.mistakes
    ]
    method = "The search saw half of the answered rows, and only the other half is counted."
    if not rows:
        yield doc.Paragraph(f"No slice was confirmed to be worse than the other rows. {method}")
        return
    yield doc.Table(["Slice", "Answers", "Error among answers"], rows)
    yield doc.Paragraph(f"{method} Each is worse than the other rows, at level {ALPHA:g} in all.")


def _blocks(summary: PredictionSummary, name: str) -> Iterator[doc.Block]:
    title = "Class" if summary.overall.mistakes else "Predicted class"
    table = _counts_table(title, [summary.overall, *summary.classes])
    blocks: list[doc.Block] = [
        table,
        doc.Paragraph(f"{_INTERVALS} Each holds by itself, and not jointly with the others."),
        *curve_picture(name, summary),
    ]
    yield doc.Section("Coverage and error", blocks)
    if figures := columns_picture(name, summary):
        yield doc.Section("Columns", figures)
    if summary.slices is not None:
        yield doc.Section("The worst slices", list(_slices(summary.slices)))
    if summary.notes:
        yield doc.Section("Notes", [doc.Items([f"{each}." for each in summary.notes])])
    facts: list[tuple[str, doc.Line | None]] = [
        (role, [f"{each.name}, {each.rows:,} rows, SHA-256 ", doc.Mono(each.sha256)])
        for role, each in (("Training table", summary.train), ("Test table", summary.test))
    ]
    facts.append(("Model", summary.model + ", already fitted" * summary.already_fitted))
    for label, values in (("Parameters", summary.parameters), ("Settings", summary.settings)):
        listed = ", ".join(f"{key}={value}" for key, value in values.items())
        facts.append((label, doc.Mono(listed) if listed else None))
    yield doc.Section("What was run", [doc.Facts(facts)])


def prediction_section(summary: PredictionSummary, number: int) -> doc.Section:
    name = f"prediction-{number}"
    return doc.Section(_title(summary), list(_blocks(summary, name)), name)
