"""Hard inputs for a halfspace learner, and probes at which it is likely to be wrong."""

from typing import NamedTuple

import numpy as np

from pqverify.halfspaces import learn_halfspace
from pqverify.halfspaces.claims import floating_point

EPSILON = 0.02


class Problem(floating_point.Problem):
    def float64(self, rows):
        return np.where(rows @ self.w >= self.theta, 1, -1)

    def float32(self, rows):
        with np.errstate(over="ignore"):  # The longest queries overflow under weights of 1e20.
            scores = rows.astype(np.float32) @ self.w.astype(np.float32)
        return np.where(scores >= np.float32(self.theta), 1, -1)

    def at_margins(self, margins):
        """Its rows, moved along one axis to these signed relative margins."""
        return self._replace(X=self.moved(self.X, margins))


def cut(X, rng):
    """A generic halfspace through the middle of the rows."""
    w = rng.standard_normal(X.shape[1]) / np.abs(X).mean(axis=0).clip(1e-200)
    return Problem(X, w, float(X[:8].mean(axis=0) @ w + 1e-3 * (X[:64] @ w).std()))


def gaussian(size, rng, dim=8):
    return cut(rng.standard_normal((size, dim)), rng)


def slab(size, rng, dim=8):
    return gaussian(size, rng, dim).at_margins(rng.choice([-1e-12, 1e-12], size))


def every_margin(size, rng, dim=8, least=1e-12):
    margins = rng.choice([-1, 1], size) * least ** rng.uniform(0.08, 1, size)
    return gaussian(size, rng, dim).at_margins(margins)


def nested_subspaces(size, rng):
    X = rng.standard_normal((size, 8)) * (np.arange(8) < rng.choice([1, 1, 2, 4, 8], (size, 1)))
    return cut(X @ rng.standard_normal((8, 8)), rng)


def just_off_a_subspace(size, rng):
    """The weights across the subspace are so large that the tiny offsets decide the label."""
    scales = np.r_[1, 1, [1e-11] * 4]
    X = rng.standard_normal((size, 6)) * scales
    X[rng.random(size) < 0.7, 2:] = 0
    return Problem(X, rng.standard_normal(6) / scales, 0.3)


def subspace_in_the_boundary(size, rng):
    X = rng.standard_normal((size, 6))
    X[rng.random(size) < 0.8, 3:] = 0
    return Problem(X, np.r_[0, 0, 0, rng.standard_normal(3)], 0.0)


def integer_ties(size, rng):
    w = rng.choice([-3.0, -2, -1, 1, 2, 3], 6)
    return Problem(rng.integers(-2, 3, (size, 6)).astype(float), w, 1.0)


def all_ties(size, rng):
    w, X = np.r_[1.0, rng.integers(-9, 10, 7)], rng.integers(-1000, 1000, (size, 8))
    X[:, 0] = 7 - X[:, 1:] @ w[1:]
    return Problem(X.astype(float), w, 7.0)


def majority(size, rng):
    return Problem(rng.integers(2, size=(size, 20)).astype(float), np.ones(20), 10.0)


def one_hot(size, rng):
    w = rng.standard_normal(12)
    return Problem(np.eye(12)[rng.geometric(0.3, size) % 12], w, float(w[1]))


def many_zero_rows(size, rng):
    X = rng.standard_normal((size, 5)) * (rng.random((size, 1)) < 0.5)
    return Problem(X, rng.standard_normal(5), 0.0)


def far_offset(size, rng):
    return cut(1e6 + rng.standard_normal((size, 6)) * 0.1, rng)


def wild_columns(size, rng):
    return cut(rng.standard_normal((size, 8)) * 10.0 ** rng.uniform(-20, 20, 8), rng)


def wild_rows(size, rng):
    problem = gaussian(size, rng)
    return problem._replace(X=problem.X * 10.0 ** rng.uniform(-30, 30, (size, 1)))


def ill_conditioned(size, rng):
    turn = np.linalg.qr(rng.standard_normal((8, 8)))[0]
    scales = np.geomspace(1, 1e-9, 8)
    return Problem(rng.standard_normal((size, 8)) * scales @ turn, turn[-1], 0.0)


def tight_clusters(size, rng):
    centres = rng.standard_normal((4, 10))
    return cut(centres[rng.integers(4, size=size)] + rng.normal(0, 1e-8, (size, 10)), rng)


def one_class(size, rng):
    return gaussian(size, rng)._replace(theta=1e9)


def constant(size, rng):
    return Problem(rng.standard_normal((size, 4)), np.zeros(4), float(rng.integers(-1, 2)))


FAMILIES = {
    "gaussian": gaussian,
    "one column": lambda size, rng: every_margin(size, rng, dim=1),
    "margin 1e-12": slab,
    "margin 1e-12, 50 columns": lambda size, rng: slab(size, rng, dim=50),
    "margins 0.1 to 1e-12": every_margin,
    "nested subspaces": nested_subspaces,
    "just off a subspace": just_off_a_subspace,
    "subspace in the boundary": subspace_in_the_boundary,
    "integer ties": integer_ties,
    "all ties": all_ties,
    "majority": majority,
    "one-hot": one_hot,
    "many zero rows": many_zero_rows,
    "far offset": far_offset,
    "wild columns": wild_columns,
    "wild rows": wild_rows,
    "ill-conditioned": ill_conditioned,
    "tight clusters": tight_clusters,
    "one class": one_class,
    "constant": constant,
}


def probes(problem, rng, count=150):
    """Rows just off the data, 1e30 away, at every margin, and one ulp from the boundary."""
    rows = problem.X[:count]
    noise = rng.standard_normal(rows.shape)
    near = rows + noise * 10.0 ** rng.uniform(-18, 0, (len(rows), 1))
    starts = np.vstack([rows, near, noise, noise * 1e30])
    if not problem.w.any():
        return starts
    margins = rng.choice([-1, 1], len(starts)) * 10.0 ** rng.uniform(-17, 0, len(starts))
    on, off = (problem._replace(X=starts).at_margins(each).X for each in (0, margins))
    ulps = np.spacing(np.abs(on).clip(1e-60)) * rng.integers(-1, 2, on.shape)
    return np.vstack([starts, off, on, on + ulps])


class Trial(NamedTuple):
    learned: tuple
    checked: int
    wrong: int
    rejection: float


def trial(family, seed, oracle="exact", size=2000, fresh=2000, **options):
    """Learn from `size` rows; judge on fresh draws and on probes, by exact labels."""
    rng = np.random.default_rng(seed)
    problem = family(size + fresh, rng)
    X, query = problem.X[:size], getattr(problem, oracle)
    learned = learn_halfspace(X, problem.exact(X), query, rng, epsilon=EPSILON, **options)
    rows = np.vstack([problem.X[size:], probes(problem, rng)])
    selected = learned.selector(rows)
    wrong = selected & (learned.hypothesis(rows) != problem.exact(rows))
    return Trial(learned, int(selected.sum()), int(wrong.sum()), 1 - selected[:fresh].mean())
