"""The reverse Markov inequality: arXiv:2605.07005, Lemma 20."""

from typing import Any


def mass_above_half_mean(mean: Any, top: Any) -> Any:
    """The least Pr[X >= mean/2] for X <= top with that mean, where top > 0 and mean >= 0."""
    return mean / (2 * top - mean)
