"""Populations from a few choices: ties, rare points and classes, label noise, and shifts."""

import functools
import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from pqverify.contracts.coverage.populations import Population, PopulationSetting
from pqverify.engine.arrays import Floats, Integers, Mask, Rng

_DIGITS = 4
_NOISE_STEPS, _TOP_WEIGHT = 10_000, 1000
_BASE_LABEL, _RARE_NOISE = 5.0, 30.0


def _evenly(count: int) -> Floats:
    """The midpoints of `count` equal parts of [0, 1]."""
    return (np.arange(count) + 0.5) / count


@functools.lru_cache(64)
def _normal(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf(each) for each in _evenly(count)])


# Each gives so many distinct values, in order.
VALUES: dict[str, Any] = {
    "normal": _normal,
    "uniform": lambda count: 2 * _evenly(count) - 1,
    "skewed": lambda count: np.exp(_normal(count)),
    "in two groups": lambda count: 2 * _evenly(count) - 1 + np.sign(_evenly(count) - 0.5),
    "whole numbers": lambda count: np.arange(count, dtype=float),
    "tenths": lambda count: 0.1 + 0.6 * np.arange(count),
}
NOISE_SHAPES: dict[str, Any] = {
    "normal": _normal,
    "skewed": lambda count: np.exp(_normal(count)) - 1,
    "heavy-tailed": lambda count: np.tan(3 * (_evenly(count) - 0.5)),
    "two-valued": lambda count: np.where(_evenly(count) < 0.5, 0.1, 0.7),
}
MASSES = ("equally likely", "of decaying mass", "one of them common", "two of them common")
EVEN, DECAYING, ONE_COMMON, TWO_COMMON = MASSES
TRENDS = ("rise with x", "vary at random with x", "alternate along x", "do not depend on x")
RISING, IRREGULAR, ALTERNATING, _ = TRENDS
NOISE_PLACES = ("everywhere", "growing with x", "mostly on the highest x")
EVERYWHERE, GROWING, IN_TAIL = NOISE_PLACES
SHIFTS = {
    "none": ("none",),
    "known": ("half on the highest x", "all on the highest x", "leaning to high x"),
    "bounded": ("on the noisiest labels", "on the highest labels", "all on the highest x"),
}
AIMED = "aimed at its misses"


@dataclass(frozen=True)
class PopulationRecipe:
    """The labels follow one column, x, which is `column`. The others are unrelated, or constant.

    If some points are common, each of the others has a mass of 1/`rarity`. `noise` is the chance
    of another class, or the scale of the noise on a real label. Each point has `copies` real
    labels. "The highest x" are a share `tail` of the points. `aim` lists the atoms that get the
    test mass first.
    """

    points: int
    values: str = "normal"
    masses: str = EVEN
    rarity: int = 100
    column: int = 0
    constant: bool = False
    trend: str = RISING
    classes: int = 2
    noise: float = 0.0
    noise_shape: str = "normal"
    noise_place: str = EVERYWHERE
    copies: int = 1
    tail: float = 0.1
    shift: str = "none"
    aim: tuple[int, ...] = ()
    seed: int = 0

    @property
    def in_tail(self) -> Mask:
        return np.arange(self.points)[::-1] < math.ceil(self.tail * self.points)


def _points(recipe: PopulationRecipe, dim: int, rng: Rng) -> Floats:
    values = VALUES[recipe.values](recipe.points).round(_DIGITS) + 0.0
    others = [
        np.ones(recipe.points) if recipe.constant else rng.permutation(values)
        for _ in range(dim - 1)
    ]
    return np.roll(np.column_stack([values, *others]), recipe.column, axis=1)


def _masses(recipe: PopulationRecipe, rng: Rng) -> Integers:
    masses = np.ones(recipe.points, dtype=np.int64)
    if recipe.masses == DECAYING:
        return np.asarray(np.ceil(_TOP_WEIGHT / rng.permutation(masses.cumsum())), dtype=np.int64)
    if common := {ONE_COMMON: [0], TWO_COMMON: [0, -1]}.get(recipe.masses):
        masses[common] = max(2, (recipe.rarity - recipe.points) // len(common) + 1)
    return masses


def _noise_factors(recipe: PopulationRecipe) -> Floats:
    if recipe.noise_place == GROWING:
        return 2 * _evenly(recipe.points)
    return np.where(recipe.in_tail & (recipe.noise_place == IN_TAIL), _RARE_NOISE, 1.0)


def _class_atoms(recipe: PopulationRecipe, rng: Rng) -> tuple[Any, ...]:
    """For each atom: its point, its label, its weight within the point, and how noisy it is."""
    count, classes = recipe.points, recipe.classes
    bands = np.arange(count) * min(classes, count) // count
    trends = (bands, rng.permutation(bands), np.arange(count) % classes, 0 * bands)
    usual = trends[TRENDS.index(recipe.trend)]
    other = (usual + rng.integers(1, classes, count)) % classes
    chances = (recipe.noise * _noise_factors(recipe)).clip(max=max(0.5, recipe.noise))
    flipped = np.ceil(chances * _NOISE_STEPS - 1e-6).astype(np.int64)
    weights = np.column_stack([_NOISE_STEPS - flipped, flipped]).ravel()
    kept = np.flatnonzero(weights > 0)
    return kept // 2, np.column_stack([usual, other]).ravel()[kept], weights[kept], kept % 2 * 1.0


def _real_atoms(recipe: PopulationRecipe, x: Floats, rng: Rng) -> tuple[Any, ...]:
    """As `_class_atoms`."""
    owners = np.arange(recipe.points).repeat(recipe.copies)
    trends = (2 * x, 2 * rng.permutation(_normal(len(x))), np.arange(len(x)) % 2, 0 * x)
    trend = trends[TRENDS.index(recipe.trend)]
    noise = rng.permutation(NOISE_SHAPES[recipe.noise_shape](len(owners)))
    noise = noise * recipe.noise * _noise_factors(recipe)[owners]
    tenths = recipe.values == "tenths"
    labels = (trend[owners] + noise + _BASE_LABEL * (not tenths)).round(1 if tenths else _DIGITS)
    return owners, labels + 0.0, np.ones_like(owners), np.abs(noise)


def _known_shift(recipe: PopulationRecipe, owners: Integers, train: Integers) -> Integers:
    """The factor on each atom's weight, which depends on its point alone."""
    if recipe.shift == AIMED:
        return np.isin(owners, owners[list(recipe.aim)]).astype(np.int64)
    half, whole, _ = SHIFTS["known"]
    tail = recipe.in_tail[owners]
    if recipe.shift == half:
        return np.where(tail, max(2, train[~tail].sum() // train[tail].sum()), 1)
    return tail.astype(np.int64) if recipe.shift == whole else 1 + 10 * owners // recipe.points


def built(recipe: PopulationRecipe, setting: PopulationSetting) -> Population:
    rng = np.random.default_rng(recipe.seed)
    points, masses = _points(recipe, setting.dim, rng), _masses(recipe, rng)
    if setting.labels == "none":
        return Population(points, np.zeros(len(points)), masses, masses, _summary(recipe, setting))
    owners, labels, weights, noisiness = (
        _class_atoms(recipe, rng)
        if setting.labels == "classes"
        else _real_atoms(recipe, points[:, recipe.column], rng)
    )
    train = masses[owners] * weights
    train //= np.gcd.reduce(train)
    population = Population(points[owners], labels, train, train, _summary(recipe, setting))
    if recipe.shift == "none":
        return population
    if setting.shift == "known":
        return replace(population, test=train * _known_shift(recipe, owners, train))
    aim = np.zeros(len(owners))
    aim[list(recipe.aim)] = np.arange(len(recipe.aim), 0, -1)
    keys = dict(zip((*SHIFTS["bounded"], AIMED), (noisiness, labels, owners, aim), strict=True))
    order = np.argsort(keys[recipe.shift], kind="stable")[::-1]
    return population.shifted_to(order, setting.ratio_bound)


def _summary(recipe: PopulationRecipe, setting: PopulationSetting) -> str:
    words = f"{recipe.points} points, {recipe.masses}, whose values are {recipe.values}."
    if setting.dim > 1:
        others = "constant" if recipe.constant else "unrelated to it"
        words += f" Column {recipe.column} is x, and the others are {others}."
    if setting.labels != "none":
        noise = (
            f"{recipe.noise_shape} noise of scale {recipe.noise:g}"
            if setting.labels == "reals"
            else f"label noise of {recipe.noise:.4g}"
        )
        words += f" Labels {recipe.trend}"
        words += f", with {noise}, {recipe.noise_place}." if recipe.noise else ", with no noise."
    return words + f" The test mass is {recipe.shift}." * (recipe.shift != "none")
