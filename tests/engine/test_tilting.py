"""Tilted samples must be weighted back exactly, and their proposal must outlive the audit."""

import contextlib
import itertools
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pqverify
from benchmarks.zoo import rare
from pqverify import FiniteDistribution, InputError, average, claim, make_scenario, premise, trial
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine import proposals
from pqverify.engine.guarantee import Run
from pqverify.engine.proposals import CountCondition, Draws, Event, Tilted, WeightedAtoms, binomial
from pqverify.engine.replaying import run_replay
from pqverify.engine.runner import audit_in_process
from pqverify.engine.runs import InlinePool, Runs, RunSetup, Task
from pqverify.reporting.audit_text import audit_as_text
from pqverify.scenarios.classes import THRESHOLDS
from pqverify.strategies import finite_distributions

SCARCE = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 1e-4}
SCARCE |= {"train_size": 135, "test_size": 20}


def replayed(guarantee, saved, seed=None):
    with contextlib.closing(InlinePool(RunSetup(guarantee))) as pool:
        return run_replay(Runs(guarantee, pool), guarantee.loaded(saved), seed)


@given(st.integers(1, 20_000), st.integers(1, 10**6), st.integers(1, 10**6))
def test_binomial_chances_are_those_of_scipy(rows, on, off):
    expected = stats.binom.pmf(np.arange(rows + 1), rows, on / (on + off))
    assert np.allclose(binomial(rows, on, off), expected, rtol=5e-10, atol=1e-100)


def test_each_sample_is_weighted_back_to_its_own_probability():
    """The events overlap, use windows and both samples, and have the wrong chances."""
    events = (
        Event((CountCondition("a", 3, (0,), 0, 3, 0, 0),), 0.3),
        Event(
            (CountCondition("a", 3, (0, 2), 1, 3, 0, 1), CountCondition("a", 3, (1,), 0, 1, 1, 1)),
            0.1,
        ),
        Event(
            (CountCondition("a", 3, (2,), 0, 3, 2, 3), CountCondition("b", 1, (0,), 0, 1, 1, 1)),
            0.2,
        ),
    )
    weights, rng, runs = np.array([3, 1, 2]), np.random.default_rng(0), 4000
    total, squares = np.zeros((2, 3, 3, 3, 3))
    for _ in range(runs):
        draws = Draws(events, rng)
        rows = (
            *draws.draw("a", WeightedAtoms(weights), 3),
            *draws.draw("b", WeightedAtoms(weights), 1),
        )
        total[rows] += (ratio := draws.close())
        squares[rows] += ratio**2
    for *a, b in itertools.product(range(3), repeat=4):
        is_drawn = 0 not in a or (a[0] == 1 and 1 in a[1:]) or (a.count(2) >= 2 and b == 0)
        expected = is_drawn * math.prod(weights[[*a, b]] / 6)
        assert abs(total[*a, b] / runs - expected) <= 4.5 * math.sqrt(squares[*a, b]) / runs


def test_an_atom_of_no_weight_is_never_drawn():
    draws = Draws([Event((CountCondition("a", 9, (0,), 0, 9, 5, 9),), 1)], np.random.default_rng(0))
    assert 0 not in draws.draw("a", WeightedAtoms(np.array([0, 1, 1])), 9)
    assert draws.close() == pytest.approx(1)


def failing_or_crashing(x, rng):
    """If crashes were dropped, every run under its proposal would fail."""
    assert x[9:].any() or not x[8]
    return not x[8:].any()


# Each way to fail has its exact rate, on 20 fair bits, and an event about twice as likely.
FEW_ONES = Event((CountCondition("sample 1", 20, (1,), 0, 20, 0, 3),), 1351 / 2**20)
LAST_ZEROS = Event((CountCondition("sample 1", 20, (1,), 9, 20, 0, 0),), 2**-11)
WAYS = {
    "sample": (lambda x, rng: x.sum() < 3 or x.sum() == x[:16].sum() == 3, 771 / 2**20, FEW_ONES),
    "order": (lambda x, rng: not x[8:].any(), 2**-12, LAST_ZEROS),
    "coins": (lambda x, rng: x.sum() <= 3 and rng.random() < 0.5, 1351 / 2**21, FEW_ONES),
    "crashes": (failing_or_crashing, 2**-12, LAST_ZEROS),
}
BITS, REPLAYS, ALPHA = FiniteDistribution((0, 1), (1, 1)), 20, 0.2


@claim("bits", statement="It seldom fails.", given={"rows": st.just(20)})
def bits(subject, rows, rng, delta):
    return trial(subject(BITS.sample(rows, rng), rng), delta)


def accusations(way, times=1):
    """By replays, which spend every call on the proposal, where an audit might never try it."""
    subject, rate, event = WAYS[way]
    options = {"contract": bits, "delta": rate / times, "alpha": ALPHA, "budget": 20}
    saved = {"arguments": {"rows": 20}, "proposal": proposals.events_as_data([event])}
    found = (replayed(guarantee_for(subject, **options, seed=s), saved) for s in range(REPLAYS))
    return sum(each.verdict == "violated" for each in found)


@pytest.mark.parametrize("way", WAYS)
def test_failing_at_exactly_delta_is_seldom_accused_but_thrice_that_is(way):
    assert accusations(way) <= ALPHA * REPLAYS
    assert accusations(way, times=3) >= (1 - ALPHA) * REPLAYS


def test_self_normalised_weights_would_break_the_level(monkeypatch):
    close, ratios = Draws.close, []

    def over_their_mean(draws):
        if ratio := close(draws):
            ratios.append(ratio)
        return ratio and ratio / np.mean(ratios)

    monkeypatch.setattr(Draws, "close", over_their_mean)
    assert accusations("sample") > ALPHA * REPLAYS


def test_reusing_a_pool_of_samples_would_break_the_level(monkeypatch):
    start, pools = Draws.__init__, itertools.count()

    def from_a_pool(draws, events, rng):
        start(draws, events, np.random.default_rng([pool[0], rng.integers(2)]))

    def new_pool(*arguments):
        pool[0] = next(pools)
        return replay(*arguments)

    pool, replay = [0], run_replay
    monkeypatch.setattr(Draws, "__init__", from_a_pool)
    monkeypatch.setitem(globals(), "run_replay", new_pool)
    assert accusations("order") > ALPHA * REPLAYS


def test_a_whole_audit_keeps_the_level():
    subject, rate, _ = WAYS["coins"]
    options = {"contract": bits, "delta": rate, "alpha": ALPHA, "budget": 120, "shrink_budget": 0}
    found = [audit_in_process(guarantee_for(subject, **options, seed=s)) for s in range(10)]
    assert all("unlucky samples" in each.tried for each in found)
    assert sum(each.verdict == "violated" for each in found) <= ALPHA * len(found)


@claim(
    "mean",
    statement="The sample mean is within the radius.",
    given={"source": finite_distributions(), "rows": st.integers(100, 400)},
)
def mean_is_near(subject, source, rows, rng, delta):
    return trial(source.sample(rows, rng).mean() - source.mean > subject(rows, delta), delta)


@pytest.mark.parametrize(("divisor", "exit_code"), [(2, 0), (3, 1)])
def test_hoeffdings_constant_is_tested_at_one_in_a_billion(divisor, exit_code):
    def radius(rows, delta):
        return math.sqrt(math.log(1 / delta) / (divisor * rows))

    options = {"contract": mean_is_near, "delta": 1e-9, "budget": 600, "shrink_budget": 200}
    found = audit_in_process(guarantee := guarantee_for(radius, **options))
    assert found.exit_code == exit_code
    if exit_code:
        assert 1e-9 < found.finding.lower_bound <= 1e-9 ** (2 / 3)  # Hoeffding's own bound.
        assert replayed(guarantee, found.counterexample).exit_code == 1


def test_a_tiny_limit_that_nothing_could_tilt_is_inconclusive():
    @claim("untilted", statement="Never.", given={"source": finite_distributions()})
    def untilted(subject, source, rng, delta):
        return trial(source.sample(9, np.random.default_rng(0)).mean() > 2, delta)

    assert audit_in_process(
        guarantee_for(max, contract=untilted, delta=1e-9, budget=60)
    ).inconclusive


def test_a_premise_about_the_sample_does_not_inflate_the_rate():
    @claim("odd", statement="It is rare.", given={"rows": st.just(20)})
    def seldom_few(subject, rows, rng):
        ones = BITS.sample(rows, rng).sum()
        premise(ones != 3)
        return trial(ones < 3, 211 / (2**20 - 1140))

    guarantee = guarantee_for(max, contract=seldom_few)
    case = Tilted(guarantee.loaded({"arguments": {"rows": 20}}), (FEW_ONES,))
    work = RunSetup(guarantee)()
    scores = [s for n in range(400) for s, _ in work(Task(str(n), case, "confirm")).scores]
    assert np.mean(scores) == pytest.approx(211 / 2**20, rel=0.4)


def test_a_run_that_reports_its_samples_can_be_recorded_for_resuming(scarce):
    guarantee = guarantee_for(rare.scarce_class, **SCARCE)
    case = guarantee.loaded(scarce.counterexample)
    for each in (case, Tilted(case.case)):
        run = RunSetup(guarantee)()(Task("run", each, "search"))
        read = msgspec.json.decode(msgspec.json.encode(run), type=Run)
        assert (read.ratio, read.samples) == (run.ratio, run.samples) != (None, None)


def test_a_mean_that_comes_from_rare_samples_is_refuted():
    @claim("shortfall", statement="It is small.", given={"rows": st.just(20)})
    def shortfall(subject, rows, rng):
        return average(subject(BITS.sample(rows, rng)), at_most=2e-5, within=(0, 3))

    found = audit_in_process(guarantee_for(lambda x: max(0, 3 - x.sum()), contract=shortfall))
    assert 2e-5 < found.finding.lower_bound <= (3 + 2 * 20 + 190) / 2**20


@pytest.fixture(scope="module")
def scarce():
    return audit_in_process(guarantee_for(rare.scarce_class, **SCARCE))


def test_a_rare_failure_is_shrunk_and_explained(scarce):
    weights = scarce.counterexample["train_weights"]
    exact = stats.binom.cdf(3, 135, min(weights) / sum(weights))
    assert len(weights) == 2
    assert 1e-4 < scarce.finding.lower_bound < exact == pytest.approx(scarce.finding.weighted)
    assert "at most 3 of the 135 training rows are on x = " in audit_as_text(scarce)
    assert "At most 0.0001 was promised." in audit_as_text(scarce)


@pytest.mark.parametrize("changes", [{}, {"train_size": 160}, {"epsilon": 0.09}])
def test_a_replay_still_tilts(scarce, changes):
    guarantee = guarantee_for(rare.scarce_class, **SCARCE | changes)
    assert replayed(guarantee, scarce.counterexample).finding.weighted > 1e-4


def test_tilted_runs_never_show_that_a_fault_is_fixed(scarce):
    guarantee = guarantee_for(rare.scarce_class_exact, **SCARCE, budget=100)
    found = replayed(guarantee, scarce.counterexample)
    assert (found.ending, found.inconclusive) == (
        "budget",
        "100 runs are too few to show that it is fixed",
    )
    assert found.worst.upper_bound > 1e-4


def test_a_carried_proposal_is_tried_first(scarce):
    guarantee = guarantee_for(rare.scarce_class, **SCARCE | {"train_size": 160}, shrink_budget=0)
    guarantee.first_cases = [carried := guarantee.loaded(scarce.counterexample)]
    assert isinstance(carried, Tilted)
    assert audit_in_process(guarantee).counterexample["points"] == scarce.counterexample["points"]


def test_workers_change_nothing(scarce):
    found = pqverify.audit("benchmarks.zoo.rare:scarce_class", **SCARCE, jobs=2)
    assert (found.counterexample, found.finding) == (scarce.counterexample, scarce.finding)


@pytest.mark.parametrize(
    "damage", [{"atoms": []}, {"atoms": [-1]}, {"stop": 136}, {"least": 9}, {"other": 1}]
)
def test_a_damaged_proposal_is_refused(scarce, damage):
    event = scarce.counterexample["proposal"][0]
    proposal = [event | {"conditions": [event["conditions"][0] | damage]}]
    with pytest.raises(InputError, match="saved counterexample cannot be used"):
        guarantee_for(max, **SCARCE).loaded(scarce.counterexample | {"proposal": proposal})


def test_a_crash_on_an_unlucky_sample_says_how_unlucky():
    def fragile(X, y, X_test, rng):
        assert (y > 0).sum() > 40
        return rare.version_space(X, y, X_test, rng)

    only = st.just(make_scenario([[0], [1]], THRESHOLDS(t=1), [1, 1]))
    guarantee = guarantee_for(fragile, **SCARCE | {"delta": 1e-5}, scenarios=only, budget=100)
    (crash,) = audit_in_process(guarantee).misbehaviour
    assert "a chance of" in crash.scenario[-1]
    assert replayed(guarantee, crash.input, crash.seed).verdict == "broken"


@pytest.mark.parametrize(
    ("values", "weights"), [([0, 1], [1]), ([0, math.nan], [1, 1]), ([0, 1], [0.5, 0.5]), ([], [])]
)
def test_a_distribution_that_makes_no_sense_is_refused(values, weights):
    with pytest.raises(InputError):
        FiniteDistribution(values, weights)


@given(finite_distributions(-1, 3, max_atoms=5))
def test_a_distribution_knows_its_moments(source):
    shares = np.divide(source.weights, sum(source.weights))
    expected = stats.rv_discrete(values=(source.values, shares))
    assert (source.mean, source.variance) == pytest.approx((expected.mean(), expected.var()))
