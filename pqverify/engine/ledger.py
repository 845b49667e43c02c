"""Counting the cases that really tested a claim, so that an empty pass is never `held`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from hypothesis.errors import UnsatisfiedAssumption

from pqverify.engine.claims import Case
from pqverify.engine.outcomes import PremiseNotMet
from pqverify.engine.stopwatch import stopwatch
from pqverify.engine.witnesses import plain

_ENOUGH_CASES = 20
_LEAST_SHARE = 0.1


@dataclass
class Ledger:
    tried: int = 0
    met: int = 0
    first_doubt: str | None = None

    @contextlib.contextmanager
    def attempt(self, case: Case) -> Iterator[None]:
        """Count one case. A checker that raises has refuted nothing, and passed nothing."""
        self.tried += 1
        try:
            with stopwatch:
                yield
        except (PremiseNotMet, UnsatisfiedAssumption):
            return
        except (Exception, SystemExit) as error:
            self.doubt(f"the check raised {error!r} at {plain(case)}")
        else:
            self.met += 1

    def doubt(self, reason: str) -> None:
        self.first_doubt = self.first_doubt or reason

    def reason(self, *, exhaustive: bool = False) -> str | None:
        """Why finding no witness would be inconclusive, if it would."""
        needed = max(_ENOUGH_CASES * (self.tried >= 4 * _ENOUGH_CASES), _LEAST_SHARE * self.tried)
        if self.first_doubt or self.met >= (1 if exhaustive else max(1, needed)):
            return self.first_doubt
        return f"only {self.met} of {self.tried} cases met the premises"
