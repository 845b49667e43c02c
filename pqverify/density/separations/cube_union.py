"""Ever larger, ever quieter cubes side by side: learnable, with no estimator (Theorem 3.2).

Every example names its block. A hypothesis is one coordinate of one block, and 0 on the others.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

from numpy.typing import ArrayLike

from pqverify.density.separations.lazy import LazySample
from pqverify.density.separations.noisy_cube import NoisyCube, majority_label, majority_sample_size
from pqverify.engine.arrays import as_bits
from pqverify.engine.errors import InputError, require_count, require_probability

FIRST_BLOCK, LAST_BLOCK = 3, 1000
LAST_SCANNED_BLOCK = 4


@dataclass(frozen=True)
class CubeRule:
    """Answer with this `coordinate` of the example or, if there is none, with `constant`."""

    coordinate: int | None = None
    constant: int = 0


def union_block(block: int, seed: int = 0) -> NoisyCube:
    """Block j, from 3 to 1,000, has noise 2^-j in 2^(j^2) dimensions."""
    require_count("block", block, least=FIRST_BLOCK, most=LAST_BLOCK)
    return NoisyCube(2 ** (int(block) ** 2), Fraction(1, 2 ** int(block)), seed)


def union_sample_size(epsilon: float, delta: float) -> int:
    """Examples that are enough on every block."""
    require_probability("epsilon", epsilon)
    size = majority_sample_size(union_block(FIRST_BLOCK).noise, delta)
    cubes = map(union_block, itertools.count(FIRST_BLOCK))
    for cube in itertools.takewhile(lambda each: each.noise > epsilon, cubes):
        size = max(size, math.ceil((math.log(cube.dimension + 1) - math.log(delta)) / epsilon))
    return size


def learn_union(block: int, sample: LazySample, ys: ArrayLike, epsilon: float) -> CubeRule:
    """The majority label if the block's noise is at most `epsilon`; else a consistent hypothesis.

    Raises
    ------
    LimitError
        If it has to scan a block after the fourth, which has 2^16 coordinates.
    """
    require_probability("epsilon", epsilon)
    cube, labels = union_block(block), as_bits("the labels", ys, (sample.size,))
    if cube.noise <= epsilon or not labels.any():
        return CubeRule(constant=majority_label(labels))
    require_count("a block whose coordinates must be scanned", block, most=LAST_SCANNED_BLOCK)
    for start, bits in sample.blocks(0, cube.dimension):
        if (consistent := (bits == labels[:, None]).all(axis=0)).any():
            return CubeRule(coordinate=start + int(consistent.argmax()))
    raise InputError(f"no hypothesis of block {block} gives these labels")
