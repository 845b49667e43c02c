"""The numbers that the two reductions run with, and the costs that they report."""

import dataclasses
import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting import Constants, paper_constants, paper_cost, pq_to_tds, tdsboost
from pqverify.boosting.claims.exact import atom_rows
from pqverify.boosting.constants import cost_of
from pqverify.boosting.distinguishing import NodeSampler, by_bisection, by_random_contexts
from pqverify.boosting.oracles import Majority
from pqverify.boosting.programs import Flow
from pqverify.engine.arrays import Classifier, Floats, Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.errors import LimitError
from pqverify.engine.outcomes import Comparison, at_most, equal
from pqverify.probability.claims.formulas import rounded_up
from pqverify.probability.claims.strategies import fractions_of

_SHARES = fractions_of(100, 1, 60)


def _percent(share: Any) -> Fraction:
    return round(100 * Fraction(share), 9)


def _boosted(budget: int, **options: Any) -> Constants | None:
    """The constants that `tdsboost` takes, or None if it refuses them."""
    try:
        return tdsboost(lambda *_: None, train_size=1, budget=budget, **options).constants
    except LimitError:
        return None


@claim(
    "paper-constants",
    source="arXiv:2605.07005, Algorithms 1 and 2, and Theorem 32",
    statement="`paper_constants` has the thresholds of Algorithms 1 and 2, the depth $T$ of "
    r"`martingale-tail` at the advantage $\frac{19}{8 \cdot 10^5 m}$, and the counts of "
    "`gap-sample`, `weak-distinguisher` and `majority-vote`, each at a failure rate of "
    r"$\frac{\delta}{3T(T+1)}$. `tdsboost` takes them on request, but only if `budget` covers "
    "their `paper_cost`.",
    given={
        "epsilon": _SHARES,
        "delta": _SHARES,
        "eta": st.none() | _SHARES,
        "m": st.integers(1, 99),
    },
    rests_on=["weak-distinguisher", "martingale-tail", "majority-vote"],
    guards=["boosting.paper_constants", "boosting.paper_cost", "boosting.tdsboost"],
    mutants=[Mutant("a failure rate of delta/(2T(T+1))", steps=2)],
    caveat="It compares the code with the formulas. The paper leaves its constant C open, so the "
    "depth, the counts and the failure rate are ours. Those claims show that they suffice.",
    examples=30,
)
def constants_are_the_papers(
    epsilon: Fraction, delta: Fraction, eta: Fraction | None, m: int, steps: int = 3
) -> list[Comparison]:
    setting: dict[str, Any] = {"epsilon": float(epsilon), "delta": float(delta), "test_size": m}
    setting["eta"] = eta and float(eta)
    found, cost = paper_constants(**setting), paper_cost(**setting)
    gamma, nodes = Fraction(19, 8 * 10**5 * m), found.depth * (found.depth + 1)
    odds, tolerance = steps * nodes / delta, epsilon * (eta or 1) / (4 * nodes)
    counts = {
        "depth": 1 + 1 / gamma + math.log(2 / epsilon) / (2 * gamma**2),
        "fits": 5000 * math.log(2 * odds),
        "voters": 6 * math.log(odds),
        "rounds": 200 * math.log(6 * odds),
        "gap_runs": 10**6 * math.log(12 * found.rounds * odds),
        "candidates": m * math.ceil(1000 * m * math.log(3 * odds)),
        "pairs": 10**10 * m**2 * math.log(6 * found.candidates * odds),
    }
    exact = {
        "rare_mass": 3 * tolerance,
        "eta": eta or 0,
        "accept_at": Fraction(19, 20),
        "kept_gap": Fraction(1, 250),
        "least_advantage": Fraction(1, 5000 * m),
        "runs_a_fit": 1,
        "settled_mass": 0,
        "lopsided": 0,
    }
    search = 2 * (found.rounds * found.gap_runs + found.candidates * found.pairs)
    taken = [_boosted(cost.calls - short, constants="paper", **setting) for short in (0, 1)]
    return [
        *(rounded_up(getattr(found, name), due, f"`{name}`") for name, due in counts.items()),
        *(equal(getattr(found, name), due, f"`{name}`") for name, due in exact.items()),
        equal(cost.calls, math.comb(found.depth, 2) * (found.fits + search), "the calls"),
        rounded_up(cost.rows_a_mass_estimate, math.log(2 * odds) / (2 * tolerance**2), "the rows"),
        equal(int(taken == [found, None]), 1, "whether `tdsboost` keeps to `budget`"),
    ]


def _calls_of_a_search(constants: Constants, test_size: int, rng: Rng) -> int:
    """No row repeats, and no context is good enough, so that as little as possible is saved.

    Under the random search, only the last training set has a gap. Bisection meets a fair coin.
    """
    calls, last = itertools.count(1), 2 * constants.rounds * constants.gap_runs

    def oracle(*sample: Any) -> Classifier | None:
        rejects = last - constants.gap_runs < next(calls) <= last
        rejects = rejects if constants.search == "random" else rng.random() < 1 / 2
        return None if rejects else Majority()

    train, test = (Flow.for_building(atom_rows(constants.pairs)) for _ in range(2))
    labels = np.ones(constants.pairs, dtype=np.int64)
    sampler = NodeSampler(oracle, 1, test_size, constants, train, labels, train, test, rng)
    (by_random_contexts if constants.search == "random" else by_bisection)(sampler)
    return next(calls) - 1


_COUNTS = ("rounds", "candidates", "pairs", "gap_runs", "fits", "runs_a_fit")


@claim(
    "boosting-cost",
    source="pqverify, `Cost`",
    statement=r"Each of the $T(T-1)/2$ inner nodes takes a search and a test of acceptance, or two "
    "tests with `accept_unsplit_at`. Algorithm 1 makes two calls for each pair of runs or rows, "
    "and a worst-case oracle forces them all. Bisection tries `rounds` times `candidates` "
    r"contexts and two of its parents'. Each takes at most $19 + \lfloor \log_2 m \rfloor$ calls "
    "to find, and a call a row to judge, or 5 with group testing. `oracle_epsilon` adds a round "
    "of contexts, and a third test.",
    given={
        "counts": st.tuples(*[st.integers(1, 6)] * len(_COUNTS)),
        "depth": st.integers(2, 30),
        "m": st.integers(1, 40),
        "search": st.sampled_from(["random", "bisection"]),
        "grouped": st.booleans(),
        "retested": st.booleans(),
        "dilutes": st.booleans(),
    },
    rests_on=["bisection", "group-testing"],
    guards=["boosting.constants.cost_of", "boosting.distinguishing.by_bisection"],
    mutants=[Mutant("a search takes a call fewer", fewer=1)],
    examples=60,
)
def boosting_cost(
    counts: tuple[int, ...],
    depth: int,
    m: int,
    search: Any,
    grouped: bool,
    retested: bool,
    dilutes: bool,
    fewer: int = 0,
) -> list[Comparison]:
    given = Constants(rare_mass=1, depth=depth, search=search, group_testing=grouped).but(
        least_advantage=1,
        accept_unsplit_at=Fraction(1, 3) if retested else None,
        oracle_epsilon=0.99 if dilutes else None,
        **dict(zip(_COUNTS, counts, strict=True)),
    )
    cost, made = cost_of(given, 0.1, m), _calls_of_a_search(given, m, np.random.default_rng(counts))
    context, most = 2 * given.pairs, made
    if search == "bisection":
        context = context * (5 if grouped else 1) + 19 + math.floor(math.log2(m))
        most = ((given.rounds + dilutes) * given.candidates + 2) * context
    node = (1 + retested * (1 + dilutes)) * given.fits * given.runs_a_fit + most
    stated = depth, sum(range(depth)), context, most, sum(range(depth)) * node
    return [
        at_most(made, cost.calls_a_search - fewer, "the calls that a search made"),
        *(
            equal(getattr(cost, field.name), due, f"`{field.name}`")
            for field, due in zip(dataclasses.fields(cost), stated, strict=False)
        ),
    ]


@claim(
    "boosting-parameters",
    source="pqverify, `tdsboost`",
    statement=r"`tdsboost` runs its oracle at $(\epsilon, 0.01)$, on samples of the sizes that it "
    r"was told. By default a mass under $\epsilon/20$ is rare, and `eta` and the cap on what is "
    r"selected without acceptance are $\epsilon/2$. A quarter of the training rows are held out, "
    "another quarter measure masses, and the oracle trains on the rest alone.",
    given={
        "epsilon": _SHARES,
        "eta": st.none() | _SHARES,
        "rows": st.integers(2, 6) | st.integers(2, 60),
        "own": st.booleans(),
    },
    guards=["boosting.tdsboost", "boosting.practical_constants", "boosting.BoostedLearner"],
    mutants=[Mutant("the oracle may fail twice as often", failures=2)],
    examples=40,
)
def boosting_parameters(
    epsilon: Fraction, eta: Fraction | None, rows: int, own: bool, failures: int = 1
) -> list[Comparison]:
    """With `own` the constants are passed back in, where `eta` must still replace theirs."""
    asked, trained = set(), set[float]()

    def oracle(X: Floats, y: Any, X_test: Floats, rng: Rng, *, epsilon: float, delta: float) -> Any:
        asked.add((len(X), len(X_test), _percent(epsilon), _percent(delta)))
        trained.update(X[:, 0])
        return Majority()

    options: dict[str, Any] = {"epsilon": float(epsilon), "delta": 0.3}
    options |= {"train_size": rows, "test_size": 3}
    constants: Any = tdsboost(oracle, **options).constants if own else "practical"
    learner = tdsboost(oracle, eta=float(eta) if eta else None, constants=constants, **options)
    program = learner.fit(atom_rows(rows), np.ones(rows), atom_rows(1), 0)
    held, probed, pool = learner.split(rows, np.random.default_rng(0))
    shares = {"rare_mass": epsilon / 20, "eta": eta or epsilon / 2, "unvouched_mass": epsilon / 2}
    return [
        equal(len(asked ^ {(rows, 3, 100 * epsilon, failures)}), 0, "the kinds of wrong call"),
        *(
            equal(_percent(getattr(learner.constants, name)), 100 * due, f"`{name}`, in percent,")
            for name, due in shares.items()
        ),
        equal(len(held), rows // 4, "the rows held out"),
        equal(len(probed), max(1, rows // 4), "the rows that measure masses"),
        equal(len({*held, *probed, *pool}), rows, "the rows used"),
        equal(len(trained ^ {*pool}), 0, "the rows wrongly given to the oracle, or kept from it"),
        equal(Fraction(program.rejection_bound), 0, "the bound of a program that selects all"),
    ]


@claim(
    "pq-to-tds-parameters",
    source="pqverify, `pq_to_tds`",
    statement=r"`pq_to_tds` runs its learner at $(\epsilon/4, \delta/2)$, and keeps the last "
    r"$8 \ln(2/\delta)/\epsilon^2$ test rows from it. It accepts just when the selector drops at "
    r"most $\epsilon/2$ of those.",
    given={
        "percent": st.integers(5, 90),
        "delta": _SHARES,
        "more": st.integers(1, 3),
        "excess": st.integers(0, 1),
    },
    rests_on=["pq-to-tds"],
    guards=["boosting.pq_to_tds"],
    mutants=[Mutant("it allows one row more", spare=1)],
    examples=30,
)
def pq_to_tds_parameters(
    percent: int, delta: Fraction, more: int, excess: int, spare: int = 0
) -> list[Comparison]:
    """The selector drops the learner's own `more` rows too, which must not count."""
    epsilon, asked = Fraction(percent, 100), []

    def learner(X: Any, y: Any, X_test: Floats, rng: Rng, *, epsilon: float, delta: float) -> Any:
        asked.append((X_test[:, 0].tolist(), _percent(epsilon), _percent(delta)))
        return Majority(), lambda rows: rows[:, 0] >= more + dropped

    checked = pq_to_tds(learner, epsilon=float(epsilon), delta=float(delta))
    rows = atom_rows(more + checked.check_size)
    dropped = checked.check_size * epsilon // 2 + excess
    accepted = checked(rows, np.ones(len(rows), dtype=np.int64), rows, np.random.default_rng(0))
    due = [*range(more)], 25 * epsilon, 50 * delta
    return [
        rounded_up(checked.check_size, 8 * math.log(2 / delta) / epsilon**2, "the rows kept"),
        equal(int(asked == [due]), 1, "whether the learner gets its rows and parameters"),
        equal(int(accepted is not None), int(excess <= spare), "whether it accepts"),
    ]
