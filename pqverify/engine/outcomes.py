"""What a claim's function may say about one case: premises, inequalities and random trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.verdicts import Evidence

Relation: TypeAlias = Literal["<=", "<", ">=", ">", "=="]
Recheck: TypeAlias = Callable[[], tuple[Any, Any]]


class PremiseNotMet(Exception):
    """The case is outside what the claim speaks of."""


def premise(condition: object) -> None:
    """Set the case aside unless `condition` holds. Such cases never count as passes."""
    # A proof that ignores an undecided symbolic premise only proves more.
    if not getattr(condition, "free_symbols", None) and not condition:
        raise PremiseNotMet


@dataclass(frozen=True)
class Comparison:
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
class Trials:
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
