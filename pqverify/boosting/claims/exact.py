"""Distributions on a few atoms with exact masses, for the real algorithms to run on.

The second half builds programs while every estimate and the oracle err by all that they may. There
a point is an atom and a uniform u in [0, 1). Routing reads the atom and hypotheses read u, so the
oracle can be wrong on any exact share of any node. The best concept is the constant -1, so the
paper's default hypothesis, +1, is always wrong.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.constants import Constants, mass_tolerance, paper_constants
from pqverify.boosting.distinguishing import NodeSampler
from pqverify.boosting.growing import ProgramBuilder
from pqverify.boosting.oracles import Majority
from pqverify.boosting.programs import Balance, Bit, Flow, Kind, Node
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng, signs
from pqverify.probability.claims.strategies import nonzero_lists


def weight_lists(atoms: int, most: int = 4) -> st.SearchStrategy[list[int]]:
    return nonzero_lists(0, most, atoms)


def law_of(weights: Sequence[Any]) -> Any:
    return np.array(weights, dtype=object) / Fraction(sum(weights))


def atom_rows(count: int) -> Floats:
    """Atom k is the row (k,)."""
    return np.arange(count, dtype=float)[:, None]


def atoms_of(rows: Floats) -> Integers:
    return rows[:, 0].astype(np.int64)


def exact_flow(weights: Sequence[Any]) -> Flow:
    return Flow(atom_rows(len(weights)), law_of(weights))


def total_variation(first: Any, second: Any) -> Fraction:
    return Fraction(np.abs(first - second).sum()) / 2


class ExactSampler(NodeSampler):
    """Its flows are the distributions themselves, so its masses and rates are exact."""

    @classmethod
    def over(
        cls,
        train: Sequence[Any],
        test: Sequence[Any],
        constants: Constants,
        *,
        learner: Any = None,
        test_size: int = 1,
        rng: Rng | int = 0,
        **extras: Any,
    ) -> Self:
        """The oracle trains on one atom, which stands for a whole training set."""
        flow, labels = exact_flow(train), np.full(len(train), -1)
        sides = flow, labels, flow, exact_flow(test)
        return cls(learner, 1, test_size, constants, *sides, np.random.default_rng(rng), **extras)

    def law(self, side: Flow) -> Any:
        return side.reach[self.position] / side.reach[self.position].sum()

    def indices(self, side: Flow, size: int) -> Integers:
        ends = side.reach[self.position].astype(float).cumsum()
        return np.asarray(ends[:-1].searchsorted(self.rng.random(size) * ends[-1], side="right"))


RATE_TOLERANCE = Fraction(1, 16)
_ACCEPTANCE_TOLERANCE = Fraction(1, 100)
# Rates are rounded, in a legal direction, so that the fractions stay short.
_GRID = 32


@dataclass(frozen=True, kw_only=True)
class BoostAdversary:
    """The two distributions, and how each estimate errs.

    The oracle rejects only where some bit has rates `gap` apart, and from level `accepts_from` on
    it accepts anyway. `mass_errors` and `rate_error` are signs. Each atom has a noise rate.
    `depth` replaces the T that the gap calls for.
    """

    train: Sequence[int]
    test: Sequence[int]
    epsilon: Fraction
    gap: Fraction
    low_rate: Fraction = Fraction(0)
    accepts_from: int | None = None
    depth: int | None = None
    mass_errors: tuple[int, int] = (0, 0)
    rate_error: int = 0
    eta: Fraction = Fraction(0)
    factor: int = 1
    train_noise: Any = 0
    test_noise: Any = 0

    @cached_property
    def advantage(self) -> Fraction:
        """What the `balance` claim leaves to each side."""
        s = self.gap - 2 * RATE_TOLERANCE * abs(self.rate_error)
        return s / (4 - 2 * s)

    @cached_property
    def constants(self) -> Constants:
        eta = float(self.eta) or None
        paper = paper_constants(float(self.epsilon), 0.05, 1, eta, advantage=self.advantage)
        if self.depth is None:
            return paper
        return paper.but(depth=self.depth, rare_mass=3 * mass_tolerance(self.epsilon, self.depth))

    @cached_property
    def mass_tolerance(self) -> Fraction:
        return Fraction(mass_tolerance(self.epsilon, self.constants.depth, self.eta))

    def noise(self, train: Any, test: Any) -> tuple[Fraction, Fraction]:
        """The best concept's error under each of these laws."""
        return (train * self.train_noise).sum(), (test * self.test_noise).sum()

    @cached_property
    def joint_error(self) -> Fraction:
        return sum(self.noise(law_of(self.train), law_of(self.test)), Fraction(0))


@dataclass(frozen=True)
class IntervalVoter:
    """A hypothesis that says +1 where u lies in [start, stop)."""

    start: Fraction
    stop: Fraction

    def __call__(self, u: Floats) -> Integers:
        return signs((float(self.start) <= u[:, 0]) & (u[:, 0] < float(self.stop)))


def share_positive(hypothesis: Any) -> Fraction:
    """Exactly how much of [0, 1) a majority of `IntervalVoter` voters labels +1."""
    ends = (end for voter in hypothesis.voters for end in (voter.start, voter.stop))
    cuts = np.array(sorted({Fraction(0), Fraction(1), *(end for end in ends if end < 1)}))
    rounded = cuts.astype(float)
    positive = hypothesis((rounded[:-1, None] + rounded[1:, None]) / 2) > 0
    return Fraction((cuts[1:][positive] - cuts[:-1][positive]).sum())


@dataclass(frozen=True, eq=False, kw_only=True)
class WorstCaseSampler(ExactSampler):
    """`reached` gets the mass of each atom on each side, at each level and position."""

    adversary: BoostAdversary
    reached: dict[tuple[int, int], list[Any]] = field(default_factory=dict)

    @cached_property
    def _laws(self) -> tuple[Any, Any, Fraction]:
        """The two distributions at this node, and their total variation."""
        train, test = self.law(self.train), self.law(self.test)
        return train, test, total_variation(train, test)

    def masses(self) -> tuple[Any, Any]:
        sides = [side.reach[self.position] for side in (self.train, self.test)]
        self.reached[self.train.level, self.position] = sides
        errors = (sign * self.adversary.mass_tolerance for sign in self.adversary.mass_errors)
        train, test = (max(0, mass + e) for mass, e in zip(super().masses(), errors, strict=True))
        return train, test

    def acceptance(self, side: Flow, bar: Any, share: Any = 1) -> tuple[Any, list[Classifier]]:
        """Two of six voters are always wrong. The rest err in turn, by all that they may."""
        adversary, (train, test, shift) = self.adversary, self._laws
        willing = self.train.level >= (adversary.accepts_from or math.inf)
        if shift >= adversary.gap and not willing:
            return Fraction(959, 1000) - _ACCEPTANCE_TOLERANCE, []
        noise = adversary.noise(train, test)
        allowed = adversary.factor * sum(noise) + adversary.epsilon
        width = (allowed - noise[1]) / (1 - 2 * noise[1])
        voters = [IntervalVoter(turn * width, (turn + 1) * width) for turn in range(4)]
        always = [IntervalVoter(Fraction(0), Fraction(1))] * 2
        return Fraction(94, 100) + _ACCEPTANCE_TOLERANCE, [*voters, *always]

    def rates(self, distinguisher: Bit) -> tuple[Any, Any]:
        train, test = super().rates(distinguisher)
        if not (sign := self.adversary.rate_error):
            return train, test
        mean = (train + test) / 2
        furthest = Fraction(sign * math.floor((sign * mean + RATE_TOLERANCE) * _GRID), _GRID)
        return train + furthest - mean, test + furthest - mean

    def weakest_bit(self, inherited: Sequence[Bit]) -> Bit:
        """A randomised bit whose rates are as close as `gap` allows."""
        train, test, shift = self._laws
        rise = Fraction(math.ceil(self.adversary.gap / shift * _GRID), _GRID)
        chances = min(self.adversary.low_rate, 1 - rise) + rise * (train > test).astype(object)
        return lambda rows: chances[atoms_of(rows)]


class Visit(NamedTuple):
    """A node, with the exact mass of each atom that reaches it on each side."""

    node: Node
    train: Any
    test: Any

    @property
    def masses(self) -> tuple[Fraction, Fraction]:
        return self.train.sum(), self.test.sum()


def grown(
    adversary: BoostAdversary,
    *,
    balancer: Callable[[Any], Balance] = Balance.for_rate,
    **changes: Any,
) -> list[Visit]:
    """Algorithm 2 with the paper's constants, but for `changes`."""
    constants = adversary.constants.but(**changes)
    root = WorstCaseSampler.over(adversary.train, adversary.test, constants, adversary=adversary)
    search: Any = WorstCaseSampler.weakest_bit
    program = ProgramBuilder(root, fallback=Majority(), search=search, balancer=balancer).build()
    return [Visit(node, *root.reached[node.level, node.position]) for node in program.nodes]


def rejection(visits: list[Visit], *kinds: Kind) -> Fraction:
    """The training mass of the leaves that abstain: all of them, or those of these `kinds`."""
    leaves = [v for v in visits if v.node.kind in (kinds or set(Kind) - {Kind.SPLIT})]
    return sum((v.masses[0] for v in leaves if not v.node.selects), Fraction(0))


def error(visits: list[Visit], adversary: BoostAdversary, *kinds: Kind) -> Fraction:
    """The test mass that is selected and wrong: in all leaves, or those of these `kinds`."""
    total = Fraction(0)
    for visit in visits:
        if visit.node.selects and visit.node.kind in (kinds or Kind):
            noisy = adversary.noise(visit.train, visit.test)[1]
            total += noisy + share_positive(visit.node.hypothesis) * (visit.masses[1] - 2 * noisy)
    return total


@st.composite
def adversaries(draw: st.DrawFn, *, noisy: bool = False) -> BoostAdversary:
    """Three atoms: mostly training, shared, and mostly test."""
    heavy, light = st.sampled_from([40, 10, 200]), st.integers(0, 4)
    train = [draw(heavy), draw(light), draw(st.integers(0, 1))]
    test = draw(st.sampled_from([[0, 0, 1], [0, 1, 0], [0, 1, 4], [1, 1, 20], [1, 4, 0], train]))
    signs, noise = st.sampled_from([-1, 1]), st.sampled_from([0, 1, 1, 4, 10])
    extras: dict[str, Any] = {}
    if noisy:
        extras["eta"] = draw(st.sampled_from([Fraction(1, 10), Fraction(1, 4), Fraction(1, 50)]))
        extras["factor"] = draw(st.integers(1, 2))
        for side in ("train_noise", "test_noise"):
            extras[side] = [Fraction(draw(noise), scale) for scale in (10_000, 1000, 10_000)]
    return BoostAdversary(
        train=train,
        test=test,
        epsilon=draw(st.sampled_from([Fraction(1, 16), Fraction(1, 32 if noisy else 8)])),
        gap=draw(st.sampled_from([Fraction(7, 8), Fraction(3, 4)])),
        low_rate=draw(st.sampled_from([Fraction(0), Fraction(1, 16), Fraction(1, 4)])),
        accepts_from=draw(st.sampled_from([None, None, None, 2, 5])),
        mass_errors=(draw(st.sampled_from([-1, -1, 1])), draw(signs)),
        rate_error=draw(signs),
        **extras,
    )
