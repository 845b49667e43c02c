"""Making a failing scenario readable: few atoms, small weights, short numbers."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.seeds import derive_rng
from pqverify.engine.shrinking import Shrinker
from pqverify.scenarios.concepts import Concept, rounded, shown
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting

_MAX_WEIGHT = 2**52


@dataclass(frozen=True, eq=False)
class Draft:
    """The weights are arrays of Python integers, whose products cannot overflow."""

    points: Floats
    labels: Integers
    concept: Concept
    train: Any
    extra: Any
    share: Fraction

    @classmethod
    def of(cls, scenario: Scenario) -> "Draft":
        train, test = scenario.train_weights.astype(object), scenario.test_weights.astype(object)
        if not train.any():
            share, extra = Fraction(test.sum(), test.sum() + scenario.marginal_weight), test
        else:
            kept = min(map(Fraction, test[train > 0], train[train > 0]))
            extra = test * kept.denominator - train * kept.numerator
            share = 1 - kept * train.sum() / test.sum()
        return cls(scenario.points, scenario.labels, scenario.concept, train, extra, share)

    def but(self, **changes: Any) -> "Draft":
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
        kept = (share.denominator - share.numerator) * (extra.sum() or 1)
        test = train * kept + extra * share.numerator * (train.sum() or 1)
        weights = np.append(test, np.array([kept if setting.marginal else 0], dtype=object))
        weights //= np.gcd.reduce(weights)
        if weights.sum() > _MAX_WEIGHT:
            return None
        train, test = train.astype(np.int64), weights[:-1].astype(np.int64)
        return Scenario(self.points, self.labels, train, test, self.concept, weights[-1]).merged()


_SUBSET_SIZES = (1, 2, 2, 3, 3, 4, 4, 6, 6, 8, 12, 16, 32, 64, 128, 256, 1024)
_ONE_BY_ONE = 16
_HURRY = 0.45
_DIGITS = (0, 1, 2, 3, 5, 8, 12)
_SIDES = ("extra", "train")


def _length(points: Floats, concept: Concept) -> int:
    return len(str(concept)) + sum(len(shown(row)) for row in points[:_ONE_BY_ONE])


class Simplifier:
    def __init__(self, scenario: Scenario, setting: Setting, shrinker: Shrinker) -> None:
        self._draft, self._setting, self._shrinker = Draft.of(scenario.merged()), setting, shrinker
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

    def _first(self, drafts: Iterable[Draft]) -> bool:
        """Take the first of `drafts` that still fails."""
        for draft in drafts:
            if (scenario := draft.scenario(self._setting)) is None:
                continue
            arrays = (scenario.points, scenario.train_weights, scenario.test_weights)
            key = (*(each.tobytes() for each in arrays), str(draft.concept), str(draft.share))
            if key not in self._seen:
                self._seen.add(key)
                if self._shrinker.fails(scenario):
                    self._draft = draft
                    return True
        return False

    def _plainer_shifts(self) -> Iterator[Draft]:
        share, limit = self._draft.share, self._setting.epsilon
        just_over = [
            Fraction(1, int(1 / (limit * times)) or 1) for times in (2, Fraction(101, 100))
        ]
        for plainer in (Fraction(0), Fraction(1), Fraction(1, 2), *just_over):
            if not share or plainer == share:
                return
            yield self._draft.but(share=plainer)
        if (short := share.limit_denominator(10 * just_over[1].denominator)) != share:
            yield self._draft.but(share=short)

    def _in_order_of_use(self, side: str, attempt: int) -> Integers:
        """The side's rows, the labels taking turns: heaviest, nearest, farthest or any first."""
        draft, weights = self._draft, getattr(self._draft, side)
        rows = self._rng.permutation(np.flatnonzero(weights))
        distance = draft.concept.distance(draft.points, self._rng)[rows]
        keys = (-weights[rows].astype(float), distance, -distance, np.zeros(len(rows)))
        rows = rows[np.argsort(keys[attempt], kind="stable")]
        positive = draft.labels[rows] > 0
        turns = np.where(positive, positive.cumsum(), (~positive).cumsum())
        return rows[np.argsort(turns, kind="stable")]

    def _keeping(self, side: str, rows: Integers) -> Draft:
        weights = getattr(self._draft, side)
        kept = np.zeros_like(weights)
        kept[rows] = weights[rows]
        return self._draft.but(**{side: kept})

    def _subsets(self, side: str) -> Iterator[Draft]:
        count = np.count_nonzero(getattr(self._draft, side))
        for size in (size for size in _SUBSET_SIZES if size < count):
            # A rare failure is dear to test, and seldom survives on a few atoms.
            attempts = 1 if size > _ONE_BY_ONE else 4 if self._shrinker.spent < _HURRY else 0
            for attempt in range(attempts):
                yield self._keeping(side, self._in_order_of_use(side, attempt)[:size])

    def _without_one(self, side: str) -> Iterator[Draft]:
        rows = np.flatnonzero(getattr(self._draft, side))
        for position in range(len(rows)) if 1 < len(rows) <= _ONE_BY_ONE else ():
            yield self._keeping(side, np.delete(rows, position))

    def _smaller_weights(self, side: str) -> Iterator[Draft]:
        weights = getattr(self._draft, side)
        largest = weights.max(initial=0) // (np.gcd.reduce(weights) or 1) if len(weights) else 0
        for top in (top for top in (1, 2, 4, 10, 20, 100, 1000) if top < largest):
            yield self._draft.but(**{side: -(-weights * top // weights.max())})

    def _shorten_numbers(self) -> None:
        self._first(self._shorter_together())
        self._first(self._shorter(np.s_[:, :]))
        if len(self._draft.points) <= _ONE_BY_ONE:
            for row in range(len(self._draft.points)):
                self._first(self._shorter(np.s_[row, :]))
            self._first(self._shorter_together())
            for column in range(self._setting.dim):
                self._first(self._shorter(np.s_[:, column]))

    def _shorter_together(self) -> Iterator[Draft]:
        concept = self._draft.concept
        simpler = concept.family.simpler or (lambda **parameters: ())
        for parameters in simpler(**concept.parameters):
            for points in (rounded(self._draft.points, 1), self._draft.points):
                yield from self._if_shorter(points, concept.family(**parameters))

    def _shorter(self, where: tuple[slice | int, slice | int]) -> Iterator[Draft]:
        for digits in (None, *_DIGITS):
            points = self._draft.points.copy()
            points[where] = 0 if digits is None else rounded(points[where], digits)
            yield from self._if_shorter(points, self._draft.concept)

    def _if_shorter(self, points: Floats, concept: Concept) -> Iterator[Draft]:
        draft = self._draft
        if (
            _length(points, concept) < _length(draft.points, draft.concept)
            and np.array_equal(concept(points), draft.concept(draft.points))
            and not self._looks_tied(points, concept)
        ):
            yield draft.but(points=points, concept=concept)

    def _looks_tied(self, points: Floats, concept: Concept) -> bool:
        """Decimals that seem to lie on the boundary, but as floats do not, would mislead."""
        distance = concept.distance(points, self._rng)
        near = (distance > 0) & (distance < 1e-14 * np.abs(points).max(axis=1, initial=0))
        return bool((near & (points != self._draft.points).any(axis=1)).any())
