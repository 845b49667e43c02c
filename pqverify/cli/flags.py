"""The flags that `audit`, `replay` and `measure` share. They follow from the declared options."""

import ast
import difflib
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeAlias

from cyclopts import Group, Parameter

from pqverify.contracts import options as contracts
from pqverify.engine.errors import InputError
from pqverify.engine.options import RunOptions, declared

Command: TypeAlias = Callable[..., int]
OtherFlag: TypeAlias = Annotated[str, Parameter(show=False)]
"""A flag that is not declared here, which only a contract of the user's own can take."""

_OPTIONS = declared(contracts.AuditOptions)
_COMMON = declared(contracts.ClassifierOptions)
# `--help` lists each option under the first heading that has it, and the command's own flags first.
_HEADINGS = {
    "The promise": [name for name in _COMMON if name not in declared(RunOptions)],
    "How hard to try": [*declared(RunOptions)],
    "Concepts, assumptions and noise": [*declared(contracts.ShiftOptions), "family"],
    "Audits on a table": [*declared(contracts.TableOptions)],
    "Prediction sets, selective risk and shift tests": [*_OPTIONS],
}
_GROUPS = {title: Group(title, sort_key=position) for position, title in enumerate(_HEADINGS, 2)}
OWN_FLAGS = Group("Options", sort_key=1)
ARGUMENTS = Group("Arguments", sort_key=0)
# These are keywords of the Python functions, so no contract can be given a flag of that name.
_RESERVED = ("learner", "params", "progress", "result")


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def with_flags(**helps: str | None) -> Callable[[Command], Command]:
    """Give a command a flag for each option. `helps` replace its help, or hide it with None."""

    def add_flags(command: Command) -> Command:
        signature = inspect.signature(command)
        types = typing.get_type_hints(contracts.AuditOptions)
        *own, rest = signature.parameters.values()
        for name, option in _OPTIONS.items():
            default = f" The default is {option.default:g}." if option.default is not None else ""
            help = helps.get(name, option.help + default)
            group = next(_GROUPS[title] for title, names in _HEADINGS.items() if name in names)
            kind: Any = str if types[name] is Any else types[name]
            flag = command.__annotations__[name] = Annotated[
                kind | None, Parameter(help=help, group=group, show=help is not None)
            ]
            own.append(
                rest.replace(name=name, kind=rest.KEYWORD_ONLY, default=None, annotation=flag)
            )
        vars(command)["__signature__"] = signature.replace(parameters=[*own, rest])
        return command

    return add_flags


def literal(text: str) -> Any:
    """The Python value that the text spells, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def keywords(command: Command, param: list[str] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The Python function's keywords for each `--param NAME=VALUE`, and for the other flags."""
    params = {}
    for assignment in param or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--param needs NAME=VALUE, not {assignment!r}")
        params[name] = literal(text)
    options = {name.replace("-", "_"): value for name, value in flags.items()}
    is_users_contract = _OPTIONS["contract"].names_own(options.get("contract") or "")
    for name in [name for name in options if name not in _OPTIONS]:
        if name in _RESERVED or not is_users_contract:
            raise _unknown_flag(command, name)
        options[name] = literal(options[name])
    return {"params": params, "progress": True, **options}


def _unknown_flag(command: Command, name: str) -> InputError:
    parameters = inspect.signature(command).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    hint = f"the nearest is {as_flag(nearest[0])}" if nearest else "--help lists the flags"
    return InputError(f"unknown flag {as_flag(name)}; {hint}")
