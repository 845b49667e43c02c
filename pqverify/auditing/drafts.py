"""A scenario taken apart for shrinking: test = (1 - share) x train + share x extra."""

import dataclasses
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting

_MOST_WEIGHT = 2**52


@dataclass(frozen=True, eq=False)
class Draft:
    """The weights are arrays of Python integers, whose products cannot overflow."""

    points: Floats
    labels: Integers
    concept: Concept
    train: Any
    extra: Any
    share: Fraction

    @classmethod
    def of(cls, scenario: Scenario) -> "Draft":
        train, test = scenario.train_weights.astype(object), scenario.test_weights.astype(object)
        if not train.any():
            share, extra = Fraction(test.sum(), test.sum() + scenario.marginal_weight), test
        else:
            kept = min(map(Fraction, test[train > 0], train[train > 0]))
            extra = test * kept.denominator - train * kept.numerator
            share = 1 - kept * train.sum() / test.sum()
        return cls(scenario.points, scenario.labels, scenario.concept, train, extra, share)

    def but(self, **changes: Any) -> "Draft":
        changed = dataclasses.replace(self, **changes)
        used: Mask = (changed.train > 0) | ((changed.extra > 0) & (changed.share > 0))
        parts = ("points", "labels", "train", "extra")
        return dataclasses.replace(
            changed, **{name: getattr(changed, name)[used] for name in parts}
        )

    def scenario(self, setting: Setting) -> Scenario | None:
        """None if it is empty, or breaks an assumption."""
        train, extra, share = self.train, self.extra, self.share
        if (share and not extra.any()) or not (train.any() or setting.marginal):
            return None
        if not setting.allows(self.points, self.concept).all():
            return None
        kept = (share.denominator - share.numerator) * (extra.sum() or 1)
        test = train * kept + extra * share.numerator * (train.sum() or 1)
        weights = np.append(test, np.array([kept if setting.marginal else 0], dtype=object))
        weights //= np.gcd.reduce(weights)
        if weights.sum() > _MOST_WEIGHT:
            return None
        train, test = train.astype(np.int64), weights[:-1].astype(np.int64)
        return Scenario(self.points, self.labels, train, test, self.concept, weights[-1]).merged()
