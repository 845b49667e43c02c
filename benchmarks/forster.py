"""`forster` beside the Tyler estimators of statsmodels and pyriemann, on one thread.

Each peer is given exactly the steps that it needs, at least one, found beforehand and not timed.
Its result is then checked once. `forster` has to find its own stopping point, and checks its own.
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from pyriemann.geometry.covariance import covariance_mest
from statsmodels.robust.covariance import cov_tyler
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table, print_target
from pqverify.halfspaces import forster, isotropy_error

TUNING_SIZES = [(300, 12), (5_000, 20), (6_000, 32), (5_000, 100), (30_000, 40)]
ASIDE_SIZES = [(500, 10), (5_000, 50), (5_000, 100), (9_000, 20), (16_000, 8), (60_000, 48)]
TOLERANCES = [0.5, 1e-8]
PEER_SECONDS = 1.5
QUICK_COLUMNS = 2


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


def laplace(size, dim, rng):
    """Each column is a running sum of the ones before, so that they are correlated."""
    return rng.laplace(size=(size, dim)).cumsum(axis=1)


def lognormal(size, dim, rng):
    return rng.lognormal(size=(size, dim))


def mixture(size, dim, rng):
    """Two Gaussians of different shapes, with a fifth of the rows in one."""
    parts = gaussian(size // 5, dim, rng), gaussian(size - size // 5, dim, rng)
    return rng.permutation(np.vstack(parts))


def counts(size, dim, rng):
    """Small whole numbers, and a column of ones, as the halfspace learner would add."""
    return np.c_[rng.poisson(rng.uniform(0.5, 5, dim - 1), (size, dim - 1)), np.ones(size)]


def factors(size, dim, rng):
    """Three strong common factors, and logistic noise."""
    common = rng.standard_normal((size, 3)) @ rng.normal(0, 5, (3, dim))
    return common + rng.logistic(size=(size, dim))


def proportions(size, dim, rng):
    return rng.dirichlet(rng.uniform(0.5, 4, dim), size)


def bits(size, dim, rng):
    return np.c_[rng.random((size, dim - 1)) < rng.uniform(0.2, 0.8, dim - 1), np.ones(size)]


def outliers(size, dim, rng):
    """One row in a hundred is 30 times as long."""
    return gaussian(size, dim, rng) * np.where(rng.random((size, 1)) < 0.01, 30, 1)


def cube(size, dim, rng):
    return rng.uniform(-1, 1, (size, dim))


def ratings(size, dim, rng):
    return rng.integers(1, 6, (size, dim)).astype(float)


def returns(size, dim, rng):
    """Student's t with 5 degrees of freedom, each column mixed with the one before."""
    noise = rng.standard_t(5, (size, dim + 1))
    return noise[:, 1:] + 0.6 * noise[:, :-1]


def rectified(size, dim, rng):
    """The outputs of a layer of a random network, and a column of ones."""
    return np.c_[np.maximum(gaussian(size, dim - 1, rng), 0), np.ones(size)]


def waves(size, dim, rng):
    """Random Fourier features, which are well spread from the start."""
    return np.cos(gaussian(size, dim, rng) + rng.uniform(0, 2 * np.pi, dim))


def signs(size, dim, rng):
    """Random corners of the cube, which all have one length."""
    return rng.choice([-1.0, 1.0], (size, dim))


def survey(size, dim, rng):
    """Answers from 1 to 7, which share one trait."""
    return np.rint(4 + rng.standard_normal((size, 1)) + rng.normal(0, 1.2, (size, dim))).clip(1, 7)


def spectra(size, dim, rng):
    """One peak at a random place, and noise."""
    peaks = np.exp(-(((np.linspace(0, 1, dim) - rng.random((size, 1))) / 0.1) ** 2))
    return peaks + rng.normal(0, 0.2, (size, dim))


def durations(size, dim, rng):
    """Gamma waiting times, with columns in very different units."""
    return rng.gamma(rng.uniform(1, 6, dim), 10 ** rng.uniform(-2, 3, dim), (size, dim))


TUNING = [gaussian, clustered, nearly_heavy, laplace, lognormal, mixture, counts]
TUNING += [factors, proportions, bits, outliers, cube, ratings, returns, rectified, waves]
ASIDE = [signs, survey, spectra, durations]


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


def steps_needed(X, tolerance):
    """The steps of Tyler's iteration, which both peers run, and whether they were enough.

    The moments after one step are the next estimate, so the error costs no further pass.
    """
    deadline, steps = time.process_time() + PEER_SECONDS, 1
    scatter = statsmodels_steps(X, 1)
    while time.process_time() < deadline:
        whitener = np.linalg.inv(np.linalg.cholesky(scatter))
        scatter = statsmodels_steps(X, 1, scatter)
        if np.abs(np.linalg.eigvalsh(whitener @ scatter @ whitener.T) - 1).max() <= tolerance:
            return steps, True
        steps += 1
    return steps, False


def error_under(scatter, X):
    """The check that a peer's user needs: one pass, written as leanly as a peer's own step."""
    units = X @ np.linalg.inv(np.linalg.cholesky(scatter)).T
    units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    return np.abs(np.linalg.eigvalsh(units.T @ units * (X.shape[1] / len(X))) - 1).max()


def race(X, tolerance):
    """The speed-up over the faster peer, and whether the peers reached the tolerance."""
    found = forster(X, tolerance)
    assert found.inside.all()
    assert isotropy_error(X @ found.matrix) <= tolerance
    steps, enough = steps_needed(X, tolerance)
    calls = [
        lambda: forster(X, tolerance),
        lambda: error_under(statsmodels_steps(X, steps), X),
        lambda: error_under(pyriemann_steps(X, steps), X),
    ]
    # They take turns, so that a busy spell on the machine does not fall on just one of them.
    turns = [[seconds(call, 0.02) for call in calls] for _ in range(4 if enough else 1)]
    ours, *peers = np.min(turns, axis=0)
    return min(peers) / ours, enough


def table(title, families, sizes, rng):
    rows, ratios = [], {}
    for family in families:
        rows.append([family.__name__.replace("_", " ").capitalize()])
        for size, dim in sizes:
            X, cells = family(size, dim, rng), []
            for tolerance in TOLERANCES:
                ratio, enough = race(X, tolerance)
                ratios[family, size, dim, tolerance] = ratio
                cells.append(f"{'' if enough else 'over '}{ratio:.1f}")
            rows[-1].append(" / ".join(cells))
    print_table([title, *(f"{size:,} x {dim}" for size, dim in sizes)], rows)
    large = [r for (_, size, _, tolerance), r in ratios.items() if size >= 5000 and tolerance < 0.5]
    figure = f"at least {min(large):.2f}, and 2 in {sum(r >= 2 for r in large)} of {len(large)}"
    print_target("Twice as fast at 1e-8, from 5,000 rows on", figure, min(large) >= 2)
    least = min(ratios.values())
    print_target("Nowhere slower", f"at least {least:.2f}", least >= 1)
    print()


def copies_used(X):
    tracemalloc.start()
    forster(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.nbytes


def main(quick):
    rng, kept = np.random.default_rng(0), QUICK_COLUMNS if quick else None
    print("A cell is the speed-up over the faster peer, at tolerance 0.5 / 1e-8.")
    print(f'"Over" means that the peers were stopped after {PEER_SECONDS} s, short of it.\n')
    table("Set aside", ASIDE, ASIDE_SIZES[:kept], rng)
    table("Used in tuning", TUNING, TUNING_SIZES[:kept], rng)
    X = gaussian(100_000 if quick else 1_000_000, 50, rng)
    plain = copies_used(X)
    X[: len(X) * 9 // 10, 25:] = 0
    heavy = copies_used(X)
    figure = f"{plain:.2f} copies, and {heavy:.2f} with a heavy subspace"
    print_target(f"At most 3 copies of X at {len(X):,} x 50", figure, max(plain, heavy) <= 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the smallest sizes")
    warnings.filterwarnings("ignore", "Convergence not reached")
    with threadpool_limits(1):
        main(parser.parse_args().quick)
