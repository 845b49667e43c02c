"""Choosing where the work runs."""

import contextlib
from collections.abc import Iterator

from pqverify.engine.errors import require_count
from pqverify.engine.runs import Setup
from pqverify.workers.cluster import ClusterPool
from pqverify.workers.processes import ProcessPool
from pqverify.workers.shipping import shipping_local_code

MAX_JOBS = 256


def cores() -> int:
    """Those that this process may use: a container's quota counts."""
    from joblib import cpu_count

    return min(int(cpu_count()), MAX_JOBS)


@contextlib.contextmanager
def open_pool(
    setup: Setup, *, jobs: int, scheduler: str | None, timeout: float | None = None
) -> Iterator[ProcessPool | ClusterPool]:
    require_count("jobs", jobs, most=MAX_JOBS)
    pool: ProcessPool | ClusterPool
    with shipping_local_code(everything=scheduler is not None):
        if scheduler is None:
            pool = ProcessPool(setup, jobs=jobs, timeout=timeout)
        else:
            pool = ClusterPool(setup, address=scheduler, timeout=timeout)
        with contextlib.closing(pool):
            yield pool
