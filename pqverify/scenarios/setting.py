"""Where scenarios live: the concept class, the dimension and all that the user assumes."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import (
    InputError,
    blaming,
    look_up,
    require_count,
    require_positive,
    unknown_name,
)
from pqverify.scenarios.concepts import Concept, ConceptClass, lengths
from pqverify.scenarios.noise import NOISE_MODELS
from pqverify.scenarios.scenario import LARGEST_COORDINATE
from pqverify.scenarios.transforms import conditioned

Sampler: TypeAlias = Callable[[int, int, Rng], Floats]
"""`sampler(size, dim, rng)` gives independent rows."""

MAX_DIMENSIONS = 50
# A concept is not tried if the assumptions leave less of the marginal than this.
MIN_KEPT_SHARE = 0.1
# Lengths are computed in floats, so a point must clear an assumption by more than rounding.
_SAFETY = 1e-9
_MIN_RADIUS = 1e-100


def gaussian(size: int, dim: int, rng: Rng) -> Floats:
    return rng.standard_normal((size, dim))


def uniform(size: int, dim: int, rng: Rng) -> Floats:
    return rng.uniform(-1, 1, (size, dim))


def fair_bits(size: int, dim: int, rng: Rng) -> Floats:
    """What "uniform" means on the Boolean cube."""
    packed = rng.integers(256, size=-(-size * dim // 8), dtype=np.uint8)
    return np.unpackbits(packed, count=size * dim).reshape(size, dim).astype(float)


MARGINALS: dict[str, Sampler] = {"gaussian": gaussian, "uniform": uniform}
_NAMES = ((gaussian, "gaussian"), (uniform, "uniform"), (fair_bits, "uniform"))


def named_marginal(name: str, concepts: ConceptClass) -> Sampler:
    return (
        fair_bits if name == "uniform" and concepts.snap else look_up("marginal", name, MARGINALS)
    )


@dataclass(frozen=True)
class Setting:
    """`epsilon` and `train_size` tell the adversaries what is just too much, and what is rare.

    The marginal is conditioned on the margin and on `assume`. One that the auditor chose, so that
    `marginal_is_stated` is false, is conditioned on the radius and the domain too.
    """

    concept_class: ConceptClass
    dim: int
    epsilon: Fraction = Fraction(1, 10)
    train_size: int = 100
    noisy: bool = False
    factor: Fraction = Fraction(0)
    marginal: Sampler | None = None
    margin: float | None = None
    radius: float | None = None
    assume: Callable[[Floats, Concept], Mask] | None = None
    noise: str = "adversarial"
    noise_rate: float | None = None
    tolerance: Fraction = Fraction(0)
    marginal_is_stated: bool = True

    def __post_init__(self) -> None:
        require_count("dim", self.dim, most=MAX_DIMENSIONS)
        if (concepts := self.concept_class).dim not in (None, self.dim):
            raise InputError(f"{concepts.name} need dim {concepts.dim}, not {self.dim}")
        for name in ("margin", "radius"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        if self.radius and self.radius < _MIN_RADIUS:
            raise InputError(f"a radius under {_MIN_RADIUS:g} cannot be checked in floats")
        if self.margin and not concepts.distance:
            raise InputError(f"{concepts.name} have no `distance`, so no margin can be assumed")
        if self.noise not in NOISE_MODELS:
            raise unknown_name("noise", self.noise, NOISE_MODELS)
        if self.noise == "adversarial" and self.noise_rate:
            raise InputError(
                "`noise_rate` is for random or massart `noise`; adversarial noise has no limit, "
                "and is paid for by lambda"
            )
        if self.noise != "adversarial" and not 0 < (self.noise_rate or 0) < 0.5:
            raise InputError(f"{self.noise} noise needs a `noise_rate` under 0.5")

    @property
    def marginal_name(self) -> str | None:
        return next((name for sampler, name in _NAMES if sampler is self.marginal), None)

    @property
    def on_cube(self) -> bool:
        return self.concept_class.on_cube or self.marginal is fair_bits

    @property
    def is_conditioned(self) -> bool:
        return bool(self.margin or self.assume or (self.radius and not self.marginal_is_stated))

    @property
    def has_noisy_atoms(self) -> bool:
        """Whether a scenario may list a point with a label that is not the concept's."""
        return self.noisy and self.noise == "adversarial"

    def under(self, marginal: str | None) -> "Setting":
        """The setting of a scenario that names this marginal, or that names none."""
        if not marginal or marginal == self.marginal_name:
            return self
        if self.marginal:
            raise InputError(f"a scenario's marginal is {marginal}, and the promise states another")
        sampler = named_marginal(marginal, self.concept_class)
        return dataclasses.replace(self, marginal=sampler, marginal_is_stated=False)

    def allows(self, X: Floats, concept: Concept) -> Mask:
        """Which rows meet every assumption."""
        within = np.abs(X) <= LARGEST_COORDINATE
        allowed = np.ones(len(X), dtype=bool) if within.all() else np.asarray(within.all(axis=1))
        if self.concept_class.allows:
            allowed &= self.concept_class.allows(X)
        if self.radius:
            allowed &= lengths(X) <= self.radius * (1 - _SAFETY)
        if self.margin and self.concept_class.distance:
            rounding = np.abs(X).max(axis=1) * self.dim * 2.0**-50
            distance = self.concept_class.distance(X, **concept.parameters) - rounding
            allowed &= distance >= self.margin * (1 + _SAFETY)
        if self.assume:
            with blaming("your assumption"):
                allowed &= self.assume(X, concept)
        return allowed

    def snapped(self, X: Floats) -> Floats:
        return self.concept_class.snap(X) if self.concept_class.snap else X

    def keeps_enough(self, concept: Concept, rng: Rng) -> bool:
        """Whether so much of the marginal meets the assumptions that its rows can be drawn."""
        if not self.marginal or (self.marginal_is_stated and not self.is_conditioned):
            return True
        return bool(self.allows(self.draw_marginal(256, rng), concept).mean() >= MIN_KEPT_SHARE)

    def draw_marginal(self, size: int, rng: Rng, concept: Concept | None = None) -> Floats:
        """With no concept, the rows are not conditioned on anything."""
        if concept and (self.is_conditioned or not self.marginal_is_stated):
            draw = functools.partial(self.draw_marginal, rng=rng)
            return conditioned(draw, lambda X: self.allows(X, concept), size)
        assert self.marginal is not None
        X = self.marginal(size, self.dim, rng) if self.marginal_name else self._own_rows(size, rng)
        if not self.marginal_is_stated:
            return X
        if self.radius and (lengths(X) > self.radius * (1 + _SAFETY)).any():
            raise InputError(f"the marginal gives points outside the radius {self.radius:g}")
        if (concepts := self.concept_class).allows and not concepts.allows(X).all():
            raise InputError(f"the marginal gives points outside the domain of {concepts.name}")
        return X

    def _own_rows(self, size: int, rng: Rng) -> Floats:
        assert self.marginal is not None
        with blaming("your marginal"):
            X = np.array(self.marginal(size, self.dim, rng), dtype=float)
        if X.shape != (size, self.dim) or not np.isfinite(X).all():
            raise InputError(f"the marginal must give {size} finite rows of {self.dim} numbers")
        return X
