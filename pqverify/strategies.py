"""Hypothesis strategies for concepts and for adversarial pairs of distributions.

Hypothesis draws a compact recipe, and numpy expands it, so examples are large and shrink well.
"""

from pqverify.engine.finite import finite_distributions
from pqverify.scenarios.strategies import halfspaces, log_integers, marginal_scenarios, scenarios

__all__ = ["finite_distributions", "halfspaces", "log_integers", "marginal_scenarios", "scenarios"]
