"""A scenario in plain words."""

from fractions import Fraction

import numpy as np

from pqverify.engine.arrays import Integers
from pqverify.scenarios.concepts import rounded, shown
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting

_MAX_LISTED = 8


def mass_in_words(weight: int, total: int) -> str:
    mass = Fraction(int(weight), total)
    return str(mass) if mass.denominator <= 1000 else f"{float(mass):.3g}"


def _atoms(scenario: Scenario, weights: Integers, total: int) -> list[str]:
    rows = np.flatnonzero(weights)
    heavy = rows if len(rows) <= _MAX_LISTED else rows[weights[rows] * 20 >= total][:_MAX_LISTED]
    lines = [
        f"  {mass_in_words(weights[row], total)} on x = {shown(scenario.points[row])}, "
        f"label {scenario.labels[row]:+d}"
        for row in heavy
    ]
    if len(light := np.setdiff1d(rows, heavy)):
        low, high = (
            shown(rounded(extreme(scenario.points[light], axis=0), 3))
            for extreme in (np.min, np.max)
        )
        mass = mass_in_words(weights[light].sum(), total)
        lines.append(
            f"  {mass} on {len(light)} points between about {low} and {high}, "
            f"{(scenario.labels[light] > 0).sum()} of them labelled +1"
        )
    return lines


def _marginal_in_words(setting: Setting) -> str:
    uniform = (
        f"the uniform distribution on {'{0, 1}' if setting.on_cube else '[-1, 1]'}^{setting.dim}"
    )
    names = {"gaussian": "the Gaussian", "uniform": uniform, None: "the stated marginal"}
    return names[setting.marginal_name] + ", given the assumptions" * setting.is_conditioned


def _test_lines(scenario: Scenario, setting: Setting) -> list[str]:
    marginal = _marginal_in_words(setting)
    if transform := scenario.transform:
        part = f"with {shown(transform.share)} of its mass " * (transform.share < 1)
        replaced = "  A row that would then break an assumption is drawn from the marginal instead"
        assumes = bool(setting.is_conditioned or setting.radius)
        return [f"Test: {marginal}, {part}{transform}", *[replaced] * assumes]
    if np.array_equal(scenario.train_weights, scenario.test_weights):
        return ["Test: the same"]
    total = scenario.test.total + scenario.marginal_weight
    rest = f"  {mass_in_words(scenario.marginal_weight, total)} on {marginal}"
    atoms = _atoms(scenario, scenario.test_weights, total)
    return ["Test:", *atoms, *[rest] * bool(scenario.marginal_weight)]


def _noise_lines(scenario: Scenario) -> list[str]:
    train, test = scenario.train_noise, scenario.test_noise
    sides = {"Training and test": train} if train == test else {"Training": train, "Test": test}
    lines = [f"{side} labels are {noise}" for side, noise in sides.items() if noise]
    if scenario.has_unmeasured_noise:
        lines.append("Lambda is at most the concept's own error, bounded on fresh rows in each run")
    elif scenario.joint_error:
        lines.append(f"Some labels are noisy: lambda is at most {float(scenario.joint_error):.4g}")
    return lines


def scenario_in_words(scenario: Scenario, setting: Setting) -> list[str]:
    setting = setting.under(scenario.marginal)
    if scenario.train.total:
        train = ["Train:", *_atoms(scenario, scenario.train_weights, scenario.train.total)]
    else:
        train = [f"Train: {_marginal_in_words(setting)}"]
    test = _test_lines(scenario, setting)
    return [f"Concept: {scenario.concept}", *train, *test, *_noise_lines(scenario)]
