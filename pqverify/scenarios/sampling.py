"""Fresh rows of a scenario that has a marginal or random flips, and bounds on its lambda."""

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.scenarios.noise import Noise
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting

MEASURED_ROWS = 512
# With these, the bound on a patch of 2% is about 0.004 too high.
_NOISE_ROWS = 2**14


def with_flips(noise: Noise | None, X: Floats, labels: Integers, rng: Rng) -> Integers:
    return noise.flipped(X, labels, rng) if noise else labels


def upper_share(count: int, size: int, level: float) -> float:
    """A probability is at most this, except with probability `level`, by Chernoff's bound."""
    log = -math.log(level)
    return min(1.0, (count + log + math.sqrt(log * log + 2 * count * log)) / size)


@dataclass(frozen=True)
class Rows:
    """Draws from `scenario`. The marginal of `setting` is the scenario's, if it has one."""

    scenario: Scenario
    setting: Setting
    rng: Rng

    def marginal(self, size: int) -> Floats:
        return self.setting.draw_marginal(size, self.rng, self.scenario.concept)

    def _transformed(self, size: int) -> Floats:
        """A row that would break an assumption is replaced by one of the marginal."""
        assert self.scenario.transform is not None
        X = self.setting.snapped(self.scenario.transform.draw(size, self.marginal, self.rng))
        if not (allowed := self.setting.allows(X, self.scenario.concept)).all():
            X[~allowed] = self.marginal(int((~allowed).sum()))
        return X

    def train(self, size: int) -> tuple[Floats, Integers]:
        """Rows, with their labels before any random flip."""
        if self.setting.marginal:
            return (X := self.marginal(size)), self.scenario.concept(X)
        atoms = self.scenario.train.draw(size, self.rng)
        return self.scenario.points.take(atoms, 0), self.scenario.labels.take(atoms)

    def test(self, size: int, *, labelled: bool = True) -> tuple[Floats, Integers]:
        """Likewise; or with no labels, which is quicker."""
        scenario = self.scenario
        chosen: slice | Integers = slice(None)
        if scenario.train.total or (moved := scenario.moved_mass) == 1:
            count = size
        else:
            chosen = np.flatnonzero(self.rng.random(size * bool(moved)) < float(moved))
            count = len(chosen)
        X = np.empty((size, self.setting.dim)) if count == size else self.marginal(size)
        atoms = scenario.test.draw(count, self.rng) if count and not scenario.transform else None
        if count:
            X[chosen] = self._transformed(count) if atoms is None else scenario.points[atoms]
        labels = scenario.concept(X) if labelled else np.zeros(0, dtype=np.int64)
        if labelled and atoms is not None:
            labels[chosen] = scenario.labels[atoms]
        return X, labels

    def finite_view(self, *, with_train: bool) -> Scenario:
        """The scenario itself or, under a marginal, a random one with the same expected masses."""
        scenario, count = self.scenario, MEASURED_ROWS
        if not self.setting.marginal:
            return scenario
        if transform := scenario.transform:
            points, (moved, total) = self._transformed(count), transform.mass.as_integer_ratio()
            weights, kept = np.full(count, moved), total - moved
        else:
            points, weights = scenario.points, scenario.test_weights * count
            kept = scenario.marginal_weight
        drawn = self.marginal(count) if kept or with_train else points[:0]
        rows, ones = np.concatenate([points, drawn]), np.ones(len(drawn), dtype=np.int64)
        labels = scenario.concept(rows)
        labels[: len(scenario.labels)] = scenario.labels
        return dataclasses.replace(
            scenario,
            points=rows,
            labels=labels,
            train_weights=np.concatenate([np.zeros_like(weights), ones]),
            test_weights=np.concatenate([weights, ones * kept]),
            marginal_weight=0,
            marginal=None,
            transform=None,
        )

    def joint_error(self, level: float) -> Fraction:
        """At least lambda, except with probability `level`.

        It is the error of the scenario's own concept, with the mass of each noisy region bounded
        from above on fresh rows. The least error on a sample would be too low.
        """
        scenario, error = self.scenario, self.scenario.joint_error
        for noise, draw in ((scenario.train_noise, self.train), (scenario.test_noise, self.test)):
            if noise and not noise.is_even and self.setting.marginal:
                count = int(noise.applies(*draw(_NOISE_ROWS)).sum())
                share = upper_share(count, _NOISE_ROWS, level / 2)
                error -= noise.chance * (1 - Fraction(share))  # It had counted every row as noisy.
        return error
