"""Checking a proof: each step is closed by sympy, by z3, or from the signs of derivatives."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from types import CodeType
from typing import Any

import sympy

from pqverify.engine.algebra import (
    Assignment,
    Condition,
    Expression,
    Samples,
    Solver,
    requirements,
    satisfies,
    symbols_of,
    without_wrong_deductions,
)
from pqverify.engine.calculus import RELATION_OF, prove_by_derivatives
from pqverify.engine.exactness import decide, is_exact
from pqverify.engine.instances import is_instance
from pqverify.engine.outcomes import Comparison
from pqverify.engine.results import ProofStep
from pqverify.engine.tracing import Call, Trace
from pqverify.engine.witnesses import described

_MAX_TEXT = 300
# A proof that nobody asked for gets this share of the budgets, and only small statements.
_UNASKED_SHARE, _MAX_OPERATIONS, _MAX_EXPONENT = 0.5, 120, 16


@dataclass(frozen=True)
class CheckedProof:
    """`gap` says why it did not close. `false_step` says where a step is false: at `point`.

    It is `direct` if its steps include all that the claim's function returned. It
    `drops_comparisons` if they are only some of that, and nothing else.
    """

    gap: str | None = None
    false_step: str | None = None
    point: Assignment | None = None
    calls: tuple[Call, ...] = ()
    steps: tuple[ProofStep, ...] = ()
    raised: bool = False
    direct: bool = False
    drops_comparisons: bool = False

    @property
    def false_case(self) -> dict[str, Fraction]:
        """The arguments of the claim's function at `point`, as far as it gives them."""
        point = self.point or {}
        symbols = {str(symbol): symbol for symbol in point}
        for call in self.calls:
            symbols |= {k: v for k, v in call.arguments.items() if isinstance(v, sympy.Symbol)}
        return {name: Fraction(point[s].p, point[s].q) for name, s in symbols.items() if s in point}

    def covers(self, case: Mapping[str, Any]) -> bool:
        """False if the steps call the claim's function, and never for the values of this case."""
        return not self.calls or any(is_instance(case, call) for call in self.calls)


def _text(value: Any) -> str:
    with contextlib.suppress(ValueError):  # An integer has too many digits to print.
        return text if len(text := str(value)) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
    return "a very long expression"


def _statement(step: Comparison) -> str:
    return f"{_text(step.observed)} {step.relation} {_text(step.bound)}"


class _FalseStep(Exception):
    pass


def _refute(step: Comparison, premises: Sequence[Condition], point: Assignment) -> None:
    """Raises `_FalseStep` if exact arithmetic shows that the step fails at the point."""
    if not satisfies(point, premises):
        return
    with contextlib.suppress(TypeError, ValueError):  # It is undefined there.
        observed, bound = (sympy.sympify(each).subs(point) for each in (step.observed, step.bound))
        there = Comparison(observed, step.relation, bound, step.name)
        if (observed - bound).is_real and decide(there, simplify=False) is False:
            raise _FalseStep(described(there) + f" at {point}" * bool(point), point)


def _closed(
    step: Comparison, premises: Sequence[Condition], solver: Solver, simplify: bool
) -> tuple[str, Sequence[str]] | None:
    """The method that closes the step, and the lines of its argument."""
    if not all(map(is_exact, (step.observed, step.bound))):
        return None
    is_identity = step.relation == "=="
    gap = sympy.sympify(step.observed - step.bound if is_identity else step.slack)
    # Trying some points first also guards against a slip in sympy.
    samples = Samples(symbols_of([gap, *premises]))
    for point in samples.lowest(-abs(gap) if is_identity else gap, premises):
        _refute(step, premises, point)
    if decide(step, simplify=False):
        return "sympy", ()
    relation = "==" if is_identity else ">" if step.strict else ">="
    answer = solver.solve([*premises, solver.denial(gap, relation)], _share_for(gap))
    if answer.solvable is False:
        return "z3", ()
    for point in () if answer.point is None else _roundings(answer.point):
        _refute(step, premises, point)
    if not is_identity and (lines := prove_by_derivatives(gap, step.strict, premises, solver)):
        return "the signs of derivatives", [_text(line) for line in lines]
    return ("sympy", ()) if simplify and not answer.solvable and decide(step) else None


def _roundings(point: Assignment) -> Iterator[Assignment]:
    """z3 takes integers for reals."""
    for rounded in (sympy.floor, sympy.ceiling):
        yield {symbol: rounded(v) if symbol.is_integer else v for symbol, v in point.items()}


def _is_small(step: Comparison) -> bool:
    sides = sympy.Tuple(step.observed, step.bound)
    exponents = (power.exp for power in sides.atoms(sympy.Pow) if power.exp.is_Rational)
    return sympy.count_ops(sides) <= _MAX_OPERATIONS and all(
        max(abs(each.p), each.q) <= _MAX_EXPONENT for each in exponents
    )


def _share_for(gap: Expression) -> float:
    """z3 seldom decides a statement about exp or log, so it gets little time for one."""
    return 0.1 if gap.has(sympy.exp, sympy.log, sympy.erf, sympy.cosh) else 1.0


def _requirements(trace: Trace) -> Iterator[tuple[Expression, str, tuple[Condition, ...]]]:
    yield from ((divisor, "nonzero", premises) for divisor, premises in trace.divisors)
    stated = [
        (sympy.sympify(side), trace.premises_of(step))
        for step in trace.steps
        for side in (step.observed, step.bound)
    ]
    for expression, premises in dict.fromkeys(trace.computed + stated):
        yield from ((part, quality, premises) for part, quality in requirements(expression))


def _is_shown(
    part: Expression, quality: str, premises: Sequence[Condition], solver: Solver
) -> bool:
    def sympy_shows(*rewrites: Any) -> bool:
        return any(getattr(rewrite(part), f"is_{quality}") for rewrite in rewrites)

    if sympy_shows(sympy.sympify, sympy.factor):
        return True
    if quality != "real" and (
        solver.shows(part, RELATION_OF[quality], premises, _share_for(part))
        or prove_by_derivatives(part, quality != "nonnegative", premises, solver) is not None
    ):
        return True
    return sympy_shows(sympy.expand, sympy.simplify)


def _can_hold(premises: Sequence[Condition], solver: Solver) -> bool:
    """Premises that contradict each other would prove anything."""
    if (answer := solver.solve(premises)).solvable is not None:
        return answer.solvable
    points = Samples(symbols_of(premises)).lowest(sympy.S.One, premises)
    return any(satisfies(point, premises) for point in (answer.point or {}, *points))


@without_wrong_deductions()
def check_proof(
    steps: Callable[[], Any], body: CodeType | None = None, *, unasked: bool = False
) -> CheckedProof:
    """Run the steps, and try to close them. `body` is the code of the claim's own function."""
    (trace := Trace(body, unasked)).run(steps)
    if trace.gap or (unasked and not all(map(_is_small, trace.steps))):
        return CheckedProof(trace.gap or "it is too large")
    solver = Solver(_UNASKED_SHARE if unasked else 1)
    calls, closed, gap = tuple(trace.calls), [], None
    for step in trace.steps:
        premises = trace.premises_of(step)
        if any(each.has(sympy.Float) for each in premises):
            return CheckedProof("a premise has a float in it")
        try:
            found = _closed(step, premises, solver, simplify=not unasked)
        except _FalseStep as false:
            where, point = false.args
            return CheckedProof(f"{_statement(step)} is false", where, point, calls)
        if found is None:
            gap = gap or f"{_statement(step)} is open"
        else:
            stated = tuple(map(_text, premises))
            closed.append(ProofStep(_statement(step), found[0], stated, tuple(found[1])))
    if gap:
        return CheckedProof(gap)
    for part, quality, premises in dict.fromkeys(_requirements(trace)):
        if not _is_shown(part, quality, premises, solver):
            return CheckedProof(f"{_text(part)} is not shown to be {quality}")
    for premises in dict.fromkeys(map(trace.premises_of, trace.steps)):
        if premises and not _can_hold(premises, solver):
            return CheckedProof(f"no values were found that meet the premises {_text(premises)}")
    claimed, steps_made = set(map(id, trace.claimed)), set(map(id, trace.steps))
    return CheckedProof(
        calls=calls,
        steps=tuple(closed),
        direct=bool(claimed) and claimed <= steps_made,
        drops_comparisons=steps_made < claimed,
    )
