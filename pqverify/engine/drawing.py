"""The one place that runs Hypothesis: seeded, with no database and no state left behind.

Hypothesis is imported on use. Workers never draw, and it would double their start-up.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


class _Found(Exception):
    pass


class StopSearch(BaseException):
    """Ends a search at once. Hypothesis would replay and shrink an ordinary exception."""


@contextlib.contextmanager
def _no_files() -> Iterator[None]:
    """Hypothesis caches tables of characters in the working folder, unless told of another."""
    from hypothesis import configuration

    usual = configuration.storage_directory(intent_to_write=False).path
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(usual)


def find_simplest(
    strategy: "SearchStrategy[T]", wanted: Callable[[T], bool], *, seed: int, examples: int
) -> T | None:
    """The simplest value found that is `wanted`, which may call `target` or raise StopSearch."""
    import hypothesis
    from hypothesis import HealthCheck, Phase, Verbosity
    from hypothesis.errors import Flaky, Unsatisfiable

    from pqverify.engine.taming import with_few_climbs, without_mined_constants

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
    with _no_files(), without_mined_constants(), with_few_climbs(), endings:
        probe()
    return found[-1] if found else None


def draw_values(strategy: "SearchStrategy[T]", *, seed: int, count: int) -> list[T]:
    """Up to `count` values. `find_simplest` with the same seed meets them in the same order."""
    drawn: list[T] = []

    def keep(value: T) -> bool:
        drawn.append(value)
        return False

    find_simplest(strategy, keep, seed=seed, examples=count)
    return drawn
