"""Deciding statements about real numbers with z3, and finding points at which they fail.

Polynomials, quotients, roots, absolute values, maxima and minima are translated exactly. Any other
term, such as exp(u), becomes a new variable, of which z3 knows a few true facts. So "no solution"
is always a proof, but a solution may be spurious, and counts only once it is rechecked.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, cast
from unittest import mock

import numpy as np
import sympy
import z3

from pqverify.engine.arrays import Floats

Expression: TypeAlias = Any
Condition: TypeAlias = Any
Assignment: TypeAlias = dict[Any, Any]

# z3's own count of its work, so that an answer is the same on any machine. A few of its steps
# count for too little, and the time limit is there only for those.
_RESOURCES, _MAX_MILLISECONDS = 1_500_000, 20_000
_MAX_POWER, _CONSTANT_DIGITS, _SAMPLES = 64, 12, 3000
_RELATIONS = {
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
}
_SIGNS = {"positive": ">", "negative": "<", "nonnegative": ">=", "nonpositive": "<="}
HYPERBOLIC = (sympy.cosh, sympy.sinh, sympy.tanh)
SMOOTH = (sympy.exp, sympy.erf, sympy.erfc, sympy.sin, sympy.cos, sympy.atan, *HYPERBOLIC)
_TOTAL = (*SMOOTH, sympy.Abs, sympy.sign, sympy.floor, sympy.ceiling, sympy.Piecewise)


@contextlib.contextmanager
def without_wrong_deductions() -> Iterator[None]:
    """Switch off two private rules by which sympy 1.14 derives false facts about integers.

    One finds 1/(m + n) - 1/100 positive, since it is so at m = n = 1. The other takes 2**n / 6 for
    an integer. If a later sympy lacks either name, this raises, and nothing is proved.
    """
    handlers = sympy.Mul._prop_handler
    usual = handlers["integer"]

    def no_sign(expression: Expression) -> None:
        return None

    def is_integer(product: Expression) -> bool | None:
        is_risky = any(each.is_Rational and each.q > 2 for each in product.args)
        return None if is_risky else cast(bool | None, usual(product))

    with (
        mock.patch.object(sympy.core.exprtools, "_monotonic_sign", no_sign),
        mock.patch.dict(handlers, integer=is_integer),
    ):
        sympy.core.cache.clear_cache()  # Cached expressions remember what was derived.
        yield


class Unsupported(Exception):
    """An expression is not real, or is too large to translate."""


def related(expression: Expression, relation: str) -> Condition:
    """The condition that `expression` stands in `relation` to 0."""
    return sympy.Rel(expression, 0, relation, evaluate=False)


def assumed(symbol: Any) -> list[Condition]:
    """The sign that a symbol was declared with. A positive integer is at least 1."""
    sign = next((sign for name, sign in _SIGNS.items() if getattr(symbol, f"is_{name}")), None)
    if symbol.is_integer and sign in (">", "<"):
        return [related(symbol - (1 if sign == ">" else -1), f"{sign}=")]
    return [related(symbol, sign or "!=")] if sign or symbol.is_nonzero else []


def fits(value: Any, symbol: Any) -> bool:
    """Whether a number has the qualities, such as being positive, that the symbol assumes."""
    return not sympy.failing_assumptions(sympy.sympify(value), **symbol.assumptions0)


def symbols_of(expressions: Iterable[Expression]) -> list[Any]:
    return list(sympy.ordered(set().union(*(each.free_symbols for each in expressions))))


def requirements(expression: Expression) -> Iterator[tuple[Expression, str]]:
    """Each part that must be nonzero, nonnegative, positive or real for it to be defined."""
    for part in sympy.ordered(expression.atoms(sympy.Pow, sympy.Function)):
        if isinstance(part, sympy.log):
            yield part.args[0], "positive"
        elif isinstance(part, sympy.Piecewise):
            if part.args[-1].cond != sympy.true:  # Some piece must apply.
                pieces = ((1, each.cond) for each in part.args)
                yield sympy.Piecewise(*pieces, (0, True)), "positive"
        elif not part.is_Pow:
            yield from [(part, "real")] * (not isinstance(part, _TOTAL))
        elif not part.exp.is_integer:
            yield part.base, "nonnegative" if part.exp.is_positive else "positive"
        elif not part.exp.is_nonnegative:
            yield part.base, "nonzero"


class _Translation:
    """`facts` hold whatever the symbols are. It is `exact` if they leave no term open."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self.terms: dict[Expression, Any] = {}
        self.facts: list[Any] = []
        self.exact = True
        self._increasing: dict[str, list[tuple[Any, Any]]] = {}

    def condition(self, condition: Condition) -> Any:
        if condition in (sympy.true, sympy.false):
            return z3.BoolVal(bool(condition), self._context)
        joins = {sympy.And: z3.And, sympy.Or: z3.Or, sympy.Not: z3.Not, sympy.Implies: z3.Implies}
        if condition.func in joins:
            return joins[condition.func](*map(self.condition, condition.args))
        if not condition.is_Relational:
            raise Unsupported
        return _RELATIONS[condition.rel_op](self.term(condition.lhs), self.term(condition.rhs))

    def term(self, expression: Expression) -> Any:
        if expression not in self.terms:
            self.terms[expression] = self._translated(expression)
        return self.terms[expression]

    def _variable(self, exact: bool = False) -> Any:
        self.exact &= exact
        return z3.FreshReal("v", self._context)

    def _translated(self, expression: Expression) -> Any:
        parts = expression.args
        if expression.is_Rational:
            return z3.RealVal(str(expression), self._context)
        if expression.is_Symbol and expression.is_real is not False:
            self.terms[expression] = self._variable(exact=not expression.is_integer)
            self.facts += map(self.condition, assumed(expression))
            return self.terms[expression]
        if expression.is_Add or expression.is_Mul:
            join = operator.add if expression.is_Add else operator.mul
            return functools.reduce(join, map(self.term, parts))
        if expression.is_Pow and expression.exp.is_Rational:
            return self._power(*parts)
        if isinstance(expression, sympy.Abs):
            return z3.Abs(self.term(parts[0]))
        if isinstance(expression, sympy.Max | sympy.Min):
            wins = operator.ge if isinstance(expression, sympy.Max) else operator.le
            return functools.reduce(lambda a, b: z3.If(wins(a, b), a, b), map(self.term, parts))
        if isinstance(expression, sympy.sign):
            inner, one = self.term(parts[0]), self.term(sympy.S.One)
            return z3.If(inner > 0, one, z3.If(inner < 0, -one, inner))
        if isinstance(expression, sympy.Piecewise) and parts[-1].cond == sympy.true:
            value = self.term(parts[-1].expr)
            for piece in reversed(parts[:-1]):
                value = z3.If(self.condition(piece.cond), self.term(piece.expr), value)
            return value
        if expression.is_number:
            return self._constant(expression)
        if isinstance(expression, (*HYPERBOLIC, sympy.erfc)):
            return self.term(with_exp_and_erf(expression))
        return self._bounded(expression)

    def _power(self, base: Expression, exponent: Expression) -> Any:
        if max(abs(exponent.p), exponent.q) > _MAX_POWER:
            raise Unsupported
        if exponent < 0:
            return 1 / self._power(base, -exponent)
        if exponent.q == 1:
            return z3.Product([self.term(base)] * exponent.p)
        if exponent.p > 1:
            root = sympy.Pow(base, sympy.Rational(1, exponent.q), evaluate=False)
            return z3.Product([self.term(root)] * exponent.p)
        root, inner = self._variable(exact=True), self.term(base)
        is_root = z3.And(root >= 0, z3.Product([root] * exponent.q) == inner)
        self.facts.append(z3.Implies(inner >= 0, is_root))
        return root

    def _constant(self, number: Expression) -> Any:
        near = number.evalf(3 * _CONSTANT_DIGITS, strict=True)
        if not (near.is_Float and -300 < sympy.log(abs(near)) < 300):
            raise Unsupported
        centre, value = sympy.Rational(f"{near:.{_CONSTANT_DIGITS}e}"), self._variable()
        margin = abs(centre) / 10 ** (_CONSTANT_DIGITS - 1)
        self.facts += [value > self.term(centre - margin), value < self.term(centre + margin)]
        return value

    def _bounded(self, expression: Expression) -> Any:
        """A new variable, with the facts that are known of such a term."""
        value = self._variable()
        if expression.is_Pow:
            base, exponent = map(self.term, expression.args)
            logarithm = expression.exp * sympy.log(expression.base)
            power = self.term(sympy.exp(logarithm, evaluate=False))
            self.facts.append(z3.Implies(base > 0, value == power))
            self.facts.append(z3.Implies(z3.And(base == 0, exponent > 0), value == 0))
            return value
        if not isinstance(expression, (*_TOTAL, sympy.log)):
            if not expression.is_real:
                raise Unsupported
            self.facts += [value > 0] if expression.is_positive else []
            return value
        u, name = self.term(expression.args[0]), type(expression).__name__
        known = {
            "exp": [value > 0, value >= 1 + u, value * (1 - u) <= 1],
            "log": [z3.Implies(u > 0, z3.And(value <= u - 1, u * value >= u - 1))],
            "erf": [value > -1, value < 1, (value > 0) == (u > 0), (value < 0) == (u < 0)],
            "atan": [(value > 0) == (u > 0), (value < 0) == (u < 0)],
            "sin": [value >= -1, value <= 1],
            "cos": [value >= -1, value <= 1],
            "floor": [value <= u, value > u - 1, z3.Implies(u >= 0, value >= 0)],
            "ceiling": [value >= u, value < u + 1, z3.Implies(u > 0, value >= 1)],
        }
        self.facts += known.get(name, [])
        if name == "exp" and (product := self._as_product(expression.args[0])) is not None:
            self.facts.append(product(value))
        elif name in ("exp", "log", "erf"):
            for other_u, other in self._increasing.setdefault(name, []):
                order = z3.And((u < other_u) == (value < other), (u == other_u) == (value == other))
                defined = z3.And(u > 0, other_u > 0) if name == "log" else True
                self.facts.append(z3.Implies(defined, order, self._context))
            self._increasing[name].append((u, value))
        return value

    def _as_product(self, exponent: Expression) -> Any:
        """Ties exp(-u) and exp(2u) to exp(u)."""
        times, rest = exponent.as_coeff_Mul()
        if not times.is_Integer or times == 1 or abs(times) > 4:
            return None
        power = z3.Product([self.term(sympy.exp(rest, evaluate=False))] * abs(int(times)))
        return lambda value: value == power if times > 0 else value * power == 1


def with_exp_and_erf(expression: Expression) -> Expression:
    """It has the same value, with no hyperbolic function and no erfc."""
    return expression.rewrite(HYPERBOLIC, sympy.exp).replace(sympy.erfc, lambda u: 1 - sympy.erf(u))


class Answer(NamedTuple):
    """`solvable` is None if z3 could not tell. `point` is its solution, spurious or not."""

    solvable: bool | None
    point: Assignment | None = None


class Solver:
    """Questions to z3, with the same answers on any machine. `effort` scales every budget."""

    def __init__(self, effort: float = 1.0) -> None:
        self._context, self.effort = z3.Context(), effort

    def solve(self, conditions: Sequence[Condition], share: float = 1.0) -> Answer:
        translation = _Translation(self._context)
        try:
            formulas = [translation.condition(each) for each in conditions]
        except (Unsupported, sympy.PrecisionExhausted):
            return Answer(None)
        solver = z3.Tactic("qfnra-nlsat", self._context).solver()
        solver.set(rlimit=int(_RESOURCES * self.effort * share), timeout=_MAX_MILLISECONDS)
        solver.add(*formulas, *translation.facts)
        if (outcome := solver.check()) != z3.sat:
            return Answer(False if outcome == z3.unsat else None)
        point, model = {}, solver.model()
        for symbol in symbols_of(conditions):
            if symbol in translation.terms:
                value = model.eval(translation.terms[symbol], model_completion=True)
                near = value.approx(20) if z3.is_algebraic_value(value) else value
                point[symbol] = sympy.Rational(near.as_fraction())
        return Answer(translation.exact or None, point)

    def denial(self, gap: Expression, relation: str) -> Condition:
        """A condition that holds wherever `gap relation 0` fails. z3 is faster with no quotient."""
        top, bottom = sympy.fraction(sympy.together(gap))
        if relation in ("==", "!="):
            return related(top, "!=" if relation == "==" else "==") | related(bottom, "==")
        opposite = "<" if relation == ">=" else "<="
        return (
            (related(top, opposite) & related(bottom, ">"))
            | (related(-top, opposite) & related(bottom, "<"))
            | related(bottom, "==")
        )

    def shows(
        self, gap: Expression, relation: str, premises: Sequence[Condition], share: float = 1.0
    ) -> bool:
        """Whether the premises give `gap relation 0`, where that is >=, >, == or !=."""
        if gap.is_Rational and _RELATIONS[relation](gap, 0):
            return True
        return self.solve([*premises, self.denial(gap, relation)], share).solvable is False


_IN_FLOATS: dict[Any, Any] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: functools.reduce(operator.mul, factors),
    sympy.Max: lambda *terms: functools.reduce(np.maximum, terms),
    sympy.Min: lambda *terms: functools.reduce(np.minimum, terms),
    sympy.And: lambda *parts: functools.reduce(np.logical_and, parts),
    sympy.Or: lambda *parts: functools.reduce(np.logical_or, parts),
    sympy.Pow: np.power,
    sympy.Abs: np.abs,
    sympy.ceiling: np.ceil,
    sympy.erf: np.vectorize(math.erf),
    sympy.erfc: np.vectorize(math.erfc),
}


class Samples:
    """Many points in floats. They point to counterexamples and dead ends, and prove nothing."""

    def __init__(self, symbols: Sequence[Any]) -> None:
        rng, self._values = np.random.default_rng(0), {}
        for symbol in symbols:
            size, unit = 10 ** rng.uniform(-3, 2, _SAMPLES), rng.random(_SAMPLES)
            kinds = [unit, unit, size, -size, 1 - size, 8 * unit - 4, np.round(8 * unit - 4) / 2]
            values = np.choose(rng.integers(len(kinds), size=_SAMPLES), kinds)
            values = np.round(3 * values) if symbol.is_integer else values
            self._values[symbol] = np.abs(values) if symbol.is_nonnegative else values

    def _of(self, expression: Any) -> Any:
        if expression in self._values:
            return self._values[expression]
        if expression.is_Relational:
            return _RELATIONS[expression.rel_op](*map(self._of, expression.args))
        if expression.is_Atom:
            return np.float64(expression if expression.is_extended_real else np.nan)
        name = type(expression).__name__
        function = _IN_FLOATS.get(expression.func) or getattr(np, name, None)
        return function(*map(self._of, expression.args)) if function else np.float64(np.nan)

    @np.errstate(all="ignore")
    def shares(self, gap: Expression, premises: Sequence[Condition]) -> Floats:
        """The gap as a share of its terms at each point, and NaN outside the premises."""
        terms = [self._of(term) + np.zeros(_SAMPLES) for term in sympy.Add.make_args(gap)]
        inside = np.ones(_SAMPLES, dtype=bool)
        for each in premises:
            inside &= np.asarray(self._of(each), dtype=bool)
        return np.where(inside, np.sum(terms, 0) / (np.abs(terms).sum(0) + 1e-6), np.nan)

    def contradict(self, gap: Expression, premises: Sequence[Condition]) -> bool:
        return bool((self.shares(gap, premises) < -1e-7).any())

    def lowest(self, gap: Expression, premises: Sequence[Condition]) -> Iterator[Assignment]:
        """The few points within the premises at which the gap is least, in simple fractions."""
        shares = self.shares(gap, premises)
        rows = [row for row in np.argsort(shares, kind="stable")[:3] if np.isfinite(shares[row])]
        for row, denominator in itertools.product(rows, (10, 10**6)):
            yield {
                symbol: sympy.Rational(Fraction(values[row]).limit_denominator(denominator))
                for symbol, values in self._values.items()
            }


def satisfies(point: Assignment, conditions: Sequence[Condition]) -> bool:
    """Whether it is shown, in exact arithmetic, to fit its symbols and to meet the conditions."""
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):  # It is undefined there.
        return all(fits(value, symbol) for symbol, value in point.items()) and all(
            each.xreplace(point) == sympy.true for each in conditions
        )
    return False
