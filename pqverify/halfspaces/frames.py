"""The coordinates of one peeling round, and queries put in them.

A frame is a matrix C. A lifted row x has the coordinates xC, and the halfspace w has the normal
v with Cv = w. The frame covers the whole space: it stretches whatever lies off the Forster
subspace as far as rounding allows, so that no test of membership is needed.
"""

from typing import NamedTuple

import numpy as np

from pqverify.engine.arrays import Floats, Integers
from pqverify.halfspaces.forster_transform import ForsterTransform
from pqverify.halfspaces.lifting import lifted, lifted_answers, lowered
from pqverify.halfspaces.oracles import Oracle
from pqverify.halfspaces.rows import product_rounding


class Frame(NamedTuple):
    """Nothing relies on `inverse` being exact: it only aims the queries."""

    matrix: Floats
    inverse: Floats


def completed_frame(transform: ForsterTransform, most_condition: float) -> Frame:
    """Along the map's principal axes, so that rounding in one does not leak into the others."""
    axes, values, _ = np.linalg.svd(transform.scaled_matrix)
    stretches = np.full(len(axes), max(1.0, most_condition))
    stretches[: transform.dim] = np.minimum(values / values[-1], stretches[0])
    exponents = transform.exponents[:, None]
    return Frame(np.ldexp(axes * stretches, -exponents), np.ldexp(axes / stretches, exponents).T)


def most_condition(oracle: Oracle, tolerated_noise: float, query_length: float) -> float:
    """The condition of a frame up to which queries of that length keep within that noise."""
    dim = oracle.dim + 1
    return tolerated_noise / (2 * dim * query_length * (oracle.slack + product_rounding(dim)))


class TooNoisy(Exception):
    """Rounding would move a query farther than the margin learner can bear."""


class FramedOracle:
    """Answers the sign of v.u for rows u, rightly wherever |v.u| > `noise` max|v_j|."""

    def __init__(self, oracle: Oracle, frame: Frame, tolerated_noise: float) -> None:
        self._oracle, self._frame, self._tolerated_noise = oracle, frame, tolerated_noise
        self._row_sizes = np.abs(frame.matrix).sum(axis=1)
        self.dim, self.noise = len(frame.matrix), 0.0

    def __call__(self, directions: Floats) -> Integers:
        with np.errstate(all="ignore"):
            queries = self._aimed(directions)
            points, scales = lifted(lowered(queries)), queries[:, -1:]
            sizes = np.abs(points)
            misses = np.abs(points @ self._frame.matrix * scales - directions).sum(axis=1)
            blur = sizes @ self._row_sizes * np.abs(scales[:, 0])
            noise = (misses + blur * (self._oracle.slack + product_rounding(self.dim))).max()
        if not (noise <= self._tolerated_noise and sizes.max() <= self._oracle.precision.reach):
            raise TooNoisy
        self.noise = max(self.noise, float(noise))
        return np.asarray(lifted_answers(self._oracle, queries))

    def _aimed(self, directions: Floats) -> Floats:
        """Lifted queries whose last coordinate is never 0, as Definition 14 demands."""
        queries = directions @ self._frame.inverse
        least = 2.0**-self._oracle.precision.bits / self._row_sizes[-1]
        queries[np.abs(queries[:, -1]) < least, -1] = least
        return queries
