"""Labels that are flipped at random, everywhere or in a part of the space."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.exactness import as_decimal
from pqverify.scenarios.concepts import Concept, rounded, shown
from pqverify.scenarios.planes import across, boundary_plane
from pqverify.scenarios.transforms import Number, Probability, Row, in_slab, slab_in_words

if TYPE_CHECKING:
    from pqverify.scenarios.setting import Setting

Choose: TypeAlias = Callable[[Sequence[Any]], Any]
"""Picks one of some values, of which the first is the simplest. Repeats make one likelier."""

Label: TypeAlias = Literal[-1, 0, 1]

NOISE_MODELS = ("adversarial", "random", "massart")


def at_random(rng: Rng) -> Choose:
    return lambda values: values[int(rng.random() * len(values))]


class Noise(Struct, frozen=True, omit_defaults=True):
    """Flips with probability `rate`: only in a slab if it has `w`, and only of `label` if not 0."""

    rate: Probability
    label: Label = 0
    w: Row | None = None
    low: Number | None = None
    high: Number | None = None

    @property
    def chance(self) -> Fraction:
        return as_decimal(self.rate)

    @property
    def is_even(self) -> bool:
        return not (self.label or self.w)

    def applies(self, X: Floats, labels: Integers) -> Mask:
        chosen: Mask = labels != -self.label
        return chosen & in_slab(X, self.w, self.low, self.high) if self.w else chosen

    def flipped(self, X: Floats, labels: Integers, rng: Rng) -> Integers:
        return np.where(self.applies(X, labels) & (rng.random(len(X)) < self.rate), -labels, labels)

    def __str__(self) -> str:
        label = f" if they are {self.label:+d}" * bool(self.label)
        slab = f" where {slab_in_words(self.w, self.low, self.high)}" if self.w else ""
        return f"flipped with probability {shown(self.rate)}{label}{slab}"


def draw_noise(
    concept: Concept, points: Floats, setting: "Setting", choose: Choose, rng: Rng
) -> tuple[Noise | None, Noise | None]:
    """The noise of the training and of the test labels. `points` stand in for the marginal."""
    if setting.noise == "random":
        return (Noise(float(setting.noise_rate or 0)),) * 2
    # Flips of test labels raise the limit as much as the error, unless the factor is under 1.
    test_only = ["test"] * (1 if setting.factor >= 1 else 4)
    sides = choose(["train", "train", "both", "train", "both", *test_only])
    # Flips raise the limit, so the mass is mostly small. A large one tests the factor on lambda.
    mass = choose([0.02, 0.005, 0.05, 0.02, 0.12, 0.3]) / max(1, float(setting.factor) / 3)
    mass = choose([0.4, mass]) if sides == "test" else mass
    top = float(setting.noise_rate or 1)
    region = choose(["even", "far", "near", "far", "corner", "class"])
    label = choose([1, -1])
    if region in ("even", "class"):
        noise = Noise(min(top, float(rounded(mass, 1))), label * (region == "class"))
    else:
        rate = choose([top, top, min(top, 0.4)])
        noise = _patch(concept, points, region, label, mass, rate, rng)
    return noise if sides != "test" else None, noise if sides != "train" else None


def _patch(
    concept: Concept, points: Floats, region: str, label: Label, mass: float, rate: float, rng: Rng
) -> Noise:
    """About `mass` of flips in one class: `near` the boundary, `far` from it, or far along it."""
    w, labels = boundary_plane(concept, points, rng).w, concept(points)
    label = label if (labels == label).any() else labels[0].item()
    w = across(w, rng) if region == "corner" else w
    sign = -label if region == "near" else label
    outermost = np.sort(sign * (points[labels == label] @ np.array(w)))[::-1]
    cut = sign * float(rounded(outermost[: int(mass / rate * len(points)) + 1][-1], 2)) + 0.0
    patch = Noise(rate, label, w, *((cut, None) if sign > 0 else (None, cut)))
    # Many rows may tie at the cut, as on the cube. Fewer of them are then flipped.
    if (covered := patch.applies(points, labels).mean()) * rate > 2 * mass + 2 / len(points):
        return Noise(min(rate, float(rounded(mass / covered, 1))), label, w, patch.low, patch.high)
    return patch
