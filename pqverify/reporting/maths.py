"""Statements as MathML. A statement may be a stranger's, so only known markup gets through."""

import html
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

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
