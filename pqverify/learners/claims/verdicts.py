"""What each reference learner accepts and selects, against every rival that its class allows."""

import functools
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify import learners
from pqverify.engine.arrays import Floats, Integers, Mask, signs
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_most, equal, less_than, premise
from pqverify.learners.claims.reference import FEW
from pqverify.scenarios.classes import BOXES
from pqverify.scenarios.halfspaces import HALFSPACES

_SEEDS = st.integers(0, 9999)
_STEPS = np.arange(-3, 4) / 4
_TEST_ROWS = 24


def _labelings(name: str, rows: Floats) -> Mask:
    """Of lattice rows, by every concept of the class: a row of labels each."""
    if name == "finite":
        return np.array([concept(rows) > 0 for concept in FEW])
    if name == "thresholds":
        return np.append(_STEPS, 1)[:, None] <= rows[:, 0]
    if name == "parities":
        subsets = np.array(list(itertools.product((0, 1), repeat=rows.shape[1])))
        return np.asarray(subsets @ (rows >= 0.5).T % 2 == 1)
    ends = np.array([(1, 0), *itertools.combinations_with_replacement(_STEPS, 2)])
    runs = [(ends[:, :1] <= column) & (column <= ends[:, 1:]) for column in rows.T]
    return functools.reduce(lambda a, b: (a[:, None] & b).reshape(-1, len(rows)), runs)


_LEARNERS: dict[str, tuple[Any, str, int]] = {
    "boxes in the plane": (learners.box_tds, "boxes", 2),
    "boxes in space": (learners.box_tds, "boxes", 3),
    "boxes on the line": (learners.box_tds, "boxes", 1),
    "thresholds": (learners.threshold_tds, "thresholds", 1),
    "intervals": (learners.interval_tds, "boxes", 1),
    "parities": (learners.parity_tds, "parities", 6),
    "finite": (learners.finite_tds, "finite", 1),
    "agnostic thresholds": (learners.agnostic_threshold_tds, "thresholds", 1),
    "agnostic finite": (learners.agnostic_finite_tds, "finite", 1),
}


@claim(
    "acceptance-rules",
    source="pqverify, the proofs in `learners.regions` and `learners.discrepancy`",
    statement="A reference learner gives a concept of least training error. A realisable one "
    r"accepts just when no concept that fits the training rows contradicts it on over $\epsilon/2$ "
    "of the test rows; for parities, when all of them together do not. An agnostic one accepts "
    r"just when no concept contradicts it on $\epsilon/2$ more of the test rows than of training.",
    given={"name": st.sampled_from(list(_LEARNERS)), "size": st.integers(1, 16), "seed": _SEEDS},
    guards=sorted({f"learners.{learner.__name__}" for learner, _, _ in _LEARNERS.values()}),
    mutants=[Mutant("it rejects at exactly epsilon/2", margin=1e-6)],
    caveat="It is checked on a lattice, where every concept can be tried.",
    examples=200,
)
def acceptance_rules(name: str, size: int, seed: int, margin: float = 0) -> list[Comparison]:
    """Each learner runs at the least epsilon that should let it accept, and just below that."""
    (learner, concepts, dim), rng = _LEARNERS[name], np.random.default_rng(seed)
    points = rng.choice(_STEPS, (size + _TEST_ROWS, dim))
    every, agnostic = _labelings(concepts, points), name.startswith("agnostic")
    y = every[rng.integers(len(every)), :size] ^ (rng.random(size) < 0.3 * agnostic)
    options = {"concepts": FEW} if concepts == "finite" else {}
    prepare = functools.partial(learner.prepare, points[:size], signs(y), None, **options)
    tester = prepare()
    own, mistakes = tester.hypothesis(points) > 0, (every[:, :size] != y).sum(axis=1)
    disputes = (every if agnostic else every[mistakes == 0]) != own
    disputes = disputes.any(axis=0, keepdims=True) if name == "parities" else disputes
    excess = disputes[:, size:].mean(axis=1) - disputes[:, :size].mean(axis=1)
    least = float(excess.max())

    def accepts(tolerance: float) -> int:
        setting = {"epsilon": 2 * tolerance} if tolerance < 1 / 2 else {"tolerance": tolerance}
        return int(prepare(**setting)(points[size:]) is not None)

    premise(least < 1)
    return [
        equal(int((own[:size] != y).sum()), mistakes.min(), "the training mistakes"),
        equal(int((every == own).all(axis=1).any()), 1, "whether it is a concept of the class"),
        equal(accepts(max(least - margin, 1e-6)), 1, "whether it accepts"),
        equal(accepts(least - 1e-6) if least > 1e-5 else 0, 0, "whether it accepts with less"),
    ]


@claim(
    "boxes-at-scale",
    source="pqverify, `learners.box_tds`",
    statement="With thousands of distinct rows too, no region of `box_tds` holds a training row, "
    "one holds all of the true box that the hypothesis misses, and their counts are right.",
    given={"size": st.sampled_from([150, 400, 5000]), "dim": st.integers(2, 3), "seed": _SEEDS},
    rests_on=["acceptance-rules"],
    guards=["learners.box_tds"],
    mutants=[Mutant("one holds a box that is twice as wide", scale=2)],
    examples=8,
)
def boxes_at_scale(size: int, dim: int, seed: int, scale: int = 1) -> list[Comparison]:
    rng, dim = np.random.default_rng(seed), 2 if size > 1000 else dim
    X, rows = rng.uniform(-1, 1, (size, dim)), rng.uniform(-1, 1, (4200, dim))
    reach = rng.uniform(0.1, 0.3)
    regions: Any = learners.box_tds.prepare(X, BOXES(low=-reach, high=reach)(X), None).regions
    around = (regions.lows < -scale * reach) & (regions.highs > scale * reach)
    some = rng.integers(len(regions.lows), size=10)
    members = [regions.cover(rows, np.array([each])).sum() for each in some]
    return [
        equal(int(regions.counts(X).sum()), 0, "the training rows in regions"),
        equal(int(around.all(axis=1).any()), 1, "whether a region holds the true box"),
        equal(int((regions.counts(rows)[some] != members).sum()), 0, "the wrong counts"),
    ]


def _determinant(rows: list[list[int]]) -> int:
    if not rows:
        return 1
    minors = ([row[:k] + row[k + 1 :] for row in rows[1:]] for k in range(len(rows)))
    return sum((-1) ** k * rows[0][k] * _determinant(minor) for k, minor in enumerate(minors))


def _whole_rows(X: Floats) -> Any:
    """Each row as (x, 1), times a number that makes it whole."""
    exact = made_exact(np.column_stack([X, np.ones(len(X))]))
    return np.frompyfunc(int, 1, 1)(exact * math.lcm(*(each.denominator for each in exact.flat)))


def _extreme_rays(constraints: Any) -> Iterator[tuple[int, ...]]:
    """Each meets all but one dimension's worth of constraints, so try every such set of them."""
    size = constraints.shape[1]
    for tight in itertools.combinations(constraints.tolist(), size - 1):
        ray = [_determinant([axis, *tight]) for axis in np.eye(size, dtype=int).tolist()]
        heights = constraints @ np.array(ray, dtype=object)
        for side in (1, -1):
            if (side * heights >= 0).all() and heights.any():
                yield tuple(side * each // math.gcd(*ray) for each in ray)


@claim(
    "extreme-halfspaces",
    source="pqverify, the proof in `learners.halfspaces`",
    statement="The regions of `halfspace_tds` are exactly those where an extreme halfspace that "
    "fits the training rows contradicts its own, also for rows within rounding of a boundary. "
    r"Each may hold $\frac{\epsilon}{2(d + 1)}$ of the test rows.",
    given={
        "dim": st.sampled_from([3, 3, 2, 1]),
        "size": st.integers(5, 9),
        "flat": st.booleans(),
        "step": st.sampled_from([1, 0.1, 0.1, 1e-200]),
        "seed": _SEEDS,
    },
    guards=["learners.halfspace_tds"],
    mutants=[Mutant("a row on an extreme boundary is in its region", outside=np.less_equal)],
    caveat="The training rows span all but at most one dimension. Fewer are in mistake-regions.",
    examples=60,
)
def extreme_halfspaces(
    dim: int, size: int, flat: bool, step: float, seed: int, outside: Any = np.less
) -> list[Comparison]:
    """Many lattice rows share a plane. With a `step` of 0.1, rounding moves them just off it.

    If `flat`, the first column is repeated. Any row that then leaves that subspace is in doubt.
    """
    rng = np.random.default_rng(seed)
    X, rows = (rng.integers(-2, 3, (n, dim)) * step + step for n in (size, _TEST_ROWS))
    y: Integers = HALFSPACES(w=rng.normal(size=dim), theta=step * rng.normal())(X)
    premise(rays := set(_extreme_rays(_whole_rows(X) * y[:, None])))
    columns = [*range(dim), *[0] * flat]
    tester = learners.halfspace_tds.prepare(X[:, columns], y, np.random.default_rng(0))
    oriented = _whole_rows(rows) * tester.hypothesis(rows[:, columns])[:, None]
    due = {outside(oriented @ np.array(ray, dtype=object), 0).tobytes() for ray in rays}
    X, rows = X[:, columns], rows[:, columns]
    every = np.arange(len(tester.regions.counts(rows)))
    found = {tester.regions.cover(rows, each).tobytes() for each in every[:, None]}
    rows[:, -1] += step * rng.choice([-1, 1], _TEST_ROWS)
    return [
        equal(int((tester.hypothesis(X) != y).sum()), 0, "the training mistakes"),
        equal(len((found ^ due) - {bytes(_TEST_ROWS)}), 0, "the nonempty regions that differ"),
        equal(
            int((~tester.regions.cover(rows, every)).sum()) * flat, 0, "the rows wrongly trusted"
        ),
        equal(round(1 / Fraction(tester.allowed), 9), 40 * (len(columns) + 1), "1/tolerance"),
    ]


@claim(
    "moment-rule",
    source="pqverify, the proof in `learners.discrepancy`",
    statement=r"`moment_tds` accepts just when the two samples' means of $\cos(j \arccos x)$ agree "
    r"within $\epsilon/7$ for every $j < 7/\epsilon$.",
    given={
        "percent": st.just(5) | st.integers(20, 90),
        "beyond": st.integers(-2, 1),
        "excess": st.sampled_from([0, 1, 1]),
    },
    guards=["learners.moment_tds"],
    mutants=[Mutant("for one more j", more=1)],
    examples=40,
)
def moment_rule(percent: int, beyond: int, excess: int, more: int = 0) -> Comparison:
    """At n equally spaced angles, cos(j a) has mean 1 if n divides j, and otherwise 0.

    The test rows are copies of the training rows, and one small such set.
    """

    def spaced(count: int) -> Floats:
        return np.cos(2 * np.pi * np.arange(count) / count)[:, None]

    limit = Fraction(percent, 700)
    period, X = math.ceil(1 / limit) + beyond, spaced(149 if percent == 5 else 41)
    odd = np.tile(spaced(period), (4, 1))
    copies = len(odd) * (1 / limit - 1) // len(X) + 1 - excess
    X_test = np.vstack([np.tile(X, (copies, 1)), odd])
    premise((gap := Fraction(len(odd), len(X_test))) != limit)
    options = {} if percent == 5 else {"epsilon": percent / 100}  # That is the default.
    verdict = learners.moment_tds(
        X, signs(X[:, 0] > 0), X_test, np.random.default_rng(0), **options
    )
    return equal(int(verdict is None), int(beyond < more and gap > limit), "whether it rejects")


@claim(
    "rejectron-loop",
    source="pqverify, the proof in `learners.rejecting`",
    statement="Offer `reject_disputed` the best rival each time. It keeps one just when that newly "
    "disputes over `tolerance` of the test rows, up to `most_rounds` of them, and selects where "
    "all agree. Rejectron so selects every training row, and leaves no concept that fits them a "
    r"dispute over more than $\epsilon/2$ of the test rows.",
    given={
        "allowed": st.integers(1, 7),
        "most_rounds": st.sampled_from([None, None, 1, 2]),
        "size": st.integers(1, 8),
        "seed": _SEEDS,
    },
    rests_on=["acceptance-rules"],
    guards=["learners.reject_disputed", "learners.Unanimity", "learners.rejectron"],
    mutants=[Mutant("it leaves less than epsilon/2", compare=less_than)],
    examples=80,
)
def rejectron_loop(
    allowed: int, most_rounds: int | None, size: int, seed: int, compare: Any = at_most
) -> list[Comparison]:
    """The tolerance is `allowed` of 16 test rows. A row holds its label under each rival.

    Rejectron has that tolerance too or, in the cases with `most_rounds`, its default of 0.025.
    """
    rng = np.random.default_rng(seed)
    table = (rng.random((16, 5)) < rng.uniform(0.1, 0.8)).astype(float)
    found = learners.reject_disputed(
        lambda rows: np.zeros(len(rows), dtype=int),
        lambda left: lambda rows: rows[:, left.sum(axis=0).argmax()].astype(int),
        table,
        tolerance=allowed / 16,
        most_rounds=most_rounds,
    )
    alive, survived, gains = np.ones(16, dtype=bool), np.zeros(16, dtype=int), list[float]()
    while (disputed := table[alive].sum(axis=0)).max() > allowed and len(gains) != most_rounds:
        alive &= table[:, disputed.argmax()] == 0
        survived, gains = survived + alive, [*gains, disputed.max() / 16]

    points = rng.choice(_STEPS, (size + 16, 2))
    every = _labelings("boxes", points)
    y = every[rng.integers(len(every)), :size]
    sample = points[:size], signs(y), points[size:], rng
    options: Any = {"epsilon": allowed / 8} if most_rounds is None else {}
    hypothesis, selector = learners.rejectron(*sample, **options)
    fitting = every[(every[:, :size] == y).all(axis=1)]
    left = ((fitting != (hypothesis(points) > 0)) & selector(points)).sum(axis=1)
    return [
        equal(int(list(found.gains) == gains), 1, "whether it keeps those rivals"),
        equal(int((found.rounds_survived(table) != survived).sum()), 0, "the miscounted rows"),
        equal(int((found.select(table) != alive).sum()), 0, "the rows selected wrongly"),
        equal(int(selector(points[:size]).sum()), size, "the training rows selected"),
        compare(
            int(left.max()),
            allowed if options else Fraction(16, 40),
            "the largest dispute that is left",
        ),
    ]
