"""Samples of a product distribution, drawn only at the coordinates that are read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pqverify.engine.arrays import Rng
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.seeds import derive_rng

Symbols: TypeAlias = NDArray[np.uint8]

BLOCK = 1024
MAX_EXAMPLES = 50_000
MAX_READ = 2 * 10**8


@dataclass(frozen=True)
class LazySample:
    """`size` examples. A coordinate reads the same whenever, and in whatever order, it is read.

    `draw(start, rng)` gives every example's next 1,024 coordinates. They run from `first` up to
    `stop`, which is None if they never end.
    """

    size: int
    seed: int
    draw: Callable[[int, Rng], Symbols]
    first: int
    stop: int | None

    def __post_init__(self) -> None:
        require_count("size", self.size, most=MAX_EXAMPLES)

    def blocks(self, start: int, stop: int) -> Iterator[tuple[int, Symbols]]:
        """The coordinates from `start` up to `stop`, in pieces, each with its first index."""
        require_count("a coordinate", start, least=self.first)
        require_count("the end of the coordinates", stop, least=start + 1)
        if self.stop is not None and stop > self.stop:
            raise InputError(f"there is no coordinate {stop - 1}; the last is {self.stop - 1}")
        for origin in range(start - start % BLOCK, stop, BLOCK):
            block = self.draw(origin, derive_rng(self.seed, hex(origin)))
            yield max(start, origin), block[:, max(0, start - origin) : min(BLOCK, stop - origin)]

    def columns(self, start: int, stop: int) -> Symbols:
        """A matrix with a row for each example, and at most 2 x 10^8 entries."""
        require_count("the number of entries", self.size * (stop - start), most=MAX_READ)
        return np.hstack([block for _, block in self.blocks(start, stop)])

    def column(self, index: int) -> Symbols:
        return self.columns(index, index + 1)[:, 0]
