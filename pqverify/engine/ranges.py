"""Plain ranges of numbers, over which a claim can be proved without being asked."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pqverify.engine.backend import made_by
from pqverify.engine.claims import Checker, Proof
from pqverify.engine.exactness import as_decimal
from pqverify.engine.outcomes import premise

_MAX_HINTS = 16


@dataclass(frozen=True)
class Range:
    """It holds every value of a strategy of `kind` integers, fractions or floats."""

    kind: str
    low: Fraction | None
    high: Fraction | None
    max_denominator: int | None

    @classmethod
    def of(cls, strategy: Any) -> "Range | None":
        kind, arguments, maps = made_by(strategy)
        if kind not in ("integers", "fractions", "floats") or not all(map(_keeps_values, maps)):
            return None
        with contextlib.suppress(ValueError, OverflowError, TypeError):  # An end is infinite.
            low, high = (arguments.get(end) for end in ("min_value", "max_value"))
            if kind != "floats" or None not in (low, high):  # Or else it draws infinities.
                return cls(kind, _end(low, min), _end(high, max), arguments.get("max_denominator"))
        return None

    def described(self, name: str) -> str:
        low, high = self.low, self.high
        words = f"every {'integer' if self.kind == 'integers' else 'real'} {name}"
        if low is not None and high is not None:
            return f"{words} from {_short(low)} to {_short(high)}"
        if low is not None:
            return f"{words} >= {_short(low)}"
        return words if high is None else f"{words} <= {_short(high)}"

    def symbol(self, name: str) -> Any:
        """It also states the premises that keep the symbol within the range."""
        import sympy

        qualities = {"integer" if self.kind == "integers" else "real": True}
        if self.low is not None and self.low >= 0:
            qualities["positive" if self.low else "nonnegative"] = True
        symbol = sympy.Symbol(name, **qualities)
        premise(self.low is None or symbol >= self.low)
        premise(self.high is None or symbol <= self.high)
        return symbol

    def choices_near(self, value: Fraction) -> list[tuple[Any, ...]]:
        """Choices that should draw about this value. If they do not, a hint is merely wasted."""
        if self.kind != "fractions":
            return [(round(value) if self.kind == "integers" else float(value),)]
        most = self.max_denominator or value.denominator
        scale = math.lcm(*(end.denominator for end in (self.low, self.high) if end is not None))
        near = [value.limit_denominator(most)]
        near += [Fraction(rounded(value * most), most) for rounded in (math.floor, math.ceil)]
        return [(each.denominator, each.numerator * scale) for each in dict.fromkeys(near)]


def _keeps_values(function: Any) -> bool:
    import sympy

    return function in (Fraction, sympy.Rational, sympy.sympify)


def _end(value: Any, outer: Any) -> Fraction | None:
    """A float stands both for itself and for the decimal that was typed, so take the outer one."""
    if value is None:
        return None
    return Fraction(outer(Fraction(value), as_decimal(value)))


def _short(end: Fraction) -> str:
    return str(end if len(str(end)) < 20 else float(end))


def ranges_of(checker: Checker) -> dict[str, Range] | None:
    """The range of each drawn parameter, if all of them are plain."""
    given = checker.given
    if not isinstance(given, Mapping) or "rng" in checker.parameters:
        return None
    ranges = {name: found for name, each in given.items() if (found := Range.of(each))}
    return ranges if ranges and len(ranges) == len(given) else None


def proof_over(ranges: Mapping[str, Range], checker: Checker) -> Proof:
    covers = ", ".join(each.described(name) for name, each in ranges.items())
    return Proof(covers, lambda: checker.body(**{k: v.symbol(k) for k, v in ranges.items()}))


def hints_for(ranges: Mapping[str, Range], case: Mapping[str, Fraction]) -> Iterator[list[Any]]:
    """Choices for the cases nearest to one that the prover found. It may leave some values open."""
    options = (each.choices_near(case.get(k, each.low or Fraction())) for k, each in ranges.items())
    for parts in itertools.islice(itertools.product(*options), _MAX_HINTS):
        yield [choice for part in parts for choice in part]
