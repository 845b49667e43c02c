"""TDSboost as users run it: the practical constants, real oracles, and sampled rows."""

import dataclasses
import functools
import pickle
from collections import defaultdict
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting import FitOnce, Kind, Program, practical_constants, tdsboost
from pqverify.boosting.claims.exact import atom_rows
from pqverify.boosting.oracles import Distinguisher
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, equal, premise, trial
from pqverify.learners import agnostic_threshold_tds, interval_sizes, interval_tds, threshold_tds
from pqverify.probability.claims.strategies import SEEDS
from pqverify.probability.markov import binomial_tail
from pqverify.scenarios.classes import INTERVALS, THRESHOLDS
from pqverify.scenarios.scenario import Scenario, make_scenario

_EPSILON, _DELTA = 0.1, 0.1
_SIZES: dict[str, Any] = {"train_size": 300, "test_size": 60}
_MEASURED = "No theorem covers these constants. This is only what the search failed to break."
_ROUNDING = Fraction(1, 10**6)


@dataclasses.dataclass(frozen=True)
class Gaps:
    """Heavy training atoms on a line, and between them gaps that training seldom or never shows.

    The interval covers the first gap, which has `percent` of the test mass. The other gaps have
    the test weights `others`, and a heavy atom has `shared`. In training, a gap has the weight
    `thin`, and a heavy atom 1,000.
    """

    percent: int
    others: list[int]
    shared: int
    thin: int

    @property
    def scenario(self) -> Scenario:
        test = np.full(2 * len(self.others) + 3, self.shared)
        test[1::2] = [0, *self.others]
        test, first = test * (100 - self.percent), test.sum() * self.percent
        test[1], train = first, np.resize([1000, self.thin], len(test))
        return make_scenario(atom_rows(len(test)), INTERVALS(low=0.5, high=1.5), train, test)


_GAPS = st.builds(
    Gaps,
    percent=st.sampled_from([12, 12, 15, 4, 30, 70]),
    others=st.lists(st.sampled_from([1, 10, 3, 30]), min_size=1, max_size=4),
    shared=st.sampled_from([3, 0, 1, 10]),
    thin=st.sampled_from([0, 0, 0, 3, 20, 100]),
)


def _losses(hypothesis: Classifier, selector: Any, scenario: Scenario) -> tuple[Fraction, Fraction]:
    """The test mass that is selected and wrong, and the training mass that is not selected."""
    selected, wrong = selector(scenario.points), hypothesis(scenario.points) != scenario.labels
    return scenario.test.mass(selected & wrong), scenario.train.mass(~selected)


@claim(
    "practical-boost",
    source="pqverify, Theorem 7 with the practical constants",
    statement=r"TDSboost with the practical constants, over the reference learner for intervals at "
    r"its proved sizes, has selected error and training rejection at most $2\epsilon$, except "
    r"with probability $\delta$. Here $\epsilon = \delta = 0.1$, with 4,000 and 1,000 rows.",
    rests_on=["pq-from-tds", "bisection", "deterministic-program"],
    guards=["boosting.tdsboost", "boosting.practical_constants"],
    mutants=[Mutant("over an oracle that tolerates 3 epsilon", tolerance=0.3)],
    caveat=_MEASURED,
)
def practical_boost(seed: int, alpha: float, tolerance: float | None = None) -> Guarantee:
    sizes = dataclasses.asdict(interval_sizes(_EPSILON, 0.01))
    oracle = functools.partial(interval_tds, tolerance=tolerance)
    return guarantee_for(
        tdsboost(oracle, epsilon=_EPSILON, delta=_DELTA, **sizes),
        contract="pq",
        concepts="intervals",
        epsilon=2 * _EPSILON,
        delta=_DELTA,
        train_size=4000,
        test_size=1000,
        budget=80,
        seed=seed,
        alpha=alpha,
    )


@claim(
    "practical-bounds",
    source="pqverify, Theorem 7 with the practical constants",
    statement=r"Let the test mass lie in up to five gaps of the training distribution, one of "
    r"which holds the true interval. Then `predict` and `select` have selected error and "
    r"training rejection at most $\epsilon = 0.1$, except with probability 0.1, whether Balance "
    "runs at every split or only where the default has it.",
    given={"gaps": _GAPS, "balanced": st.booleans()},
    rests_on=["rejection-bound", "error-bound", "practical-program"],
    guards=["boosting.tdsboost", "boosting.distinguishing.by_bisection"],
    mutants=[
        Mutant("over an oracle that tolerates 2 epsilon", tolerance=0.2),
        Mutant("a depth of 4 suffices", changes={"depth": 4}),
    ],
    caveat=_MEASURED,
    examples=12,
    trials=32,
)
def practical_bounds(
    gaps: Gaps, balanced: bool, rng: Rng, tolerance: float | None = None, changes: Any = None
) -> Trials:
    constants = practical_constants(_EPSILON).but(**changes or {})
    constants = constants.but(lopsided=0) if balanced else constants
    oracle, scenario = functools.partial(interval_tds, tolerance=tolerance), gaps.scenario
    learner = tdsboost(oracle, epsilon=_EPSILON, delta=_DELTA, constants=constants, **_SIZES)
    losses = _losses(*learner(*scenario.sample(1200, 400, rng), rng), scenario)
    return trial(max(losses) > Fraction(1, 10), _DELTA, "the PQ contract")


def _nodes(program: Program) -> list[str]:
    return str(program).splitlines()[:-1]


def _breaks_a_rule(program: Program, X_test: Floats, depth: int) -> int:
    """How many leaves have a wrong test mass, or a kind that their masses do not allow.

    Stopping before `depth` while the open nodes are far from settled counts as one more.
    """
    allowed: dict[Kind, Any] = {
        Kind.ACCEPTED: lambda train, test, selects: selects and train > _EPSILON / 2 * test,
        Kind.TRAIN_RARE: lambda train, test, selects: not selects and train < _EPSILON / 20,
        Kind.TEST_RARE: lambda train, test, selects: selects and test < _EPSILON / 20,
        Kind.RATIO: lambda train, test, selects: not selects and train <= _EPSILON / 2 * test,
        Kind.LAST_LEVEL: lambda train, test, selects: not selects or train > test,
        Kind.STUCK: lambda train, test, selects: not selects,
    }
    last = [leaf for leaf in program.leaves if leaf.kind is Kind.LAST_LEVEL and leaf.level < depth]
    stops_too_soon = sum(min(leaf.train_mass, leaf.test_mass) for leaf in last) > _EPSILON / 4
    return stops_too_soon + sum(
        not allowed[leaf.kind](leaf.train_mass, leaf.test_mass, leaf.selects)
        or not np.isclose(leaf.test_mass, chances.mean())
        for leaf, chances in program.leaf_chances(X_test)
    )


def _misreported_splits(program: Program) -> int:
    """How many nodes differ from the sum of the edges into them, or from their own advantage."""
    inflow: defaultdict[tuple[int, int], Any] = defaultdict(int, {(1, 1): 1})
    wrong = 0
    for node in program.nodes:
        masses = np.array([node.train_mass, node.test_mass])
        wrong += not np.allclose(masses, inflow[node.level, node.position], atol=1e-6)
        for edge in node.edges:
            inflow[node.level + 1, edge.position] += np.array([edge.train_mass, edge.test_mass])
        if node.balance:
            train, test = np.array([node.edges[1].train_mass, node.edges[1].test_mass]) / masses
            wrong += not np.isclose(train - test, node.balance.keep * node.advantage, atol=1e-6)
    return wrong


@claim(
    "practical-program",
    source="pqverify, Algorithm 2 with the practical constants",
    statement="In every run, each node's masses are those of the edges into it, and each leaf's "
    r"allow its kind. At most $\epsilon/2$ of the test rows reach a leaf that selects without the "
    "oracle's acceptance. A black box gives the same answers as a `FitOnce` oracle, in the calls "
    "that the program reports, and so does a program that was pickled.",
    given={"gaps": _GAPS, "depth": st.sampled_from([30, 2, 3, 5]), "seed": SEEDS},
    rests_on=["tds-boost", "node-estimates"],
    guards=["boosting.tdsboost", "boosting.FitOnce", "boosting.growing.ProgramBuilder"],
    mutants=[Mutant("no cap on the mass selected without acceptance", cap=1)],
    examples=40,
)
def practical_program(gaps: Gaps, depth: int, seed: int, cap: Any = None) -> list[Comparison]:
    scenario, calls = gaps.scenario, []
    X, y, X_test = scenario.sample(400, 200, np.random.default_rng(seed))

    def black_box(X: Floats, y: Integers, X_test: Floats, rng: Rng, epsilon: float) -> Any:
        calls.append(rng.random())  # Each fit has coins of its own.
        return interval_tds(X, y, X_test, rng, epsilon=epsilon)

    constants = practical_constants(_EPSILON).but(depth=depth, lopsided=0.1 * (seed % 2))
    constants = constants.but(unvouched_mass=cap or constants.unvouched_mass)
    options = {"epsilon": _EPSILON, "delta": _DELTA, "constants": constants, **_SIZES}
    fast, slow = (tdsboost(o, **options).fit(X, y, X_test, seed) for o in (interval_tds, black_box))
    copy, rows = pickle.loads(pickle.dumps(fast)), scenario.points
    differing = (slow.answer(rows) != copy.answer(rows)).sum() + (_nodes(slow) != _nodes(copy))
    kinds = Kind.TEST_RARE, Kind.LAST_LEVEL
    unvouched = sum(node.test_mass for node in fast.nodes if node.selects and node.kind in kinds)
    reported = slow.oracle_calls + fast.calls_to_route(rows)
    return [
        equal(_breaks_a_rule(fast, X_test, depth), 0, "the number of leaves that break a rule"),
        equal(_misreported_splits(fast), 0, "the number of nodes that do not add up"),
        at_most(max(node.level for node in fast.nodes), min(depth, fast.depth), "the last level"),
        at_most(Fraction(abs(fast.unvouched_mass - unvouched)), _ROUNDING, "the misreported mass"),
        at_most(Fraction(unvouched), Fraction(1, 20) + _ROUNDING, "the unaccepted mass"),
        equal(int(differing), 0, "the number of answers that differ"),
        equal(len(calls), reported, "the number of calls"),
        equal(len(set(calls)), slow.oracle_fits, "the number of fits"),
    ]


@claim(
    "group-testing",
    source="pqverify, in place of a call for each row",
    statement="Let a tester count the rows that it objects to, in each of some regions. Then group "
    "testing gives each row the verdict that it would get alone, in at most 5 calls a row. If "
    "instead every group passes, because its rows cancel, the spot checks find that out.",
    given={
        "rows": st.lists(st.sampled_from([0, 0, 0, 0, 1, 2]), min_size=1, max_size=60),
        "width": st.integers(1, 30),
        "room": st.integers(0, 2),
        "cancelling": st.booleans(),
    },
    rests_on=["bisection"],
    guards=["boosting.oracles.Distinguisher"],
    mutants=[Mutant("never more calls than rows", most=1)],
    caveat="A tester whose group verdicts are seldom wrong can pass the spot checks. That affects "
    "which program is built, and neither its determinism nor its rejection bound.",
    examples=100,
)
def group_testing(
    rows: list[int], width: int, room: int, cancelling: bool, most: int = 5
) -> list[Comparison]:
    """Rows of value 1 fill one region, which has no room, and rows of value 2 the other."""
    calls = []

    def tester(X_test: Floats) -> Classifier | None:
        calls.append(ones := (X_test == 1).sum())
        is_cancelled = cancelling and np.count_nonzero(X_test) > 1
        return (
            THRESHOLDS(t=0) if is_cancelled or (not ones and (X_test == 2).sum() <= room) else None
        )

    X = np.array([3.0] * 20 + [1.0] * 20 if cancelling else rows, dtype=float)[:, None]
    distinguisher = Distinguisher(tester, np.zeros((width + 1, 1)), 1, width)
    verdicts, reported = distinguisher.in_groups(X)
    return [
        equal(reported, len(calls), "the number of calls reported"),
        at_most(reported, most * len(X), "the number of calls"),
        equal(int((verdicts != distinguisher(X)).sum()), 0, "the number of verdicts that differ"),
    ]


@claim(
    "held-out-bound",
    source="pqverify, `Program.rejection_bound`",
    statement=r"If $k$ of the $n$ held-out rows are not selected, the program's `rejection_bound` "
    r"$b$ has $\Pr[\mathrm{Bin}(n, b) \le k] = \delta$, or is 1 if $k = n$. With two looks, the "
    r"first has $\delta/5$ and stands if it is within `enough_rejection`; else the second has the "
    "rest. The program prints its bound, and no held-out row is used to build it.",
    given={
        "rows": st.integers(60, 200) | st.integers(4, 200),
        "percent": st.integers(1, 50),
        "shifted": st.integers(1, 4),
        "first": st.integers(1, 20),
        "enough": st.sampled_from([0, 0.4, 0.7]),
        "seed": SEEDS,
    },
    guards=["boosting.BoostedLearner"],
    mutants=[Mutant("at most 0.99 delta", share=Fraction(99, 100))],
    examples=60,
)
def held_out_bound(
    rows: int, percent: int, shifted: int, first: int, enough: float, seed: int, share: Any = 1
) -> list[Comparison]:
    """The oracle rejects a sample that is mostly negative, as `shifted` tenths of the rows are."""
    X = atom_rows(rows) - rows * shifted // 10

    def oracle(X: Floats, y: Integers, X_test: Floats, rng: Rng) -> Classifier | None:
        return None if (X_test < 0).mean() > 0.5 else THRESHOLDS(t=0)

    constants = practical_constants(_EPSILON, 0.5).but(first_look=first, enough_rejection=enough)
    learner = tdsboost(
        oracle,
        epsilon=_EPSILON,
        delta=percent / 100,
        train_size=rows,
        test_size=9,
        constants=constants,
    )
    sample = X, np.ones(rows), np.array([[-0.5]]), seed
    program, held = learner.fit(*sample), learner.split(rows, np.random.default_rng(seed))[0]
    dropped, risk = ~program.select(X[held]), Fraction(percent, 100)

    def tail_at(rate: float, size: int) -> Fraction:
        return 1 - binomial_tail(size, Fraction(rate), int(dropped[:size].sum()) + 1)

    size, bound = len(held), program.rejection_bound
    if enough and size >= 2 * first:
        premise(abs((early := tail_at(enough, first)) - risk / 5) > _ROUNDING)
        size, risk = (first, risk / 5) if early < risk / 5 else (size, 4 * risk / 5)
    if dropped[:size].all():
        return [equal(Fraction(bound), 1, "the bound when no row is selected")]
    tail = tail_at(bound, size)
    printed = f"at most {bound:.4f} with probability {(100 - percent) / 100:g},"
    # Moving the held-out rows must change nothing but the bound.
    X[held] = -1.5
    changed = _nodes(learner.fit(*sample)) != _nodes(program)
    return [
        at_most(tail, share * risk + _ROUNDING, "the binomial tail"),
        at_least(tail, risk - _ROUNDING, "the binomial tail"),
        equal(int(printed in str(program)), 1, "whether it prints its bound"),
        equal(int(changed), 0, "whether the held-out rows changed the nodes"),
        equal(program.held_out, size, "the number of held-out rows"),
    ]


@claim(
    "certified-rejection",
    source="pqverify, `Program.rejection_bound`",
    statement=r"For any oracle, except with probability $\delta$, `select` drops at most "
    r"`rejection_bound` of the training distribution. Here $\delta = 0.2$, and the oracle "
    "objects to a tenth or more of the training mass, so that the program does drop some.",
    given={"near": st.integers(10, 35), "lopsided": st.sampled_from([0.5, 0])},
    rests_on=["held-out-bound"],
    guards=["boosting.BoostedLearner"],
    mutants=[Mutant("at most 0.9 of the bound", share=0.9)],
    examples=6,
    trials=64,
)
def certified_rejection(near: int, lopsided: float, rng: Rng, share: float = 1) -> Trials:
    """Training is uniform on 200 atoms, and the test rows lie `near` the threshold.

    The oracle ignores its training rows, and rejects a sample with many rows there.
    """
    points = atom_rows(200) - 99.5
    test = np.abs(points[:, 0]) < near
    scenario = make_scenario(points, THRESHOLDS(t=0), np.ones(200, dtype=int), 1 * test)
    oracle = FitOnce(
        lambda X, y, rng: threshold_tds.prepare([[-near], [near]], [-1, 1], rng, tolerance=0.6)
    )
    constants = practical_constants(_EPSILON, eta=0.5).but(lopsided=lopsided)
    learner = tdsboost(oracle, epsilon=_EPSILON, delta=0.2, constants=constants, **_SIZES)
    program = learner.fit(*scenario.sample(800, 50, rng), rng)
    rejection = scenario.train.mass(~program.select(points))
    return trial(rejection > share * program.rejection_bound, 0.2, "the rejection bound")


@claim(
    "agnostic-boost",
    source="pqverify, Theorem 32 with the practical constants",
    statement=r"With `eta`, over the agnostic reference learner for thresholds, TDSboost has "
    r"selected error at most $2\lambda/\eta + \epsilon$ and training rejection at most "
    r"$\eta + \epsilon$, except with probability 0.1. Here $\epsilon = 0.05$.",
    given={
        "eta_tenths": st.integers(2, 4),
        "test_tenths": st.integers(6, 9),
        "noise": st.sampled_from([4, 3, 5, 6, 10, 25]),
    },
    rests_on=["agnostic-bound", "practical-program"],
    guards=["boosting.tdsboost"],
    mutants=[Mutant("abstain only below a quarter of eta", share=0.25)],
    caveat=f"{_MEASURED} A case counts only if answering everywhere would break the bound.",
    examples=12,
    trials=32,
)
def agnostic_boost(
    eta_tenths: int, test_tenths: int, noise: int, rng: Rng, share: float = 1
) -> Trials:
    """One point has the wrong label in `noise` percent of the training rows, and is right in test.

    It holds `test_tenths` of the test mass.
    """
    eta, epsilon = Fraction(eta_tenths, 10), Fraction(1, 20)
    train = [100 - noise, 100 - noise, 2 * noise, 0]
    test = [10 - test_tenths, 10 - test_tenths, 0, 2 * test_tenths]
    points, labels = np.array([[-1], [1], [0.5], [0.5]]), [-1, 1, -1, 1]
    scenario = make_scenario(points, THRESHOLDS(t=0), train, test, labels=labels)
    limit = 2 * scenario.joint_error / eta + epsilon
    premise(limit < Fraction(test_tenths, 10))
    oracle = functools.partial(agnostic_threshold_tds, tolerance=0.1)
    learner = tdsboost(oracle, epsilon=0.05, delta=_DELTA, eta=float(share * eta), **_SIZES)
    error, rejection = _losses(*learner(*scenario.sample(2000, 400, rng), rng), scenario)
    return trial(error > limit or rejection > eta + epsilon, _DELTA, "the agnostic PQ contract")
