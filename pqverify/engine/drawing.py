"""The one place that runs Hypothesis: seeded, with no database and no state left behind."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import Flaky, Unsatisfiable
from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.optimiser import Optimiser
from hypothesis.internal.constants_ast import Constants

T = TypeVar("T")

_MOST_CLIMBS = 100


class _Found(Exception):
    pass


class StopSearch(BaseException):
    """Ends a search at once. Hypothesis would replay and shrink an ordinary exception."""


@contextlib.contextmanager
def _without_mined_constants() -> Iterator[None]:
    """Hypothesis mixes in the literals of every imported local module, and has no switch for it.

    A seed would then mean something else in each process.
    """
    providers.CONSTANTS_CACHE.cache.clear()
    try:
        with mock.patch.object(providers, "_get_local_constants", Constants):
            yield
    finally:
        providers.CONSTANTS_CACHE.cache.clear()


def _with_few_climbs() -> contextlib.AbstractContextManager[object]:
    """Hypothesis climbs for as long as it makes calls, even if all repeat cases that it has seen.

    Those count against no budget, so near a plateau it would never stop.
    """
    climb, climbs = Optimiser.run, iter(range(_MOST_CLIMBS))
    return mock.patch.object(
        Optimiser, "run", lambda self: None if next(climbs, None) is None else climb(self)
    )


def find_simplest(
    strategy: st.SearchStrategy[T], wanted: Callable[[T], bool], *, seed: int, examples: int
) -> T | None:
    """The simplest value found that is `wanted`, which may call `target` or raise StopSearch."""
    found: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.target, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def probe(value: T) -> None:
        if wanted(value):
            found.append(value)
            raise _Found

    endings = contextlib.suppress(_Found, StopSearch, Unsatisfiable, Flaky)
    with _without_mined_constants(), _with_few_climbs(), endings:
        probe()
    return found[-1] if found else None


def draw_values(strategy: st.SearchStrategy[T], *, seed: int, count: int) -> list[T]:
    """Up to `count` values. `find_simplest` with the same seed meets them in the same order."""
    drawn: list[T] = []

    def keep(value: T) -> bool:
        drawn.append(value)
        return False

    find_simplest(strategy, keep, seed=seed, examples=count)
    return drawn
