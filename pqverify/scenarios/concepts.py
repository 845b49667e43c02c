"""What a concept class is: a few functions of its parameters."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import GeneratorType
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask, Rng, signs
from pqverify.engine.errors import InputError, blaming
from pqverify.engine.loading import SharedByCases
from pqverify.engine.witnesses import plain

Parameters: TypeAlias = Mapping[str, Any]

_BISECTION_STEPS = 60


def _blamed(what: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """`blaming` is entered only after an error, since it would slow down every call."""
    try:
        found = function(*arguments, **keywords)
        return list(found) if isinstance(found, GeneratorType) else found
    except Exception:
        with blaming(f"the function {what}"):
            raise


def bits(X: Floats) -> Floats:
    return (X >= 0.5).astype(float)


def _are_bits(X: Floats) -> Mask:
    valid = (X == 0) | (X == 1)
    return np.ones(len(X), dtype=bool) if valid.all() else np.asarray(valid.all(axis=1))


@dataclass(frozen=True)
class ConceptClass(SharedByCases):
    """A set of labelling rules. A class of your own needs only `name`, `positive` and `draw`.

    Parameters
    ----------
    name
        What results and messages call the class.
    positive
        `positive(X, **parameters)` says, exactly, which rows are labelled +1.
    draw
        `draw(points, rng)` gives the parameters, as JSON data, of a concept that cuts `points`.
    edge
        `edge(X, rng, **parameters)` gives a boundary point near each row, and the unit step
        from it into the positive side. By default it is found by bisection.
    distance
        `distance(X, **parameters)` is what a stated margin bounds from below.
    allows
        `allows(X)` says which rows belong to the domain.
    snap
        `snap(X)` moves real rows into a discrete domain.
    least_cost
        `least_cost(X, costs)` is the least sum of `costs` over the rows that one concept labels
        +1, or None if that is too costly to find. It makes lambda exact.
    simpler
        `simpler(**parameters)` gives the parameters of shorter concepts, for shrinking.
    wording
        `wording(**parameters)` says when the label is +1.
    dim
        The only dimension in which the class exists, if there is one.
    on_cube
        Whether its rows are those of {0, 1}^d. This sets `allows` and `snap`.

    Notes
    -----
    Calling the class with parameters gives a `Concept`. An exception in any of these functions is
    raised as an `InputError` that names the function.
    """

    name: str
    positive: Callable[..., Mask]
    draw: Callable[[Floats, Rng], Parameters]
    edge: Callable[..., tuple[Floats, Floats]] | None = None
    distance: Callable[..., Floats] | None = None
    allows: Callable[[Floats], Mask] | None = None
    snap: Callable[[Floats], Floats] | None = None
    least_cost: Callable[[Floats, Any], int | None] | None = None
    simpler: Callable[..., Iterable[Parameters]] | None = None
    wording: Callable[..., str] | None = None
    dim: int | None = None
    on_cube: bool = False

    def __post_init__(self) -> None:
        if self.on_cube:
            object.__setattr__(self, "allows", self.allows or _are_bits)
            object.__setattr__(self, "snap", self.snap or bits)
        for name, function in list(vars(self).items()):
            if callable(function):
                blamed = functools.partial(_blamed, f"`{name}` of {self.name}", function)
                object.__setattr__(self, name, blamed)

    def __call__(self, **parameters: Any) -> "Concept":
        return Concept(self, parameters)

    def concept_for(self, points: Floats, rng: Rng) -> "Concept":
        with blaming(f"the concept class {self.name}"):
            concept = self(**self.draw(points, rng))
            if (labels := concept(points[:2])).shape != (2,):
                raise InputError(f"`positive` of {self.name} must give one bool a row")
        with contextlib.suppress(InputError):
            if (self(**plain(concept.parameters))(points[:2]) == labels).all():
                return concept
        raise InputError(
            f"a concept of {self.name} would not survive being saved. `draw` must give JSON data: "
            "finite numbers, text, lists, and dicts with text for keys"
        )


@dataclass(frozen=True)
class Concept:
    """One labelling rule. Calling it gives the exact label, -1 or +1, of each row."""

    concept_class: ConceptClass = field(repr=False)
    parameters: Parameters

    def __call__(self, X: Floats) -> Integers:
        return signs(self.concept_class.positive(X, **self.parameters))

    def __str__(self) -> str:
        if self.concept_class.wording:
            return f"+1 iff {self.concept_class.wording(**self.parameters)}"
        return f"{self.concept_class.name} with {dict(self.parameters)}"

    def edge(self, X: Floats, rng: Rng) -> tuple[Floats, Floats]:
        if self.concept_class.edge:
            return self.concept_class.edge(X, rng, **self.parameters)
        return self._bisected_edge(X, rng)

    def distance(self, X: Floats, rng: Rng) -> Floats:
        """How far each row is from the boundary; only an estimate if the class has no formula."""
        if self.concept_class.distance:
            return self.concept_class.distance(X, **self.parameters)
        return lengths(X - self.edge(X, rng)[0])

    def _bisected_edge(self, X: Floats, rng: Rng) -> tuple[Floats, Floats]:
        positive = self(X) > 0
        if positive.all() or not positive.any():
            return X, np.zeros_like(X)
        inside = np.where(positive[:, None], X, rng.choice(X[positive], len(X)))
        outside = np.where(positive[:, None], rng.choice(X[~positive], len(X)), X)
        if self.concept_class.on_cube:
            return self._adjacent(inside, outside, rng)
        inward = (inside - outside) / lengths(inside - outside)[:, None]
        for _ in range(_BISECTION_STEPS):
            middle = (inside + outside) / 2
            middle = self.concept_class.snap(middle) if self.concept_class.snap else middle
            hit = (self(middle) > 0)[:, None]
            inside, outside = np.where(hit, middle, inside), np.where(hit, outside, middle)
        return inside, inward

    def _adjacent(self, inside: Floats, outside: Floats, rng: Rng) -> tuple[Floats, Floats]:
        """Copy one bit at a time from `outside`, until a single flip changes the label."""
        for column in rng.permutation(inside.shape[1]):
            middle = inside.copy()
            middle[:, column] = outside[:, column]
            hit = (self(middle) > 0)[:, None]
            inside, outside = np.where(hit, middle, inside), np.where(hit, outside, middle)
        return inside, inside - outside


def lengths(X: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", X, X))
    return norms


def shown(value: Any) -> str:
    """A number or a row, as briefly as is exact."""
    if np.ndim(value):
        return f"({', '.join(map(shown, value))})" if len(value) > 1 else shown(value[0])
    return repr(float(value) + 0.0).removesuffix(".0")


def rounded(values: Any, digits: int) -> Floats:
    """Each value to `digits` significant decimal digits; to a whole number for 0."""
    if digits == 0:
        whole: Floats = np.round(np.asarray(values, dtype=float)) + 0.0
        return whole
    short = [float(f"{value:.{digits}g}") for value in np.ravel(values)]
    return np.reshape(short, np.shape(values))
