"""A report before it has a format. Plain strings are always text, whoever wrote them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Tone: TypeAlias = Literal["good", "bad", "unknown"]

# Each status has a sign as well as a tone, so that nothing rests on colour alone.
STATUSES: dict[str, tuple[str, Tone]] = {
    "proved": ("✓✓", "good"),
    "held": ("✓", "good"),
    "no-violation-found": ("✓", "good"),
    "refuted": ("✗", "bad"),
    "violated": ("✗", "bad"),
    "survived": ("✗", "bad"),
    "broken": ("!", "bad"),
    "inconclusive": ("?", "unknown"),
    "cited": ("§", "unknown"),
}


@dataclass(frozen=True)
class Maths:
    """Text with LaTeX between dollar signs."""

    text: str


@dataclass(frozen=True)
class Mono:
    text: str


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str


@dataclass(frozen=True)
class Badge:
    status: str


Span: TypeAlias = str | Maths | Mono | Link | Badge
Line: TypeAlias = Span | Sequence[Span]


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Items:
    lines: Sequence[Line]


@dataclass(frozen=True)
class Facts:
    """Labelled lines. An empty one is left out."""

    rows: Sequence[tuple[str, Line | None]]


@dataclass(frozen=True)
class Table:
    """One with a `name` is also written as a file of its own, for a paper."""

    header: Sequence[str]
    rows: Sequence[Sequence[Line]]
    name: str = ""


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True)
class Figure:
    """A `wide` one scrolls on a narrow screen, where shrinking would make it unreadable."""

    name: str
    svg: str
    caption: str
    wide: bool = False


@dataclass(frozen=True)
class Section:
    """With a `tone`, it is a card."""

    title: Line
    blocks: Sequence["Block"]
    anchor: str = ""
    tone: Tone | None = None


Block: TypeAlias = Paragraph | Items | Facts | Table | Listing | Figure | Section


def spans_of(line: Line) -> Sequence[Span]:
    return [line] if isinstance(line, Span) else line


def prose(text: str) -> list[Span]:
    """A claim's own words, with names between backticks and LaTeX between dollar signs."""
    parts = enumerate(re.split("`([^`$]+)`", text))
    return [Mono(part) if position % 2 else Maths(part) for position, part in parts]


def joined(spans: Sequence[Span], separator: str = ", ") -> list[Span]:
    return [each for span in spans for each in (separator, span)][1:]


def anchor_for(kind: str, name: str) -> str:
    safe = (c if c.isascii() and (c.isalnum() or c == "-") else f"_{ord(c):x}_" for c in name)
    return f"{kind}-{''.join(safe)}"


def blocks_in(block: Block) -> list[Block]:
    """It, and all that it holds."""
    inner = block.blocks if isinstance(block, Section) else ()
    return [block, *(found for each in inner for found in blocks_in(each))]
