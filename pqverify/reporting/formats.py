"""A report as one offline HTML file, and as Markdown with its figures in a folder beside it."""

import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import jinja2
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

from pqverify.reporting import document as doc

_FORMULA = re.compile(r"\$([^$`\n]+)\$")
_TAG = re.compile(
    r"m(ath|[inos]|row|frac|sqrt|root|su[bp]|subsup|over|under|underover|text|space|style|table|t[rd]|padded)"
)
_ATTRIBUTES = {"accent", "fence", "form", "linethickness", "mathvariant", "stretchy", "width"}


def pieces(statement: str) -> Iterator[tuple[str, bool]]:
    """Each run of the statement, and whether it is a formula."""
    return ((piece, position % 2 == 1) for position, piece in enumerate(_FORMULA.split(statement)))


def _markup(element: Element) -> str:
    tag = element.tag if _TAG.fullmatch(element.tag) else "mrow"
    kept = {name: value for name, value in element.attrib.items() if name in _ATTRIBUTES}
    text = html.escape(html.unescape(element.text or ""))
    if tag == "mo" and text in ("|", "‖", "/", "[", "]") and "fence" not in kept:
        kept |= {"lspace": "0", "rspace": "0", "stretchy": "false"}
    attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in kept.items())
    return f"<{tag}{attributes}>{text}{''.join(map(_markup, element))}</{tag}>"


def as_mathml(formula: str) -> str:
    try:
        root = convert_to_element(formula)
    except Exception:  # latex2mathml's errors share no base class.
        return f"<code>{html.escape(formula)}</code>"
    return _markup(root)


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("pqverify.reporting"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_environment.globals |= {
    "kind": lambda node: type(node).__name__,
    "spans_of": doc.spans_of,
    "pieces": pieces,
    "mathml": lambda formula: Markup(as_mathml(formula)),
    "statuses": doc.STATUSES,
}


def as_html(report: doc.Section, *, fragment: bool = False) -> str:
    return _environment.get_template("report.html").render(report=report, fragment=fragment)


FIGURE_FOLDER = "figures"
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]|^[-+=]|:(?=//)")


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", re.sub(r"\s+", " ", text))
    return re.sub(r"^( ?\d+)([.)](?: |$))", r"\1\\\2", escaped)  # It would start a numbered list.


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


def _cell(line: doc.Line) -> str:
    """A bar ends a cell even inside code, and what follows it would be read as markup."""
    spans = [
        doc.Mono(each.text.replace("|", r"\|")) if isinstance(each, doc.Mono) else each
        for each in doc.spans_of(line)
    ]
    return _line(spans)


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
            table = [map(_text, header), ["---"] * len(header), *(map(_cell, row) for row in cells)]
            return "".join(f"| {' | '.join(row)} |\n" for row in table)
        case doc.Listing(text):
            return f"{_fence(text, 3)}text\n{text.rstrip()}\n{_fence(text, 3)}\n"
        case doc.Figure(name, _, caption):
            return f"![{_text(caption)}]({FIGURE_FOLDER}/{name}.svg)\n\n{_text(caption)}\n"
