"""Making a failing scenario readable: few atoms, small weights, short numbers."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.seeds import derive_rng
from pqverify.engine.shrinking import Shrinker
from pqverify.scenarios.concepts import Concept, rounded, shown
from pqverify.scenarios.noise import Noise
from pqverify.scenarios.planes import boundary_plane
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.transforms import Matched, Scaled, Transform, Truncated, can_match

_MAX_WEIGHT = 2**52


@dataclass(frozen=True, eq=False)
class Mixture:
    """A scenario as its training weights, and `extra` weights that get `share` of the test mass.

    The weights are arrays of Python integers, whose products cannot overflow. All else is as in
    the `original`.
    """

    original: Scenario

    points: Floats
    labels: Integers
    concept: Concept
    train: Any
    extra: Any
    share: Fraction

    @classmethod
    def of(cls, scenario: Scenario) -> "Mixture":
        train, test = scenario.train_weights.astype(object), scenario.test_weights.astype(object)
        if not train.any():
            share, extra = Fraction(test.sum(), test.sum() + scenario.marginal_weight), test
        else:
            kept = min(map(Fraction, test[train > 0], train[train > 0]))
            extra = test * kept.denominator - train * kept.numerator
            share = 1 - kept * train.sum() / test.sum()
        return cls(
            scenario, scenario.points, scenario.labels, scenario.concept, train, extra, share
        )

    def but(self, **changes: Any) -> "Mixture":
        changed = dataclasses.replace(self, **changes)
        used: Mask = (changed.train > 0) | ((changed.extra > 0) & (changed.share > 0))
        parts = ("points", "labels", "train", "extra")
        return dataclasses.replace(
            changed, **{name: getattr(changed, name)[used] for name in parts}
        )

    def scenario(self, setting: Setting) -> Scenario | None:
        """None if it is empty, or breaks an assumption."""
        train, extra, share = self.train, self.extra, self.share
        if (share and not extra.any()) or not (train.any() or setting.marginal):
            return None
        if not setting.allows(self.points, self.concept).all():
            return None
        if not setting.keeps_enough(self.concept, derive_rng("kept")):
            return None
        kept = (share.denominator - share.numerator) * (extra.sum() or 1)
        test = train * kept + extra * share.numerator * (train.sum() or 1)
        weights = np.append(test, np.array([kept if setting.marginal else 0], dtype=object))
        weights //= np.gcd.reduce(weights)
        if weights.sum() > _MAX_WEIGHT:
            return None
        train, test = train.astype(np.int64), weights[:-1].astype(np.int64)
        return dataclasses.replace(
            self.original,
            points=self.points,
            labels=self.labels,
            train_weights=train,
            test_weights=test,
            concept=self.concept,
            marginal_weight=int(weights[-1]),
        ).merged()


_SUBSET_SIZES = (1, 2, 2, 3, 3, 4, 4, 6, 6, 8, 12, 16, 32, 64, 128, 256, 1024)
_ONE_BY_ONE = 16
_SPENT_BEFORE_FEWER_ATTEMPTS = 0.45
_DIGITS = (0, 1, 2, 3, 5, 8, 12)
_SIDES = ("extra", "train")
# Values that a transform's parameter may be given, the plainest first.
_PLAINEST: dict[str, tuple[Any, ...]] = {
    "share": (1.0, 0.5),
    "blur": (0.0,),
    "side": (0,),
    "degree": (2, 4, 6, 8),
    "factor": (0.1, 0.01, 1e-4),
}


def _length(points: Floats, concept: Concept) -> int:
    return len(str(concept)) + sum(len(shown(row)) for row in points[:_ONE_BY_ONE])


def simplify(scenario: Scenario, setting: Setting, shrinker: Shrinker) -> None:
    """Offer the shrinker scenarios with less noise, a plainer transform, and fewer atoms."""
    setting, seen = setting.under(scenario.marginal), set()

    def fails(each: Scenario) -> bool:
        key = (str(each.concept), each.transform, each.train_noise, each.test_noise)
        is_new = key not in seen
        seen.add(key)
        return is_new and shrinker.fails(each)

    while simpler := next(filter(fails, _plainer(scenario, setting)), None):
        scenario = simpler
    if len(scenario.points):
        AtomSimplifier(scenario, setting, shrinker).run()


def _plainer(scenario: Scenario, setting: Setting) -> Iterator[Scenario]:
    """With one part left out or made plainer."""
    but, transform = functools.partial(dataclasses.replace, scenario), scenario.transform
    for side in ("test_noise", "train_noise") * (setting.noise != "random"):
        if noise := getattr(scenario, side):
            yield but(**{side: None})
            yield from [but(**{side: Noise(noise.rate)})] * (not noise.is_even)
    if transform:
        yield but(transform=None)
        yield from (but(transform=each) for each in _plainer_transforms(transform))
    if not len(scenario.points) and not (
        setting.is_conditioned and isinstance(transform, Truncated)
    ):
        yield from _with_simpler_concepts(scenario, setting)


def _plainer_transforms(transform: Transform) -> Iterator[Transform]:
    for name, plainest in _PLAINEST.items():
        now = getattr(transform, name, plainest[0])
        for value in plainest[: plainest.index(now) if now in plainest else None]:
            yield replace(transform, **{name: value})
    for name in ("at", "centre"):
        for digits in _DIGITS if (now := getattr(transform, name, None)) is not None else ():
            if len(shown(short := rounded(now, digits))) < len(shown(now)):
                yield replace(
                    transform, **{name: tuple(short.tolist()) if short.ndim else float(short)}
                )


def _with_simpler_concepts(scenario: Scenario, setting: Setting) -> Iterator[Scenario]:
    """A transform that has a plane follows the boundary to its new place."""
    concept, transform, rng = scenario.concept, scenario.transform, derive_rng("simplify")
    simpler = concept.concept_class.simpler or (lambda **parameters: ())
    for each in (
        concept.concept_class(**parameters) for parameters in simpler(**concept.parameters)
    ):
        if len(str(each)) >= len(str(concept)) or not setting.keeps_enough(each, rng):
            continue
        if isinstance(transform, Scaled | Matched):
            plane = boundary_plane(each, setting.draw_marginal(64, rng), rng)
            moved = replace(transform, w=plane.w, at=plane.at)
            if not isinstance(moved, Matched) or can_match(moved.marginal, plane.w, plane.at):
                yield dataclasses.replace(scenario, concept=each, transform=moved)
        yield dataclasses.replace(scenario, concept=each)


class AtomSimplifier:
    def __init__(self, scenario: Scenario, setting: Setting, shrinker: Shrinker) -> None:
        self._mixture, self._setting, self._shrinker = (
            Mixture.of(scenario.merged()),
            setting,
            shrinker,
        )
        self._rng = derive_rng("simplify")
        self._seen: set[tuple[object, ...]] = set()

    def run(self) -> None:
        for _ in range(2):  # Shorter numbers may free further atoms.
            self._first(self._plainer_shifts())
            for side in _SIDES:
                self._first(self._subsets(side))
                while self._first(self._without_one(side)):
                    pass
            self._first(self._plainer_shifts())
            for side in _SIDES:
                self._first(self._smaller_weights(side))
            self._shorten_numbers()

    def _first(self, mixtures: Iterable[Mixture]) -> bool:
        """Take the first of `mixtures` that still fails."""
        for mixture in mixtures:
            if (scenario := mixture.scenario(self._setting)) is None:
                continue
            arrays = (scenario.points, scenario.train_weights, scenario.test_weights)
            key = (*(each.tobytes() for each in arrays), str(mixture.concept), str(mixture.share))
            if key not in self._seen:
                self._seen.add(key)
                if self._shrinker.fails(scenario):
                    self._mixture = mixture
                    return True
        return False

    def _plainer_shifts(self) -> Iterator[Mixture]:
        share, limit = self._mixture.share, self._setting.epsilon
        just_over = [
            Fraction(1, int(1 / (limit * times)) or 1) for times in (2, Fraction(101, 100))
        ]
        for plainer in (Fraction(0), Fraction(1), Fraction(1, 2), *just_over):
            if not share or plainer == share:
                return
            yield self._mixture.but(share=plainer)
        if (short := share.limit_denominator(10 * just_over[1].denominator)) != share:
            yield self._mixture.but(share=short)

    def _in_order_of_use(self, side: str, attempt: int) -> Integers:
        """The side's rows, the labels taking turns: heaviest, nearest, farthest or any first."""
        mixture, weights = self._mixture, getattr(self._mixture, side)
        rows = self._rng.permutation(np.flatnonzero(weights))
        distance = mixture.concept.distance(mixture.points, self._rng)[rows]
        keys = (-weights[rows].astype(float), distance, -distance, np.zeros(len(rows)))
        rows = rows[np.argsort(keys[attempt], kind="stable")]
        positive = mixture.labels[rows] > 0
        turns = np.where(positive, positive.cumsum(), (~positive).cumsum())
        return rows[np.argsort(turns, kind="stable")]

    def _keeping(self, side: str, rows: Integers) -> Mixture:
        weights = getattr(self._mixture, side)
        kept = np.zeros_like(weights)
        kept[rows] = weights[rows]
        return self._mixture.but(**{side: kept})

    def _subsets(self, side: str) -> Iterator[Mixture]:
        count = np.count_nonzero(getattr(self._mixture, side))
        for size in (size for size in _SUBSET_SIZES if size < count):
            # A rare failure is dear to test, and seldom survives on a few atoms.
            attempts = (
                1
                if size > _ONE_BY_ONE
                else 4
                if self._shrinker.spent < _SPENT_BEFORE_FEWER_ATTEMPTS
                else 0
            )
            for attempt in range(attempts):
                yield self._keeping(side, self._in_order_of_use(side, attempt)[:size])

    def _without_one(self, side: str) -> Iterator[Mixture]:
        rows = np.flatnonzero(getattr(self._mixture, side))
        for position in range(len(rows)) if 1 < len(rows) <= _ONE_BY_ONE else ():
            yield self._keeping(side, np.delete(rows, position))

    def _smaller_weights(self, side: str) -> Iterator[Mixture]:
        weights = getattr(self._mixture, side)
        largest = weights.max(initial=0) // (np.gcd.reduce(weights) or 1) if len(weights) else 0
        for top in (top for top in (1, 2, 4, 10, 20, 100, 1000) if top < largest):
            yield self._mixture.but(**{side: -(-weights * top // weights.max())})

    def _shorten_numbers(self) -> None:
        self._first(self._shorter_together())
        self._first(self._shorter(np.s_[:, :]))
        if len(self._mixture.points) <= _ONE_BY_ONE:
            for row in range(len(self._mixture.points)):
                self._first(self._shorter(np.s_[row, :]))
            self._first(self._shorter_together())
            for column in range(self._setting.dim):
                self._first(self._shorter(np.s_[:, column]))

    def _shorter_together(self) -> Iterator[Mixture]:
        concept = self._mixture.concept
        simpler = concept.concept_class.simpler or (lambda **parameters: ())
        for parameters in simpler(**concept.parameters):
            for points in (rounded(self._mixture.points, 1), self._mixture.points):
                yield from self._if_shorter(points, concept.concept_class(**parameters))

    def _shorter(self, where: tuple[slice | int, slice | int]) -> Iterator[Mixture]:
        for digits in (None, *_DIGITS):
            points = self._mixture.points.copy()
            points[where] = 0 if digits is None else rounded(points[where], digits)
            yield from self._if_shorter(points, self._mixture.concept)

    def _if_shorter(self, points: Floats, concept: Concept) -> Iterator[Mixture]:
        mixture = self._mixture
        if (
            _length(points, concept) < _length(mixture.points, mixture.concept)
            and np.array_equal(concept(points), mixture.concept(mixture.points))
            and not self._looks_tied(points, concept)
        ):
            yield mixture.but(points=points, concept=concept)

    def _looks_tied(self, points: Floats, concept: Concept) -> bool:
        """Decimals that seem to lie on the boundary, but as floats do not, would mislead."""
        distance = concept.distance(points, self._rng)
        near = (distance > 0) & (distance < 1e-14 * np.abs(points).max(axis=1, initial=0))
        return bool((near & (points != self._mixture.points).any(axis=1)).any())
