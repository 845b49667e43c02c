"""A report as one offline HTML file, or as a fragment for a notebook."""

import jinja2
from markupsafe import Markup

from pqverify.reporting import document, maths

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("pqverify.reporting"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_environment.globals |= {
    "kind": lambda node: type(node).__name__,
    "spans_of": document.spans_of,
    "pieces": maths.pieces,
    "mathml": lambda formula: Markup(maths.as_mathml(formula)),
    "statuses": document.STATUSES,
}


def as_html(report: document.Section, *, fragment: bool = False) -> str:
    return _environment.get_template("report.html").render(report=report, fragment=fragment)
