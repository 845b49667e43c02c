import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pqverify
from benchmarks.zoo import promises
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.engine.runs import RunSetup, Task
from tests.table_kit import replay_in_process

SETS = {"contract": "prediction-set", "classes": 3, "epsilon": 0.1, "train_size": 24}
INTERVALS = {"contract": "prediction-interval", "epsilon": 0.1, "train_size": 24}
RISK = {"contract": "selective-risk", "epsilon": 0.2, "delta": 0.1, "train_size": 24}
LEVEL = {"contract": "shift-test", "delta": 0.05, "train_size": 20}
KNOWN, BOUNDED = {"shift": "known"}, {"shift": "bounded", "ratio_bound": 2.5}


def audit(learner, promise, **changes):
    options = {"budget": 150, "shrink_budget": 0} | promise | changes
    return audit_in_process(guarantee_for(learner, **options))


def atoms(clause, x, labels, train, test=None, **more):
    points = [[each] for each in x]
    weights = {"train_weights": train, "test_weights": test or train}
    return {"clause": clause, "points": points, "labels": labels, **weights, **more}


def runs(learner, promise, saved, count=1):
    guarantee = guarantee_for(learner, **promise)
    work, case = RunSetup(guarantee)(), guarantee.loaded(saved)
    return [work(Task(str(each), case, "confirm")) for each in range(count)]


def unit_band(X, y, rng):
    return lambda Z: (Z[:, 0] - 1, Z[:, 0] + 1)


def everything(X, y, rng):
    return lambda Z: (np.full(len(Z), -np.inf), np.full(len(Z), np.inf))


def test_the_loss_is_the_test_mass_outside_closed_intervals():
    case = atoms("coverage", [0, 0, 5], [1, 1.5, 3], [2, 1, 1], [3, 2, 2])
    (run,) = runs(unit_band, INTERVALS | BOUNDED, case)
    assert run.losses == {"coverage": pytest.approx(4 / 7)}


@pytest.mark.parametrize(("wrong", "failed"), [(20, False), (21, True)])
def test_selective_risk_is_among_the_selected_and_may_equal_epsilon(wrong, failed):
    def learner(X, y, rng):
        return lambda Z: np.ones(len(Z)), lambda Z: Z[:, 0] > 0

    (run,) = runs(learner, RISK, atoms("risk", [1, 1, -1], [1, -1, -1], [100 - wrong, wrong, 300]))
    assert (run.losses["risk"], bool(run.clause)) == (pytest.approx(wrong / 100), failed)


def test_a_selector_that_tosses_coins_is_judged_by_its_true_risk():
    """The true risk is 0.1, though a quarter of its calls select only the wrong atom."""

    def learner(X, y, rng):
        return lambda Z: np.ones(len(Z)), lambda Z: rng.random(len(Z)) < 0.5

    found = runs(learner, RISK, atoms("risk", [0, 1], [1, -1], [9, 1]), 60)
    assert any(each.losses["risk"] == 1 for each in found)
    assert not any(each.clause or each.undecided or each.fault for each in found)


@pytest.mark.parametrize("promise", [SETS, INTERVALS, RISK], ids=lambda each: each["contract"])
@pytest.mark.parametrize("shift", [{}, KNOWN, BOUNDED], ids=["none", "known", "bounded"])
def test_every_case_has_the_stated_shift_and_survives_saving(promise, shift):
    guarantee, largest = guarantee_for(everything, dim=2, **promise, **shift), 0
    for case in dict.fromkeys(itertools.islice(guarantee.cases(1), 45)):
        saved = json.loads(json.dumps(guarantee.saved(case)))
        train, test = (np.array(saved[f"{side}_weights"]) for side in ("train", "test"))
        ratios = (test / test.sum()) / (train / train.sum())
        largest = max(largest, ratios.max())
        population = guarantee.source.population(case.design)
        assert guarantee.loaded(saved).design == population
        if shift == KNOWN:
            assert population.ratio(saved["points"]) == pytest.approx(ratios)
    assert largest > 5 if shift == KNOWN else largest == pytest.approx(shift.get("ratio_bound", 1))


def test_the_awkward_populations_turn_up():
    guarantee = guarantee_for(everything, **SETS | {"dim": 2, "classes": 10})
    found = [
        guarantee.source.population(c.design) for c in itertools.islice(guarantee.cases(0), 150)
    ]
    shares = [np.bincount(each.labels, each.train) / each.train.sum() for each in found]
    assert any(len(np.unique(each.points[:, 0])) == len(each) >= 512 for each in found)
    assert any(each.train.max() > each.train.sum() / 2 for each in found)
    assert any(np.count_nonzero(each) == 10 for each in shares)
    assert any(0 < each[each > 0].min() < 1 / 24 for each in shares)
    assert any(sorted(np.ptp(each.points, axis=0) > 0) == [False, True] for each in found)
    assert any({0.1, 0.7} <= set(each.points[:, 0]) for each in found)


@pytest.mark.parametrize(
    ("shift", "test"), [({}, [1, 2, 1]), (BOUNDED, [0, 0, 1]), (KNOWN, [1, 2, 1])]
)
def test_a_saved_shift_that_the_promise_does_not_cover_is_refused(shift, test):
    guarantee = guarantee_for(everything, **INTERVALS, **shift)
    with pytest.raises(pqverify.InputError, match="not one that the promise covers"):
        guarantee.loaded(atoms("coverage", [0, 0, 1], [0, 1, 2], [1, 1, 1], test))


def test_a_miss_within_rounding_has_its_own_clause_and_is_called_rounding():
    def learner(X, y, rng, epsilon):
        radius = np.abs(y - 1.1).max()
        return lambda Z: (np.full(len(Z), 1.1 - radius), np.full(len(Z), 1.1 + radius))

    case = {"x": [0, 1], "labels": [0.1, 0.7], "train": [1, 1]}
    assert runs(learner, INTERVALS, atoms("coverage", **case))[0].losses == {"coverage": 0}
    assert runs(learner, INTERVALS, atoms("rounding", **case))[0].losses == {"rounding": 0.5}

    def short(X, y, rng):
        low, high = np.nextafter(y.min(), np.inf), np.nextafter(y.max(), -np.inf)
        return lambda Z: (np.full(len(Z), low), np.full(len(Z), high))

    result = audit(short, INTERVALS, train_size=200, budget=400, shrink_budget=150)
    assert result.clause == "rounding"
    assert "that is rounding" in result.finding.scenario[-1]


@pytest.mark.parametrize("low", [-np.inf, -1e300])
def test_a_gross_miss_of_a_one_sided_interval_is_not_called_rounding(low):
    def learner(X, y, rng):
        return lambda Z: (np.full(len(Z), low), np.full(len(Z), 3.0))

    guarantee = guarantee_for(learner, **INTERVALS)
    case = guarantee.loaded(atoms("coverage", [0, 1], [1, 5], [1, 1]))
    run = RunSetup(guarantee)()(Task("0", case, "exhibit"))
    assert run.losses == {"coverage": 0.5}
    assert run.hint["remark"].endswith(f"got the interval [{low:g}, 3].")


def test_a_counterexample_is_small_looks_like_data_and_replays():
    result = audit(promises.set_strict_inequality, SETS, shrink_budget=400)
    case = result.counterexample
    assert len(case["points"]) == len(set(case["labels"])) == 2
    assert "got the set {}" in result.finding.scenario[-1]
    guarantee = guarantee_for(promises.set_strict_inequality, **SETS)
    assert replay_in_process(guarantee, case).verdict == "violated"


def picky(X, y, rng):
    if len(np.unique(y)) < 9:
        raise ValueError(f"only {len(np.unique(y))} labels")
    return everything(X, y, rng)


@pytest.mark.parametrize(
    ("refusal", "verdict"),
    [
        (ValueError, "no-violation-found"),
        (["KeyError", "Exception: labels"], "no-violation-found"),
        (["ValueError: too few rows"], "broken"),
        (None, "broken"),
    ],
)
def test_only_the_stated_exception_is_a_refusal(refusal, verdict):
    result = audit(picky, INTERVALS, refusal=refusal, budget=30)
    assert (result.verdict, result.inconclusive) == (verdict, None)
    assert any("only N labels" in each for each in result.unchecked) == (verdict != "broken")


def test_refusing_every_sample_earns_no_pass():
    result = audit(picky, INTERVALS, train_size=8, refusal=["ValueError"], budget=30)
    assert "answered on only 0" in result.inconclusive


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (lambda Z: np.ones((len(Z), 2), bool), "shape"),
        (lambda Z: np.full((len(Z), 3), 0.3), "labels"),
        (lambda Z: np.full((len(Z), 3), np.nan), "nan"),
        (lambda Z: np.full((len(Z), 3), len(Z) < 4), "batch-dependence"),
    ],
)
def test_a_malformed_answer_is_a_fault_and_no_violation(answer, kind):
    result = audit(lambda X, y, rng: answer, SETS, budget=30)
    assert (result.verdict, result.misbehaviour[0].kind) == ("broken", kind)


@pytest.mark.parametrize(
    ("promise", "changes", "message"),
    [
        (SETS, {"classes": None}, "needs `classes`"),
        (SETS, {"concepts": "thresholds"}, "`concepts` has no meaning"),
        (SETS, {"test_size": 5}, "`test_size` has no meaning"),
        (SETS, {"label": "y"}, "give `data` too"),
        (SETS, {"shift": "bounded"}, "`ratio_bound` goes with"),
        (SETS, BOUNDED | {"ratio_bound": 0.5}, "at least 1"),
        (SETS, {"refusal": ["too few rows"]}, "an exception's name"),
        (INTERVALS, {"classes": 3}, "`classes` has no meaning"),
        (INTERVALS, KNOWN, "ratio"),
        (RISK, {"delta": None}, "needs `delta`"),
        (LEVEL, {"epsilon": 0.1}, "`epsilon` has no meaning"),
        (LEVEL, {"power": 0.8}, "needs `effect_size`"),
        (LEVEL, KNOWN, "takes no `shift`"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(promise, changes, message):
    with pytest.raises(pqverify.InputError, match=message):
        audit(everything, promise, **changes)


@pytest.mark.parametrize("screen", ["means", "cumulative shares", "counts"])
def test_screened_runs_are_weighted_back_to_the_true_rate(screen):
    def test(X, X_test, rng):
        return float(X_test.sum() < 3)

    case = atoms("level", [0, 1], None, [1, 1], screen=screen)
    found = runs(test, LEVEL | {"train_size": 6, "delta": 0.15}, case, 700)
    losses = [each.losses["level"] for each in found]
    # The chance of at least 3 heads in 6 tosses is 42/64.
    assert abs(np.mean(losses) - 42 / 64) < 4 * stats.sem(losses) < 0.3


@pytest.mark.parametrize(("effect_size", "verdict"), [(0.3, "violated"), (3, "no-violation-found")])
def test_power_is_audited_against_the_stated_shift(effect_size, verdict):
    power = {"power": 0.8, "effect_size": effect_size, "clause": "power"}
    assert audit(stats.ttest_ind, LEVEL | power, train_size=50).verdict == verdict


@pytest.mark.parametrize(("alternative", "size"), [("scale", 2), ("outliers", 0.3), ("mean", 1)])
def test_each_alternative_moves_the_test_rows_as_stated(alternative, size):
    seen = []
    power = {"power": 0.5, "alternative": alternative, "effect_size": size, "test_size": 200}
    case = atoms("power", [0, 2], None, [1, 1], column=0)
    runs(lambda X, X_test, rng: seen.append(X_test) or 1.0, LEVEL | power, case)
    expected = {"scale": {-1, 3}, "outliers": {0, 2, 4}, "mean": {1, 3}}
    assert set(seen[0][:, 0]) == expected[alternative]


def test_scipy_tests_of_several_columns_get_bonferronis_correction():
    def per_column(first, second):
        return np.array([0.03, 0.5])

    case = atoms("level", [0], None, [1]) | {"points": [[0, 0]]}
    assert not runs(per_column, LEVEL | {"dim": 2}, case)[0].clause
    assert runs(per_column, LEVEL | {"dim": 2, "delta": 0.06}, case)[0].clause


@pytest.fixture
def claims():
    """Costs are ten times as noisy for the oldest tenth."""
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 3000)
    noise = rng.normal(size=3000) * np.where(age > 65, 10, 1)
    return pd.DataFrame({"age": age, "height": rng.normal(size=3000), "cost": age + noise})


def test_a_slice_that_falls_short_is_shown_apart_from_the_marginal_promise(claims):
    table = {"data": claims, "label": "cost", "train_size": 400, "budget": 40}
    result = audit(promises.interval_bounded, INTERVALS | table, params={"ratio_bound": 1})
    assert result.exit_code == 0
    assert any("FALLS SHORT" in each and "age > 6" in each for each in result.unchecked)
    even = claims.assign(cost=np.random.default_rng(1).normal(size=3000))
    result = audit(promises.interval_bounded, INTERVALS | table, data=even, budget=20)
    assert any("not shown to be over" in each for each in result.unchecked)


def test_a_result_on_a_table_holds_none_of_its_rows(claims):
    table = {"data": claims, "label": "cost", "shrink_budget": 100}
    result = audit(unit_band, INTERVALS | table)
    assert result.counterexample == {"clause": "coverage", "slice": [], "shifted": False}
    assert "label" not in " ".join(result.finding.scenario)

    def quoting(X, y, rng):
        raise ValueError(f"cannot use {X[0, 0]}")

    (fault,) = audit(quoting, INTERVALS | table, budget=20, shrink_budget=0).misbehaviour
    assert fault.message == "ValueError: cannot use <number>"


@pytest.mark.parametrize("option", [{"confidence_threshold": 0.9}, {"abstain_label": "?"}])
def test_the_options_that_make_a_model_abstain_on_slices_are_refused(claims, option):
    table = {"data": claims.assign(cost=claims["cost"] > 45), "label": "cost"}
    with pytest.raises(pqverify.InputError, match=r"has no meaning for selective-risk$"):
        guarantee_for(everything, **RISK, **table, **option)


@pytest.mark.parametrize(("cell", "message"), [(None, "no label"), ("high", "must be numbers")])
def test_a_label_that_is_no_number_is_named(claims, cell, message):
    data = claims.assign(cost=claims["cost"].astype(object).mask(claims.index == 6, cell))
    with pytest.raises(pqverify.InputError, match=f"row 7, column 'cost': .*{message}"):
        guarantee_for(everything, **INTERVALS, data=data, label="cost")


def aps(**more):
    from mapie.classification import SplitConformalClassifier
    from sklearn.tree import DecisionTreeClassifier

    return SplitConformalClassifier(DecisionTreeClassifier(), conformity_score="aps", **more)


def test_a_mapie_model_is_audited_as_it_is_on_a_table_with_named_classes():
    """The confidence level is far under the promise, so every version of MAPIE breaks it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "kind": rng.choice(["a", "b", "c"], 400)})
    model = aps(prefit=False, confidence_level=0.5)
    result = audit(model, SETS, data=frame, label="kind", train_size=60)
    assert (result.verdict, result.misbehaviour) == ("violated", ())


@pytest.mark.parametrize(
    ("prefit", "promise", "message"),
    [(True, SETS, "prefit=False"), (False, INTERVALS, "prediction-set"), (False, RISK, "function")],
)
def test_a_mapie_model_that_cannot_be_audited_so_is_refused(prefit, promise, message):
    with pytest.raises(pqverify.InputError, match=message):
        audit(aps(prefit=prefit), promise)


def test_a_share_to_fit_on_is_refused_for_a_model_that_is_fitted_already():
    with pytest.raises(pqverify.InputError, match="takes no `fit_share`"):
        pqverify.adapt(aps(prefit=True), fit_share=0.8)


def test_a_class_that_the_model_never_saw_is_in_no_set():
    class Wrapped:
        """It has the methods of crepes' WrapClassifier, and puts every known class in each set."""

        def fit(self, X, y):
            self.count = len(set(y))

        def calibrate(self, X, y, note):
            assert (len(y), note) == (1, "passed on")

        def predict_set(self, X, labels, confidence):
            return np.ones((len(X), self.count), dtype=int)

    adapted = pqverify.adapt(Wrapped(), fit_share=0.75, calibrate={"note": "passed on"})
    sets = adapted.learner(0.1, np.arange(3))(np.zeros((4, 1)), np.array([2, 0, 2, 1]), None)
    assert sets(np.zeros((1, 1))).tolist() == [[True, False, True]]


def test_a_test_that_never_detects_a_shift_has_no_power():
    def nan_if_small(a, b):
        return np.nan if (p := stats.ttest_ind(a, b).pvalue) <= 0.05 else p

    def refusing(a, b):
        if abs(a.mean() - b.mean()) > 5 * (a.std() + b.std()):
            raise ValueError("they differ")
        return 1.0

    promise = LEVEL | {"power": 0.9, "effect_size": 1000}
    assert audit(nan_if_small, promise).clause == "power"
    assert audit(refusing, promise, refusal="ValueError").exit_code in (1, 4)


@pytest.mark.parametrize("test", [lambda a, b, delta=0: 2 * delta, lambda a, b, delta: 2 * delta])
def test_a_two_sample_test_is_given_delta(test):
    assert audit(test, LEVEL, budget=40).exit_code == 0


@pytest.mark.parametrize("cell", ["zelda{}@example.org", "Zelda {}\nElm Street", "CORP\\zelda{}"])
def test_a_refusal_on_a_table_quotes_no_cell(cell):
    class Strict:
        def fit(self, X, y):
            raise ValueError(f"could not convert {X['who'].iloc[0]!r}")

        def predict(self, X):
            return X

    table = pd.DataFrame({"who": [cell.format(n) for n in range(60)], "y": [0, 1] * 30})
    for options in ({"refusal": "ValueError"}, {}):
        text = str(audit(Strict(), RISK, data=table, label="y", budget=20, **options))
        assert "could not convert '<cell>'" in text
        assert "zelda" not in text.lower()
