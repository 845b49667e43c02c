"""A scenario in plain words."""

from fractions import Fraction

import numpy as np

from pqverify.engine.arrays import Integers
from pqverify.scenarios.concepts import rounded, shown
from pqverify.scenarios.scenario import Scenario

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


def scenario_in_words(scenario: Scenario) -> list[str]:
    lines = [f"Concept: {scenario.concept}"]
    if scenario.train.total:
        lines += ["Train:", *_atoms(scenario, scenario.train_weights, scenario.train.total)]
    else:
        lines.append("Train: the stated marginal")
    if np.array_equal(scenario.train_weights, scenario.test_weights):
        lines.append("Test: the same")
    else:
        total = scenario.test.total + scenario.marginal_weight
        lines += ["Test:", *_atoms(scenario, scenario.test_weights, total)]
        if scenario.marginal_weight:
            lines.append(
                f"  {mass_in_words(scenario.marginal_weight, total)} on the stated marginal"
            )
    if scenario.joint_error:
        lines.append(f"Some labels are noisy: lambda is at most {float(scenario.joint_error):.4g}")
    return lines
