"""Expanding a recipe into a concept, a training distribution and probes."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.clouds import draw_cloud
from pqverify.scenarios.concepts import Concept, lengths
from pqverify.scenarios.layouts import LAYOUTS, THINNING, WEIGHTS, Cloud
from pqverify.scenarios.probes import draw_probes
from pqverify.scenarios.recipes import Recipe
from pqverify.scenarios.setting import Setting

_SUPPORT = {"tiny": 2, "few": 6, "dozens": 40, "many": 1024}
_VAST_PER_SAMPLE, _MOST_VAST, _MOST_COORDINATES = 8, 30_000, 200_000
_LEAST_CLOUD = 128


@dataclass(frozen=True, eq=False)
class World:
    """All of a scenario but its test distribution.

    `test_weights` differs from `weights` only by label noise. Under a stated marginal, `points`
    is a sample that stands in for it.
    """

    setting: Setting
    cloud: Cloud
    points: Floats
    labels: Integers
    weights: Integers
    test_weights: Integers
    hidden: Floats
    seed: int

    @property
    def concept(self) -> Concept:
        return self.cloud.concept

    @cached_property
    def probes(self) -> Floats:
        drawn = draw_probes(self.cloud, self.points, self.hidden, derive_rng(self.seed, "probes"))
        drawn = self.setting.snapped(drawn)
        return np.vstack([self.points[:1], drawn[self.setting.allows(drawn, self.concept)]])

    @cached_property
    def probe_labels(self) -> Integers:
        return self.concept(self.probes)

    @cached_property
    def depths(self) -> Floats:
        """Each probe's distance from the boundary."""
        return self.concept.distance(self.probes, derive_rng(self.seed, "depths"))

    @cached_property
    def central(self) -> Mask:
        """The probes that are no farther out than the training points."""
        sample = self.points[:64]
        centre = sample.mean(axis=0)
        return lengths(self.probes - centre) <= np.median(lengths(sample - centre)) * 1.25

    @cached_property
    def unseen(self) -> Mask:
        """The probes that are not training points."""
        direction = np.sqrt(np.arange(2.0, 2 + self.setting.dim))
        seen, probed = np.sort(self.points @ direction), self.probes @ direction
        return np.asarray(seen.take(seen.searchsorted(probed), mode="clip") != probed)

    @cached_property
    def allowance(self) -> Fraction:
        """An upper bound on the test error that the promise allows here."""
        if not self.setting.noisy:
            return self.setting.epsilon
        flipped = self.concept(self.points) != self.labels
        noise = sum(
            Fraction(int(each @ flipped), int(each.sum()))
            for each in (self.weights, self.test_weights)
        )
        return self.setting.epsilon + self.setting.factor * noise

    def trained_on(self, chosen: Mask) -> "World":
        """The same concept and probes, with training mass spread over the `chosen` probes."""
        even = np.ones(int(chosen.sum()), dtype=np.int64)
        points, labels = self.probes[chosen], self.probe_labels[chosen]
        world = dataclasses.replace(
            self, points=points, labels=labels, weights=even, test_weights=even
        )
        world.__dict__.update(probes=self.probes, probe_labels=self.probe_labels)
        return world


def _support_size(recipe: Recipe, setting: Setting) -> int:
    vast = min(max(4096, _VAST_PER_SAMPLE * setting.train_size), _MOST_VAST)
    return min(_SUPPORT.get(recipe.support, vast), _MOST_COORDINATES // setting.dim)


def _fitted_to_assumptions(points: Floats, setting: Setting) -> Floats:
    """Scaled by a power of two, so that a margin or a radius leaves most of the points."""
    if setting.family.snap:
        return points
    width = float(np.ptp(points[:64], axis=0).max()) or 1.0
    if setting.margin and width < 16 * setting.margin:
        points = points * 2.0 ** math.ceil(math.log2(16 * setting.margin / width))
    reach = float(np.median(lengths(points[:64]))) or 1.0
    if setting.radius and (setting.margin or reach > setting.radius / 1.2):
        points = points * 2.0 ** math.floor(math.log2(setting.radius / 1.2 / reach))
    return points


def _draw_cloud(recipe: Recipe, setting: Setting, size: int, rng: Rng) -> Cloud:
    if setting.marginal:
        points = setting.draw_marginal(size, rng)
        # A concept drawn for the outermost points makes one class rare.
        cut = points if recipe.layout != "one-class" else points[np.argsort(points[:, 0])[:8]]
        return Cloud(points, setting.family.concept_for(cut, rng), setting)
    discrete = setting.family.snap is not None
    points = draw_cloud(recipe.shape, recipe.frame, size, setting.dim, rng, discrete=discrete)
    points = setting.snapped(_fitted_to_assumptions(points, setting))
    if recipe.weights in ("heavy-atom", "borderline") and rng.random() < 0.3:
        points[0] = 0  # The heavy point, where code often has a special case.
    # Cutting between the points keeps the boundary off any lattice that they are on.
    between = not discrete and recipe.layout != "boundary" and rng.random() < 0.3
    cut = points + (np.roll(points, 1, axis=0) - points) / 8 if between else points
    concept = setting.family.concept_for(cut, rng)
    if discrete and (concept(points) > 0).mean() < 0.1:
        points[::2] = concept.edge(points, rng)[0][::2]
    return Cloud(points, concept, setting)


def _with_noise(world: World, noise: str, rng: Rng) -> World:
    """Repeat some points with the wrong label: mostly so few that the error limit keeps force."""
    light = rng.choice([0.01, 0.05, 0.15, 0.3]) / max(1, float(world.setting.factor))
    rate = light if rng.random() < 0.75 else rng.choice([0.25, 0.8])
    rows = rng.permutation(len(world.points))[: 1 if noise == "outlier" else 32]
    if noise == "at-boundary":  # So few rows that the noise outvotes them, and moves the best fit.
        distance = world.concept.distance(world.points, rng)
        nearest = np.lexsort((distance, world.labels != world.labels[rows[0]]))
        rows = nearest[: max(1, min(32, int(rate * len(nearest) / 2)))]
    scale = math.ceil(len(rows) / rate / world.weights.sum())
    each = max(1, round(rate * scale * world.weights.sum() / len(rows)))
    noisy, clean = (np.append(world.weights * scale, [flips] * len(rows)) for flips in (each, 0))
    if noise in ("test-only", "scattered", "at-boundary"):
        np.add.at(clean, rows, each)  # So that the two marginals stay equal.
    return dataclasses.replace(
        world,
        points=np.vstack([world.points, world.points[rows]]),
        labels=np.append(world.labels, -world.labels[rows]),
        weights=clean if noise == "test-only" else noisy,
        test_weights=noisy if noise in ("test-only", "both") else clean,
    )


def expand(recipe: Recipe, setting: Setting, salt: int = 0) -> World | None:
    """The recipe's world, or None if no point of it meets the assumptions."""
    rng, size = derive_rng(salt, *recipe), _support_size(recipe, setting)
    spare = size if recipe.layout in THINNING else 0
    drawn = _LEAST_CLOUD if setting.marginal else max(size + spare, _LEAST_CLOUD)
    cloud = _draw_cloud(recipe, setting, drawn, rng)
    points, hidden = LAYOUTS["plain" if setting.marginal else recipe.layout](cloud, rng)
    points = setting.snapped(points)
    seen = np.flatnonzero(setting.allows(points, cloud.concept) & ~hidden)
    if not len(seen):
        return None
    train = points.take(seen if setting.marginal else seen[:size], 0)
    labels = cloud.concept(train)
    weights = WEIGHTS["even" if setting.marginal else recipe.weights](labels, setting, rng)
    seed = int(rng.integers(2**62))
    world = World(setting, cloud, train, labels, weights, weights, points[hidden], seed)
    if recipe.noise == "none" or setting.marginal:
        return world
    return _with_noise(world, recipe.noise, rng)
