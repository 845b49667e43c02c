"""The numbers that TDSboost runs with: practical ones, and the paper's, with what they cost."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from pqverify.engine.errors import InputError, require_count, require_probability
from pqverify.engine.exactness import as_decimal

ORACLE_DELTA = 0.01
"""The probability with which the TDS learner may fail."""


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Every number in Algorithms 1 and 2 of arXiv:2605.07005. The defaults are the practical ones.

    Parameters
    ----------
    rare_mass
        A node with less training mass abstains; else one with less test mass selects.
    eta
        A node abstains if its training mass is at most `eta` times its test mass.
    depth
        The last level, T.
    unvouched_mass
        The most test mass that may be selected without the oracle's acceptance. With None there
        is no cap, and the last level is labelled by position, as in the paper.
    settled_mass
        Growth stops early once the open nodes' lighter sides hold at most this. `stuck` leaves
        that hold no more training mass than this are not tried again.
    fits, runs_a_fit, accept_at
        A node is accepted if, on `fits` training samples with `runs_a_fit` test samples each,
        the oracle accepts a share of at least `accept_at`.
    accept_unsplit_at
        The lower bar for a node in which no distinguisher was found. An oracle that wrongly
        accepts once in 100 runs, and accepts in a third of them, is right 97 times in 100.
    oracle_epsilon
        The error that the oracle promises. Given this, TDSboost copes with an oracle that rejects
        even training samples: it bisects from copies of a row that the oracle trained on, and
        dilutes the samples of `stuck` leaves with such copies. None turns both off.
    voters
        The most hypotheses, one a training sample, in an accepted leaf's majority.
    search
        How to find a distinguisher: bisect the hybrid path, or Algorithm 1's random contexts.
    rounds, candidates, pairs
        Training samples to try, contexts to try on each, and pairs of rows to judge a context on.
    gap_runs, kept_gap
        Algorithm 1 keeps a training sample whose gap, on `gap_runs` pairs of runs, is `kept_gap`.
    least_advantage, reused_advantage, ample_advantage
        A distinguisher needs `least_advantage`. Bisection takes a parent's again if that has
        `reused_advantage`. It tries no more contexts once one has `ample_advantage`, or has
        `reused_advantage` and room for group tests.
    lopsided
        A distinguisher that rejects less than this share of a node's training mass is used as it
        is: it already sets test mass apart, and Balance would mix half of the rest back in.
    group_testing
        Whether bisection looks for contexts in which one call can pass many rows.
    probe_share, holdout_share
        The training rows that measure masses, and those kept for the rejection bound. The oracle
        trains on the rest.
    enough_rejection, first_look
        Where at least twice `first_look` rows are held out, the rejection bound is first taken
        from that many. The others are routed only if it is above `enough_rejection`. Set that to
        0 to route them all, for the tightest bound.
    """

    rare_mass: Any
    eta: Any = 0
    depth: int = 30
    unvouched_mass: Any = None
    settled_mass: Any = 0
    fits: int = 3
    runs_a_fit: int = 7
    accept_at: Any = Fraction(3, 4)
    accept_unsplit_at: Any = Fraction(1, 3)
    oracle_epsilon: Any = None
    voters: int = 3
    search: Literal["bisection", "random"] = "bisection"
    rounds: int = 3
    candidates: int = 4
    pairs: int = 100
    gap_runs: int = 20
    kept_gap: Any = Fraction(4, 1000)
    least_advantage: Any = 0.005
    reused_advantage: Any = 0.1
    ample_advantage: Any = 0.9
    lopsided: Any = 0.1
    probe_share: float = 0.25
    holdout_share: float = 0.25
    enough_rejection: Any = 0
    first_look: int = 1
    group_testing: bool = True

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            value = getattr(self, each.name)
            if each.type is int:
                require_count(each.name, value, least=2 if each.name == "depth" else 1)
            elif each.name in ("rare_mass", "accept_at", "least_advantage", "probe_share"):
                if not 0 < value <= 1:
                    raise InputError(f"{each.name} must be above 0 and at most 1, not {value!r}")
            elif each.name != "search" and value is not None and not 0 <= value <= 1:
                raise InputError(f"{each.name} must lie between 0 and 1, not {value!r}")
        if self.search not in ("bisection", "random"):
            raise InputError(f"search must be 'bisection' or 'random', not {self.search!r}")
        require_probability("probe_share + holdout_share", self.probe_share + self.holdout_share)

    def but(self, **changes: Any) -> "Constants":
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)


def practical_constants(epsilon: float, eta: float | None = None) -> Constants:
    """Constants that run in thousands of calls. Their accuracy is measured, not proved.

    Parameters
    ----------
    epsilon
        The error and the rejection to aim for.
    eta
        For the agnostic setting, the training rejection to aim for.

    Returns
    -------
    Constants
        For an error and a rejection of about `epsilon`. By default `eta` is epsilon/2. If it is
        given, no sample is diluted, since that would multiply the error that comes from noise.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_probability("epsilon", epsilon)
    return Constants(
        rare_mass=epsilon / 20,
        eta=epsilon / 2 if eta is None else eta,
        unvouched_mass=epsilon / 2,
        settled_mass=epsilon / 4,
        oracle_epsilon=epsilon if eta is None else None,
        enough_rejection=epsilon,
        first_look=math.ceil(12 / epsilon),
    )


def depth_needed(advantage: Any, epsilon: Any) -> int:
    """The T at which two-sided `advantage` leaves each side at most epsilon/2 mislabelled."""
    return math.ceil(float(1 + 1 / advantage + math.log(2 / epsilon) / (2 * advantage**2)))


def voters_needed(delta: float) -> int:
    """The voters to take so that, except with probability `delta`, at most a third are inaccurate.

    Where the oracle accepts with probability 0.94, an accepted hypothesis is inaccurate with
    probability at most 1/94.
    """
    return math.ceil(6 * math.log(1 / delta))


def mass_tolerance(epsilon: Any, depth: int, eta: Any = None) -> Any:
    """The paper's gamma_1: how far an estimate of a node's mass may be off."""
    return epsilon * (eta or 1) / (4 * depth * (depth + 1))


def proved_gap(test_size: int) -> Fraction:
    """The gap that Algorithm 1 guarantees: its threshold, less the error of its estimate."""
    return Fraction(1, 5000 * test_size) - Fraction(1, 10**5 * test_size)


def search_constants(delta: float, test_size: int) -> dict[str, Any]:
    """Algorithm 1's share of the paper's constants, when it may fail with probability `delta`."""
    rounds = math.ceil(200 * math.log(6 / delta))
    candidates = test_size * math.ceil(1000 * test_size * math.log(3 / delta))
    return {
        "search": "random",
        "rounds": rounds,
        "gap_runs": math.ceil(10**6 * math.log(12 * rounds / delta)),
        "candidates": candidates,
        "pairs": math.ceil(10**10 * test_size**2 * math.log(6 * candidates / delta)),
        "least_advantage": Fraction(1, 5000 * test_size),
    }


def paper_constants(
    epsilon: float,
    delta: float,
    test_size: int,
    eta: float | None = None,
    *,
    advantage: Fraction | None = None,
) -> Constants:
    """Constants under which Theorem 7 holds or, with `eta`, Theorem 32: sufficient, not least.

    Parameters
    ----------
    epsilon
        The error allowed.
    delta
        The probability of failure allowed.
    test_size
        The number of test rows that the oracle takes.
    eta
        For the agnostic setting, the training rejection allowed.
    advantage
        The two-sided advantage of a balanced split. By default it is what Algorithm 1 guarantees
        for such an oracle.

    Returns
    -------
    Constants
        Far too costly to run by sampling: see `paper_cost`.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    require_probability("epsilon", epsilon)
    require_probability("delta", delta)
    require_count("test_size", test_size)
    if eta is not None:
        require_probability("eta", eta)
    depth = depth_needed(advantage or proved_gap(test_size) / 8, epsilon)
    each_delta, ratio = _delta_a_step(delta, depth), as_decimal(eta or 0)
    return Constants(
        rare_mass=3 * mass_tolerance(as_decimal(epsilon), depth, ratio),
        eta=ratio,
        depth=depth,
        fits=_draws_for(0.01, each_delta),
        runs_a_fit=1,
        accept_at=Fraction(95, 100),
        accept_unsplit_at=None,
        voters=voters_needed(each_delta),
        lopsided=0,
        **search_constants(each_delta, test_size),
    )


def _delta_a_step(delta: float, depth: int) -> float:
    return delta / (3 * depth * (depth + 1))


def _draws_for(tolerance: Any, delta: float) -> int:
    """Hoeffding's inequality, for a mean of values in [0, 1]."""
    return math.ceil(math.log(2 / delta) / (2 * float(tolerance) ** 2))


@dataclass(frozen=True)
class Cost:
    """The worst case of one run. `calls` leaves out those that route rows to a node.

    `rows_a_mass_estimate` is how many rows must be routed to measure one node's mass.
    """

    depth: int
    inner_nodes: int
    calls_a_candidate: int
    calls_a_search: int
    calls: int
    rows_a_mass_estimate: int


BISECTION_TRIES = 8
"""The samples drawn in search of one that the oracle accepts, and again of one that it rejects."""


def cost_of(constants: Constants, delta: float, test_size: int) -> Cost:
    candidate, inner = 2 * constants.pairs, constants.depth * (constants.depth - 1) // 2
    dilutes = bool(constants.oracle_epsilon)
    if constants.search == "random":
        search = 2 * constants.rounds * constants.gap_runs + constants.candidates * candidate
    else:
        # At worst, group testing takes 5 calls per row.
        candidate *= 5 if constants.group_testing else 1
        candidate += 2 * BISECTION_TRIES + test_size.bit_length() + 2
        search = ((constants.rounds + dilutes) * constants.candidates + 2) * candidate
    tests = 2 + dilutes if constants.accept_unsplit_at else 1
    calls = inner * (tests * constants.fits * constants.runs_a_fit + search)
    rows = _draws_for(constants.rare_mass / 3, _delta_a_step(delta, constants.depth))
    return Cost(constants.depth, inner, candidate, search, calls, rows)


def paper_cost(*, epsilon: float, delta: float, test_size: int, eta: float | None = None) -> Cost:
    """What the paper's constants cost, for an oracle that takes `test_size` test rows.

    Parameters
    ----------
    epsilon
        The error allowed.
    delta
        The probability of failure allowed.
    test_size
        The number of test rows that the oracle takes.
    eta
        For the agnostic setting, the training rejection allowed.

    Returns
    -------
    Cost
        The depth, the oracle calls and the rows of the worst case.

    Raises
    ------
    InputError
        If an argument is out of range.

    Examples
    --------
    >>> f"{paper_cost(epsilon=0.1, delta=0.05, test_size=50).calls:.1e}"
    '1.5e+49'
    """
    return cost_of(paper_constants(epsilon, delta, test_size, eta), delta, test_size)
