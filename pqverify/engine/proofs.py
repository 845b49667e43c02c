"""Checking a claim's proof: running its steps on symbols, and closing them with sympy.

Python and sympy can both lose part of a statement without a word. `n == 5` on a symbol is simply
False, so one branch is never looked at, and `x / x` becomes 1, so a pole disappears. The steps
therefore run under a tracer, which notes whatever would make the proof cover less than it says.
"""

import contextlib
import dis
import itertools
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np
import sympy

from pqverify.engine.claims import Proof
from pqverify.engine.exactness import decide, made_exact
from pqverify.engine.outcomes import Comparison, PremiseNotMet, comparisons_of, symbolic_premises
from pqverify.engine.witnesses import described

_ALGEBRA = (str(Path(sympy.__file__).parent), str(Path(__file__).parent))
_STANDARD_LIBRARY, _INSTALLED = sysconfig.get_path("stdlib"), "-packages"
_DIVISIONS = {"__truediv__", "__floordiv__", "__mod__"}
_REFLECTED_DIVISIONS = {"__rtruediv__", "__rfloordiv__", "__rmod__"}
# Built-in functions that take a symbol for true, or that tell it from the number it stands for.
_INSPECTING = {"all", "any", "bool", "filter", "hasattr", "isinstance", "repr", "str", "type"}
_COMPARING = ("COMPARE_OP", "CONTAINS_OP", "IS_OP")
_SAMPLE_VALUES = ("0", "1", "-1", "2", "1/2", "-1/2", "3", "10", "-10", "1/100", "1000")
_MAX_SAMPLES = 60


def _holds_symbol(value: Any) -> bool:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return any(map(_holds_symbol, np.ravel(value) if isinstance(value, np.ndarray) else value))
    return isinstance(value, sympy.Expr) and bool(value.free_symbols)


def _is_authors(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    in_standard_library = file.startswith((_STANDARD_LIBRARY, "<frozen")) and _INSTALLED not in file
    return not (in_standard_library or file.startswith(_ALGEBRA) or "mpmath" in file)


def _may_branch_on_symbol(frame: FrameType) -> bool:
    """Whether the line about to run tests the truth, or the type, of what may be a symbol."""
    names = {**frame.f_globals, **frame.f_locals}
    code = [each for each in dis.get_instructions(frame.f_code) if each.opname != "TO_BOOL"]
    line = [each for each in code if each.positions and each.positions.lineno == frame.f_lineno]
    if not any(map(_holds_symbol, frame.f_locals.values())):
        return False
    for before, each in itertools.pairwise([None, *line]):
        assert each is not None
        if each.opname == "LOAD_GLOBAL" and each.argval in _INSPECTING:
            return True
        tests = each.opname == "UNARY_NOT" or ("_IF_" in each.opname and "NONE" not in each.opname)
        if tests and not (before and before.opname in _COMPARING):
            loaded = before and before.opname.startswith("LOAD_") and before.argval in names
            if not (before and loaded) or _holds_symbol(names[before.argval]):
                return True
    return False


@dataclass
class _Tracer:
    """`gap` is the first reason why the steps prove less than they seem to.

    `calls` has the arguments of each call of the claim's own function, whose code is `body`.
    """

    body: CodeType | None
    gap: str | None = None
    calls: list[dict[str, Any]] = field(default_factory=list)
    expressions: list[Any] = field(default_factory=list)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code is self.body:
            self.calls.append(dict(frame.f_locals))
        if _is_authors(frame):
            return self._in_authors_code
        caller = frame.f_back
        while caller and caller.f_code.co_filename.endswith("decorators.py"):
            caller = caller.f_back
        if caller is None or not _is_authors(caller):
            return None
        name, operands = frame.f_code.co_name, list(frame.f_locals.values())[:2]
        if any(map(_holds_symbol, operands)):
            # Building a dictionary for `subs` hashes symbols too, and is no look-up.
            building = "MAP" in dis.opname[caller.f_code.co_code[caller.f_lasti]]
            if name in ("__eq__", "__ne__") or (name == "__hash__" and not building):
                self._note(caller, "compares a symbol with ==, !=, `in` or a look-up")
            if any(isinstance(each, float) for each in operands):
                self._note(caller, "computes with a float")
        if name in _DIVISIONS | _REFLECTED_DIVISIONS and len(operands) == 2:
            self.expressions.append((operands[name in _DIVISIONS],))
        frame.f_trace_lines = False
        return self._in_sympy

    def _in_sympy(self, frame: FrameType, event: str, returned: Any) -> Any:
        if event == "return" and isinstance(returned, sympy.Expr):
            self.expressions.append(returned)
        return self._in_sympy

    def _in_authors_code(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and _may_branch_on_symbol(frame):
            self._note(frame, "may branch on a symbol")
        if event == "exception" and issubclass(argument[0], TypeError):
            self._note(frame, "catches an error that a symbol caused")
        return self._in_authors_code

    def _note(self, frame: FrameType, problem: str) -> None:
        place = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno},"
        self.gap = self.gap or f"{place} {problem}"

    def conditions(self) -> Iterator[tuple[Any, str]]:
        """Each expression that must be nonzero, nonnegative, positive or real to be defined."""
        for each in self.expressions:
            if isinstance(each, tuple):
                yield from [(each[0], "nonzero")] * _holds_symbol(each[0])
                continue
            for part in each.atoms(sympy.Pow, sympy.Function):
                if isinstance(part, sympy.log):
                    yield part.args[0], "positive"
                elif not part.is_Pow:
                    yield part, "real"
                elif not part.exp.is_integer:
                    yield part.base, "nonnegative" if part.exp.is_positive else "positive"
                elif not part.exp.is_nonnegative:
                    yield part.base, "nonzero"


def _is_shown(expression: Any, quality: str) -> bool:
    rewrites = (sympy.sympify, sympy.factor, sympy.expand, sympy.simplify)
    return any(getattr(rewrite(expression), f"is_{quality}") for rewrite in rewrites)


def _fits(value: Any, symbol: Any) -> bool:
    """Whether a number has the qualities, such as being positive, that the symbol assumes."""
    return not sympy.failing_assumptions(sympy.sympify(made_exact(value)), **symbol.assumptions0)


def _counterexample(step: Comparison, premises: list[Any]) -> str | None:
    """Values at which the step is false, among a few simple ones."""
    sides = [sympy.sympify(side) for side in (step.observed, step.bound)]
    symbols = sorted(set().union(*(each.free_symbols for each in [*sides, *premises])), key=str)
    values = [[v for v in map(sympy.Rational, _SAMPLE_VALUES) if _fits(v, s)] for s in symbols]
    rng = np.random.default_rng(0)
    for _ in range(_MAX_SAMPLES if symbols else 1) if all(values) else ():
        point = {s: each[rng.integers(len(each))] for s, each in zip(symbols, values, strict=True)}
        with contextlib.suppress(TypeError, ValueError):  # It is undefined there.
            there = Comparison(sides[0].subs(point), step.relation, sides[1].subs(point), step.name)
            if all(each.subs(point) for each in premises) and decide(there) is False:
                return described(there) + f" at {point}" * bool(point)
    return None


@dataclass(frozen=True)
class CheckedProof:
    """`gap` says why it did not close, and `false_step` where one of its steps is false."""

    gap: str | None = None
    false_step: str | None = None
    calls: tuple[dict[str, Any], ...] = ()

    def covers(self, case: Mapping[str, Any]) -> bool:
        """False if the steps call the claim's function, and never for the values of this case."""

        def matches(value: Any, argument: Any) -> bool:
            if isinstance(argument, sympy.Symbol):
                return _fits(value, argument)
            return _holds_symbol(argument) or bool(np.all(value == argument))

        return not self.calls or any(
            all(matches(value, call[name]) for name, value in case.items() if name in call)
            for call in self.calls
        )


def check_proof(proof: Proof, body: CodeType | None) -> CheckedProof:
    tracer, earlier = _Tracer(body), sys.gettrace()
    collecting = symbolic_premises.set(premises := list[Any]())
    sys.settrace(tracer)
    try:
        steps = comparisons_of(proof.steps())
    except PremiseNotMet:
        return CheckedProof(tracer.gap or "a premise set the steps aside")
    finally:
        sys.settrace(earlier)
        symbolic_premises.reset(collecting)
    if tracer.gap:
        return CheckedProof(tracer.gap)
    if open_steps := [step for step in steps if not decide(step)]:
        false_step = next(filter(None, (_counterexample(s, premises) for s in open_steps)), None)
        step = open_steps[0]
        return CheckedProof(f"{step.observed} {step.relation} {step.bound} is open", false_step)
    for expression, quality in dict.fromkeys(tracer.conditions()):
        if not _is_shown(expression, quality):
            return CheckedProof(f"{expression} is not shown to be {quality}")
    return CheckedProof(calls=tuple(tracer.calls))
