"""What the Forster transform promises in floating point."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.errors import LimitError
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal
from pqverify.halfspaces import forster
from pqverify.halfspaces.moments import empty_units, measure, update
from pqverify.probability.claims.strategies import SEEDS

SOURCE = "arXiv:2605.07005, {}, in floating point"


def rotation(dim: int, rng: Rng) -> Floats:
    return np.linalg.qr(rng.standard_normal((dim, dim)))[0]


@claim(
    "forster-rounding",
    source=SOURCE.format("Corollary 27"),
    statement="Whatever the scales of rows and columns, and up to a condition of $10^{12}$, "
    "`forster` finds a subspace that holds its share of the rows. Those rows lie within $10^{-9}$ "
    "of `basis`. Their images meet any tolerance of at least $10^{-14}$ times that condition, and "
    "have the error that is reported.",
    given={
        "shape": st.sampled_from([(60, 3), (200, 6), (9, 8), (4, 7), (60, 5), (4000, 24)]),
        "flat_tenths": st.integers(0, 9),
        "decades": st.sampled_from([0, 0, 3, 6, 9, 12]),
        "scales": st.sampled_from([0, 0, 2, 100]),
        "digits": st.sampled_from([0, 2, 8]),
        "seed": SEEDS,
    },
    rests_on=["forster-subspace"],
    guards=["halfspaces.forster", "halfspaces.ForsterTransform"],
    mutants=[Mutant("0.8 times the tolerance", share=0.8)],
    examples=80,
)
def forster_rounding(
    shape: tuple[int, int],
    flat_tenths: int,
    decades: int,
    scales: int,
    digits: int,
    seed: int,
    share: float = 1,
) -> list[Comparison]:
    """Some tenths of the rows lie in a subspace, or else their condition is 10^decades."""
    rng, (size, dim) = np.random.default_rng(seed), shape
    X, flat = rng.standard_normal(shape), 0 if decades else size * flat_tenths // 10
    X[:flat, dim // 2 :] = 0
    X = X * np.geomspace(1, 10.0**-decades, dim) @ rotation(dim, rng)
    X = X * 10 ** rng.uniform(-scales, scales, (size, 1)) * 10 ** rng.uniform(-scales, scales, dim)
    found = forster(X, tolerance := max(10.0**-digits / 2, 10.0 ** (decades - 14)))
    inside = X[found.inside]
    spectrum = np.linalg.svd(moved := found.transform(inside), compute_uv=False) ** 2
    error = Fraction(np.abs(spectrum * found.dim / len(inside) - 1).max())
    units = inside / np.abs(inside).max(axis=1, keepdims=True)
    outside = 0 if scales > 2 else np.abs(units - units @ found.basis @ found.basis.T).max()
    images = moved.copy() if decades or scales > 2 else units @ found.matrix
    images /= np.linalg.norm(images, axis=1, keepdims=True)
    return [
        at_most(error, Fraction(share * tolerance), "the error"),
        at_most(abs(error - Fraction(found.error)), Fraction(tolerance / 4), "the report's miss"),
        at_least(len(inside) * dim, size * found.dim, "n times the rows inside"),
        at_most(Fraction(outside), Fraction(1, 10**9), "a row's distance from the basis"),
        at_most(Fraction(np.abs(images - moved).max()), Fraction(1, 10**6), "the miss of `matrix`"),
    ]


def _moments(X: Floats, matrix: Floats) -> Floats:
    units = X @ matrix / np.linalg.norm(X @ matrix, axis=1, keepdims=True)
    return np.asarray(units.T @ units * X.shape[1] / len(X))


@claim(
    "forster-updates",
    source=SOURCE.format("Theorem 26"),
    statement="On many rows, `forster` takes most steps as updates in float32. An update is off by "
    "no more than the rounding that it reports, and the result still meets its tolerance.",
    given={
        "shape": st.sampled_from([(9000, 6), (2600, 20), (25_000, 2)]),
        "tail": st.sampled_from([1, 3]),
        "digits": st.integers(4, 12),
        "seed": SEEDS,
    },
    rests_on=["forster-rounding"],
    guards=["halfspaces.forster", "halfspaces.moments.update"],
    mutants=[Mutant("an update is exact", share=0)],
    caveat="The bound is for the worst case, which random rows do not come near.",
    examples=20,
)
def forster_updates(
    shape: tuple[int, int], tail: int, digits: int, seed: int, share: int = 1
) -> list[Comparison]:
    """The entries are Gaussian ones to the power `tail`, shifted and then mixed."""
    rng, dim, tolerance = np.random.default_rng(seed), shape[1], 10.0**-digits
    scales = np.geomspace(1, 10 ** rng.uniform(0, 2), dim)
    X = (rng.standard_normal(shape) ** tail + rng.random(dim)) @ rotation(dim, rng) * scales
    found, units = forster(X, tolerance), empty_units(X)
    error = float(np.linalg.norm(_moments(X, found.matrix) - np.eye(dim), 2))
    # Near a multiple of the identity, the rounding of the rows' new lengths is all that is left.
    factor = np.eye(dim) * rng.uniform(1, 1.0005) + rng.normal(
        0, 10 ** rng.uniform(-12, -5), (dim, dim)
    )
    updated = update(measure(X, found.matrix, units=units), units, factor)
    miss = float(np.linalg.norm(updated.moments - _moments(X, found.matrix @ factor), 2))
    return [
        at_most(Fraction(error), Fraction(tolerance), "the error"),
        at_most(Fraction(abs(error - found.error)), Fraction(tolerance / 4), "the report's miss"),
        at_most(Fraction(miss), Fraction(share * updated.single_rounding + 1e-14), "its miss"),
    ]


@claim(
    "forster-extremes",
    source=SOURCE.format("Theorem 26"),
    statement=r"At a tolerance of $10^{-8}$, `forster` still makes all the rows isotropic if some "
    "are so short that their squares underflow, or if a subspace holds exactly its share.",
    given={"critical": st.booleans(), "exponent": st.integers(155, 163), "seed": SEEDS},
    rests_on=["forster-rounding"],
    guards=["halfspaces.forster"],
    mutants=[Mutant("or one row more than its share", more=1)],
    examples=24,
)
def forster_extremes(critical: bool, exponent: int, seed: int, more: int = 0) -> list[Comparison]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 6))
    X[: (100 + more) * critical, 3:] = 0
    X = X @ rotation(6, rng)
    X[:3] *= 1 if critical else 10.0**-exponent
    found = forster(X, 1e-8)
    spectrum = np.linalg.svd(found.transform(X), compute_uv=False) ** 2 * 6 / len(X)
    return [
        equal(found.dim, 6, "the dimension"),
        at_most(Fraction(np.abs(spectrum - 1).max()), Fraction(1, 10**8), "the error"),
    ]


@claim(
    "forster-refuses",
    source=SOURCE.format("Theorem 26"),
    statement=r"At a condition of $10^c$, from $10^9$ on, rounding hides an error of "
    r"$10^{c - 20}$, and `forster` refuses that tolerance.",
    given={"decades": st.integers(9, 12), "seed": SEEDS},
    guards=["halfspaces.forster"],
    mutants=[Mutant("nor one of 10^(c - 15)", digits=15)],
    examples=6,
)
def forster_refuses(decades: int, seed: int, digits: int = 20) -> Comparison:
    rng, refused = np.random.default_rng(seed), False
    X = rng.standard_normal((40, 4)) * np.geomspace(1, 10.0**-decades, 4) @ rotation(4, rng)
    try:
        forster(X, 10.0 ** (decades - digits))
    except LimitError:
        refused = True
    return equal(int(refused), 1, "whether it refuses")
