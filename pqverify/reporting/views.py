"""One result as text, and as HTML for a notebook."""

from collections.abc import Callable
from typing import Any

from pqverify.reporting.audit_text import audit_as_text
from pqverify.reporting.check_text import check_as_text
from pqverify.reporting.measure_text import measure_as_text
from pqverify.reporting.prediction_text import prediction_as_text
from pqverify.reporting.saved import Result, shown_safely

_TEXTS: dict[str, Callable[[Any], str]] = {
    "check": check_as_text,
    "audit": audit_as_text,
    "measure": measure_as_text,
    "prediction": prediction_as_text,
}


def as_text(result: Result) -> str:
    return _TEXTS[result.kind](shown_safely(result))


def as_notebook_html(result: Result) -> str:
    # These load matplotlib.
    from pqverify.reporting.formats import as_html
    from pqverify.reporting.outline import SECTIONS, outline

    if result.kind in ("check", "prediction"):  # Their main findings are on the first screen.
        return as_html(outline([result]), fragment=True)
    return as_html(SECTIONS[result.kind].section(shown_safely(result), 1), fragment=True)
