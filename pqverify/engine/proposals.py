"""Drawing samples on the condition that they are unlucky, and weighting each run back.

A proposal is a list of events, such as "at most 3 of the 135 rows are on this atom". A run picks
one of them, draws its samples given that event, and has its score multiplied by the exact
likelihood ratio of the true distribution to the whole mixture. The mean of those scores is the part
of the true mean that lies inside the events. So it can show that a promise is broken, and never
that it is kept.
"""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng

# Binomial sums are in floats. Shading each ratio by far more than their error keeps it sound.
_SHADING = 1 - 1e-9
_MIN_CHANCE = 1e-140
_MAX_LISTED, _MAX_SAMPLES = 4, 8
_SAMPLE_NAMES = {"train": "training rows", "test": "test rows"}


class Finite(Protocol):
    """A distribution with a whole weight on each of its atoms."""

    weights: Integers

    def draw(self, size: int, rng: Rng) -> Integers: ...


@dataclass
class WeightedAtoms:
    """The plainest `Finite`."""

    weights: Integers

    def draw(self, size: int, rng: Rng) -> Integers:
        cumulative = self.weights.cumsum()
        return cumulative.searchsorted(rng.integers(cumulative[-1], size=size), side="right")


class Sample(NamedTuple):
    """How many rows a trial draws under some name, and the weights that it draws them by."""

    size: int
    weights: list[int]


class CountCondition(NamedTuple):
    """From `least` to `most` of the rows `start:stop`, of `size` in all, are on these atoms."""

    sample: str
    size: int
    atoms: tuple[int, ...]
    start: int
    stop: int
    least: int
    most: int


class Event(NamedTuple):
    """Conditions on different rows. It is picked in proportion to its `chance`."""

    conditions: tuple[CountCondition, ...]
    chance: float


@dataclass(frozen=True)
class Tilted:
    """A case with a proposal. With no events its samples are drawn as usual, and reported."""

    case: Hashable
    events: tuple[Event, ...] = ()

    @property
    def max_ratio(self) -> float:
        return sum(event.chance for event in self.events) or 1.0


def untilted(case: Any) -> Any:
    return case.case if isinstance(case, Tilted) else case


def is_untilted(ratio: float) -> bool:
    """A proposal tilts nothing at another sample size, and the likelihood ratio is then 1."""
    return math.isclose(ratio, 1, rel_tol=1e-6)


@functools.lru_cache(64)
def binomial(rows: int, on: int, off: int) -> Floats:
    """The chance of each count of rows on atoms of weight `on`, where the rest weigh `off`."""
    if not (on and off):
        return np.asarray(np.arange(rows + 1) == (rows if on else 0), dtype=float)
    steps = np.log(np.arange(rows, 0, -1) / np.arange(1, rows + 1) * (on / off))
    mode = rows * on // (on + off)  # Summing outwards from here keeps the rounding small.
    logs = np.concatenate([-steps[:mode][::-1].cumsum()[::-1], [0], steps[mode:].cumsum()])
    chances = np.exp(np.maximum(logs, -700)) * (logs > -700)
    return np.asarray(chances / chances.sum())


def _chances(condition: CountCondition, weights: Integers, size: int) -> tuple[Mask, Floats] | None:
    """Its atoms, and the chance of each count that meets it. None if it cannot be met here."""
    if size != condition.size or max(condition.atoms) >= len(weights):
        return None
    chosen = np.zeros(len(weights), dtype=bool)
    chosen[list(condition.atoms)] = True
    on, rows = int(weights @ chosen), condition.stop - condition.start
    chances = binomial(rows, on, int(weights.sum()) - on)[condition.least : condition.most + 1]
    return (chosen, chances) if chances.sum() > _MIN_CHANCE else None


def _pick(chances: Floats, rng: Rng) -> int:
    cumulative = chances.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))


class Draws:
    """The samples of one run. Only the first that is drawn under each name is tilted."""

    def __init__(self, events: Sequence[Event], rng: Rng) -> None:
        self._events, self._rng = events, rng
        self._drawn: dict[str, tuple[int, Integers]] = {}
        if events:
            shares = np.array([event.chance for event in events])
            # The density of each part of the mixture, over the true density, at what was drawn.
            self._densities, self._picked = shares / shares.sum(), _pick(shares, rng)

    def draw(self, name: str, distribution: Finite, size: int) -> Integers:
        rows = distribution.draw(size, self._rng)
        if name in self._drawn:
            return rows
        self._drawn[name] = (size, weights := distribution.weights)
        conditions = [
            (position, condition, *found)
            for position, event in enumerate(self._events)
            for condition in event.conditions
            if condition.sample == name and (found := _chances(condition, weights, size))
        ]
        for position, condition, chosen, chances in conditions:
            if position == self._picked:
                window = rows[condition.start : condition.stop]
                count = condition.least + _pick(chances, self._rng)
                on = self._rng.permutation(len(window)) < count
                for places, atoms in ((on, chosen), (~on, ~chosen)):
                    if places.any():
                        window[places] = WeightedAtoms(weights * atoms).draw(
                            places.sum(), self._rng
                        )
        for position, condition, chosen, chances in conditions:
            count = int(chosen[rows[condition.start : condition.stop]].sum())
            is_met = condition.least <= count <= condition.most
            self._densities[position] *= is_met / chances.sum()
        return rows

    @property
    def is_tilted(self) -> bool:
        return bool(self._events)

    @property
    def atoms(self) -> int:
        return max((len(weights) for size, weights in self._drawn.values() if size), default=0)

    def samples(self) -> dict[str, Sample]:
        drawn = itertools.islice(self._drawn.items(), _MAX_SAMPLES)
        return {name: Sample(size, weights.tolist()) for name, (size, weights) in drawn if size}

    def close(self) -> float | None:
        """The likelihood ratio, or None if nothing was tilted. Later draws are not tilted."""
        events, self._events = self._events, ()
        return _SHADING / float(self._densities.sum()) if events else None


def events_as_data(events: Sequence[Event]) -> list[dict[str, Any]]:
    return [
        {
            "chance": event.chance,
            "conditions": [
                each._asdict() | {"atoms": list(each.atoms)} for each in event.conditions
            ],
        }
        for event in events
    ]


def _checked_condition(saved: dict[str, Any]) -> CountCondition:
    each = CountCondition(**saved)._replace(atoms=tuple(saved["atoms"]))
    numbers = (each.size, *each.atoms, each.start, each.stop, each.least, each.most)
    if not (
        isinstance(each.sample, str)
        and all(type(number) is int and number >= 0 for number in numbers)
        and each.atoms
        and each.start < each.stop <= each.size
        and each.least <= each.most <= each.stop - each.start
    ):
        raise ValueError("a condition of its proposal makes no sense")
    return each


def events_from_data(saved: list[dict[str, Any]]) -> tuple[Event, ...]:
    events = tuple(
        Event(tuple(map(_checked_condition, each["conditions"])), float(each["chance"]))
        for each in saved
    )
    if not events or not all(each.conditions and 0 < each.chance <= 1 for each in events):
        raise ValueError("its proposal must be events, each with a chance over 0 and at most 1")
    for event in events:
        for first, second in itertools.combinations(event.conditions, 2):
            overlap = min(first.stop, second.stop) - max(first.start, second.start)
            if first.sample == second.sample and overlap > 0:
                raise ValueError("two conditions of its proposal are about the same rows")
    return events


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" or {len(names) - _MAX_LISTED} more" * (len(names) > _MAX_LISTED)
    return " or ".join(names[:_MAX_LISTED]) + more


def _condition_in_words(each: CountCondition, atoms: str) -> str:
    rows, noun = each.stop - each.start, _SAMPLE_NAMES.get(each.sample, f"rows of {each.sample}")
    where = f"the {'' if rows == each.size else 'last ' if each.start else 'first '}{rows} {noun}"
    if each.start and each.stop < each.size:
        where = f"the {noun} {each.start + 1} to {each.stop}"
    if each.least == each.most:
        count = f"exactly {each.most}" if each.most else "none"
    else:
        count = f"at least {each.least}" if each.least else f"at most {each.most}"
    return f"{count} of {where} are on {atoms}"


def events_in_words(
    events: Sequence[Event], atoms_in_words: Callable[[str, tuple[int, ...]], str]
) -> list[str]:
    lines = [
        "  "
        + "or " * bool(position)
        + ", and ".join(
            _condition_in_words(each, atoms_in_words(each.sample, each.atoms))
            for each in event.conditions
        )
        + f" (a chance of {event.chance:.3g})"
        for position, event in enumerate(events[:_MAX_LISTED])
    ]
    if rest := events[_MAX_LISTED:]:
        chance = math.fsum(event.chance for event in rest)
        lines.append(
            f"  or any of {len(rest)} more such events (their chances sum to {chance:.3g})"
        )
    return ["Unlucky samples, which were made common:", *lines]
