"""Choosing where the work runs."""

import contextlib
from collections.abc import Iterator

from pqverify.commands.loading import ship_unimportable_modules
from pqverify.engine.errors import require_count
from pqverify.engine.pools import Pool, Setup
from pqverify.engine.processes import ProcessPool

MOST_JOBS = 256


@contextlib.contextmanager
def open_pool(
    setup: Setup, *, jobs: int, scheduler: str | None, timeout: float | None = None
) -> Iterator[Pool]:
    require_count("jobs", jobs, most=MOST_JOBS)
    ship_unimportable_modules()
    with contextlib.closing(ProcessPool(setup, jobs=jobs, timeout=timeout)) as pool:
        yield pool
