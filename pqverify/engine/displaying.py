"""Lets a result show itself in a terminal or a notebook, without knowing of reporting."""

from collections.abc import Callable
from typing import Any

VIEWS: dict[str, Callable[[Any], Any]] = {"text": repr, "html": lambda result: None}
"""The commands, which make every result, put the real views here."""


class Displayed:
    def __str__(self) -> str:
        return str(VIEWS["text"](self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> Any:
        return VIEWS["html"](self)
