"""The auditor's own populations: which to try, how to shrink one, and how to show it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.contracts.coverage.populations import Population, PopulationSetting, PopulationSource
from pqverify.contracts.coverage.recipes import (
    AIMED,
    ALTERNATING,
    EVEN,
    EVERYWHERE,
    IN_TAIL,
    IRREGULAR,
    MASSES,
    NOISE_PLACES,
    NOISE_SHAPES,
    ONE_COMMON,
    RISING,
    SHIFTS,
    TRENDS,
    TWO_COMMON,
    VALUES,
    PopulationRecipe,
    built,
)
from pqverify.engine.arrays import Integers, Rng, as_finite
from pqverify.scenarios.concepts import rounded, shown
from pqverify.scenarios.noise import at_random
from pqverify.scenarios.wording import mass_in_words

FEW_ATOMS, READABLE_ATOMS = 8, 16
# Ties hide an error of rank, so a large population has at least so many points, within limits.
_MIN_MANY, _MAX_MANY = 512, 4096
_MAX_RARITY, _MAX_WEIGHT = 1_000_000, 2**62
# Slight faults need many runs on one case, so this share of the runs goes to the standard recipes.
_STANDARD_SHARE = 0.6
# Label noise as a multiple of the risk allowed. Nearer to 1, a failure costs more to verify.
_BARELY_OVER, _JUST_OVER = 1.02, (1.025, 1.1, 1.5)


class SyntheticSource(PopulationSource):
    """A design is a `PopulationRecipe`, or the `Population` itself once it is shrunk or saved."""

    def __init__(self, setting: PopulationSetting, names: Any) -> None:
        self.setting, self.names = setting, names
        self.scope = f"every distribution in {setting.dim} dimension{'s' * (setting.dim > 1)}"
        self._many = min(max(2 * setting.train_size, _MIN_MANY), _MAX_MANY)
        self._rarity = min(setting.train_size, _MAX_RARITY)

    def _standard(self) -> list[PopulationRecipe]:
        """Ties, rare points and no ties. The small ones come first, being easiest to read."""
        setting, many = self.setting, self._many
        usual = PopulationRecipe(
            many,
            classes=setting.classes,
            rarity=self._rarity // 2,
            tail=min(0.1, 2 / setting.train_size),
            shift=SHIFTS[setting.shift][0],
        )
        rare = {"points": FEW_ATOMS, "values": "whole numbers", "masses": TWO_COMMON}
        changes: list[dict[str, Any]]
        if setting.labels == "none":
            changes = [rare | {"masses": ONE_COMMON, "rarity": self._rarity}, {}]
            changes += [{"points": 3, "values": "tenths"}, {"values": "skewed"}]
        elif setting.labels == "reals":
            changes = [{"points": 2, "copies": 4, "values": "tenths"}, rare]
            changes += [rare | {"masses": EVEN}, {}, {"noise_place": IN_TAIL}]
            changes = [each | {"noise": 1.0} for each in changes]
        elif setting.risk:
            groups, risk = {"points": 64, "values": "in two groups"}, self._training_risk
            changes = [{"points": 4, "noise": min(1, 2 * risk)}, rare]
            changes += [groups | {"noise": min(1, risk * each)} for each in _JUST_OVER[:2]]
        else:
            changes = [{"points": 4, "classes": 2, "noise": 0.2}]
            changes += [
                rare | {"trend": ALTERNATING, "masses": each} for each in (EVEN, TWO_COMMON)
            ]
            changes += [{"points": setting.classes, "values": "whole numbers"}]
            changes += [{"trend": IRREGULAR}, {"noise": 0.2, "noise_place": IN_TAIL}]
        return [replace(usual, **each) for each in changes]

    @property
    def _training_risk(self) -> float:
        return float((self.setting.risk or 0.1) / self.setting.ratio_bound)

    def barely_too_noisy(self) -> Iterator[tuple[Population, tuple[int, ...]]]:
        """Populations on which to select anything is to fail, and their mislabelled atoms."""
        noise = min(1, _BARELY_OVER * self._training_risk)
        for points in (1, 16):
            recipe = PopulationRecipe(
                points, "in two groups", noise=noise, classes=self.setting.classes
            )
            population = built(replace(recipe, shift=SHIFTS[self.setting.shift][0]), self.setting)
            yield population, tuple(range(1, len(population), 2))

    def _random(self, rng: Rng) -> PopulationRecipe:
        setting, choose = self.setting, at_random(rng)
        points = choose((1, 2, 3, 4, 8, 8, 16, 32, 128, self._many, self._many))
        rarities = (self._rarity // 4, self._rarity // 2, self._rarity, 2 * points, 10 * points)
        slight = [min(1, self._training_risk * each) for each in _JUST_OVER]
        noises = (0, 0.1, 1, 1, 10) if setting.labels == "reals" else (0, 0, 0.3, 0.5, *slight)
        unlabelled = PopulationRecipe(
            points,
            values=choose(list(VALUES)),
            masses=choose((EVEN, *MASSES)),
            rarity=choose(rarities),
            column=int(rng.integers(setting.dim)),
            constant=bool(setting.dim > 1 and rng.random() < 0.2),
            seed=int(rng.integers(2**31)),
        )
        if setting.labels == "none":
            return unlabelled
        return replace(
            unlabelled,
            trend=choose((RISING, *TRENDS)),
            classes=choose((2, setting.classes, setting.classes)),
            noise=choose(noises),
            noise_shape=choose(list(NOISE_SHAPES)),
            noise_place=choose((EVERYWHERE, *NOISE_PLACES)),
            copies=choose((1, 2, max(1, self._many // points))),
            tail=choose((0.5, 0.1, min(0.1, 2 / setting.train_size))),
            shift=choose(("none", *SHIFTS[setting.shift] * 2)),
        )

    def designs(self, rng: Rng) -> Iterator[PopulationRecipe]:
        yield from (standard := self._standard()) * 2
        for recipe in itertools.cycle(standard):
            while rng.random() > _STANDARD_SHARE:
                yield self._random(rng)
            yield recipe

    def population(self, design: PopulationRecipe | Population) -> Population:
        return built(design, self.setting) if isinstance(design, PopulationRecipe) else design

    def has_few_atoms(self, design: PopulationRecipe) -> bool:
        return design.points < self.setting.train_size

    def aimed(
        self, design: PopulationRecipe | Population, atoms: Iterable[int]
    ) -> list[PopulationRecipe]:
        if not isinstance(design, PopulationRecipe) or design.aim:
            return []
        return [replace(design, shift=AIMED, aim=tuple(atoms))]

    def neighbours(
        self, design: PopulationRecipe | Population, rng: Rng, count: int
    ) -> Iterator[PopulationRecipe]:
        names = [
            each.name for each in fields(PopulationRecipe) if each.name not in ("aim", "copies")
        ]
        if self.setting.labels == "none":
            names = ["points", "values", "masses", "rarity"]
        for _ in range(count):
            if isinstance(design, PopulationRecipe) and not design.aim:
                name = at_random(rng)(names)
                near = replace(design, **{name: getattr(self._random(rng), name)})
                yield replace(near, copies=min(near.copies, max(1, self._many // near.points)))

    def adversary(self, design: PopulationRecipe | Population) -> str:
        if not isinstance(design, PopulationRecipe):
            return "a saved case"
        if design.shift != "none":
            return f"test mass {design.shift}"
        if design.masses != EVEN:
            return "rare points"
        return "no ties" if design.points >= self._many else "ties"

    def shrink(self, design: PopulationRecipe | Population, fails: Callable[[Any], bool]) -> None:
        """A case keeps two points and two labels if it had them, so that it looks like data."""
        least = np.minimum(_variety(self.population(design)), 2)
        seen = {self.population(design)}

        def first_failing(designs: Iterable[Any]) -> Any:
            for each in designs:
                if (population := self.population(each)) in seen:
                    continue
                seen.add(population)
                usable = (_variety(population) >= least).all() and population.obeys(self.setting)
                if usable and fails(each):
                    return each
            return None

        if isinstance(design, PopulationRecipe) and len(self.population(design)) > FEW_ATOMS:
            design = first_failing(self._readable(design)) or design
        while isinstance(design, PopulationRecipe) and (
            plainer := first_failing(self._plainer(design))
        ):
            design = plainer
        population = self.population(design)
        while len(population) <= READABLE_ATOMS and (
            smaller := first_failing(_smaller(population))
        ):
            population = smaller

    def _readable(self, recipe: PopulationRecipe) -> Iterator[PopulationRecipe]:
        """The same kind of population on a few atoms, of which most may be rare."""
        shift = SHIFTS[self.setting.shift][0] if recipe.aim else recipe.shift
        small = replace(recipe, copies=1, aim=(), shift=shift, rarity=self._rarity // 2)
        for atoms, masses in itertools.product((FEW_ATOMS, READABLE_ATOMS), (EVEN, TWO_COMMON)):
            clean = {"points": atoms, "noise": 0, "trend": ALTERNATING}
            for changes in ({"points": atoms // 2, "copies": 2}, {"points": atoms}, clean):
                each = replace(small, masses=masses, **changes)
                if len(self.population(each)) <= min(atoms, len(self.population(recipe)) - 1):
                    yield each

    def _plainer(self, recipe: PopulationRecipe) -> Iterator[PopulationRecipe]:
        yield replace(recipe, shift="none", aim=())
        if recipe.aim:  # Any other change would renumber the atoms.
            return
        for divisor in (8, 2):
            yield replace(recipe, points=max(2, recipe.points // divisor))
            yield replace(recipe, copies=max(1, recipe.copies // divisor))
        yield replace(recipe, masses=EVEN)
        yield replace(recipe, noise_place=EVERYWHERE, noise_shape="normal")
        yield replace(recipe, constant=False)

    def saved(self, design: PopulationRecipe | Population) -> dict[str, Any]:
        population = self.population(design)
        return {
            "summary": population.summary,
            "points": population.points.tolist(),
            "labels": None if self.setting.labels == "none" else self._named(population).tolist(),
            "train_weights": population.train.tolist(),
            "test_weights": population.test.tolist(),
        }

    def _named(self, population: Population) -> Any:
        return population.labels if self.names is None else self.names[population.labels]

    def restored(self, saved: dict[str, Any]) -> Population:
        count = len(saved["train_weights"])
        points = as_finite("its points", saved["points"], (count, self.setting.dim))
        labels: Any = np.zeros(count)
        if self.setting.labels != "none":
            labels = as_finite("its labels", saved["labels"], (count,))
        if self.names is not None:
            if not np.isin(labels, self.names).all():
                raise ValueError("it has a label that is none of the classes")
            labels = self.names.searchsorted(labels)
        train, test = (_weights(saved[f"{side}_weights"], count) for side in ("train", "test"))
        population = Population(points, labels, train, test, str(saved.get("summary", "")))
        if not population.obeys(self.setting):
            raise ValueError("its shift is not one that the promise covers")
        return population

    def described(self, design: PopulationRecipe | Population) -> list[str]:
        population = self.population(design)
        points, train, test = population.points, population.train, population.test
        if len(population) > READABLE_ATOMS:
            low, high = (shown(rounded(each(points, axis=0), 3)) for each in (np.min, np.max))
            extent = f"{len(population):,} atoms, with x between about {low} and {high}."
            return [*filter(None, [population.summary]), extent]
        shifted = not population.obeys(replace(self.setting, shift="none", ratio_bound=Fraction(1)))
        lines = ["Training and test mass:" if shifted else "Train and test are both:"]
        for atom in range(len(population)):
            sides = (train, test) if shifted else (train,)
            mass = " and ".join(mass_in_words(each[atom], int(each.sum())) for each in sides)
            lines.append(f"  {mass} on {self.atom_in_words(population, atom)}")
        return lines

    def atom_in_words(self, population: Population, atom: int) -> str:
        label = f", label {self._named(population)[atom]}" * (self.setting.labels != "none")
        return f"x = {shown(population.points[atom])}{label}"


def _weights(saved: Any, count: int) -> Integers:
    whole = len(saved) == count and all(type(each) is int for each in saved)
    if not whole or sum(saved) > _MAX_WEIGHT:
        raise ValueError("it needs a whole weight for each atom")
    return np.array(saved, dtype=np.int64)


def _variety(population: Population) -> Integers:
    """The number of distinct points, and of distinct labels."""
    return np.array(
        [len(np.unique(each, axis=0)) for each in (population.points, population.labels)]
    )


def _smaller(population: Population) -> Iterator[Population]:
    """With fewer atoms, and then with shorter numbers."""
    atoms, size = np.arange(len(population)), len(population) // 2
    while size:
        for start in range(0, len(atoms), size):
            yield population.only(np.delete(atoms, slice(start, start + size)))
        size //= 2
    for digits in (1, 2):
        points, labels = population.points.round(digits) + 0.0, population.labels.round(digits) + 0
        yield replace(population, points=points, labels=labels, summary="")
