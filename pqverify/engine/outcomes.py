"""What a claim's function may say about one case: premises, inequalities and random trials."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from operator import ge, gt, le, lt
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.verdicts import Evidence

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
    """
    if isinstance(condition, Comparison):
        condition = _RELATIONS[condition.relation](condition.observed, condition.bound)
    if getattr(condition, "free_symbols", None):
        symbolic_premises.get([]).append(condition)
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

    compare.__doc__ = f"State that `observed {relation} bound`; see `Comparison`."
    return compare


at_most = _comparer("<=")
less_than = _comparer("<")
at_least = _comparer(">=")
greater_than = _comparer(">")
equal = _comparer("==")


@dataclass(frozen=True)
class Trials(_NoTruthValue):
    """Independent random trials, each allowed to fail with probability `allowed`."""

    failed: tuple[bool, ...]
    allowed: float
    name: str = ""


def trial(failed: ArrayLike, allowed: float, name: str = "") -> Trials:
    """Report one random trial, or an array of independent ones, drawn from the claim's `rng`."""
    return Trials(tuple(np.asarray(failed, dtype=bool).ravel().tolist()), float(allowed), name)


Outcome: TypeAlias = Comparison | Sequence[Comparison] | Trials | Evidence


def comparisons_of(outcome: object) -> list[Comparison]:
    found: list[Any] = list(outcome) if isinstance(outcome, list | tuple) else [outcome]
    if not found or not all(isinstance(each, Comparison) for each in found):
        raise TypeError(
            "a claim returns at_most(...) or its kin, a list of them, or trial(...) if it "
            f"takes `rng`; this one returned {outcome!r}"
        )
    return found
