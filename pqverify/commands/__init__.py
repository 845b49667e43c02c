"""The public functions, and the loading of learners, tables, claims and results."""
