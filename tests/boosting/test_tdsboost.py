import functools
import pickle

import numpy as np
import pytest
from scipy import stats

from pqverify import InputError, LimitError, make_scenario
from pqverify.boosting import FitOnce, Kind, paper_cost, pq_to_tds, practical_constants, tdsboost
from pqverify.contracts.catalogue import audit_evidence
from pqverify.learners import (
    agnostic_threshold_tds,
    box_tds,
    halfspace_tds,
    interval_tds,
    parity_tds,
    rejectron,
    threshold_tds,
)
from pqverify.scenarios.classes import INTERVALS, THRESHOLDS

LINE = np.linspace(-1, 1, 2001)[:, None]
IN_GAP = np.abs(LINE[:, 0]) < 0.3
GAP = make_scenario(LINE, THRESHOLDS(t=0), 1 * ~IN_GAP, np.ones(len(LINE), dtype=int))
UNSHIFTED = make_scenario(LINE, THRESHOLDS(t=0), np.ones(len(LINE), dtype=int))
PRACTICAL = practical_constants(0.1)
BALANCED = PRACTICAL.but(lopsided=0)
RANDOM = PRACTICAL.but(search="random", candidates=3000, pairs=20, least_advantage=0.1)


def boosted(oracle=threshold_tds, **changes):
    settings = {"epsilon": 0.1, "delta": 0.05, "train_size": 300, "test_size": 60}
    return tdsboost(oracle, **settings | changes)


def fitted(oracle=threshold_tds, scenario=GAP, seed=0, **changes):
    rng = np.random.default_rng(seed)
    return boosted(oracle, **changes).fit(*scenario.sample(1200, 400, rng), rng)


def losses(program, scenario=GAP):
    answers = program.answer(scenario.points)
    return scenario.test.mass(answers == -scenario.labels), scenario.train.mass(answers == 0)


def always_positive(X):
    return np.ones(len(X), dtype=int)


@pytest.mark.parametrize("constants", [PRACTICAL, BALANCED, RANDOM])
@pytest.mark.parametrize("seed", range(3))
def test_it_abstains_in_the_gap_and_answers_elsewhere(constants, seed):
    program = fitted(seed=seed, constants=constants)
    assert max(losses(program)) <= 0.05
    assert not program.select(LINE[IN_GAP]).any()
    assert GAP.test.mass(program.fallback(LINE) != GAP.labels) > 0.1


def test_with_no_shift_the_root_accepts_in_a_few_calls():
    program = fitted(scenario=UNSHIFTED)
    assert [node.kind for node in program.nodes] == [Kind.ACCEPTED]
    assert (program.oracle_calls, program.rejection_bound) == (21, 0)
    assert program.calls_to_route(LINE) == 0
    assert "accepted, selects" in str(program)


def test_a_black_box_gives_the_same_program_in_the_calls_reported():
    calls = []

    def black_box(X, y, X_test, rng):
        calls.append((X.shape, X_test.shape))
        hypothesis = threshold_tds(X, y, X_test, rng, epsilon=0.1)
        X[:], y[:], X_test[:] = 7, 1, 7
        return hypothesis

    slow, fast = fitted(black_box, constants=BALANCED), fitted(constants=BALANCED)
    assert str(slow).splitlines()[:-1] == str(fast).splitlines()[:-1]
    assert set(calls) == {((300, 1), (60, 1))}
    assert len(calls) == slow.oracle_calls
    assert np.array_equal(slow.answer(LINE[::9]), fast.answer(LINE[::9]))
    assert len(calls) - slow.oracle_calls == fast.calls_to_route(LINE[::9])


def test_group_testing_saves_calls_and_can_be_turned_off():
    def black_box(X, y, X_test, rng):
        return threshold_tds(X, y, X_test, rng, epsilon=0.1)

    grouped = fitted(black_box)
    singly = fitted(black_box, constants=PRACTICAL.but(group_testing=False))
    assert grouped.oracle_calls < 0.7 * singly.oracle_calls
    assert max(losses(grouped) + losses(singly)) <= 0.05


def reads_half(X, y, X_test, rng):
    return threshold_tds(X, y, X_test[:30], rng, tolerance=0.07)


def compares_means(X, y, X_test, rng):
    """Training rows far from the gap cancel test rows in it, and copies of one row pass."""
    return None if np.minimum(np.abs(X_test) - 0.3, 0.05).mean() < 0.02 else THRESHOLDS(t=0)


@pytest.mark.parametrize("oracle", [reads_half, compares_means])
@pytest.mark.parametrize("seed", range(2))
def test_an_oracle_unfit_for_group_testing_still_has_its_rows_routed_truly(oracle, seed):
    X, y, X_test = GAP.sample(1200, 400, np.random.default_rng(seed))
    program = boosted(oracle).fit(X, y, X_test, seed)
    assert program.depth > 1
    for leaf, chances in program.leaf_chances(X_test):
        assert leaf.test_mass == pytest.approx(chances.mean(), abs=0.05)


def test_a_randomised_oracle_gives_a_deterministic_program_that_pickles():
    def shaky(X, y, X_test, rng):
        return threshold_tds(X, y, X_test, rng, tolerance=rng.uniform(0.04, 0.08))

    rows, rng = LINE[::20], np.random.default_rng(0)
    hypothesis, selector = boosted(shaky)(*GAP.sample(400, 200, rng), rng)
    copies = pickle.loads(pickle.dumps((hypothesis, selector)))
    assert np.array_equal(selector(rows), copies[1](rows))
    assert np.array_equal(hypothesis(rows), copies[0](rows))
    assert np.array_equal(selector(rows), [selector(row[None])[0] for row in rows])
    assert 0 < selector(rows).sum() < len(rows)


def test_the_learner_itself_pickles():
    sample = GAP.sample(400, 200, np.random.default_rng(0))
    assert str(pickle.loads(pickle.dumps(boosted())).fit(*sample, 1)) == str(
        boosted().fit(*sample, 1)
    )


def test_the_three_ways_to_predict_agree():
    program = fitted(constants=BALANCED)
    chance = sum(chances for leaf, chances in program.leaf_chances(LINE) if leaf.selects)
    assert np.array_equal(program.answer(LINE), program.predict(LINE) * program.select(LINE))
    assert np.array_equal(program.select(LINE), chance >= 0.5)
    assert sum(chances for _, chances in program.leaf_chances(LINE)) == pytest.approx(1)
    assert program.answer(LINE[:0]).shape == program.predict(LINE[:0]).shape == (0,)


def test_edges_carry_each_nodes_mass():
    program = fitted(constants=BALANCED)
    assert program.depth > 3
    for node in program.nodes[1:]:
        arriving = [
            (edge.train_mass, edge.test_mass)
            for parent in program.nodes
            for edge in parent.edges
            if (parent.level + 1, edge.position) == (node.level, node.position)
        ]
        assert np.sum(arriving, axis=0) == pytest.approx((node.train_mass, node.test_mass))


def test_the_rejection_bound_covers():
    programs = [fitted(seed=seed, train_size=60) for seed in range(30)]
    assert sum(losses(each)[1] > each.rejection_bound for each in programs) <= 5


@pytest.mark.parametrize(
    ("enough", "routed", "delta"), [(0.1, 120, 0.01), (0.001, 300, 0.04), (0, 300, 0.05)]
)
def test_the_bound_stops_at_the_first_look_that_is_enough(enough, routed, delta):
    X, y, X_test = GAP.sample(1200, 400, np.random.default_rng(0))
    learner = boosted(constants=PRACTICAL.but(enough_rejection=enough))
    held = learner.split(len(X), np.random.default_rng(0))[0]
    X[held[[0, 200]]], y[held[[0, 200]]] = 0.1, 1  # A row in the gap for each look.
    program = learner.fit(X, y, X_test, 0)
    dropped = (~program.select(X[held[:routed]])).sum()
    assert program.held_out == routed
    assert dropped >= 1 + (routed > 200)
    assert stats.binom.cdf(dropped, routed, program.rejection_bound) == pytest.approx(delta)


def test_a_node_is_split_though_the_oracle_accepts_only_rows_that_it_trained_on():
    @FitOnce
    def memorises(X, y, rng):
        def tester(X_test):
            unseen = np.setdiff1d(X_test[np.abs(X_test) < 0.6], X)
            return None if len(unseen) else THRESHOLDS(t=0)

        return tester

    program = fitted(memorises, train_size=600, constants=PRACTICAL.but(depth=3))
    assert program.select(LINE[np.abs(LINE[:, 0]) >= 0.6]).all()
    assert not program.select(LINE[IN_GAP]).any()


def test_a_quarter_of_the_rows_is_never_seen_while_building():
    seen = set()

    def refuses_all(X, y, X_test, rng):
        seen.update(X[:, 0], X_test[:, 0])

    program = boosted(refuses_all).fit(LINE[:100], np.ones(100), LINE[-1:], 0)
    assert (program.held_out, len(seen - {1})) == (25, 75)


def test_a_node_that_can_be_neither_accepted_nor_split_abstains():
    program = fitted(lambda X, y, X_test, rng: None)
    assert [node.kind for node in program.nodes] == [Kind.STUCK]
    assert not program.select(LINE).any()
    assert program.rejection_bound == 1


def test_an_oracle_that_rejects_at_random_is_still_used():
    coins = np.random.default_rng(0)

    @FitOnce
    def flaky(X, y, rng):
        return lambda X_test: THRESHOLDS(t=0) if coins.random() < 0.6 else None

    constants = PRACTICAL.but(least_advantage=0.5, fits=10)
    assert losses(fitted(flaky, UNSHIFTED, constants=constants), UNSHIFTED) == (0, 0)


@pytest.mark.parametrize(("changes", "answers"), [({}, True), ({"eta": 0.05}, False)])
def test_an_oracle_that_rejects_its_own_training_distribution_is_diluted(changes, answers):
    """With one class and 40 rows, some gap between them holds over 6% of nearly any sample."""
    gap = make_scenario(
        LINE, INTERVALS(low=-0.3, high=0.3), 1 * (np.abs(LINE[:, 0]) > 0.31), GAP.test_weights
    )
    oracle = functools.partial(interval_tds, tolerance=0.06)
    program = fitted(oracle, gap, train_size=40, test_size=200, **changes)
    error, rejection = losses(program, gap)
    assert error <= 0.1
    assert (rejection <= 0.1) == ("diluted" in str(program)) == answers


def test_running_out_of_depth_costs_rejection_and_never_accuracy():
    program = fitted(constants=BALANCED.but(depth=2))
    assert [leaf.kind for leaf in program.leaves] == [Kind.LAST_LEVEL] * 2
    assert program.unvouched_mass == 0
    assert (losses(program), program.rejection_bound) == ((0, 1), 1)


def test_eta_abstains_where_training_is_too_thin_to_trust():
    """Training labels are wrong on one light atom, which holds half of the test mass."""
    points, labels = [[-1], [1], [0.5], [0.5]], [-1, 1, -1, 1]
    noisy = make_scenario(points, THRESHOLDS(t=0), [48, 48, 4, 0], [1, 1, 0, 2], labels=labels)
    oracle = functools.partial(agnostic_threshold_tds, tolerance=0.2)
    error, rejection = losses(fitted(oracle, noisy, eta=0.2), noisy)
    assert (error, float(rejection)) == (0, 0.04)
    assert losses(fitted(oracle, noisy, eta=0.01), noisy)[0] == 0.5


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_a_handful_of_rows_is_enough_to_fit(rows):
    program = boosted().fit(LINE[-rows:], np.ones(rows), LINE[:1], 0)
    assert not program.select(LINE[:1]).any()


def test_the_oracle_is_told_what_it_names_unless_that_is_bound():
    told = set()

    def oracle(X, y, X_test, rng, epsilon, delta):
        told.add((epsilon, delta))
        return always_positive

    fitted(oracle), fitted(functools.partial(oracle, epsilon=0.3))
    assert told == {(0.1, 0.01), (0.3, 0.01)}


@pytest.mark.parametrize(
    ("oracle", "concepts", "dim"),
    [(box_tds, "boxes", 2), (halfspace_tds, "halfspaces", 2), (parity_tds, "parities", 8)],
)
def test_the_auditor_finds_no_fault_at_twice_epsilon(oracle, concepts, dim):
    learner = boosted(functools.partial(oracle, tolerance=0.08), train_size=600, test_size=100)
    sizes = {"train_size": 1200, "test_size": 400, "budget": 15}
    evidence = audit_evidence(
        learner, contract="pq", concepts=concepts, dim=dim, epsilon=0.2, delta=0.1, **sizes
    )
    assert (evidence.witness, evidence.doubt) == (None, None)


def test_the_papers_constants_are_costed_and_refused():
    # Worked by hand: T = 1 + 1/g + ln(20)/(2 g^2), with g = 19/(8 x 10^5 x 50).
    cost = paper_cost(epsilon=0.1, delta=0.05, test_size=50)
    figures = cost.depth, cost.inner_nodes, cost.calls, cost.rows_a_mass_estimate
    assert [f"{each:.1e}" for each in figures] == ["6.6e+12", "2.2e+25", "1.5e+49", "9.9e+55"]
    with pytest.raises(LimitError, match=r"1\.5e\+49 oracle calls"):
        boosted(test_size=50, constants="paper")


def test_pq_to_tds_rejects_a_harmful_shift_and_accepts_none():
    pq_learner, rng = functools.partial(rejectron, concepts="thresholds"), np.random.default_rng(0)
    learner = pq_to_tds(pq_learner, epsilon=0.2, delta=0.1)
    assert learner.check_size == 600
    assert learner(*GAP.sample(1000, 1600, rng), rng) is None
    assert learner(*UNSHIFTED.sample(1000, 1600, rng), rng)(LINE[[0, -1]]).tolist() == [-1, 1]
    with pytest.raises(InputError, match="needs at least 601"):
        learner(*GAP.sample(1000, 600, rng), rng)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: boosted(epsilon=0), "epsilon"),
        (lambda: boosted(eta=2), "eta"),
        (lambda: boosted(test_size=0), "test_size"),
        (lambda: boosted(constants="quick"), "constants must be"),
        (lambda: boosted(3), "is a function of"),
        (lambda: boosted(lambda X, y: None), "X, y, X_test, rng"),
        (lambda: PRACTICAL.but(depth=1), "depth"),
        (lambda: PRACTICAL.but(probe_share=0.8), "holdout_share"),
        (lambda: boosted()(LINE, np.zeros(len(LINE)), LINE, 0), "-1 or \\+1"),
        (lambda: boosted().fit(LINE, [1], LINE, 0), "one label a row"),
        (lambda: boosted().fit(LINE, GAP.labels, LINE[:0], 0), "X_test has 0 rows"),
        (lambda: boosted().fit(LINE, GAP.labels, np.ones((3, 2)), 0), "2 columns"),
        (lambda: fitted().select([0.5]), "shape"),
        (lambda: fitted(lambda *sample: False), "None to reject"),
        (lambda: fitted(lambda *sample: lambda X: X[:, 0] > 0).predict(LINE), "-1 or \\+1"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
