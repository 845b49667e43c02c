"""Two habits of Hypothesis that have no setting, turned off while we search."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.optimiser import Optimiser
from hypothesis.internal.constants_ast import Constants

_MOST_CLIMBS = 100


@contextlib.contextmanager
def without_mined_constants() -> Iterator[None]:
    """It mixes in the literals of every imported local module.

    A seed would then mean something else in each process.
    """
    providers.CONSTANTS_CACHE.cache.clear()
    try:
        with mock.patch.object(providers, "_get_local_constants", Constants):
            yield
    finally:
        providers.CONSTANTS_CACHE.cache.clear()


def with_few_climbs() -> contextlib.AbstractContextManager[object]:
    """It climbs for as long as it makes calls, even if all repeat cases that it has seen.

    Those count against no budget, so near a plateau it would never stop.
    """
    climb, climbs = Optimiser.run, iter(range(_MOST_CLIMBS))
    return mock.patch.object(
        Optimiser, "run", lambda self: None if next(climbs, None) is None else climb(self)
    )
