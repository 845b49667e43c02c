"""The report as one offline HTML file."""

from collections.abc import Sequence

import jinja2

from pqverify.reporting import audit_text, check_text
from pqverify.reporting.saved import Result


def as_html(results: Sequence[Result]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pqverify.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    template = environment.get_template("report.html")
    return template.render(results=results, audit_text=audit_text, check_text=check_text)
