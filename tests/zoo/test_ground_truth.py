"""The manifest tells the truth about the learners."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.zoo import load_learner, read_manifest
from benchmarks.zoo.baseline import audit
from tests.zoo.simulation import above, all_of, between, count_failures, odd, run_once, world
from tests.zoo.witnesses import WITNESSES, bits, origin_and_units

ENTRIES = {entry["name"]: entry for entry in read_manifest()}
NEW = [name for name, entry in ENTRIES.items() if entry["set"] == "new"]
FAULTY = [name for name in NEW if ENTRIES[name]["faulty"]]
CORRECT = [name for name in NEW if not ENTRIES[name]["faulty"]]


def awkward_worlds(entry):
    """One-class samples, ties, boundary points and extreme scales, shifted and not."""
    dim, kind = entry["dim"], entry["concepts"]
    if kind in ("conjunctions", "parities"):
        make = all_of if kind == "conjunctions" else odd
        clouds = [np.zeros((1, dim)), np.ones((1, dim)), origin_and_units(dim), bits(300, dim)]
        pairs = [(cloud, make(members)) for cloud in clouds for members in ([0], range(dim))]
    else:
        lattice = np.random.default_rng(0).integers(-100, 101, (200, dim)) / 100
        clouds = [np.zeros((1, dim)), np.full((1, dim), -1e6), lattice * 1e6, lattice * 1e-28]
        clouds.append(1e5 + np.spacing(1e5) * np.round(2 * lattice))
        rule = {
            "thresholds": lambda cloud: between(np.median(cloud)),
            "halfspaces": lambda cloud: above([1]),
        }.get(kind, lambda cloud: between(*np.quantile(cloud, [0.05, 0.95])))
        pairs = [(cloud, rule(cloud)) for cloud in clouds]
    for cloud, concept in pairs:
        yield world(cloud, concept)
        for one_class in (concept(cloud) > 0, concept(cloud) < 0):
            if one_class.any() and not one_class.all():
                yield world(cloud, concept, one_class, 1)
        if "factor" in entry:
            noise = range(len(cloud), 2 * len(cloud))
            yield world(
                np.vstack([cloud, cloud]), concept, np.repeat([99, 1], len(cloud)), None, noise
            )


def test_every_entry_names_a_learner_of_its_own():
    names = [load_learner(entry).__name__ for entry in read_manifest()]
    assert names == list(ENTRIES)


@pytest.mark.parametrize("name", FAULTY)
def test_faulty_learner_fails_on_its_witness_at_the_recorded_rate(name):
    entry = ENTRIES[name]
    rate = entry["witness_failure_rate"]
    runs = 30 if rate > 0.8 else 200
    failures = count_failures(entry, WITNESSES[name], runs, seed=1)[entry["clause"]]
    assert rate >= 3 * entry["delta"]
    assert binom.sf(failures - 1, runs, entry["delta"]) < 1e-6
    assert failures / runs == pytest.approx(rate, abs=0.15)


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.filterwarnings("error")
def test_faulty_learner_keeps_the_protocol_on_awkward_input(name):
    for case in awkward_worlds(ENTRIES[name]):
        hypothesis, selected = run_once(ENTRIES[name], case, np.random.default_rng(0))
        assert selected.shape == case.labels.shape
        assert hypothesis is None or set(hypothesis(case.points)) <= {-1, 1}


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.filterwarnings("error")
def test_correct_learner_survives_awkward_input_and_the_witnesses_of_its_class(name):
    entry, runs = ENTRIES[name], 8
    witnesses = [
        WITNESSES[other]
        for other in FAULTY
        if all(ENTRIES[other][key] == entry[key] for key in ("concepts", "dim"))
        and ("factor" in entry or "factor" not in ENTRIES[other])
    ]
    for seed, case in enumerate([*awkward_worlds(entry), *witnesses]):
        failures = count_failures(entry, case, runs, seed)["any"]
        assert binom.sf(failures - 1, runs, entry["delta"]) > 1e-4


def test_coin_tossing_selector_is_just_inside_both_limits():
    case = WITNESSES["gambling_threshold"]
    _, selected = run_once(ENTRIES["coin_tossing_threshold"], case, np.random.default_rng(0))
    assert 0.085 < case.test @ selected < 0.1
    assert 0.085 < case.train @ (1 - selected) < 0.1


@pytest.mark.parametrize("name", ["logistic_confidence", "version_space_threshold"])
def test_baseline_tells_a_blatant_fault_from_a_correct_learner(name):
    entry = ENTRIES[name]
    assert audit(load_learner(entry), entry, 300, 0)["found"] == entry["faulty"]
