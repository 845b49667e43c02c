"""The report on a measurement: its line on the first screen, and its own section."""

from pqverify.measuring.results import MeasureResult
from pqverify.reporting import document as doc
from pqverify.reporting import measure_text as text
from pqverify.reporting.pictures.measurements import measurement_picture

_MAX_SUMMARISED = 4


def _title(result: MeasureResult) -> str:
    return f"The {result.find} that is needed"


def measure_section(result: MeasureResult, number: int) -> doc.Section:
    name, (header, *rows) = f"measure-{number}", text.table(result)
    promise = doc.prose(result.promise) if text.is_constant(result) else result.promise
    blocks: list[doc.Block] = [
        doc.Facts([("Promise", promise)]),
        doc.Table(header, rows, name),
        *measurement_picture(name, result),
    ]
    for need in (each for each in result.measurements if not each.at):
        blocks.append(doc.Paragraph(f"{need.learner}: {text.finding(need, result)}"))
        if need.scenario:
            blocks.append(doc.Listing("\n".join(need.scenario)))
    blocks += map(doc.Paragraph, text.conclusions(result))
    return doc.Section(_title(result), blocks, name)


def measure_summary(result: MeasureResult, number: int) -> doc.Line:
    needs, anchor = result.measurements, f"measure-{number}"
    if len(needs) == 1:
        return [doc.Link(needs[0].learner, anchor), f": {text.finding(needs[0], result)}"]
    link = doc.Link(_title(result), anchor)
    if len(needs) > _MAX_SUMMARISED:
        return [link, f", in {len(needs)} measurements."]
    estimates = (
        f"{text.number(each.estimate)} for {text.name_of(each)}" for each in needs if each.estimate
    )
    return [link, f", as estimated: {'; '.join(estimates) or 'no value was enough'}."]
