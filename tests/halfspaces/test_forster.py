from fractions import Fraction

import numpy as np
import pytest
import sympy
from threadpoolctl import threadpool_info, threadpool_limits

from pqverify.engine.errors import InputError, LimitError
from pqverify.engine.exactness import made_exact
from pqverify.halfspaces import forster, whitening
from pqverify.halfspaces.moments import empty_units, measure, update


def rotation(dim, rng):
    return np.linalg.qr(rng.standard_normal((dim, dim)))[0]


def flattened(rng, *shares, size=600, dim=6):
    """Each (share, rank) puts that share of the rows in the first `rank` coordinates."""
    X = rng.standard_normal((size, dim))
    for share, rank in shares:
        X[: round(share * size), rank:] = 0
    return X


def conditioned(rng, condition, size=400, dim=6):
    scales = np.geomspace(1, 1 / condition, dim)
    return rng.standard_normal((size, dim)) * scales @ rotation(dim, rng)


def wild(X, rng):
    rows, columns = rng.uniform(-140, 140, (len(X), 1)), rng.uniform(-140, 140, X.shape[1])
    return X * 10.0**rows * 10.0**columns


FAMILIES = {
    "gaussian": lambda rng: rng.standard_normal((300, 7)),
    "one column": lambda rng: rng.standard_normal((30, 1)),
    "one row": lambda rng: rng.standard_normal((1, 4)),
    "heavy": lambda rng: flattened(rng, (0.8, 2)) @ rotation(6, rng),
    "heavy by one row": lambda rng: flattened(rng, (301 / 600, 3)) @ rotation(6, rng),
    "critical": lambda rng: flattened(rng, (0.5, 3)) @ rotation(6, rng),
    "nested": lambda rng: flattened(rng, (0.9, 4), (0.7, 2), (0.45, 1)) @ rotation(6, rng),
    "low rank": lambda rng: rng.standard_normal((200, 3)) @ rng.standard_normal((3, 9)),
    "duplicates": lambda rng: rng.standard_normal((9, 5))[rng.geometric(0.4, 400) % 9],
    "fewer rows than columns": lambda rng: rng.standard_normal((5, 12)),
    "boolean": lambda rng: np.c_[rng.random((400, 10)) < 0.08, np.ones(400)],
    "one-hot": lambda rng: np.eye(8)[rng.geometric(0.3, 300) % 8],
    "two one-hot groups": lambda rng: np.hstack(
        [np.eye(k)[rng.integers(k, size=300)] for k in (3, 5)]
    ),
    "wild scales": lambda rng: wild(rng.standard_normal((300, 6)), rng),
    "wild scales, heavy": lambda rng: wild(flattened(rng, (0.8, 2)) @ rotation(6, rng), rng),
    "wild scales, sparse": lambda rng: wild(flattened(rng, (0.3, 3))[:, ::-1], rng),
    "clusters": lambda rng: (
        rotation(6, rng)[rng.integers(3, size=400)] + rng.normal(0, 1e-4, (400, 6))
    ),
    "condition 1e6": lambda rng: conditioned(rng, 1e6),
}


def spectral_error(images):
    units = images / np.linalg.norm(images, axis=1, keepdims=True)
    values = np.linalg.svd(units, compute_uv=False)
    return np.abs(values**2 * units.shape[1] / len(units) - 1).max()


@pytest.mark.parametrize("tolerance", [0.5, 1e-2, 1e-8])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_certificate_holds(family, tolerance):
    for seed in range(4):
        X = FAMILIES[family](np.random.default_rng(seed))
        found = forster(X, tolerance)
        images = found.transform(X[found.inside])
        assert images.shape[1] == found.dim <= len(images)
        assert spectral_error(images) <= tolerance
        assert found.error == pytest.approx(spectral_error(images), abs=tolerance / 4)
        assert found.inside.sum() * X.shape[1] >= len(X) * found.dim


LARGE = {
    "gaussian": lambda rng: rng.standard_normal((9000, 6)),
    "heavy tails": lambda rng: rng.standard_t(1, (9000, 6)),
    "many columns": lambda rng: rng.standard_t(3, (1500, 40)),
    "few distinct rows": lambda rng: rng.standard_normal((15, 6))[rng.integers(15, size=9000)],
    "nearly heavy": lambda rng: flattened(rng, (0.49, 3), size=9000) @ rotation(6, rng),
    "condition 1e4": lambda rng: conditioned(rng, 1e4, size=9000),
    "beyond float32": lambda rng: rng.standard_normal((9000, 6)) * 1e60,
    "a row under float32": lambda rng: np.r_[rng.standard_normal((9000, 6)), [[1e-60] * 6]],
    "columns in any units": lambda rng: rng.random((9000, 6)) * np.geomspace(1e-20, 1e20, 6),
}


@pytest.mark.parametrize("tolerance", [0.5, 1e-4, 1e-8, 1e-10])
@pytest.mark.parametrize("family", LARGE)
def test_steps_in_float32_still_meet_the_tolerance(family, tolerance):
    X = LARGE[family](np.random.default_rng(0))
    found = forster(X, tolerance)
    assert found.inside.all()
    assert spectral_error(X @ found.matrix) <= tolerance
    assert found.error == pytest.approx(spectral_error(found.transform(X)), abs=tolerance / 10)


@pytest.mark.parametrize("seed", range(2))
def test_updates_stop_once_their_rounding_is_too_large_to_certify(seed, monkeypatch):
    """Here every update claims more rounding than its length led the descent to expect."""
    updates = []

    def uncertain(*arguments):
        updates.append(position := update(*arguments))
        position.single_rounding += 1e-8
        return position

    monkeypatch.setattr(whitening, "update", uncertain)
    X = LARGE["gaussian"](np.random.default_rng(seed))
    assert spectral_error(X @ forster(X, 1e-8).matrix) <= 1e-8
    assert 0 < len(updates) <= 6


@pytest.mark.parametrize("step", [1e-3, 1e-6])
@pytest.mark.parametrize("family", ["gaussian", "heavy tails", "few distinct rows", "many columns"])
def test_an_update_is_within_its_bound_and_the_bound_shrinks_with_the_step(family, step):
    rng = np.random.default_rng(0)
    X = LARGE[family](rng)
    dim, units = X.shape[1], empty_units(X)
    factor = np.eye(dim) + step * rng.uniform(-3, 3, (dim, dim)) / dim
    base = measure(X, np.eye(dim), units=units)
    whole, in_parts = update(base, units, factor), update(base, units, factor, aim=step / 10**5)
    images = X @ factor / np.linalg.norm(X @ factor, axis=1, keepdims=True)
    for updated in (whole, in_parts):
        miss = np.linalg.norm(updated.moments - dim * images.T @ images / len(X), 2)
        assert miss <= updated.single_rounding <= step / 100
    assert in_parts.single_rounding < whole.single_rounding / 3


def test_blas_gets_its_threads_back():
    with threadpool_limits(2):
        before = threadpool_info()
        forster(LARGE["gaussian"](np.random.default_rng(0)))
        assert threadpool_info() == before


@pytest.mark.parametrize("seed", range(40))
def test_inside_is_exactly_the_rows_of_a_subspace(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(2, 6)
    X = rng.integers(-3, 4, (rng.integers(1, 25), dim))
    X[np.arange(dim) > rng.integers(dim, size=(len(X), 1))] = 0
    X[~X.any(axis=1), 0] = 1
    X = X @ (
        np.tri(dim, k=-1, dtype=int).T * rng.integers(-3, 4, (dim, dim)) + np.eye(dim, dtype=int)
    )
    found = forster(X, 0.01)
    normals = sympy.Matrix(X[found.inside]).nullspace()
    assert len(normals) == dim - found.dim
    assert found.inside.tolist() == [not any(n.dot(row.tolist()) for n in normals) for row in X]
    np.testing.assert_allclose(
        X[found.inside] @ found.basis @ found.basis.T, X[found.inside], atol=1e-9
    )


@pytest.mark.parametrize(("condition", "tolerance"), [(1e9, 1e-5), (1e12, 0.5), (1e12, 1e-2)])
def test_the_matrix_is_right_in_exact_arithmetic(condition, tolerance):
    X = conditioned(np.random.default_rng(1), condition, size=100)
    found = forster(X, tolerance)
    assert found.dim == 6
    assert spectral_error((made_exact(X) @ made_exact(found.matrix)).astype(float)) <= tolerance


@pytest.mark.parametrize(("size", "dim"), [(9, 8), (16, 8), (200, 16)])
def test_steps_do_not_overshoot_at_condition_1e12(size, dim):
    for seed in range(40):
        X = conditioned(np.random.default_rng(seed), 1e12, size, dim)
        found = forster(X)
        assert spectral_error(found.transform(X[found.inside])) <= 0.5


def test_fewer_rows_than_columns_are_all_kept():
    found = forster(np.random.default_rng(0).standard_normal((10, 30)))
    assert (found.dim, found.inside.sum()) == (10, 10)


def test_rows_just_off_a_subspace_are_not_in_it():
    rng = np.random.default_rng(0)
    X = flattened(rng, (0.9, 2))
    X[450:540, 2:] = 1e-12 * rng.choice([-1, 1], (90, 4))
    assert forster(X @ rotation(6, rng)).inside.tolist() == [True] * 450 + [False] * 150


def test_a_heavy_subspace_is_found_across_blocks():
    rng = np.random.default_rng(0)
    found = forster(flattened(rng, (0.9, 8), size=20_000, dim=20) @ rotation(20, rng))
    assert found.dim == 8
    assert found.inside.tolist() == [True] * 18_000 + [False] * 2_000


@pytest.mark.parametrize(("condition", "tolerance"), [(1e12, 1e-10), (1, 1e-17)])
def test_an_unreachable_tolerance_is_refused(condition, tolerance):
    with pytest.raises(LimitError, match="cannot reach the tolerance"):
        forster(conditioned(np.random.default_rng(0), condition), tolerance)


@pytest.mark.parametrize(
    ("X", "tolerance", "message"),
    [
        ([[1, 2], [0, 0]], 0.5, "row 1 of X is zero"),
        ([[1, 2, 1], [3, 4, 1], [np.nan, 1, 1]], 0.5, "row 2 of X holds NaN"),
        ([[np.inf, 2]], 0.5, "row 0 of X holds NaN or infinity"),
        ([1, 2], 0.5, "shape"),
        (np.empty((0, 3)), 0.5, "needs at least 1"),
        ([[1j, 1]], 0.5, "array of numbers"),
        ([[1, 2], [3]], 0.5, "regular array"),
        ([[1, 2]], 0, "tolerance"),
        ([[1, 2]], np.nan, "tolerance"),
    ],
)
def test_bad_input_is_named(X, tolerance, message):
    with pytest.raises(InputError, match=message):
        forster(X, tolerance)


def test_the_input_is_left_alone_and_new_rows_are_checked():
    X = conditioned(np.random.default_rng(0), 1e8)
    X.flags.writeable = False
    found = forster(X, Fraction(1, 2))
    assert found.transform(np.empty((0, 6))).shape == (0, 6)
    assert not found.transform(np.zeros((1, 6))).any()
    with pytest.raises(InputError, match="must have 6"):
        found.transform(X[:, :5])


def test_the_basis_is_accurate_however_much_the_map_stretches():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((4, 7)) * np.geomspace(1, 1e-12, 7) @ rotation(7, rng)
        found = forster(X)
        inside = X[found.inside]
        assert np.abs(inside - inside @ found.basis @ found.basis.T).max() < 1e-14
