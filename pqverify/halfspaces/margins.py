"""Predicting from an estimated normal: arXiv:2605.07005, Definition 23 and Lemma 16."""

import math
from fractions import Fraction
from typing import Any


def squared_margin(w: Any, x: Any) -> Fraction:
    """(w.x)^2 / (|w|^2 |x|^2), for vectors of integers or fractions."""
    return Fraction((w @ x) ** 2, (w @ w) * (x @ x))


def estimate_radius(margin: Any) -> Any:
    """How near to the unit normal an estimate must be."""
    return margin / 3


def selection_cut(margin: Any) -> Any:
    """A unit point is selected if its score under the estimate is at least this, in size."""
    return 2 * margin / 3


def forster_margin(dim: int) -> float:
    """The margin that Lemma 25 promises to a share of isotropic points."""
    return 1 / (2 * math.sqrt(dim))
