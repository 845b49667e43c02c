"""Proving an inequality from the signs of derivatives, as a textbook does.

To show f >= 0 on an interval: split it where f touches 0 or turns, check f at an end of each piece,
and show the sign of f' there in the same way, until z3 can decide what is left. Logarithms and
exponentials are first isolated, so that differentiating removes them.

Every function here may assume that its f is defined throughout its region, and must show that of
any f that it passes on. Floats only choose what to try. sympy's algebra and its limits in one
variable are trusted.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy

from pqverify.engine.algebra import (
    SMOOTH,
    Condition,
    Expression,
    Samples,
    Solver,
    assumed,
    related,
    requirements,
    symbols_of,
    with_exp_and_erf,
)

Region: TypeAlias = tuple[Condition, ...]
Argument: TypeAlias = list[str]
"""The lines of a proof, each following from those before it."""

_MAX_QUESTIONS, _MAX_DERIVATIVES, _MAX_OPERATIONS = 240, 5, 250
# The share of z3's resources that one of the many small questions gets.
_SHARE = 0.04
_LIKELY_ZEROS = (0, 1, sympy.S.Half, -1, 2)
RELATION_OF = {"positive": ">", "nonnegative": ">=", "nonzero": "!="}


class _Interval(NamedTuple):
    """The open interval of `x` from `low` to `high`, with the other symbols anywhere in `rest`."""

    x: Any
    low: Expression
    high: Expression
    rest: Region

    @property
    def region(self) -> Region:
        gaps = [self.x - self.low] * _is_finite(self.low)
        gaps += [self.high - self.x] * _is_finite(self.high)
        return (*self.rest, *(related(gap, ">") for gap in gaps))

    def __str__(self) -> str:
        return f"{self.low} < {self.x} < {self.high}"


def _is_finite(end: Expression) -> bool:
    return end not in (sympy.oo, -sympy.oo)


def _transcendental_parts(f: Expression) -> list[Expression]:
    parts = f.atoms(sympy.log, *SMOOTH) | {p for p in f.atoms(sympy.Pow) if not p.exp.is_Rational}
    return [part for part in sympy.ordered(parts) if part.free_symbols]


def _linear(f: Expression, part: Expression) -> tuple[Expression, Expression] | None:
    """The a and b for which f = a * part + b, if there are such."""
    marked = f.xreplace({part: (mark := sympy.Dummy())})
    if not marked.is_polynomial(mark) or (slope := sympy.expand_mul(marked.diff(mark))).has(mark):
        return None
    return None if slope == 0 else (slope, marked.xreplace({mark: sympy.S.Zero}))


def _turning_points(f: Expression, x: Any) -> Iterator[Expression]:
    """The zeros of those factors of f' that are easy to solve."""
    top = sympy.fraction(sympy.factor(sympy.together(f.diff(x))))[0]
    for factor in sympy.Mul.make_args(top):
        terms = sympy.Add.make_args(factor)
        if factor.is_polynomial(x):
            is_easy = factor.has(x) and sympy.degree(factor, x) <= 2
        elif factor.has(sympy.Function):
            is_easy = len(terms) > 1 and factor.count(x) == 1 and not factor.has(sympy.erf)
        else:
            is_easy = len(terms) == 2 and all(term.count(x) <= 1 for term in terms)
        if is_easy:
            yield from sympy.solve(factor, x, check=False, simplify=False)


class _Prover:
    def __init__(self, solver: Solver, symbols: Sequence[Any]) -> None:
        self._solver, self._samples = solver, Samples(symbols)
        self._answers: dict[tuple[Expression, str, Region], bool] = {}

    @property
    def _is_spent(self) -> bool:
        return len(self._answers) >= _MAX_QUESTIONS * self._solver.effort

    def _shows(self, f: Expression, relation: str, region: Region) -> bool:
        if f.is_Rational and relation == ">" and f > 0:
            return True
        if (question := (f, relation, region)) not in self._answers:
            hopeless = self._is_spent or (relation != "!=" and self._samples.contradict(f, region))
            self._answers[question] = not hopeless and self._solver.shows(*question, _SHARE)
        return self._answers[question]

    def _sign(self, f: Expression, region: Region) -> int:
        """1 or -1 if f is shown to have that sign throughout, and otherwise 0."""
        return next((sign for sign in (1, -1) if self._shows(sign * f, ">", region)), 0)

    def is_defined(self, f: Expression, region: Region, at: dict[Any, Any] | None = None) -> bool:
        """Throughout the region, once the values `at` are put in."""
        if f.has(sympy.I, sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            return False
        return all(
            quality != "real" and self._shows(part.xreplace(at or {}), RELATION_OF[quality], region)
            for part, quality in requirements(f)
        )

    def _is_smooth(self, f: Expression, interval: _Interval) -> bool:
        x, region = interval.x, interval.region
        functions = f.atoms(sympy.Function, sympy.Max, sympy.Min)
        roots = [p for p in sympy.ordered(f.atoms(sympy.Pow)) if p.has(x) and not p.exp.is_integer]
        return (
            all(isinstance(each, (sympy.log, *SMOOTH)) for each in functions if each.has(x))
            and self.is_defined(f, region)
            and all(self._shows(root.base, ">", region) for root in roots)
        )

    def prove(self, f: Expression, strict: bool, region: Region, depth: int) -> Argument | None:
        """An argument that f >= 0, or f > 0, with at most `depth` nested derivatives."""
        relation = ">" if strict else ">="
        if f.is_number:
            holds = (exact := sympy.expand_log(sympy.expand(f))).is_positive
            return [] if holds or (exact == 0 and not strict) else None
        if self._is_spent or self._samples.contradict(f, region):
            return None
        if self._shows(f, relation, region):
            return [f"{f} {relation} 0, by z3"]
        if not depth or sympy.count_ops(f) > _MAX_OPERATIONS or not _transcendental_parts(f):
            return None
        if kinks := list(sympy.ordered(f.atoms(sympy.Abs, sympy.Max, sympy.Min))):
            return self._by_cases(f, kinks[0], strict, region, depth)
        for form in self._forms(f, region):
            if form != f and self._shows(form, relation, region):
                return [f"{form} {relation} 0, by z3", f"so {f} {relation} 0"]
            # A symbol that occurs in few logarithms and exponentials is the easiest to remove.
            parts = _transcendental_parts(form)
            for x in sorted(symbols_of(parts), key=lambda x: sum(p.count(x) for p in parts)):
                if (argument := self._along(form, x, strict, region, depth)) is not None:
                    return argument + [f"so {f} {relation} 0"] * (form != f)
        return None

    def _by_cases(
        self, f: Expression, kink: Expression, strict: bool, region: Region, depth: int
    ) -> Argument | None:
        values = (kink.args[0], -kink.args[0]) if isinstance(kink, sympy.Abs) else kink.args
        sign, argument = -1 if isinstance(kink, sympy.Min) else 1, []
        for value in values:
            wins = [related(sign * (value - other), ">=") for other in values if other != value]
            found = self.prove(f.xreplace({kink: value}), strict, (*region, *wins), depth)
            if found is None:
                return None
            argument += [f"where {kink} is {value}:", *found]
        return argument

    def _forms(self, f: Expression, region: Region) -> Iterator[Expression]:
        """Expressions that are defined in the region, and have the sign of f there."""
        core = sympy.S.One
        for factor in sympy.Mul.make_args(sympy.factor_terms(sympy.together(f))):
            core *= self._sign(factor, region) or factor
        core = core if self.is_defined(core, region) else f
        isolated, by_logarithm = [], []
        for part in _transcendental_parts(core):
            line = _linear(core, part)
            if not line or not (sign := self._sign(line[0], region)):
                continue
            ratio = line[1] / line[0]
            if not (isinstance(part, sympy.exp) or part.is_Pow):
                isolated.append(sign * (part + ratio))
            elif self._shows(-ratio, ">", region):
                exponent = part.exp * sympy.log(part.base)
                by_logarithm.append(sign * (exponent - sympy.log(-ratio)))
        forms = dict.fromkeys([*isolated[:2], *by_logarithm[::-1][:2], f, core])
        yield from (form for form in forms if form == f or self.is_defined(form, region))

    def _interval(self, x: Any, region: Region) -> tuple[_Interval, list[Expression]]:
        """An interval that, with the ends in the list, holds every x of the region."""
        rest = tuple(each for each in region if not each.has(x))
        bounds: dict[int, list[tuple[Expression, bool]]] = {1: [], -1: []}
        for each in region:
            if each.has(x) and each.is_Relational and each.rel_op not in ("==", "!="):
                line = _linear(each.gts - each.lts, x)
                if line and self.is_defined(end := -line[1] / line[0], rest):
                    is_closed = "=" in each.rel_op
                    bounds.get(self._sign(line[0], rest), []).append((end, is_closed))
        for low, low_is_closed in bounds[1]:
            for high, high_is_closed in bounds[-1]:
                relation = ">=" if low_is_closed and high_is_closed else ">"
                rest += (related(high - low, relation),) * bool((high - low).free_symbols)
        ends = {}
        for side, found in bounds.items():
            ends[side] = found[0] if found else (-side * sympy.oo, False)
            for end, is_closed in found[1:]:
                if self._shows(side * (end - ends[side][0]), ">" if is_closed else ">=", rest):
                    ends[side] = (end, is_closed)
        closed = [end for end, is_closed in ends.values() if is_closed]
        return _Interval(x, ends[1][0], ends[-1][0], rest), closed

    def _along(
        self, f: Expression, x: Any, strict: bool, region: Region, depth: int
    ) -> Argument | None:
        whole, closed = self._interval(x, region)
        if self._is_spent or not self._is_smooth(f, whole):
            return None
        # Otherwise f >= 0 carries over to the ends, since f is continuous wherever it is defined.
        if strict or not self._precedes(whole.low, whole.high, whole.rest):
            at_ends = _joined(self._at(f, whole, end, strict, depth) for end in closed)
        else:
            at_ends = []
        if at_ends is None:
            return None
        for points in self._splits(f, whole):
            ends = [whole.low, *points, whole.high]
            pieces = [whole._replace(low=a, high=b) for a, b in itertools.pairwise(ends)]
            inside = _joined(self._on(f, piece, strict, depth) for piece in pieces)
            between = (self._at(f, whole, point, True, depth) for point in points if strict)
            if inside is not None and (at_points := _joined(between)) is not None:
                return at_ends + inside + at_points
        return None

    def _precedes(self, low: Expression, high: Expression, rest: Region) -> bool:
        return not (_is_finite(low) and _is_finite(high)) or self._shows(high - low, ">", rest)

    def _splits(self, f: Expression, whole: _Interval) -> Iterator[list[Expression]]:
        """Lists of points inside the interval, in increasing order."""
        x, rest = whole.x, whole.rest

        def inside(point: Expression) -> bool:
            return (
                self.is_defined(point, rest)
                and self._precedes(whole.low, point, rest)
                and self._precedes(point, whole.high, rest)
            )

        likely = [*map(sympy.sympify, _LIKELY_ZEROS), *(s for s in symbols_of([f]) if s != x)]
        zeros = [c for c in likely if sympy.expand(f.xreplace({x: c})) == 0 and inside(c)]
        yield from ([zero] for zero in zeros)
        yield []
        if self._is_spent:
            return
        turns = [point for point in dict.fromkeys(_turning_points(f, x)) if inside(point)]
        yield from ([turn] for turn in turns if turn not in zeros)
        if len(points := {*zeros, *turns}) > 1 and all(each.is_number for each in points):
            yield sorted(points)

    def _at(
        self, f: Expression, interval: _Interval, end: Expression, strict: bool, depth: int
    ) -> Argument | None:
        """An argument for the sign of f at a point of the interval, or of its limit at an end."""
        x, rest = interval.x, interval.rest
        if self._is_spent:
            return None
        if _is_finite(end) and self.is_defined(f, rest, {x: end}):
            value = f.xreplace({x: end})
        elif (value := _limit(f, x, end, "+" if end == interval.low else "-")) is None:
            return None
        if value == sympy.oo:
            return []
        return self.prove(value, strict, rest, depth - 1) if self.is_defined(value, rest) else None

    def _on(self, f: Expression, piece: _Interval, strict: bool, depth: int) -> Argument | None:
        x, region, relation = piece.x, piece.region, ">" if strict else ">="
        slope = f.diff(x)
        ways = [
            (slope, [piece.low], "rises from"),
            (-slope, [piece.high], "falls to"),
            (-slope.diff(x), [piece.low, piece.high], "is concave between"),
        ]
        for derivative, ends, shape in ways:
            # A concave function is above its chords only on an interval that has ends.
            if len(ends) == 2 and not all(map(_is_finite, ends)):
                continue
            if self._samples.contradict(derivative, region):
                continue
            for at_ends, inside in [(False, True), (True, False)] if strict else [(False, False)]:
                start = _joined(self._at(f, piece, end, at_ends, depth) for end in ends)
                if start is None or not self.is_defined(derivative, region):
                    continue
                if (rest := self.prove(derivative, inside, region, depth - 1)) is not None:
                    where = " and ".join(f"{x} = {end}" for end in ends)
                    reason = f"it {shape} {where}, where it is {'>' if at_ends else '>='} 0"
                    return [*start, *rest, f"{f} {relation} 0 for {piece}: {reason}"]
        return None


def _joined(arguments: Iterator[Argument | None]) -> Argument | None:
    """All of them, or None as soon as one fails."""
    lines: Argument = []
    for argument in arguments:
        if argument is None:
            return None
        lines += argument
    return lines


def _limit(f: Expression, x: Any, end: Expression, side: str) -> Expression | None:
    """sympy's limits can go wrong when there are other symbols, so those are factored out."""
    if end.free_symbols:
        return None
    if f.free_symbols == {x}:
        return sympy.limit(f, x, end, side)
    total = sympy.S.Zero
    for term in sympy.Add.make_args(sympy.expand(f)):
        factor, moving = term.as_independent(x, as_Add=False)
        if moving.free_symbols - {x} or not (limit := sympy.limit(moving, x, end, side)).is_real:
            return None
        total += factor * limit
    return total


def prove_by_derivatives(
    gap: Expression, strict: bool, premises: Sequence[Condition], solver: Solver
) -> Argument | None:
    """An argument that `gap` is nonnegative, or positive, wherever the premises hold."""
    # The argument passes through points that a symbol's assumptions, such as being an integer,
    # leave out. So sympy must not simplify by those, and they become premises.
    symbols = symbols_of([gap, *premises])
    reals = {symbol: sympy.Symbol(symbol.name, real=True) for symbol in symbols}
    if len(set(reals.values())) < len(reals) or any(each.is_real is False for each in symbols):
        return None
    stated = [part for each in premises for part in sympy.And.make_args(each)]
    declared = [each for symbol in symbols for each in assumed(symbol)]
    region = tuple(each.xreplace(reals) for each in (*declared, *stated))
    f, prover = with_exp_and_erf(gap.xreplace(reals)), _Prover(solver, list(reals.values()))
    # sympy gives up on an expression in these ways.
    with contextlib.suppress(
        NotImplementedError, TypeError, sympy.PolynomialError, sympy.PoleError
    ):
        if prover.is_defined(f, region):
            return prover.prove(f, strict, region, _MAX_DERIVATIVES)
    return None
