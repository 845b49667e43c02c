"""Running the steps of a proof on symbols, and noting all that they assume.

Python and sympy can both lose part of a statement without a word. `n == 5` on a symbol is simply
False, so one branch is never looked at, and `x / x` becomes 1, so a pole disappears. The steps
therefore run under a tracer, which notes whatever would make the proof cover less than it says.
"""

import builtins
import dis
import functools
import gc
import itertools
import sys
import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy

from pqverify.engine.outcomes import Comparison, PremiseNotMet, comparisons_of, symbolic_premises

_ALGEBRA = (str(Path(sympy.__file__).parent), str(Path(__file__).parent))
_STANDARD_LIBRARY, _INSTALLED = sysconfig.get_path("stdlib"), "-packages"
_DIVISIONS = {"__truediv__", "__floordiv__"}
_REFLECTED_DIVISIONS = {"__rtruediv__", "__rfloordiv__"}
# sympy 1.14 simplifies some remainders wrongly: 2 * (n % 3) % 5 becomes 2 * (n % 3) ** 2 % 5.
_REMAINDERS = {"__mod__", "__rmod__", "__divmod__", "__rdivmod__"}
_EQUALITY = {"__eq__", "__ne__", "__hash__"}
# Built-in functions that take a symbol for true, or that tell it from the number it stands for.
_INSPECTING = {"all", "any", "bool", "filter", "format", "getattr", "hasattr", "isinstance", "repr"}
_INSPECTING |= {"str", "type"}
# A symbol takes these for logic, so that `n & 1` is simply n.
_BITWISE = {f"__{r}{op}__" for op in ("and", "or", "xor", "lshift", "rshift") for r in ("", "r")}
_BITWISE |= {"__invert__"}
# Compiled code, such as numpy's, can branch on a symbol unseen, and some of sympy, such as `gcd`,
# means something else on symbols. So a function that was not written for symbols may use only these
# of other people's names, and must be short.
_TRUSTED = {
    *("abs", "append", "enumerate", "len", "list", "max", "min", "pow", "range", "sum", "tuple"),
    *("zip", "Fraction", "comb", "factorial", "prod", "Integer", "Rational", "sympify", "E", "pi"),
    *("sqrt", "cbrt", "exp", "log", "erf", "erfc", "cosh", "sinh", "tanh", "sin", "cos", "atan"),
    *("Abs", "Max", "Min", "Piecewise", "floor", "ceiling", "Eq", "Ne", "And", "Or"),
    *("premise", "at_most", "at_least", "less_than", "greater_than", "equal"),
}
_TRUSTED_MODULES = ("builtins", "fractions", "math", "pqverify", "sympy")
_MAX_LINES = 500
_COMPARING = ("COMPARE_OP", "CONTAINS_OP", "IS_OP")


def holds_symbol(value: Any) -> bool:
    if type(value) is dict:
        return any(isinstance(each, sympy.Expr) and holds_symbol(each) for each in value.values())
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return any(map(holds_symbol, np.ravel(value) if isinstance(value, np.ndarray) else value))
    return isinstance(value, sympy.Expr) and bool(value.free_symbols)


def _is_open_condition(value: Any) -> bool:
    is_condition = isinstance(value, sympy.logic.boolalg.Boolean) and not value.is_Symbol
    return is_condition and bool(value.free_symbols)


def _is_standard(file: str) -> bool:
    return file.startswith((_STANDARD_LIBRARY, "<frozen")) and _INSTALLED not in file


def _is_authors_file(file: str) -> bool:
    return not (_is_standard(file) or file.startswith(_ALGEBRA) or "mpmath" in file)


def _is_authors(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    if file == "<string>":  # The methods of a dataclass belong to its module.
        file = frame.f_globals.get("__file__", file)
    return _is_authors_file(file)


def _is_part_of_an_import(frame: FrameType) -> bool:
    """sympy imports parts of itself on first use, which runs the import hooks of other packages."""
    callers = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    inside = itertools.takewhile(lambda file: file != __file__, callers)
    return any(file.startswith("<frozen importlib") for file in inside)


@functools.lru_cache(256)
def _instructions(code: CodeType, line: int) -> list[dis.Instruction]:
    found = (each for each in dis.get_instructions(code) if each.opname != "TO_BOOL")
    return [each for each in found if each.positions and each.positions.lineno == line]


def _is_trusted(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__.startswith(_TRUSTED_MODULES)
    if not callable(value) or isinstance(value, sympy.Expr):
        return True
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, FunctionType) and _is_authors_file(value.__code__.co_filename):
        return True  # Its own lines are traced.
    if module == Comparison.__module__:
        return True
    return module.startswith(_TRUSTED_MODULES) and getattr(value, "__name__", "") in _TRUSTED


def _uses_only_trusted_code(frame: FrameType) -> bool:
    names = {**vars(builtins), **frame.f_globals, **frame.f_locals}
    for each in _instructions(frame.f_code, frame.f_lineno):
        if each.opname.startswith(("FORMAT_", "IMPORT_")):
            return False
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and each.argval not in _TRUSTED:
            return False
        is_name = each.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"))
        if is_name and not _is_trusted(names.get(each.argval)):
            return False
    return True


def _builds_remainder(operands: list[Any]) -> bool:
    """`sympy.Mod(...)` goes through a cache, which gets all of the arguments as one tuple."""
    arguments = operands[0] if isinstance(operands[0], tuple) else operands
    return any(each is sympy.Mod for each in arguments)


class _GiveUp(BaseException):
    pass


def _may_branch_on_symbol(frame: FrameType) -> bool:
    """Whether the line about to run tests the truth, or the type, of what may be a symbol."""
    names = {**frame.f_globals, **frame.f_locals}
    line = _instructions(frame.f_code, frame.f_lineno)
    used = (names.get(each.argval) for each in line if each.opname == "LOAD_GLOBAL")
    if not any(map(holds_symbol, (*frame.f_locals.values(), *used))):
        return False
    for before, each in itertools.pairwise([None, *line]):
        assert each is not None
        if each.opname == "LOAD_GLOBAL" and each.argval in _INSPECTING:
            return True
        if each.opname == "MATCH_CLASS":
            return True
        if each.opname == "IS_OP" and not (before and before.argval is None):
            return True
        tests = each.opname == "UNARY_NOT" or ("_IF_" in each.opname and "NONE" not in each.opname)
        if tests and not (before and before.opname in _COMPARING):
            loaded = before and before.opname.startswith("LOAD_") and before.argval in names
            if not (before and loaded) or holds_symbol(names[before.argval]):
                return True
    return False


class Call(NamedTuple):
    """A call of the claim's own function, and the premises that the proof had stated by then."""

    arguments: dict[str, Any]
    premises: tuple[Any, ...]


@dataclass
class Trace:
    """What the steps did. `gap` is the first reason why they prove less than they seem to.

    `body` is the code of the claim's own function, and `claimed` has what it returned. `computed`
    has each expression that was built, and `divisors` each that was divided by, with the premises
    that were in force at the time.
    If the proof is `unasked`, the steps are held to stricter rules, and stopped at the first gap.
    """

    body: CodeType | None
    unasked: bool = False
    gap: str | None = None
    steps: list[Comparison] = field(default_factory=list)
    claimed: list[Comparison] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    computed: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)
    divisors: list[tuple[Any, tuple[Any, ...]]] = field(default_factory=list)
    _lines: int = 0
    _premises: list[Any] = field(default_factory=list)
    _starts: dict[FrameType, int] = field(default_factory=dict)
    _returned: list[tuple[Comparison, tuple[Any, ...]]] = field(default_factory=list)

    def run(self, steps: Callable[[], Any]) -> None:
        earlier, collecting = sys.gettrace(), symbolic_premises.set(self._premises)
        collects_garbage = gc.isenabled()
        gc.disable()  # Its callbacks would be taken for the author's code.
        sys.settrace(self._on_call)
        try:
            self.steps = comparisons_of(steps())
        except PremiseNotMet:
            self.gap = self.gap or "a premise set the steps aside"
        except _GiveUp:
            self.gap = self.gap or "it was not written for symbols"
        finally:
            sys.settrace(earlier)
            symbolic_premises.reset(collecting)
            if collects_garbage:
                gc.enable()

    def premises_of(self, step: Comparison) -> tuple[Any, ...]:
        """Those in force when a function first returned it."""
        return next((found for each, found in self._returned if each is step), (*self._premises,))

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code is self.body:
            self.calls.append(Call(dict(frame.f_locals), tuple(self._premises)))
        if _is_authors(frame):
            if _is_part_of_an_import(frame):
                return None
            self._starts[frame] = len(self._premises)
            return self._in_authors_code
        caller = frame.f_back
        while caller and (
            caller.f_code.co_filename.endswith("decorators.py")
            or _is_standard(caller.f_code.co_filename)
        ):
            caller = caller.f_back
        if caller is None or not _is_authors(caller):
            return None
        name, operands = frame.f_code.co_name, list(frame.f_locals.values())[:2]
        if name in _EQUALITY and any(map(_is_open_condition, operands)):
            self._note(caller, "compares a condition with ==, !=, `in` or a look-up")
        if any(map(holds_symbol, operands)):
            # Building a dictionary for `subs` hashes symbols too, and is no look-up.
            building = "MAP" in dis.opname[caller.f_code.co_code[caller.f_lasti]]
            if name in ("__eq__", "__ne__") or (name == "__hash__" and not building):
                self._note(caller, "compares a symbol with ==, !=, `in` or a look-up")
            if name in _BITWISE:
                self._note(caller, "takes the bits of a symbol")
            if name in _REMAINDERS or _builds_remainder(operands):
                self._note(caller, "takes a remainder, which sympy may simplify wrongly")
            if any(isinstance(each, float) for each in operands):
                self._note(caller, "computes with a float")
        is_division = name in _DIVISIONS | _REFLECTED_DIVISIONS and len(operands) == 2
        if is_division and holds_symbol(divisor := operands[name in _DIVISIONS]):
            self.divisors.append((divisor, tuple(self._premises)))
        frame.f_trace_lines = False
        return self._in_sympy

    def _in_sympy(self, frame: FrameType, event: str, returned: Any) -> Any:
        if event == "return" and isinstance(returned, sympy.Expr):
            self.computed.append((returned, tuple(self._premises)))
        return self._in_sympy

    def _in_authors_code(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and _may_branch_on_symbol(frame):
            self._note(frame, "may branch on a symbol")
        if event == "line" and self.unasked:
            self._lines += 1
            if self.gap or self._lines > _MAX_LINES or not _uses_only_trusted_code(frame):
                raise _GiveUp
        suspect = Exception if self.unasked else (TypeError, AttributeError)
        if event == "exception" and issubclass(argument[0], suspect):
            self._note(frame, "catches an error that a symbol caused")
        if event == "return":
            # The premises of a function that returns comparisons are for those alone.
            returned = argument if isinstance(argument, list | tuple) else [argument]
            if steps := [each for each in returned if isinstance(each, Comparison)]:
                self._returned += [(step, tuple(self._premises)) for step in steps]
                self.claimed += steps * (frame.f_code is self.body)
                del self._premises[self._starts[frame] :]
        return self._in_authors_code

    def _note(self, frame: FrameType, problem: str) -> None:
        place = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno},"
        self.gap = self.gap or f"{place} {problem}"
