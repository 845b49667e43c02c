"""Declaring options. Flags, help, checks, saving and replay all follow from the declaration.

This module imports nothing heavy, since `pqverify --help` needs it.
"""

import functools
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from pqverify.engine.errors import (
    InputError,
    require_count,
    require_positive,
    require_probability,
)

DEFAULT_BUDGET, MAX_BUDGET = 2000, 10_000_000
# With no budget given, a candidate that is about to be confirmed may have this many times more.
BUDGET_EXTENSION = 10


@dataclass(frozen=True)
class Option:
    """Annotates a key of a `TypedDict` of options.

    An option that is the user's `own` names their code or their data, which a saved result never
    loads. A replay must be given it again, unless it is only `for_search`.
    """

    help: str
    check: Callable[[str, Any], None] | None = None
    default: Any = None
    own: Literal["code", "data"] | None = None
    for_search: bool = False

    def names_own(self, value: Any) -> bool:
        """Whether this value is the user's own, and not the name of something built in."""
        built_in = self.own == "code" and isinstance(value, str) and ":" not in value
        return bool(self.own) and not built_in


def count(least: int = 1, most: int | None = None) -> Callable[[str, Any], None]:
    return functools.partial(require_count, least=least, most=most)


class RunOptions(TypedDict, total=False):
    """How hard to try. Every guarantee takes these."""

    budget: Annotated[
        int,
        Option(
            "The most calls for search and confirmation; 2,000 by default.", count(1, MAX_BUDGET)
        ),
    ]
    max_budget: Annotated[
        int,
        Option(
            "The most calls if a candidate is close to being confirmed when the budget ends. By "
            "default 20,000, or the budget if one is given.",
            count(1, MAX_BUDGET),
        ),
    ]
    shrink_budget: Annotated[
        int,
        Option(
            "The most calls for shrinking; as many as the budget by default.", count(0, MAX_BUDGET)
        ),
    ]
    alpha: Annotated[
        float,
        Option(
            "The probability of a false accusation, over the whole command.",
            require_probability,
            1e-6,
        ),
    ]
    timeout: Annotated[
        float, Option("The seconds that one call may take.", require_positive, 120.0)
    ]
    time_limit: Annotated[float, Option("The seconds that it may take in all.", require_positive)]
    seed: Annotated[
        int,
        Option("One seed gives one result, with any number of workers.", count(0, 2**63 - 1), 0),
    ]


@functools.cache
def declared(options: type) -> dict[str, Option]:
    hints = typing.get_type_hints(options, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def checked(given: Mapping[str, Any], options: Mapping[str, Option]) -> Any:
    """The given options, each checked, with the defaults of the others."""
    for name, value in given.items():
        if check := options[name].check:
            check(name, value)
    budget = given.get("budget", DEFAULT_BUDGET)
    extended = given.get("max_budget", budget * (1 if "budget" in given else BUDGET_EXTENSION))
    defaults = {name: each.default for name, each in options.items() if each.default is not None}
    return {**defaults, **given, "budget": budget, "max_budget": max(budget, extended)}


def required(options: Mapping[str, Any], name: str) -> Any:
    if name not in options:
        raise InputError(f"this audit needs `{name}`")
    return options[name]
