"""Showing the declared options as keywords of a function, to `help` and to notebooks."""

import inspect
import textwrap
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from pqverify.contracts.options import AuditOptions
from pqverify.engine.options import declared

Function = TypeVar("Function", bound=Callable[..., Any])


def with_audit_options(function: Function) -> Function:
    """Editors get the same keywords from `Unpack[AuditOptions]`."""
    signature, types = inspect.signature(function), typing.get_type_hints(AuditOptions)
    *own, rest = signature.parameters.values()
    keywords, entries = [], ""
    for name, option in declared(AuditOptions).items():
        keywords.append(
            rest.replace(
                name=name, kind=rest.KEYWORD_ONLY, default=option.default, annotation=types[name]
            )
        )
        entries += f"    {name}\n{textwrap.indent(textwrap.fill(option.help, 90), 8 * ' ')}\n"
    vars(function)["__signature__"] = signature.replace(
        parameters=[*own, *keywords, rest.replace(annotation=Any)]
    )
    doc = textwrap.indent(inspect.cleandoc(function.__doc__ or ""), 4 * " ").lstrip()
    function.__doc__ = doc.replace("    **options\n", f"{entries}    **options\n")
    return function
