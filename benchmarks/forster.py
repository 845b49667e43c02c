"""`forster` beside the Tyler estimators of statsmodels and pyriemann, on one thread.

Each peer is given exactly the steps that it needs, found beforehand and not timed, and checks
nothing. `forster` has to find its own stopping point and measure its result.
"""

import argparse
import statistics
import time
import tracemalloc
import warnings

import numpy as np
from pyriemann.geometry.covariance import covariance_mest
from statsmodels.robust.covariance import cov_tyler
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_target
from pqverify.halfspaces import forster, isotropy_error

SIZES = [(200, 5), (5_000, 20), (100_000, 50)]
TOLERANCES = [0.5, 1e-8]


def gaussian(size, dim, rng):
    return rng.standard_normal((size, dim)) @ rng.standard_normal((dim, dim))


def clustered(size, dim, rng):
    centres = rng.standard_normal((max(2, dim // 2), dim))
    return centres[rng.integers(len(centres), size=size)] + 0.05 * rng.standard_normal((size, dim))


def nearly_heavy(size, dim, rng):
    """A subspace holds 99% of the mass at which no transform would exist."""
    X, rank = rng.standard_normal((size, dim)), dim // 2
    X[: int(0.99 * size * rank / dim), rank:] = 0
    return rng.permutation(X) @ np.linalg.qr(rng.standard_normal((dim, dim)))[0]


def statsmodels_steps(X, steps, start=None):
    # Its own start, from medians, is slower than the sample covariance that pyriemann takes.
    start = X.T @ X / len(X) if start is None else start
    return cov_tyler(X, start_cov=start, maxiter=steps, eps=0).cov


def pyriemann_steps(X, steps, start=None):
    return covariance_mest(X.T, "tyl", init=start, tol=0, n_iter_max=steps, assume_centered=True)


def seconds(call, allowance=0.25):
    """The least CPU time of as many calls as fit the allowance."""
    times = []
    while sum(times) < allowance:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def steps_needed(X, tolerance, allowance):
    """The steps of Tyler's iteration, which both peers run, and whether they were enough.

    The moments after one step are the next estimate, so the error costs no further pass.
    """
    deadline, steps = time.process_time() + allowance, 1
    scatter = statsmodels_steps(X, 1)
    while time.process_time() < deadline:
        whitener = np.linalg.inv(np.linalg.cholesky(scatter))
        scatter = statsmodels_steps(X, 1, scatter)
        if np.abs(np.linalg.eigvalsh(whitener @ scatter @ whitener.T) - 1).max() <= tolerance:
            return steps, True
        steps += 1
    return steps, False


def race(X, tolerance, allowance):
    """A row of the table, and the speed-up over the faster peer."""
    found = forster(X, tolerance)
    assert found.inside.all()
    assert isotropy_error(X @ found.matrix) <= tolerance
    ours = seconds(lambda: forster(X, tolerance))
    steps, enough = steps_needed(X, tolerance, allowance)
    peers = [seconds(lambda p=peer: p(X, steps)) for peer in (statsmodels_steps, pyriemann_steps)]
    over, ratio = "" if enough else "over ", min(peers) / ours
    times = " | ".join(f"{over}{1e3 * each:,.2f}" for each in peers)
    return f"{1e3 * ours:,.2f} | {times} | {over}{steps} | {over}{ratio:.1f}", ratio


def copies_used(X):
    tracemalloc.start()
    forster(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def main(quick):
    rng, ratios = np.random.default_rng(0), {}
    print("| Input | Size | Tolerance | forster, ms | statsmodels, ms | pyriemann, ms ", end="")
    print("| Peers' steps | Speed-up |\n|---|---|---|---|---|---|---|---|")
    for family in (gaussian, clustered, nearly_heavy):
        for size, dim in SIZES[:2] if quick else SIZES:
            X = family(size, dim, rng)
            for tolerance in TOLERANCES:
                row, ratios[family, size, tolerance] = race(X, tolerance, 1 if quick else 12)
                name = family.__name__.replace("_", " ")
                print(f"| {name} | {size:,} x {dim} | {tolerance:g} | {row} |", flush=True)
    print('\n"Over" means that the peers were stopped short of the tolerance.\n')
    mean = statistics.geometric_mean(r for (_, _, tol), r in ratios.items() if tol == 1e-8)
    print_target("At least 4 times faster at 1e-8, geometric mean", f"{mean:.1f}", mean >= 4)
    least = min(r for (_, size, _), r in ratios.items() if size > SIZES[0][0])
    print_target("Never under 0.8 times on the larger sizes", f"{least:.2f}", least >= 0.8)
    X = gaussian(100_000 if quick else 1_000_000, 50, rng)
    plain = copies_used(X)
    X[: len(X) * 9 // 10, 25:] = 0
    heavy = copies_used(X)
    figure = f"{plain:.2f} copies, and {heavy:.2f} with a heavy subspace"
    print_target(f"At most 3 copies of X at {len(X):,} x 50", figure, max(plain, heavy) <= 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the largest size")
    warnings.filterwarnings("ignore", "Convergence not reached")
    with threadpool_limits(1):
        main(parser.parse_args().quick)
