"""Searching for a scenario on which a learner breaks its promise, and confirming it soundly."""
