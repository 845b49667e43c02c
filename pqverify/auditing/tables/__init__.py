"""Audits on shifts of the rows of a table."""
