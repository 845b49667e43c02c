"""Where scenarios live: the concept class, the dimension and all that the user assumes."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import InputError, blaming, require_count, require_positive
from pqverify.scenarios.concepts import Concept, ConceptClass, lengths
from pqverify.scenarios.scenario import LARGEST_COORDINATE

Sampler: TypeAlias = Callable[[int, int, Rng], Floats]
"""`sampler(size, dim, rng)` gives independent rows."""

MAX_DIMENSIONS = 50
MARGINALS: dict[str, Sampler] = {
    "gaussian": lambda size, dim, rng: rng.standard_normal((size, dim)),
    "uniform": lambda size, dim, rng: rng.uniform(-1, 1, (size, dim)),
}
# Lengths are computed in floats, so a point must clear an assumption by more than rounding.
_SAFETY = 1e-9
_MIN_RADIUS = 1e-100


@dataclass(frozen=True)
class Setting:
    """`epsilon` and `train_size` tell the adversaries what is just too much, and what is rare."""

    family: ConceptClass
    dim: int
    epsilon: Fraction = Fraction(1, 10)
    train_size: int = 100
    noisy: bool = False
    factor: Fraction = Fraction(0)
    marginal: Sampler | None = None
    margin: float | None = None
    radius: float | None = None
    assume: Callable[[Floats, Concept], Mask] | None = None

    def __post_init__(self) -> None:
        require_count("dim", self.dim, most=MAX_DIMENSIONS)
        if self.family.dim not in (None, self.dim):
            raise InputError(f"{self.family.name} need dim {self.family.dim}, not {self.dim}")
        for name in ("margin", "radius"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        if self.radius and self.radius < _MIN_RADIUS:
            raise InputError(f"a radius under {_MIN_RADIUS:g} cannot be checked in floats")
        if self.margin and not self.family.distance:
            raise InputError(f"{self.family.name} have no `distance`, so no margin can be assumed")
        if self.marginal and (self.margin or self.assume):
            raise InputError(
                "a training marginal cannot be combined with `margin` or `assume`: no finite "
                "check shows that it keeps them. State the family through `scenarios` instead"
            )

    def allows(self, X: Floats, concept: Concept) -> Mask:
        """Which rows meet every assumption."""
        within = np.abs(X) <= LARGEST_COORDINATE
        allowed = np.ones(len(X), dtype=bool) if within.all() else np.asarray(within.all(axis=1))
        if self.family.allows:
            allowed &= self.family.allows(X)
        if self.radius:
            allowed &= lengths(X) <= self.radius * (1 - _SAFETY)
        if self.margin and self.family.distance:
            rounding = np.abs(X).max(axis=1) * self.dim * 2.0**-50
            distance = self.family.distance(X, **concept.parameters) - rounding
            allowed &= distance >= self.margin * (1 + _SAFETY)
        if self.assume:
            with blaming("your assumption"):
                allowed &= self.assume(X, concept)
        return allowed

    def snapped(self, X: Floats) -> Floats:
        return self.family.snap(X) if self.family.snap else X

    def draw_marginal(self, size: int, rng: Rng) -> Floats:
        assert self.marginal is not None
        with blaming("your marginal"):
            X = np.array(self.marginal(size, self.dim, rng), dtype=float)
        if X.shape != (size, self.dim) or not np.isfinite(X).all():
            raise InputError(f"the marginal must give {size} finite rows of {self.dim} numbers")
        if self.radius and (lengths(X) > self.radius * (1 + _SAFETY)).any():
            raise InputError(f"the marginal gives points outside the radius {self.radius:g}")
        if self.family.allows and not self.family.allows(X).all():
            raise InputError(f"the marginal gives points outside the domain of {self.family.name}")
        return X


def fair_bits(size: int, dim: int, rng: Rng) -> Floats:
    """What "uniform" means on the Boolean cube."""
    return rng.integers(2, size=(size, dim)).astype(float)
