"""What TDSboost measures at a node by sampling, and its search by bisection."""

import itertools
import math
import operator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    ExactSampler,
    atom_rows,
    atoms_of,
    exact_flow,
    law_of,
    weight_lists,
)
from pqverify.boosting.claims.hybrids import paper_search
from pqverify.boosting.constants import Constants
from pqverify.boosting.distinguishing import NodeSampler, pivot
from pqverify.boosting.growing import ProgramBuilder
from pqverify.boosting.oracles import Distinguisher, FitOnce, Majority
from pqverify.boosting.programs import Kind
from pqverify.boosting.reductions import tdsboost
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_most, equal, less_than, premise
from pqverify.probability.claims.strategies import SEEDS, fractions_of
from pqverify.scenarios.strategies import log_integers


@claim(
    "node-estimates",
    source="arXiv:2605.07005, the estimates of Algorithms 1 and 2",
    statement="A sample from a node holds each row as often as its weight says, to within less "
    "than one. The estimates of the acceptance rate, the acceptance gap and a slot's gap are the "
    "shares that were observed, and an estimate stops early only if it cannot reach its bar.",
    given={
        "train": weight_lists(3),
        "test": weight_lists(3),
        "bar": fractions_of(12, 1, 12),
        "seed": SEEDS,
    },
    guards=["boosting.distinguishing.NodeSampler"],
    mutants=[Mutant("rows are drawn independently", kind=ExactSampler)],
    examples=80,
)
def node_estimates(
    train: list[int], test: list[int], bar: Fraction, seed: int, kind: Any = NodeSampler
) -> list[Comparison]:
    """The oracle sees one test row, and rejects atom 0."""
    verdicts: list[bool] = []

    def oracle(X: Floats, y: Integers, X_test: Floats, rng: Rng) -> Classifier | None:
        verdicts.append(bool(X_test.any()))
        return Majority() if verdicts[-1] else None

    constants = paper_search(1, gap_runs=5, pairs=10, runs_a_fit=4)
    pool, flow, rng = exact_flow(train), exact_flow(test), np.random.default_rng(seed)
    sampler = kind(oracle, 1, 1, constants, pool, np.ones(3), pool, flow, rng)
    counts = np.bincount(atoms_of(sampler.draw(flow, 7)), minlength=3)
    acceptance, voters = sampler.acceptance(flow, bar)
    runs, verdicts = verdicts, []
    gap = sampler.sample_gap(tester := sampler.fit())
    observed = Fraction(sum(verdicts[:5]) - sum(verdicts[5:]), 5)
    slot_gap = sampler.slot_gap(Distinguisher(tester, atom_rows(1), 0))
    slot_error = abs(Fraction(slot_gap) - (law_of(test) - law_of(train))[0])
    return [
        less_than(abs(counts - 7 * law_of(test)).max(), 1, "the error in a row's count"),
        equal(acceptance, 1 - Fraction(runs.count(False), 12), "the acceptance rate"),
        equal(len(runs) if acceptance >= bar else 12, 12, "the runs behind an acceptance"),
        equal(len(voters), sum(any(runs[k : k + 4]) for k in (0, 4, 8)), "the number of voters"),
        equal(gap, observed, "the acceptance gap"),
        less_than(slot_error, Fraction(2, 10), "the error in the slot's gap"),
    ]


@claim(
    "node-decisions",
    source="pqverify, `Constants`",
    statement="A node is accepted if the oracle's acceptance reaches `accept_at`. Otherwise it "
    "splits if a distinguisher is found, through Balance unless that one is `lopsided`. Otherwise "
    "it is accepted at `accept_unsplit_at`, or abstains. A leaf has at most `voters` voters.",
    given={
        "accepted": st.integers(0, 12),
        "rejected": st.none() | st.integers(1, 3),
        "retested": st.booleans(),
        "voters": st.integers(1, 3),
    },
    rests_on=["node-estimates"],
    guards=["boosting.growing.ProgramBuilder"],
    mutants=[Mutant("the acceptance must pass its bar", reaches=operator.gt)],
    examples=100,
)
def node_decisions(
    accepted: int, rejected: int | None, retested: bool, voters: int, reaches: Any = operator.ge
) -> list[Comparison]:
    """The oracle accepts in so many of any 12 runs.

    The distinguisher, if there is one, rejects all test mass and `rejected` twentieths of training.
    """
    runs = itertools.count()

    def oracle(*sample: Any) -> Classifier | None:
        return Majority() if next(runs) % 12 < accepted else None

    def search(sampler: NodeSampler, inherited: Any) -> Any:
        nonlocal runs
        runs = itertools.count()
        return None if rejected is None else lambda rows: atoms_of(rows) == 0

    constants = Constants(rare_mass=0.01, depth=2, runs_a_fit=4, voters=voters)
    constants = constants if retested else constants.but(accept_unsplit_at=None)
    train = [20 - (rejected or 0), rejected or 0]
    sampler = ExactSampler.over(
        train, [0, 1], constants.but(lopsided=Fraction(1, 10)), learner=oracle
    )
    root: Any = ProgramBuilder(sampler, fallback=Majority(), search=search).build().nodes[0]
    due = Kind.STUCK if rejected is None else Kind.SPLIT
    if reaches(accepted, 4 if retested and rejected is None else 9):
        due = Kind.ACCEPTED
    found = [equal(int(root.kind is due), 1, f"whether the node is {due}")]
    if root.kind is Kind.ACCEPTED:
        found.append(
            equal(len(root.hypothesis.voters), min(voters, -(-accepted // 4)), "the voters")
        )
    if root.kind is Kind.SPLIT:
        rises = root.edges[1].train_mass + root.edges[1].test_mass
        fair = Fraction(19, 20) if rejected == 1 else 1
        found.append(equal(rises, fair, "the mass of the two sides that moves up"))
    return found


@dataclass(frozen=True)
class _Voter:
    """A hypothesis that records the share of its test sample that was new to the oracle."""

    new_share: float

    def __call__(self, rows: Floats) -> Integers:
        return np.ones(len(rows), dtype=np.int64)


@claim(
    "dilution",
    source="pqverify, for an oracle that rejects even training samples",
    statement="Let the oracle reject any shifted row, and any sample in which too many rows are "
    "new to it. TDSboost still abstains on the shifted rows. It selects the others if the oracle "
    "accepts them diluted, with a share $s$ of test rows. A leaf of test mass $p$ then has the "
    r"error bound $\epsilon p/s$, and $s$ is the least at which these sum to $3\epsilon/2$.",
    given={
        "shifted": st.integers(0, 6),
        "tolerated": st.integers(2, 9),
        "seed": SEEDS,
    },
    rests_on=["node-decisions"],
    guards=["boosting.tdsboost", "boosting.growing.ProgramBuilder"],
    mutants=[Mutant("the bounds sum to 1.4 epsilon", total=Fraction(14, 10))],
    examples=10,
)
def dilution(
    shifted: int, tolerated: int, seed: int, total: Any = Fraction(3, 2)
) -> list[Comparison]:
    """`shifted` tenths of the test rows are negative. `tolerated` tenths of a sample may be new."""
    least = Fraction(10 - shifted, 15)
    premise(abs(least - Fraction(tolerated, 10)) >= Fraction(1, 10))

    def prepare(X: Floats, y: Integers, rng: Rng) -> Any:
        def tester(X_test: Floats) -> Classifier | None:
            new = float((X_test != X.T).all(axis=1).mean())
            return None if X_test.min() < 0 or new > tolerated / 10 else _Voter(new)

        return tester

    X, X_test = atom_rows(200), atom_rows(10) - shifted + 0.5
    learner = tdsboost(FitOnce(prepare), epsilon=0.05, delta=0.1, train_size=2, test_size=300)
    program = learner.fit(X, np.ones(len(X)), X_test, seed)
    due = (X_test[:, 0] > 0) & (10 * least < tolerated)
    found = [
        equal(int((program.select(X_test) != due).sum()), 0, "the rows wrongly selected or not")
    ]
    for leaf in (each for each in program.leaves if each.selects):
        majority: Any = leaf.hypothesis
        miss = abs(Fraction(np.mean([voter.new_share for voter in majority.voters])) - least)
        bound = round(Fraction(leaf.test_mass / leaf.test_share), 6)
        found += [
            equal(bound, total, "the leaf's error bound, over epsilon,"),
            less_than(miss, Fraction(15, 100), "the distance of the samples' share from s"),
        ]
    return found


def _halving() -> list[Comparison]:
    """`half` is 2^(k - 1), and `odd` is what rounding the midpoint down takes off, doubled."""
    half, width, odd = sympy.symbols("half width odd", nonnegative=True)
    # An odd width is at most 2^k - 1.
    premise(at_most(width + odd, 2 * half))
    return [at_most((width - odd) / 2, half), at_most((width + odd) / 2, half)]


@claim(
    "bisection",
    source="pqverify, in place of Algorithm 1's random search",
    statement=r"Given a sample that the oracle accepts and one that it rejects, bisecting the "
    r"hybrids between them finds a context in which one row decides, in at most "
    r"$\lceil \log_2 m \rceil$ calls. The oracle need not be monotone.",
    given={"slots": log_integers(1, 300), "verdicts": st.integers(0, 2**16)},
    rests_on=["hybrid-advantage"],
    guards=["boosting.distinguishing.pivot"],
    mutants=[Mutant("at most floor(log2 m) calls", rounding=math.floor)],
    proof=Proof("that a call leaves 2^(k - 1) of 2^k hybrids", _halving, whole=False),
    caveat="How large that context's advantage is, is measured when it is used, not proved.",
    examples=60,
)
def bisection(slots: int, verdicts: int, rounding: Any = math.ceil) -> list[Comparison]:
    accepts = np.append(True, np.random.default_rng(verdicts).random(slots) < 0.5)
    accepts[-1] = False
    oracle = FitOnce(lambda X, y, rng: lambda Z: Majority() if accepts[int(Z.sum())] else None)
    sampler = ExactSampler.over([1, 0], [0, 1], paper_search(1), learner=oracle, test_size=slots)
    found = pivot(sampler, sampler.fit(), np.zeros((slots, 1)), np.ones((slots, 1)))
    return [
        equal(sampler.advantage(found), 1, "the advantage between the two deciding rows"),
        at_most(sampler.spent["calls"], rounding(math.log2(slots)), "the number of calls"),
    ]
