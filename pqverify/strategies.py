"""Hypothesis strategies for concepts, adversarial scenarios and the objects of lemmas.

For a scenario, Hypothesis draws a compact recipe and numpy expands it, so it shrinks well.
"""

from pqverify.engine.finite import finite_distributions
from pqverify.scenarios.lemma_strategies import (
    distribution_pairs,
    hypothesis_classes,
    positive_definite_matrices,
    probability_vectors,
    symmetric_matrices,
    unit_vectors,
)
from pqverify.scenarios.strategies import halfspaces, log_integers, marginal_scenarios, scenarios

__all__ = [
    "distribution_pairs",
    "finite_distributions",
    "halfspaces",
    "hypothesis_classes",
    "log_integers",
    "marginal_scenarios",
    "positive_definite_matrices",
    "probability_vectors",
    "scenarios",
    "symmetric_matrices",
    "unit_vectors",
]
