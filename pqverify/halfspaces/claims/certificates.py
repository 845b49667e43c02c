"""The steps that make a selected label certain, each against the worst that it allows."""

import contextlib
import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.stats import binom

from pqverify.engine.arrays import Floats, Integers, Rng, lifted, signs
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.errors import LimitError
from pqverify.engine.exactness import made_exact
from pqverify.engine.outcomes import Comparison, at_most, equal, less_than, premise
from pqverify.halfspaces import learn_halfspace
from pqverify.halfspaces.margin_learners import MARGIN_LEARNERS, axis_rule
from pqverify.halfspaces.oracles import PRECISIONS, Frame, FramedOracle, Oracle
from pqverify.halfspaces.rules import Estimate, LinearRule, Rule
from pqverify.halfspaces.ties import Normal, integer_normal
from pqverify.probability.claims.strategies import SEEDS
from pqverify.scenarios.halfspaces import above

_SOURCE = "pqverify, a step of Remark 13 in floating point"
_SINGLE = PRECISIONS["float32"]


def _at_the_edge(rule: Rule, rows: Floats) -> tuple[Floats, Floats]:
    """The last rows that `rule` labels as it does `rows`, and the first that it does not.

    Each is found by bisecting the way to a row with the other label.
    """
    labels = rule(rows)
    count = min((labels > 0).sum(), (labels < 0).sum())
    premise(count)
    ends = rows[labels > 0][:count], rows[labels < 0][:count]
    near, far, due = np.vstack(ends), np.vstack(ends[::-1]), np.repeat([1, -1], count)
    for _ in range(56):
        same = (rule(middle := (near + far) / 2) == due)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return near, far


@claim(
    "certain-rules",
    source=_SOURCE,
    statement="A `LinearRule` labels a row only if, in exact arithmetic, every normal within its "
    "estimate gives that label with room for the oracle's rounding. It labels every row that has "
    "a thousandth more room than that. A row gets the same answer in any batch.",
    given={
        "dim": st.integers(1, 4),
        "framed": st.booleans(),
        "spread": st.sampled_from([0, 0.05]),
        "radius": st.sampled_from([0, 0, 0.05]),
        "slack": st.sampled_from([0, 0, 0.01]),
        "seed": SEEDS,
    },
    guards=["halfspaces.rules.LinearRule"],
    mutants=[Mutant("with 1% more room", room=Fraction(101, 100))],
    examples=40,
)
def certain_rules(
    dim: int, framed: bool, spread: float, radius: float, slack: float, seed: int, room: Any = 1
) -> list[Comparison]:
    rng = np.random.default_rng(seed)
    estimate = Estimate(rng.normal(size=dim + 1), spread * rng.random(dim + 1), radius)
    frame = rng.normal(size=(dim + 1, dim + 1)) if framed else np.eye(dim + 1)
    rule = LinearRule(estimate, slack, frame if framed else None)
    near, far = _at_the_edge(rule, 5 * rng.normal(size=(12, dim)))

    def certain(rows: Floats, times: Any, more: float) -> Any:
        points, matrix, (centre, wide, ball) = made_exact([lifted(rows), frame, [*estimate]])
        coordinates, largest = points @ matrix, abs(matrix) @ (abs(centre) + wide + ball)
        error = abs(coordinates) @ wide + Fraction(slack + more) * (abs(points) @ largest)
        left = abs(scores := coordinates @ centre) - times * error
        clear = (left > 0) & (left**2 > (times * ball) ** 2 * (coordinates**2).sum(axis=1))
        return signs(scores > 0) * clear

    edge = np.vstack([near, far])
    alone = np.concatenate([rule(row[None]) for row in edge])
    missed = certain(far, Fraction(1001, 1000), 1e-13) * (rule(far) == 0)
    return [
        equal(int((certain(near, room, 0) != rule(near)).sum()), 0, "the uncertain labels"),
        equal(np.count_nonzero(missed), 0, "the certain rows that are left"),
        equal(int((rule(edge) != alone).sum()), 0, "the answers that depend on the batch"),
    ]


class _NoisySigns:
    """Stands for a `FramedOracle`, and moves each score by all its noise: down, up, or either."""

    def __init__(self, normal: Floats, noise: float, bias: int, rng: Rng) -> None:
        self.dim, self.noise, self.longest = len(normal), noise, 0.0
        self._normal, self._bias, self._rng = normal / np.abs(normal).max(), bias, rng

    def __call__(self, rows: Floats) -> Integers:
        self.longest = np.linalg.norm(rows, axis=1).max(initial=self.longest)
        biases = self._bias or self._rng.choice([-1, 1], len(rows))
        return signs(rows @ self._normal + biases * self.noise >= 0)


@claim(
    "bisection-intervals",
    source=_SOURCE,
    statement="Let answers be wrong wherever the tolerated noise allows. Bisection still encloses "
    "each ratio of the true weights, in intervals narrow enough to label every unit point of "
    r"margin $\frac{1}{2\sqrt{n}}$. Algorithm 4 tolerates only so much noise that it expects "
    r"$\lceil \ln(2/\delta) \rceil / e^2$ wrong answers.",
    given={
        "steps": st.lists(st.integers(-8, 8), min_size=2, max_size=9),
        "nearly_equal": st.booleans(),
        "noisy": st.booleans(),
        "bias": st.integers(-1, 1),
        "seed": SEEDS,
    },
    guards=[f"halfspaces.margin_learners.{each}Learner" for each in ("Bisection", "Gaussian")],
    mutants=[Mutant("in intervals 0.9 times as wide", share=0.9)],
    examples=120,
)
def bisection_intervals(
    steps: list[int], nearly_equal: bool, noisy: bool, bias: int, seed: int, share: float = 1
) -> list[Comparison]:
    """Weights that are `nearly_equal` let the noise choose the wrong one as the largest."""
    rng, dim = np.random.default_rng(seed), len(steps)
    bisection, gaussian = MARGIN_LEARNERS["bisection"], MARGIN_LEARNERS["gaussian"]
    noise, normal = bisection.tolerated_noise(dim, 0.1), np.array(steps) + rng.random(dim) / 9
    if nearly_equal:
        normal = np.sign(normal) * (1 - noise * 0.99 * rng.integers(4, size=dim))
    oracle: Any = _NoisySigns(normal, noise * noisy, bias, rng)
    centre, spread, _ = bisection.estimate(oracle, 0.1, rng)
    ratios = normal / abs(normal[spread.argmin()])
    delta = 0.5 ** (1 + seed % 20)
    flips = 2 / math.pi * gaussian.tolerated_noise(dim, delta) * gaussian.queries(dim, delta)
    outside, rounding = (np.abs(ratios - centre) - share * spread).max(), Fraction(1, 10**12)
    blur = 2 * np.linalg.norm(spread) / np.linalg.norm(ratios)
    return [
        at_most(Fraction(outside), rounding, "a ratio's distance from its interval"),
        less_than(Fraction(blur) ** 2, Fraction(1, 4 * dim), "the squared margin that is needed"),
        at_most(Fraction(oracle.longest - bisection.query_length(dim)), rounding, "excess length"),
        at_most(
            Fraction(flips * math.e**2), math.ceil(math.log(2 / delta)) + rounding, "the flips"
        ),
    ]


def _biased(w: Floats, theta: float, bias: float) -> Oracle:
    """In single precision, and off by `bias` times all that this allows."""

    def query(rows: Floats) -> Integers:
        allowed = (len(w) + 3.99) * _SINGLE.roundoff * (np.abs(rows) @ np.abs(w) + abs(theta))
        return signs(rows @ w - theta + bias * allowed >= 0)

    return Oracle(query, len(w), _SINGLE)


@claim(
    "query-noise",
    source=_SOURCE,
    statement="Let the oracle err by all that its precision allows. A query in the coordinates of "
    "a round is answered rightly unless its score is within the noise that the round records, even "
    "through an inexact inverse. No label of `axis_rule` is one that such an oracle could dispute.",
    given={
        "dim": st.integers(1, 4),
        "inexact": st.sampled_from([0, 0, 1e-3]),
        "bias": st.sampled_from([-1, 1]),
        "seed": SEEDS,
    },
    rests_on=["lift"],
    guards=["halfspaces.oracles.FramedOracle", "halfspaces.margin_learners.axis_rule"],
    mutants=[Mutant("the oracle may err twice as far", coarseness=2)],
    examples=40,
)
def query_noise(
    dim: int, inexact: float, bias: int, seed: int, coarseness: int = 1
) -> list[Comparison]:
    """The normal has entries of one size in the round's coordinates, where noise counts most."""
    rng, scales = np.random.default_rng(seed), 10.0 ** np.linspace(-2, 2, dim + 1)
    matrix = (np.eye(dim + 1) + rng.normal(0, 0.02, (dim + 1, dim + 1))) * scales[:, None]
    normal = rng.choice([-1, 1], dim + 1) * rng.uniform(0.98, 1, dim + 1)
    w, theta = (matrix @ normal)[:-1], -(matrix @ normal)[-1]
    frame = Frame(matrix, np.linalg.inv(matrix) * rng.normal(1, inexact, matrix.shape))
    oracle, wrong = _biased(w, theta, bias * coarseness), 0
    for row in rng.normal(size=(4, dim + 1)):
        level = row - normal * (row @ normal) / (normal @ normal)
        framed = FramedOracle(oracle, frame, tolerated_noise=1)
        framed(level[None])
        lifts = np.outer([-1.02, 1.02], normal) * framed.noise / (normal @ normal)
        wrong += int((framed(level + lifts) != [-1, 1]).sum())
    rule = axis_rule(oracle)
    assert rule
    starts = rng.normal(size=(16, dim)) / scales[:-1] * 10 ** rng.uniform(1, 4, (16, 1))
    rows = _at_the_edge(rule, starts)[0]
    disputed = sum((_biased(w, theta, side)(rows) != rule(rows)).sum() for side in (-1, 1))
    return [
        equal(wrong, 0, "the wrong answers beyond the noise"),
        equal(int(disputed), 0, "the labels that an oracle could dispute"),
    ]


@claim(
    "exact-normal",
    source=_SOURCE,
    statement="From an exact oracle, `integer_normal` finds whole numbers in exact proportion to "
    "the weights. If it says that a row sums exactly in $b$ bits, then so does every part of the "
    "dot product, and that is so for all whole rows with $|w| \\cdot |x| < 2^b$.",
    given={
        "weights": st.lists(
            st.sampled_from([1, -3, 0, 12, 0.1, -0.7, math.pi, 3e-20, -1e25]),
            min_size=2,
            max_size=3,
        ),
        "bits": st.integers(3, 8),
        "seed": SEEDS,
    },
    guards=["halfspaces.ties.integer_normal", "halfspaces.ties.Normal"],
    mutants=[Mutant("in a bit fewer", fewer=1)],
    examples=50,
)
def exact_normal(weights: list[float], bits: int, seed: int, fewer: int = 0) -> list[Comparison]:
    """In half of the cases, random factors fill all the bits of the weights."""
    rng = np.random.default_rng(seed)
    w = np.array(weights, dtype=float) * rng.uniform(1, 1 + seed % 2, len(weights))
    oracle = Oracle(lambda rows: signs(above(rows, w, 0.3)), len(w), PRECISIONS["exact"])
    found, exact = np.array(integer_normal(oracle, np.ones(len(w), dtype=bool))), made_exact(w)
    whole, rows = (
        rng.integers(-12, 13, 3),
        rng.integers(-9, 10, (60, 3)) * 2 ** rng.integers(3, size=(60, 3)),
    )
    said = Normal(whole.tolist()).sums_exactly(rows.astype(float), bits)
    parts = np.abs((rows * whole) @ np.array(list(itertools.product((0, 1), repeat=3))).T)
    longest = (parts // np.maximum(parts & -parts, 1)).max(axis=1)  # Without the trailing zeros.
    is_small = np.abs(rows) @ np.abs(whole) < 2**bits
    return [
        equal(int((found * abs(exact).sum() != exact * abs(found).sum()).sum()), 0, "wrong ratios"),
        equal(int(found.any()), int(w.any()), "whether it finds a normal"),
        less_than(int(longest[said].max(initial=0)), 2 ** (bits - fewer), "a partial sum"),
        equal(int((is_small & ~said).sum()), 0, "the small rows that it refuses"),
    ]


@claim(
    "learner-record",
    source="pqverify, `LearnedHalfspace`",
    statement="`learn_halfspace` reports the queries that it made and the rows that each round "
    "labelled, and keeps to `max_queries` and `fallback`. It leaves rows that it could label "
    r"only if they are at most $\varepsilon/2$ of the sample, and a mass of $\varepsilon$ would "
    r"show so few with probability at most $\delta/6$.",
    given={
        "size": st.integers(10, 60) | st.integers(10, 1000),
        "epsilon": st.sampled_from([0.3, 0.1]),
        "delta": st.sampled_from([0.5, 0.05, 1e-6]),
        "fallback": st.sampled_from([True, True, False]),
        "one_sided": st.booleans(),
        "seed": SEEDS,
    },
    rests_on=["certain-labels"],
    guards=["halfspaces.learn_halfspace"],
    mutants=[Mutant("it leaves at most 0.45 epsilon", share=0.45)],
    examples=30,
)
def learner_record(
    size: int,
    epsilon: float,
    delta: float,
    fallback: bool,
    one_sided: bool,
    seed: int,
    share: float = 1 / 2,
) -> list[Comparison]:
    """Just too many rows are ties, which only the last stage can label. Their label is 0."""
    rng, asked = np.random.default_rng(seed), [0]
    counts = np.arange(1, size + 1)
    too_many = (binom.cdf(counts, size, epsilon) > delta / 6) | (counts > share * epsilon * size)
    X, ties = rng.normal(size=(size, 2)), int(counts[too_many][0])
    X = np.abs(X) + 1 if one_sided else X
    X[:ties] = np.outer(rng.integers(-99, 99, ties), [2, -1]) + np.array([1, 0])

    def query(rows: Floats) -> Integers:
        asked[0] += len(rows)
        return np.asarray(np.sign(rows @ [1, 2] - 1), dtype=np.int64)

    options: Any = {"epsilon": epsilon, "delta": delta, "fallback": fallback}
    y = np.sign(X @ [1, 2] - 1)
    learned = learn_halfspace(X, y, query, seed, **options)
    made, asked[0], left = asked[0], 0, int((~learned.selector(X)).sum())
    with contextlib.suppress(LimitError):
        learn_halfspace(X, y, query, seed, max_queries=made - 1, **options)
    before = [each.remaining for each in learned.rounds]
    after = [each.remaining - each.removed for each in learned.rounds]
    stages = {each.stage for each in learned.rounds}
    in_rounds = sum(each.queries for each in learned.rounds)
    return [
        equal(int(fallback or stages == {"forster"}), 1, "whether it keeps to `fallback`"),
        equal(learned.queries, made, "the queries reported"),
        at_most(in_rounds, made, "the queries of the rounds"),
        less_than(asked[0], made, "the queries made when `max_queries` is one fewer"),
        equal(int([size, *after] == [*before, left]), 1, "whether the rounds add up"),
        equal(int(learned.epsilon_met), int(left / size <= epsilon / 2), "`epsilon_met`"),
        less_than(left if fallback else 0, ties, "the rows that are left"),
    ]
