"""What a claim's function may say about one case: premises, inequalities and random trials."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats
from pqverify.engine.errors import InputError

Relation: TypeAlias = Literal["<=", "<", ">=", ">", "=="]
Recheck: TypeAlias = Callable[[], tuple[Any, Any]]


class PremiseNotMet(Exception):
    """The case is outside what the claim speaks of."""


symbolic_premises: ContextVar[list[Any]] = ContextVar("symbolic_premises")
"""Collects the premises about symbols while the steps of a proof run."""


def premise(condition: object) -> None:
    """Set the case aside unless `condition` holds. Such cases never count as passes.

    Parameters
    ----------
    condition
        A bool, or a comparison such as `at_most(x, 5)`.

    Raises
    ------
    InputError
        If it is a function, a generator or a list of conditions, all of which Python takes as true.
    """
    is_several = isinstance(condition, list | tuple) and any(
        isinstance(each, bool | np.bool_ | Comparison) or hasattr(each, "rel_op")
        for each in condition
    )
    if is_several or isinstance(condition, Iterator) or inspect.isroutine(condition):
        raise InputError(
            f"premise takes one condition, not a {type(condition).__name__}; "
            "join several with all(...), or call it once for each"
        )
    if isinstance(condition, Comparison):
        condition = _RELATIONS[condition.relation](condition.observed, condition.bound)
    if getattr(condition, "free_symbols", None):
        is_number = hasattr(condition, "as_numer_denom")  # A number is true unless it is 0.
        symbolic_premises.get([]).append(~_equality(condition, 0) if is_number else condition)
    elif not condition:
        raise PremiseNotMet


def _equality(first: Any, second: Any) -> Any:
    if not any(hasattr(side, "free_symbols") for side in (first, second)):
        return first == second
    import sympy

    return sympy.Eq(first, second)


_RELATIONS = {"<=": le, "<": lt, ">=": ge, ">": gt, "==": _equality}


class _NoTruthValue:
    def __bool__(self) -> NoReturn:
        raise TypeError(
            "at_most(...) and its kin cannot stand in `and`, `or`, `if` or `assert`. To state "
            "several, return a list: [at_most(x, 5), at_least(x, 0)]. To assume one, write "
            "premise(at_most(x, 5))"
        )


@dataclass(frozen=True)
class Comparison(_NoTruthValue):
    """`observed` must stand in `relation` to `bound`.

    The sides are integers, fractions, sympy expressions or floats. Floats never refute: the
    engine asks `recheck` for the exact sides or, without it, reruns the claim on the case
    with every float made a fraction.
    """

    observed: Any
    relation: Relation
    bound: Any
    name: str = ""
    recheck: Recheck | None = None

    def __post_init__(self) -> None:
        for name in ("observed", "bound"):  # Python's numbers, unlike numpy's, never wrap round.
            if isinstance(side := getattr(self, name), np.generic):
                object.__setattr__(self, name, side.item())

    def allows(self, slack: Any) -> bool:
        return bool(slack > 0 if self.strict else slack >= 0)

    @property
    def slack(self) -> Any:
        """How far the comparison is from breaking; negative when it is broken."""
        if self.relation == "==":
            return -abs(self.observed - self.bound)
        gap = self.bound - self.observed
        return gap if self.relation.startswith("<") else -gap

    @property
    def strict(self) -> bool:
        return self.relation in ("<", ">")


def _comparer(relation: Relation) -> Callable[..., Comparison]:
    def compare(
        observed: Any, bound: Any, name: str = "", *, recheck: Recheck | None = None
    ) -> Comparison:
        return Comparison(observed, relation, bound, name, recheck)

    compare.__doc__ = f"""State that `observed {relation} bound`.

    Parameters
    ----------
    observed, bound
        Integers, fractions, sympy values or floats.
    name
        What to call `observed` in a result.
    recheck
        Gives both sides exactly, for when floats are too close to decide.

    Returns
    -------
    Comparison
        For the claim's function to return, alone or in a list.
    """
    return compare


at_most = _comparer("<=")
less_than = _comparer("<")
at_least = _comparer(">=")
greater_than = _comparer(">")
equal = _comparer("==")


class Bound(NamedTuple):
    """The most that a failure rate may be or, given the range `within`, a mean loss."""

    limit: float
    within: tuple[float, float] | None = None

    def score_of(self, loss: Any) -> Any:
        """The loss on a scale from 0 to 1, on which a pass is 0 and a failure is 1."""
        low, high = self.within or (0, 1)
        return (loss - low) / (high - low)

    def loss_of(self, score: float) -> float:
        low, high = self.within or (0, 1)
        return low + score * (high - low)

    @property
    def allowed(self) -> float:
        """The most that the mean score may be."""
        return float(min(1, self.score_of(self.limit)))


@dataclass(frozen=True)
class Trials(_NoTruthValue):
    """The scores of independent random trials, and the bound on their mean."""

    scores: tuple[float, ...]
    bound: Bound
    name: str = ""


def _trials(losses: Floats, bound: Bound, name: str) -> Trials:
    low, high = bound.within or (0, 1)
    if not (low <= bound.limit and -np.inf < low < high < np.inf):
        raise InputError(f"a limit of {bound.limit} makes no sense for losses from {low} to {high}")
    if not losses.size:
        raise InputError("there must be at least one trial")
    if not (inside := (low <= losses) & (losses <= high)).all():
        raise InputError(f"the loss {losses[~inside][0]} is not within {(low, high)}")
    return Trials(tuple(bound.score_of(losses).tolist()), bound, name)


def trial(failed: ArrayLike, allowed: float, name: str = "") -> Trials:
    """State that a random trial fails with probability at most `allowed`.

    Parameters
    ----------
    failed
        Whether this trial failed, or an array of independent trials. Draw them from `rng`.
    allowed
        It may depend on the case, but not on `rng`.
    name
        What to call the trial in a result.

    Returns
    -------
    Trials
        For the claim's function to return.

    Raises
    ------
    InputError
        If `failed` holds anything but true and false, or 1 and 0.
    """
    endings = np.ravel(np.asarray(failed))
    if not (is_truth_value := (endings == True) | (endings == False)).all():  # noqa: E712
        raise InputError(
            f"a trial's `failed` must be true or false, not {endings[~is_truth_value].item(0)!r}. "
            "Give many trials as an array, and a rate or a loss to `average`"
        )
    return _trials(endings.astype(bool) * 1.0, Bound(float(allowed)), name)


def average(
    loss: ArrayLike, at_most: float, within: tuple[float, float] = (0, 1), name: str = ""
) -> Trials:
    """State that the expectation of a random loss is `at_most` so much.

    Parameters
    ----------
    loss
        The loss of this trial, or an array of independent trials. Draw them from `rng`.
    at_most
        It may depend on the case, but not on `rng`.
    within
        The least and the most that any loss can be. No test can bound a mean without them.
    name
        What to call the loss in a result.

    Returns
    -------
    Trials
        For the claim's function to return.

    Raises
    ------
    InputError
        If a loss is outside `within`.
    """
    bound = Bound(float(at_most), (float(within[0]), float(within[1])))
    return _trials(np.ravel(np.asarray(loss, dtype=float)), bound, name)


Outcome: TypeAlias = Comparison | Sequence[Comparison] | Trials


def comparisons_of(outcome: object) -> list[Comparison]:
    found: list[Any] = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
    if not found or not all(isinstance(each, Comparison) for each in found):
        raise TypeError(
            "a claim returns at_most(...) or its kin, a list of them, or trial(...) or "
            f"average(...) if it takes `rng`; this one returned {outcome!r}"
        )
    return found
