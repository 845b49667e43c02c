"""One result as text, and as HTML for a notebook."""

from pqverify.engine.results import AuditResult
from pqverify.reporting.audit_text import audit_as_text
from pqverify.reporting.check_text import check_as_text
from pqverify.reporting.saved import Result, shown_safely


def as_text(result: Result) -> str:
    result = shown_safely(result)
    return audit_as_text(result) if isinstance(result, AuditResult) else check_as_text(result)


def as_notebook_html(result: Result) -> str:
    from pqverify.reporting.audit_sections import audit_section
    from pqverify.reporting.formats import as_html
    from pqverify.reporting.outline import outline

    result = shown_safely(result)
    section = audit_section(result, 1) if isinstance(result, AuditResult) else outline([result])
    return as_html(section, fragment=True)
