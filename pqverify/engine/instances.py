"""Whether a drawn case is an instance of a call that a proof made on symbols."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy

from pqverify.engine.algebra import Assignment, Expression, fits, satisfies, symbols_of
from pqverify.engine.exactness import made_exact
from pqverify.engine.tracing import Call, holds_symbol


class _Differs(Exception):
    pass


def _equations(argument: Any, value: Any) -> Iterator[tuple[Expression, Expression]]:
    """Each expression in the argument, with the number that stands in its place in `value`."""
    if not holds_symbol(argument):
        if not (argument is value or np.array_equal(argument, value)):
            raise _Differs
    elif isinstance(argument, sympy.Expr):
        yield argument, sympy.sympify(made_exact(value), strict=True)
    elif len(argument) != len(value):
        raise _Differs
    else:
        for key in argument if isinstance(argument, dict) else range(len(argument)):
            yield from _equations(argument[key], value[key])


@functools.lru_cache(16)
def _inverses(expressions: tuple[Expression, ...]) -> tuple[list[Any], list[Assignment]]:
    """A new symbol for the value of each expression, and ways to get their symbols from those."""
    values = [sympy.Dummy() for _ in expressions]
    plain = {symbol: sympy.Dummy() for symbol in symbols_of(expressions)}
    system = [each.xreplace(plain) - value for each, value in zip(expressions, values, strict=True)]
    # Values that depend on each other, such as p and 1 - p, have no inverse all together.
    for count in range(len(system), len(plain) - 1, -1):
        with contextlib.suppress(NotImplementedError):
            if found := sympy.solve(system[:count], list(plain.values()), dict=True):
                return values, [{s: each.get(d, d) for s, d in plain.items()} for each in found]
    return values, []


def _points(equations: list[tuple[Expression, Expression]]) -> Iterator[Assignment]:
    """Values of the symbols that may solve the equations."""
    point = {expression: value for expression, value in equations if expression.is_Symbol}
    unsolved = [(each, value) for each, value in equations if each.free_symbols - point.keys()]
    if not unsolved:
        yield point
        return
    unsolved = [*point.items(), *unsolved]
    names, inverses = _inverses(tuple(each for each, _ in unsolved))
    values = {name: value for name, (_, value) in zip(names, unsolved, strict=True)}
    for inverse in inverses:
        yield {symbol: each.xreplace(values) for symbol, each in inverse.items()}


def is_instance(case: Mapping[str, Any], call: Call) -> bool:
    """True only if values of the symbols are found that give the case and meet the premises."""
    shared = [name for name in case if name in call.arguments]
    try:
        equations = [e for name in shared for e in _equations(call.arguments[name], case[name])]
    except (_Differs, sympy.SympifyError, TypeError, KeyError):
        return False
    return any(
        all(value.is_number and fits(value, symbol) for symbol, value in point.items())
        and all(sympy.expand(each.xreplace(point) - value) == 0 for each, value in equations)
        and satisfies(point, call.premises)
        for point in _points(equations)
    )
