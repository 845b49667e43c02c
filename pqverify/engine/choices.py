"""The choices behind a drawn value, and scripts that say how to make them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

# A number repeats an earlier one this often, since many faults need two things to be equal.
_COPY_CHANCE = 0.05
# A wider range is as good as none, and steps go by the size of the number itself.
_MAX_WIDTH = 1e18


@dataclass
class Script:
    """How to draw one value: by repeating `choices`, but for those at the `changed` positions.

    Where the choices run out or do not fit, it draws afresh, or the simplest if `rng` is None.
    """

    rng: Random | None
    choices: Sequence[Any] = ()
    changed: frozenset[int] = frozenset()
    made: list[Any] = field(default_factory=list)

    # For each value, one of these is the chance that a fresh number is an end of its range.
    end_chances = (0.03, 0.03, 0.1, 0.4)

    def enter(self, label: int) -> None:
        """A part of the value begins."""

    def leave(self, discard: bool) -> None:
        """It ends, and is discarded if a filter refused it."""

    def _planned(self, simplest: Any, bounds: tuple[Any, Any]) -> Any:
        return self.choices[len(self.made)] if len(self.made) < len(self.choices) else None

    def _record(self, value: Any, bounds: tuple[Any, Any]) -> None:
        self.made.append(value)

    def choose(
        self,
        simplest: T,
        fits: Callable[[T], bool],
        fresh: Callable[[Random], T],
        moved: Callable[[Random, T], T] | None = None,
        bounds: tuple[Any, Any] = (None, None),
    ) -> T:
        value, rng = self._planned(simplest, bounds), self.rng
        if type(value) is not type(simplest) or not fits(value):
            value = fresh(rng) if rng else simplest
            if rng and self.made and moved and rng.random() < _COPY_CHANCE:
                value = copy if type(copy := rng.choice(self.made)) is type(value) else value
                value = value if fits(value) else fresh(rng)
        elif rng and len(self.made) in self.changed:
            value = moved(rng, value) if moved and rng.random() < 0.8 else fresh(rng)
        self._record(chosen := value if fits(value) else simplest, bounds)
        return chosen


@dataclass(slots=True)
class Choice:
    """`value` is None if it is to be drawn afresh. `kind` is shared by those that play one role."""

    value: Any
    low: Any
    high: Any
    kind: Any

    @property
    def is_number(self) -> bool:
        return self.low is not None and self.value is not None and abs(self.value) < 1e300

    @property
    def is_bounded(self) -> bool:
        return bool(self.high - self.low < _MAX_WIDTH)

    @property
    def width(self) -> float:
        return float(self.high - self.low if self.is_bounded else 2 * abs(self.value) + 2)

    @property
    def landmarks(self) -> list[Any]:
        """The ends of its range, and 0 if that is inside."""
        ends = [end for end in (self.low, self.high) if self.is_bounded or abs(end) < _MAX_WIDTH]
        return ends + [type(self.value)(0)] * (self.low < 0 < self.high) or [self.value]

    def move(self, step: float, rng: Random) -> None:
        """An integer is rounded at random, so that small steps count too."""
        if math.isfinite(step):
            step = math.floor(step + rng.random()) if isinstance(self.value, int) else step
            self.value = max(self.low, min(self.high, self.value + step))

    def matching(self, other: "Choice") -> Any:
        """The value that lies in this range as the other's does in its own."""
        if (self.low, self.high) == (other.low, other.high) or other.low == other.high:
            return other.value
        if not (self.is_bounded and other.is_bounded):
            return other.value
        share = Fraction(other.value - other.low) / Fraction(other.high - other.low)
        offset = share * (self.high - self.low)
        return self.low + (round(offset) if isinstance(self.low, int) else offset)


@dataclass(slots=True)
class Span:
    """A part of a value: its own choices, and its parts."""

    label: int = 0
    choices: list[Choice] = field(default_factory=list)
    spans: list["Span"] = field(default_factory=list)

    @property
    def is_list(self) -> bool:
        """A list's last part holds only the choice to stop."""
        last = self.spans[-1]
        return not last.spans and last.label == self.spans[0].label and bool(self.spans[0].spans)

    def copy(self) -> "Span":
        choices = [Choice(c.value, c.low, c.high, c.kind) for c in self.choices]
        return Span(self.label, choices, [span.copy() for span in self.spans])

    def all_spans(self) -> list["Span"]:
        found = [self]
        for span in found:
            found += span.spans
        return found

    def all_choices(self) -> Iterator[Choice]:
        return (choice for span in self.all_spans() for choice in span.choices)


@dataclass
class TreeScript(Script):
    """It follows `template` part by part, and keeps the choices that it made in `tree`.

    If the range of a number has changed, as a numerator's does with its denominator, the number
    keeps its place within the range.
    """

    template: Span | None = None
    tree: Span = field(default_factory=Span)

    end_chances = (0.03, 0.1, 0.3, 0.7)

    def __post_init__(self) -> None:
        # For each open part: the part, and what is left of its template's choices and parts.
        self._open: list[tuple[Span, Span | None, Iterator[Choice], Iterator[Span]]] = []
        self._begin(self.tree, self.template)

    def _begin(self, span: Span, template: Span | None) -> None:
        left = (template.choices, template.spans) if template else ((), ())
        self._open.append((span, template, iter(left[0]), iter(left[1])))

    def enter(self, label: int) -> None:
        parent, _, _, templates = self._open[-1]
        parent.spans.append(span := Span(label))
        self._begin(span, next(templates, None))

    def leave(self, discard: bool) -> None:
        if len(self._open) > 1:
            self._open.pop()
            if discard:
                self._open[-1][0].spans.pop()

    def _planned(self, simplest: Any, bounds: tuple[Any, Any]) -> Any:
        _, template, choices, _ = self._open[-1]
        if (choice := next(choices, None)) is None:
            # An element that was moved in its list may lack the choice to go on.
            return bool(template.spans) if template and isinstance(simplest, bool) else None
        if bounds[0] is None or bounds == (choice.low, choice.high) or not choice.is_number:
            return choice.value
        return Choice(choice.value, *bounds, choice.kind).matching(choice)

    def _record(self, value: Any, bounds: tuple[Any, Any]) -> None:
        self.made.append(value)
        self._open[-1][0].choices.append(Choice(value, *bounds, len(self._open)))
