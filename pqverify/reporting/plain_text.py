"""Laying out text for a terminal."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def indented(title: str, lines: Iterable[str], closing: str = "") -> str:
    return "\n".join([title, *(f"  {line}" for line in lines), closing]).strip()


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
