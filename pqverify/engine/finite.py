"""Finite distributions for claims. The engine knows their weights, so it can tilt their samples."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from pqverify.engine.arrays import Floats, Rng, as_finite
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.guarantee import Request
from pqverify.engine.proposals import WeightedAtoms

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_MAX_TOTAL, _MAX_ATOMS = 2**62, 512
_WEIGHTS = (1, 2, 3, 5, 10, 20, 50, 100, 1000)
_GRID = 16

_call: ContextVar[tuple[Request, list["FiniteDistribution"]] | None] = ContextVar(
    "_call", default=None
)


@contextlib.contextmanager
def sampling_through(request: Request) -> Iterator[None]:
    """Samples that are drawn from the request's generator are then drawn by the request."""
    token = _call.set((request, []))
    try:
        yield
    finally:
        _call.reset(token)


@dataclass(frozen=True)
class FiniteDistribution:
    """A distribution on a few numbers, whose samples an audit can make unlucky on purpose.

    Parameters
    ----------
    values
        The numbers that can be drawn.
    weights
        A whole number for each. Its probability is its share of their sum.

    Raises
    ------
    InputError
        If a value is not finite, or the weights are not positive whole numbers, one a value.
    """

    values: tuple[float, ...]
    weights: tuple[int, ...]

    def __post_init__(self) -> None:
        values, weights = as_finite("values", self.values), np.ravel(self.weights).tolist()
        if values.shape != (len(weights),):
            raise InputError("`values` and `weights` must be two lists of one length")
        for weight in weights:
            require_count("a weight", weight)
        require_count("the total weight", sum(weights), most=_MAX_TOTAL)
        object.__setattr__(self, "values", tuple(values.tolist()))
        object.__setattr__(self, "weights", tuple(weights))

    @property
    def mean(self) -> float:
        return float(self._moment(1))

    @property
    def variance(self) -> float:
        return float(self._moment(2) - self._moment(1) ** 2)

    def _moment(self, power: int) -> Fraction:
        pairs = zip(self.values, self.weights, strict=True)
        total = sum(Fraction(value) ** power * weight for value, weight in pairs)
        return Fraction(total) / sum(self.weights)

    def sample(self, size: int, rng: Rng) -> Floats:
        """Independent draws. They can be tilted if `rng` is the one that the claim was given.

        Returns
        -------
        numpy.ndarray
            `size` of the values.
        """
        require_count("size", size, least=0)
        atoms, call = WeightedAtoms(np.array(self.weights)), _call.get()
        if call is None or call[0].rng is not rng:
            return np.array(self.values).take(atoms.draw(size, rng))
        request, sampled = call
        sampled.append(self)
        return np.array(self.values).take(request.draw(f"sample {len(sampled)}", atoms, int(size)))


def distributions_in(arguments: dict[str, Any]) -> list[FiniteDistribution]:
    return [each for each in arguments.values() if isinstance(each, FiniteDistribution)]


def finite_distributions(
    min_value: float = 0.0, max_value: float = 1.0, *, max_atoms: int = 4
) -> "SearchStrategy[FiniteDistribution]":
    """Distributions on a few numbers in a range, even or lopsided, and often on just its ends.

    A claim that draws with their `sample` can be tested at a tiny probability of failure.

    Parameters
    ----------
    min_value, max_value
        The range of the numbers.
    max_atoms
        The most numbers that one distribution has.

    Returns
    -------
    SearchStrategy[FiniteDistribution]
        Each has from 2 to `max_atoms` values, in increasing order.

    Raises
    ------
    InputError
        If the range is empty or infinite, or `max_atoms` is not from 2 to 512.
    """
    from hypothesis import strategies as st

    require_count("max_atoms", max_atoms, least=2, most=_MAX_ATOMS)
    if not -np.inf < min_value < max_value < np.inf:
        raise InputError(f"`min_value` must be under `max_value`, not {min_value} and {max_value}")
    grid = np.linspace(min_value, max_value, _GRID * max_atoms + 1).tolist()
    anywhere = st.lists(st.sampled_from(grid), min_size=2, max_size=max_atoms, unique=True)
    return (st.just([grid[0], grid[-1]]) | anywhere.map(sorted)).flatmap(
        lambda values: st.builds(
            FiniteDistribution,
            st.just(values),
            st.lists(st.sampled_from(_WEIGHTS), min_size=len(values), max_size=len(values)),
        )
    )
