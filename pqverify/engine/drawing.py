"""Drawing values from strategies: afresh, near a given one, by scripts, or shrunk.

The backend is imported on use. Workers never draw, and Hypothesis would double their start-up.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pqverify.engine.choices import Script
from pqverify.engine.errors import InputError, blaming
from pqverify.engine.seeds import derive_seed

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_BATCH = 40
# After so many draws in a row that repeat earlier ones, the strategy is taken to have no more.
_MAX_REPEATS = 100
_MAX_SHRINK_TRIES = 24


class StopSearch(BaseException):
    """Ends a search at once. Hypothesis would replay and shrink an ordinary exception."""


@dataclass(frozen=True)
class Drawn(Generic[T]):
    """A value, with the choices from which its strategy gives it again. They decide equality."""

    value: T = field(compare=False)
    choices: tuple[Any, ...] = field(compare=False)
    key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", repr(self.choices))  # Unlike ==, this tells 1 from True.


def _fresh_scripts(seed: int) -> Iterator[Script]:
    """The simplest value, and then random ones."""
    yield Script(None)
    yield from map(Script, itertools.repeat(Random(seed)))


def _scripts_near(choices: Sequence[Any], seed: int) -> Iterator[Script]:
    rng = Random(seed)
    while True:
        moves = min(len(choices), rng.choice((1, 1, 1, 2, 2, 3, 1 + len(choices) // 3)))
        changed = frozenset(rng.sample(range(len(choices)), moves))
        yield Script(rng) if rng.random() < 0.1 else Script(rng, choices, changed)


def find_simplest(
    strategy: "SearchStrategy[T]",
    wanted: Callable[[Drawn[T]], bool],
    scripts: Iterable[Script],
    examples: int,
) -> Drawn[T] | None:
    """The simplest `wanted` value among up to `examples` distinct ones, after shrinking.

    `wanted` sees each value once, and may raise `StopSearch`.
    """
    from pqverify.engine.backend import run_hypothesis

    answers: dict[Drawn[T], bool] = {}
    found: list[Drawn[T]] = []
    repeats = 0

    def judge(value: T, choices: tuple[Any, ...]) -> bool:
        nonlocal repeats
        repeats = repeats + 1 if (drawn := Drawn(value, choices)) in answers else 0
        if drawn not in answers:
            answers[drawn] = wanted(drawn)
        if answers[drawn]:
            found.append(drawn)
        if not found and (len(answers) >= examples or repeats > min(_MAX_REPEATS, 2 * examples)):
            raise StopSearch
        return answers[drawn]

    endless = itertools.chain(scripts, (Script(None) for _ in itertools.count()))
    with contextlib.suppress(StopSearch):
        run_hypothesis(strategy, endless, judge, attempts=4 * examples)
    return found[-1] if found else None


def _collected(
    strategy: "SearchStrategy[T]", scripts: Iterable[Script], count: int
) -> list[Drawn[T]]:
    values: list[Drawn[T]] = []

    def keep(drawn: Drawn[T]) -> bool:
        values.append(drawn)
        return False

    with blaming("your strategy"):
        find_simplest(strategy, keep, scripts, count)
    return values


def draw_values(strategy: "SearchStrategy[T]", *, seed: int, count: int) -> list[Drawn[T]]:
    """Up to `count` distinct values, the simplest first."""
    return _collected(strategy, _fresh_scripts(seed), count)


def batches(strategy: "SearchStrategy[T]", seed: int) -> Iterator[list[Drawn[T]]]:
    """Batch after batch of values, without end. Only the first starts with the simplest."""
    last: set[Drawn[T]] = set()
    repeats = 1
    for batch in itertools.count():
        scripts = _fresh_scripts(derive_seed(seed, "batch", batch))
        if not (values := _collected(strategy, itertools.islice(scripts, batch > 0, None), _BATCH)):
            raise InputError("your strategy gave no value")
        # Hypothesis is slow to find out that a strategy has no more values, so it is asked seldom.
        repeats = min(4 * repeats, _BATCH) if set(values) == last else 1
        last = set(values)
        yield values * (repeats * _BATCH // len(values))


def draw_neighbours(
    strategy: "SearchStrategy[T]", drawn: Drawn[T], *, seed: int, count: int
) -> list[Drawn[T]]:
    """Up to `count` values that differ from `drawn` in a few choices."""
    near = _collected(strategy, _scripts_near(drawn.choices, seed), count)
    return [each for each in near if each != drawn]


def redrawn(strategy: "SearchStrategy[T]", choices: Sequence[Any]) -> Drawn[T] | None:
    return next(iter(_collected(strategy, [Script(None, choices)], 1)), None)


def shrink_drawn(
    strategy: "SearchStrategy[T]", original: Drawn[T], fails: Callable[[Drawn[T]], bool]
) -> None:
    """Have Hypothesis offer `fails` simpler values, each simpler than the last that failed."""
    tries = itertools.count()

    def wanted(drawn: Drawn[T]) -> bool:
        if next(tries) > _MAX_SHRINK_TRIES:
            raise StopSearch
        return drawn == original or fails(drawn)

    find_simplest(strategy, wanted, [Script(None, original.choices)], examples=1)
