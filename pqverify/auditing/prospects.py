"""Which suspect is likely to be confirmed soonest. This steers, and is never evidence.

Each suspect's failure rate has a posterior on a small grid. The prior is learned from all the
suspects together: a learner whose earlier suspects all came to little will have more like them.
"""

import math
from typing import NamedTuple

import numpy as np

from pqverify.auditing.suspects import Suspect
from pqverify.engine.arrays import Integers

_ODDS_RATIOS = np.array([0.2, 0.8, 1.6, 2.8, 5, 12, 40, 2000])
_FIRST_BELIEF = np.array([1, 1.5, 1, 1, 1, 1, 1.5, 3]) / 11
_FIRST_BELIEF_WEIGHT = 2.0
_GUILTY = _ODDS_RATIOS > 2
_MOST_SUSPECTS = 256


class Prospect(NamedTuple):
    """`speed` is the share of its confirmation that one more run is expected to make."""

    suspect: Suspect
    speed: float
    guilt: float


class Prospects:
    def __init__(self, allowed: float) -> None:
        odds = allowed / (1 - allowed) * _ODDS_RATIOS
        rates = np.append(odds[:-1] / (1 + odds[:-1]), max(0.99, odds[-1] / (1 + odds[-1])))
        self._logs = np.log([rates, 1 - rates])
        growth = rates * np.log(rates / allowed) + (1 - rates) * np.log((1 - rates) / (1 - allowed))
        self._growth = growth * (rates > allowed)
        self._prior = _FIRST_BELIEF
        self._rows: dict[Suspect, int] = {}
        self._suspects: list[Suspect] = []
        self._likelihoods = np.empty((0, len(rates)))
        self._missing = np.empty(0)

    def update(self, suspect: Suspect) -> None:
        if suspect not in self._rows:
            self._rows[suspect] = len(self._suspects)
            self._suspects.append(suspect)
            self._likelihoods = np.vstack([self._likelihoods, self._prior])
            self._missing = np.append(self._missing, np.nan)
        row, seen = self._rows[suspect], suspect.seen
        # The first failure made it a suspect, and so says nothing more.
        logs = (seen.failures - 1) * self._logs[0] + (seen.runs - seen.failures) * self._logs[1]
        self._likelihoods[row] = np.exp(logs - logs.max())
        if suspect.level:
            self._missing[row] = -math.log(suspect.level) - suspect.log_wealth

    def best(self, next_level: float, runs_left: int) -> Prospect:
        """`next_level` is the one that a suspect would get if it were admitted now."""
        posteriors = self._likelihoods * self._prior
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        beliefs = _FIRST_BELIEF_WEIGHT * _FIRST_BELIEF + posteriors.sum(axis=0)
        self._prior = beliefs / beliefs.sum()
        missing = np.where(np.isnan(self._missing), 2 - math.log(next_level), self._missing)
        speeds = self._growth / np.maximum(missing, 0.5)[:, None]
        expected = (posteriors * speeds * (speeds * runs_left > 0.7)).sum(axis=1)
        row = int(expected.argmax())
        best = Prospect(self._suspects[row], expected[row], posteriors[row, _GUILTY].sum())
        if len(expected) > _MOST_SUSPECTS:
            self._keep(np.argsort(-expected, kind="stable")[: _MOST_SUSPECTS // 2])
        return best

    def _keep(self, rows: Integers) -> None:
        self._suspects = [self._suspects[row] for row in rows]
        self._rows = {suspect: row for row, suspect in enumerate(self._suspects)}
        self._likelihoods, self._missing = self._likelihoods[rows], self._missing[rows]
