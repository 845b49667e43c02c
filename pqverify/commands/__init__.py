"""The public functions, and the loading of learners, tables, claims and results."""

from pqverify.engine.results import VIEWS
from pqverify.reporting.views import as_notebook_html, as_text

VIEWS.update(text=as_text, html=as_notebook_html)
