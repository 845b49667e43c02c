"""The order of the runs. It depends on earlier results alone, never on which worker was quick."""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from pqverify.engine.candidates import Candidate
from pqverify.engine.runs import Task

_SURELY_DUE, _MAX_AHEAD = 64, 512


class _Entry(NamedTuple):
    due: float
    is_fresh: bool
    order: int
    task: Task | Candidate


class SearchQueue:
    """The n-th fresh case is due at time n, and other tasks fall between those.

    A candidate in the queue stands for one more run of its case.
    """

    def __init__(self, fresh: Iterator[Task]) -> None:
        self._fresh = enumerate(fresh, 1)
        self._entries: list[_Entry] = []
        self._order = itertools.count()
        self._horizon, self._now = 0.0, 0.0

    def add(self, task: Task | Candidate, wait: float) -> None:
        bisect.insort(self._entries, _Entry(self._now + wait, False, next(self._order), task))

    def pop(self) -> Task | Candidate | None:
        if not self._reaches(0):
            return None
        self._now, _, _, task = self._entries.pop(0)
        return task

    def upcoming(self, count: int) -> Iterator[Task | Candidate]:
        """Likely ones among the next `count` tasks; those not yet added will take about half."""
        likely = min(count, max(_SURELY_DUE, count // 2), _MAX_AHEAD)
        for position in itertools.takewhile(self._reaches, range(likely)):
            yield self._entries[position].task

    def _reaches(self, position: int) -> bool:
        """Draw cases until none that is still undrawn could come at `position`."""
        while position >= len(self._entries) or self._entries[position].due > self._horizon:
            self._horizon, task = next(self._fresh, (math.inf, None))
            if task is None:
                return position < len(self._entries)
            bisect.insort(self._entries, _Entry(self._horizon, True, 0, task))
        return True
