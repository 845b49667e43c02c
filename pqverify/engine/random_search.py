"""Attacking a claim that returns random trials: screen cases, then confirm on fresh seeds."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import hypothesis

from pqverify.engine.claims import Case, Search
from pqverify.engine.drawing import StopSearch, find_simplest
from pqverify.engine.ledger import Ledger
from pqverify.engine.outcomes import Outcome, Trials, premise
from pqverify.engine.seeds import derive_rng
from pqverify.engine.sequential import Tally, runs_to_confirm, suspect_level
from pqverify.engine.verdicts import Evidence, Witness
from pqverify.engine.witnesses import plain

_SCREENING_SHARE = 50
_SUSPICIOUS = 0.02
_HOPELESS = math.log(0.05)
_SHRINK_STEPS = 40
_EXTENSION = 10


@dataclass(frozen=True)
class _Sample:
    case: Case
    tally: Tally
    allowed: float
    name: str

    @property
    def slack(self) -> float:
        return self.allowed - self.tally.failures / self.tally.runs

    @property
    def witness(self) -> Witness:
        return Witness(
            plain(self.case),
            f"{self.name or 'the trial'} failed in {self.tally.failures} of {self.tally.runs} "
            f"fresh trials; the rate allowed is {self.allowed:.4g}",
        )


@dataclass
class _Attack:
    body: Callable[..., Outcome]
    seed: int
    alpha: float
    trials: int
    ledger: Ledger = field(default_factory=Ledger)
    answers: dict[str, bool] = field(default_factory=dict)
    suspects: int = 0
    shrink_steps: int = 0
    worst: _Sample | None = None
    refutation: _Sample | None = None

    def sample(
        self, case: Case, stream: str, *, most: int, level: float, go_on: bool = False
    ) -> _Sample:
        """Run until the allowed rate is refuted at `level`, that is hopeless, or `most` ran."""
        tally, rng = Tally(), derive_rng(self.seed, stream)
        for calls in itertools.count(1):
            outcome = self.body(**case, rng=rng)
            if not isinstance(outcome, Trials) or not outcome.failed:
                raise TypeError(f"a claim that takes `rng` returns trial(...), not {outcome!r}")
            if calls == 1:
                allowed, name = outcome.allowed, outcome.name
            elif outcome.allowed != allowed:
                raise ValueError("the failure rate allowed must depend on the case alone")
            tally = tally.plus(sum(outcome.failed), len(outcome.failed))
            wealth = tally.log_wealth(min(allowed, 1))
            winning = go_on and wealth > 0 and tally.runs < _EXTENSION * most
            if (tally.runs >= most and not winning) or not _HOPELESS < wealth < -math.log(level):
                break
        return _Sample(case, tally, allowed, name)

    def confirm(self, case: Case) -> _Sample:
        self.suspects += 1
        level = suspect_level(self.alpha, self.suspects)
        sample = self.sample(
            case, f"confirm {self.suspects}", most=self.trials, level=level, go_on=True
        )
        if sample.tally.refutes(sample.allowed, level):
            self.refutation = sample
        return sample

    def wanted(self, case: Case) -> bool:
        key = repr(plain(case))
        if key not in self.answers:
            self.answers[key] = False
            with self.ledger.attempt(case):
                judge = self._still_fails if self.refutation else self._newly_refutes
                self.answers[key] = judge(case)
        return self.answers[key]

    def _newly_refutes(self, case: Case) -> bool:
        most = max(8, self.trials // _SCREENING_SHARE)
        screen = self.sample(case, f"screen {self.ledger.tried}", most=most, level=_SUSPICIOUS)
        # A case on which even unbroken failure could not be confirmed has tested nothing.
        level = suspect_level(self.alpha, self.suspects + 1)
        tenfold = min(1, 10 * screen.allowed)
        needed = runs_to_confirm(tenfold, screen.allowed, -math.log(level))
        premise(screen.allowed < 1 and needed <= _EXTENSION * self.trials)
        hypothesis.target(-screen.slack)
        if self.worst is None or screen.slack < self.worst.slack:
            self.worst = screen
        if screen.tally.refutes(screen.allowed, 10 * _SUSPICIOUS):
            self.confirm(case)
        return self.refutation is not None

    def _still_fails(self, case: Case) -> bool:
        self.shrink_steps += 1
        if self.shrink_steps > _SHRINK_STEPS:
            raise StopSearch
        level = _SUSPICIOUS**2
        sample = self.sample(
            case, f"shrink {self.shrink_steps}", most=self.trials // 4, level=level
        )
        return sample.tally.refutes(sample.allowed, level)


def search_randomly(
    search: Search, body: Callable[..., Outcome], *, seed: int, examples: int, alpha: float
) -> Evidence:
    method = "Hypothesis and random trials; an anytime-valid test on fresh seeds decides"
    attack = _Attack(body, seed, alpha, search.trials)
    simplest = find_simplest(search.strategy, attack.wanted, seed=seed, examples=examples)
    ledger, tightest = attack.ledger, None
    cases, doubt = ledger.met, ledger.reason()
    if attack.refutation is None and attack.worst:
        with ledger.attempt(attack.worst.case):
            tightest = attack.confirm(attack.worst.case)
    elif simplest is not None:
        with ledger.attempt(simplest):
            shrunk = attack.sample(simplest, "shrunk", most=search.trials, level=alpha / 2)
            if shrunk.tally.refutes(shrunk.allowed, alpha / 2):
                attack.refutation = shrunk
    if attack.refutation:
        return Evidence(method, cases, attack.refutation.witness)
    if doubt and not ledger.first_doubt:
        doubt += f" and could have been refuted in {search.trials} trials"
    if tightest is None:
        return Evidence(method, cases, doubt=doubt or ledger.first_doubt)
    if tightest.tally.refutes(tightest.allowed, 1e-3):
        doubt = f"too few trials to confirm a suspect: {tightest.witness.finding}"
    return Evidence(method, cases, None, doubt, tightest.slack, tightest.witness)
