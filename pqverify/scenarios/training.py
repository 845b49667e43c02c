"""Expanding a recipe into a concept, a training distribution, and points at which to probe."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.concepts import Concept, lengths
from pqverify.scenarios.layouts import LAYOUTS, THINNING, WEIGHTS, Cloud, clearance, draw_cloud
from pqverify.scenarios.noise import Noise, at_random, draw_noise
from pqverify.scenarios.planes import Plane, boundary_plane
from pqverify.scenarios.recipes import Recipe
from pqverify.scenarios.scenario import LARGEST_COORDINATE, Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.transforms import Transform

_GROUP = 32
_STEPS = np.append(2.0 ** -np.array([0, 1, 1, 2, 2, 3, 4, 6, 9, 13, 19, 27, 35, 43]), [0, 0])


def some(rows: Floats, count: int, rng: Rng) -> Floats:
    return rows.take(rng.integers(len(rows), size=count), 0)


def draw_probes(cloud: Cloud, train: Floats, hidden: Floats, rng: Rng) -> Floats:
    """Rows in gaps, off subspaces, far away, and at every distance from the boundary."""
    sample = some(cloud.points, _GROUP, rng)
    centre, widths = sample.mean(axis=0), np.ptp(sample, axis=0) / 2
    width = float(widths.max()) or 1.0
    grain = 2.0 ** (np.floor(np.log2(width)) - 20)
    first, second = np.split(some(train, 2 * _GROUP, rng), 2)
    noise = rng.uniform(-1, 1, (4, _GROUP, len(centre)))
    reach = np.minimum(width * 2.0 ** rng.integers(2, 20, (_GROUP, 1)), LARGEST_COORDINATE / 4)
    scattered = [
        centre + noise[0] * np.where(widths > 0, widths, width),
        centre + noise[1] * 2 * width,
        centre + noise[2] * reach,
    ]
    scattered = [np.round(rows / grain) * grain for rows in scattered]
    derived = [
        first,
        -first,
        (first + second) / 2,
        np.where(noise[0] > 0, first, second),
        second + noise[3] * width * rng.choice(_STEPS, (_GROUP, 1)),
        some(hidden if len(hidden) else cloud.points, 3 * _GROUP, rng),
    ]
    starts = np.vstack([some(cloud.points, 4 * _GROUP, rng), first, *scattered])
    return np.vstack([*scattered, *derived, *_straddling(cloud, starts, width, rng)])


def _straddling(cloud: Cloud, starts: Floats, width: float, rng: Rng) -> list[Floats]:
    on, inward = cloud.concept.edge(cloud.setting.snapped(starts), rng)
    if cloud.setting.concept_class.snap:
        return [on[::2], (on - inward)[::2]]
    steps = rng.choice(_STEPS, (len(on), 1)) * width + clearance(cloud.setting, on, rng)
    stepped = on + inward * steps * rng.choice([-1, 1], (len(on), 1))
    on, inward = on[:: len(on) // _GROUP], inward[:: len(on) // _GROUP]
    # An ulp of 0 is a subnormal, which few learners claim to tell from 0.
    ulps = np.sign(inward) * np.spacing(np.maximum(np.abs(on), width * 2.0**-10))
    return [stepped, on, on - ulps, -on]


_SUPPORT = {"tiny": 2, "few": 6, "dozens": 40, "many": 1024}
_VAST_PER_SAMPLE, _MAX_VAST, _MAX_COORDINATES = 8, 30_000, 200_000
_MIN_CLOUD = 128


@dataclass(frozen=True, eq=False)
class TrainingSide:
    """All of a scenario but its test distribution.

    `test_weights` differs from `weights` only by label noise. Under a stated marginal, `points`
    is a sample that stands in for it. `noises` are the random flips of each side's labels.
    """

    setting: Setting
    cloud: Cloud
    points: Floats
    labels: Integers
    weights: Integers
    test_weights: Integers
    hidden: Floats
    seed: int
    noises: tuple[Noise | None, Noise | None] = (None, None)

    @property
    def concept(self) -> Concept:
        return self.cloud.concept

    @cached_property
    def plane(self) -> Plane:
        return boundary_plane(self.concept, self.points, derive_rng(self.seed, "plane"))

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
        """The test error that the promise allows here, or a little more."""
        if not self.setting.noisy:
            return self.setting.epsilon
        flipped = self.concept(self.points) != self.labels
        noise = sum(
            Fraction(int(each @ flipped), int(each.sum()))
            for each in (self.weights, self.test_weights)
        )
        for each in filter(None, self.noises):
            # The points are few, so they may show less of a noisy region than there is.
            covered = int(each.applies(self.points, self.labels).sum()) + 2
            noise += each.chance * Fraction(min(covered, len(self.points)), len(self.points))
        return self.setting.epsilon + self.setting.factor * noise

    def unchanged(self, transform: Transform | None = None) -> Scenario:
        """The scenario with no shift, or with a `transform` of the marginal."""
        if not self.setting.marginal:
            return Scenario(self.points, self.labels, self.weights, self.test_weights, self.concept)
        none = self.weights[:0]
        return Scenario(self.points[:0], none, none, none, self.concept, 1, transform=transform)

    def completed(self, scenario: Scenario) -> Scenario:
        """A scenario that was built on this side, with its flips and the name of its marginal."""
        name = None if self.setting.marginal_is_stated else self.setting.marginal_name
        if not (name or any(self.noises)):
            return scenario
        train, test = self.noises
        return dataclasses.replace(scenario, marginal=name, train_noise=train, test_noise=test)

    def shifted(self, points: Floats, weights: Integers, share: Fraction) -> Scenario:
        """The scenario with `share` of the test mass on `points`, and the rest as in training."""
        added, kept = share.numerator, (share.denominator - share.numerator) * int(weights.sum())
        labels, nothing, rest = self.concept(points), np.zeros_like(weights), self.test_weights
        if self.setting.marginal:
            return Scenario(points, labels, nothing, weights * added, self.concept, kept)
        return Scenario(
            np.concatenate([self.points, points]),
            np.concatenate([self.labels, labels]),
            np.concatenate([self.weights, nothing]),
            np.concatenate([rest * kept, weights * (added * int(rest.sum()))]),
            self.concept,
        )

    def labelled_by(self, concept: Concept) -> "TrainingSide":
        cloud = dataclasses.replace(self.cloud, concept=concept)
        return dataclasses.replace(self, cloud=cloud, labels=concept(self.points))

    def trained_on(self, chosen: Mask) -> "TrainingSide":
        """The same concept and probes, with training mass spread over the `chosen` probes."""
        even = np.ones(int(chosen.sum()), dtype=np.int64)
        points, labels = self.probes[chosen], self.probe_labels[chosen]
        side = dataclasses.replace(
            self, points=points, labels=labels, weights=even, test_weights=even
        )
        side.__dict__.update(probes=self.probes, probe_labels=self.probe_labels)
        return side


def _support_size(recipe: Recipe, setting: Setting) -> int:
    vast = min(max(4096, _VAST_PER_SAMPLE * setting.train_size), _MAX_VAST)
    return min(_SUPPORT.get(recipe.support, vast), _MAX_COORDINATES // setting.dim)


def _fitted_to_assumptions(points: Floats, setting: Setting) -> Floats:
    """Scaled by a power of two, so that a margin or a radius leaves most of the points."""
    if setting.concept_class.snap:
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
        return Cloud(points, setting.concept_class.concept_for(cut, rng), setting)
    discrete = setting.concept_class.snap is not None
    points = draw_cloud(recipe.shape, recipe.frame, size, setting.dim, rng, discrete=discrete)
    points = setting.snapped(_fitted_to_assumptions(points, setting))
    if recipe.weights in ("heavy-atom", "borderline") and rng.random() < 0.3:
        points[0] = 0  # The heavy point, where code often has a special case.
    # Cutting between the points keeps the boundary off any lattice that they are on.
    between = not discrete and recipe.layout != "boundary" and rng.random() < 0.3
    cut = points + (np.roll(points, 1, axis=0) - points) / 8 if between else points
    concept = setting.concept_class.concept_for(cut, rng)
    if discrete and (concept(points) > 0).mean() < 0.1:
        points[::2] = concept.edge(points, rng)[0][::2]
    return Cloud(points, concept, setting)


def _with_noise(side: TrainingSide, noise: str, rng: Rng) -> TrainingSide:
    """Repeat some points with the wrong label: mostly so few that the error limit keeps force."""
    light = rng.choice([0.01, 0.05, 0.15, 0.3]) / max(1, float(side.setting.factor))
    rate = light if rng.random() < 0.75 else rng.choice([0.25, 0.8])
    rows = rng.permutation(len(side.points))[: 1 if noise == "outlier" else 32]
    if noise == "at-boundary":  # So few rows that the noise outvotes them, and moves the best fit.
        distance = side.concept.distance(side.points, rng)
        nearest = np.lexsort((distance, side.labels != side.labels[rows[0]]))
        rows = nearest[: max(1, min(32, int(rate * len(nearest) / 2)))]
    scale = math.ceil(len(rows) / rate / side.weights.sum())
    each = max(1, round(rate * scale * side.weights.sum() / len(rows)))
    noisy, clean = (np.append(side.weights * scale, [flips] * len(rows)) for flips in (each, 0))
    if noise in ("test-only", "scattered", "at-boundary"):
        np.add.at(clean, rows, each)  # So that the two marginals stay equal.
    return dataclasses.replace(
        side,
        points=np.vstack([side.points, side.points[rows]]),
        labels=np.append(side.labels, -side.labels[rows]),
        weights=clean if noise == "test-only" else noisy,
        test_weights=noisy if noise in ("test-only", "both") else clean,
    )


def expand(recipe: Recipe, setting: Setting, salt: int = 0) -> TrainingSide | None:
    """The recipe's training side, or None if no point of it meets the assumptions."""
    rng, size = derive_rng(salt, *recipe), _support_size(recipe, setting)
    spare = size if recipe.layout in THINNING else 0
    drawn = _MIN_CLOUD if setting.marginal else max(size + spare, _MIN_CLOUD)
    cloud = _draw_cloud(recipe, setting, drawn, rng)
    if not setting.keeps_enough(cloud.concept, rng):
        return None
    points, hidden = LAYOUTS["plain" if setting.marginal else recipe.layout](cloud, rng)
    points = setting.snapped(points)
    seen = np.flatnonzero(setting.allows(points, cloud.concept) & ~hidden)
    if not len(seen):
        return None
    train = points.take(seen if setting.marginal else seen[:size], 0)
    labels = cloud.concept(train)
    weights = WEIGHTS["even" if setting.marginal else recipe.weights](labels, setting, rng)
    seed = int(rng.integers(2**62))
    side = TrainingSide(setting, cloud, train, labels, weights, weights, points[hidden], seed)
    if recipe.noise == "none" and setting.noise != "random":
        return side
    if setting.has_noisy_atoms and not setting.marginal:
        return _with_noise(side, recipe.noise, rng)
    noises = draw_noise(cloud.concept, train, setting, at_random(rng), rng)
    return dataclasses.replace(side, noises=noises)
