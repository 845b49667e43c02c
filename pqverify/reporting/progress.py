"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_SECONDS_A_LINE = 10.0


@contextlib.contextmanager
def progress_bar(title: str, total: int, *, shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives a function to call, with a word on what was done, after each step."""
    if not shown:
        yield lambda done: None
    elif sys.stderr.isatty():
        yield from _bar(title, total)
    else:
        yield _lines(title, total)


def _bar(title: str, total: int) -> Iterator[Callable[[str], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, advance=1, description=done)


def _lines(title: str, total: int) -> Callable[[str], None]:
    steps, last = 0, time.monotonic()

    def advance(done: str) -> None:
        nonlocal steps, last
        steps += 1
        if time.monotonic() - last > _SECONDS_A_LINE:
            last = time.monotonic()
            print(f"{title}: {steps:,}/{total:,} {done}", file=sys.stderr, flush=True)

    return advance
