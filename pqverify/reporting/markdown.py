"""A report as Markdown. Its figures are SVG files in a folder beside it."""

import re

from pqverify.reporting import document as doc
from pqverify.reporting.maths import pieces

FIGURE_FOLDER = "figures"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]|^[-+=]|(?<=^\d)[.)]|:(?=//)")


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", re.sub(r"\s+", " ", text))


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _span(span: doc.Span) -> str:
    match span:
        case doc.Maths(text):
            return "".join(
                f"$`{each}`$" if formula else _text(each) for each, formula in pieces(text)
            )
        case doc.Mono(text):
            padding = " " * ("`" in text)
            return f"{_fence(text, 1)}{padding}{' '.join(text.split())}{padding}{_fence(text, 1)}"
        case doc.Link(text, anchor):
            return f"[{_text(text)}](#{anchor})"
        case doc.Badge(status):
            return f"**{doc.STATUSES[status][0]} {status}**"
    return _text(span)


def _line(line: doc.Line) -> str:
    return "".join(map(_span, doc.spans_of(line))).strip()


def as_markdown(block: doc.Block, level: int = 1) -> str:
    match block:
        case doc.Section(title, blocks, anchor):
            target = f'<a id="{anchor}"></a>\n\n' if anchor else ""
            body = [as_markdown(each, level + 1) for each in blocks]
            return "\n".join([f"{target}{'#' * level} {_line(title)}\n", *body])
        case doc.Paragraph(line):
            return f"{_line(line)}\n"
        case doc.Items(lines):
            return "".join(f"- {_line(line)}\n" for line in lines)
        case doc.Facts(rows):
            return "".join(f"- **{_text(label)}:** {_line(line)}\n" for label, line in rows if line)
        case doc.Table(header, cells):
            table = [map(_text, header), ["---"] * len(header), *(map(_line, row) for row in cells)]
            return "".join(f"| {' | '.join(row)} |\n" for row in table)
        case doc.Listing(text):
            return f"{_fence(text, 3)}text\n{text.rstrip()}\n{_fence(text, 3)}\n"
        case doc.Figure(name, _, caption):
            return f"![{_text(caption)}]({FIGURE_FOLDER}/{name}.svg)\n\n{_text(caption)}\n"
