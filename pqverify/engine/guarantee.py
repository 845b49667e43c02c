"""What the runner knows of a probabilistic promise: cases to search, and a trial of one case."""

import abc
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.errors import InputError, look_up, unknown_name
from pqverify.engine.guard import Fault
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import Option, checked
from pqverify.engine.outcomes import Bound, Trials
from pqverify.engine.proposals import (
    Draws,
    Finite,
    Sample,
    Tilted,
    events_as_data,
    events_from_data,
    events_in_words,
    listed,
    untilted,
)
from pqverify.engine.sequential import Scores
from pqverify.engine.witnesses import plain, without_local_paths

if TYPE_CHECKING:
    from pqverify.engine.shrinking import Shrinker
    from pqverify.engine.tilted_search import TiltedSearch

MAX_FIXED_CASES, _CASES_LOOKED_AT = 16, 200

Case: TypeAlias = Any
"""One fixed experiment. It is hashable, and small, since it travels with every run."""

Purpose: TypeAlias = Literal["search", "confirm", "exhibit", "probe"]
"""Only a `confirm` run is evidence, so only its failures must be beyond doubt.

A `probe` measures no loss. It is made only if `search_tilted` asks what the subject answers.
"""


@dataclass(frozen=True)
class Request:
    """What a trial is given beside its case.

    The subject has a generator of its own, so it cannot foresee or steer the draws that judge it.
    `share` is the share of alpha that the case is tested at, or None in a replay.
    """

    rng: Rng
    subject_rng: Rng
    purpose: Purpose
    share: float | None = None
    draws: Draws | None = None

    def draw(self, sample: str, distribution: Finite, size: int) -> Integers:
        """The atoms of `size` independent draws, for the sample of that name: "train" or "test".

        They may be tilted. The runner weights the run back, so a trial need not know.
        """
        if self.draws:
            return self.draws.draw(sample, distribution, size)
        return distribution.draw(size, self.rng)


class Loss(NamedTuple):
    """What one trial lost under one clause. The clause is broken if `value` is over `limit`.

    If the value may be random, as when a predictor tosses coins, `again` measures it afresh, with
    a mean of at most the true loss. If it was measured on a sample that cannot be redrawn,
    `thresholds` are the values past which chance is an unlikely cause, and past which it is ruled
    out. `is_valid` is asked before a broken clause counts.
    """

    clause: str
    value: Fraction | float
    limit: Fraction | float = 0
    again: Callable[[], float] | None = None
    is_valid: Callable[[], bool] | None = None
    thresholds: tuple[float, float] | None = None


class Trial(NamedTuple):
    """What a trial measured: a loss for each clause, or what `trial` or `average` gives.

    `hint` is JSON data: for `refined` after a search run, and for the report after an exhibit
    run. `note` is a sentence for the result on what was assumed. `bound` replaces the guarantee's.
    `losses` is None if the subject refused its sample: the run passes, but its case is not tried.
    """

    losses: Sequence[Loss] | Trials | None = ()
    hint: Any = None
    note: str | None = None
    bound: Bound | None = None


class Run(NamedTuple):
    """A trial once it is judged.

    `clause` is the one that it broke, and `nearness` its largest loss as a share of the limit. It
    is `undecided` if a loss was over its limit, but not beyond doubt. With no `scores`, the case
    did not apply and nothing was called. If its samples were tilted, its score is already
    multiplied by their likelihood `ratio`. `atoms` is the size of the largest support that it drew
    from, and `samples` says what it drew, for a `Tilted` case with no events. `took_delta` is
    whether the subject was given the promise's delta. `seed` is kept if it failed where no failure
    is allowed, since that one run is then a proof.
    """

    scores: Scores = ((0.0, 1),)
    bound: Bound | None = None
    clause: str | None = None
    nearness: float = 0.0
    undecided: bool = False
    losses: dict[str, float] | None = None
    hint: Any = None
    note: str | None = None
    fault: Fault | None = None
    ratio: float | None = None
    atoms: int = 0
    samples: dict[str, Sample] | None = None
    failing_loss: float | None = None
    took_delta: bool = False
    seed: str | None = None


TrialFunction: TypeAlias = Callable[[Case, Request], Trial | None]
"""Runs in a worker, and calls the user's code through `guard.call`. None skips the case."""


class Guarantee(abc.ABC):
    """A promise that `subject` makes, under the `options` that its contract declares.

    Attributes
    ----------
    promise
        The inequality, in words.
    bound
        The bound on a run's score, unless each case has its own.
    clauses, audited
        What breaks each clause, in words; and the names of those that are under audit.
    beta
        The chance of wrongly deciding that a random loss is over its limit.
    allowance
        All that is added to the bound for runs that are wrongly called failures, beta included.
    alpha_share
        The share of alpha for the test of the runs. The guarantee answers for the rest.
    strategy
        The Hypothesis strategy that its cases come from, if any. It is not sent to workers.
    read_table
        The option `data` once it has been read. A guarantee of the same family takes it as `data`.
    first_cases
        Cases that the search tries before its own, such as the worst of an earlier audit.
    settings
        The options as JSON data, with an object of the user's saved as "python:" and its name.
    """

    promise: str
    bound: Bound | None = None
    clauses: Mapping[str, str]
    audited: tuple[str, ...]
    beta = allowance = 0.0
    alpha_share = 1.0
    options: Any
    strategy: Any = None
    read_table: Any = None
    first_cases: Sequence[Case] = ()

    def __init__(
        self, subject: Subject, given: Mapping[str, Any], declared: Mapping[str, Option]
    ) -> None:
        for name in given.keys() - declared.keys():
            raise unknown_name("option of this contract", name, declared)
        self.subject, self.declared, self.given = subject, declared, checked(given, declared)
        self.options = {
            name: resolved(value) if declared[name].own == "code" else value
            for name, value in self.given.items()
        }
        saved = [name for name in declared if name in self.given and name != "seed"]
        self.settings = {name: self._as_saved(name) for name in saved}
        self.settings |= {"params": plain(subject.params)} if subject.params else {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker draws no cases, and what the user gave may be large or hard to pickle."""
        needed = {
            name: each for name, each in self.options.items() if not self.declared[name].for_search
        }
        no_cases = {"strategy": None, "first_cases": (), "fixed_cases": ()}
        return vars(self) | no_cases | {"given": {}, "options": needed}

    def _as_saved(self, name: str) -> Any:
        if not self.declared[name].names_own(value := self.given[name]):
            return plain(value)
        if isinstance(value, str | Path):
            return without_local_paths(str(value))
        return f"python:{getattr(value, '__name__', type(value).__name__)}"

    def own(self) -> dict[str, Any]:
        """The options that are the user's own code or data, as they were given."""
        return {
            name: each for name, each in self.given.items() if self.declared[name].names_own(each)
        }

    def set_clauses(self, clauses: Mapping[str, str]) -> None:
        """Audit the one that the option `clause` names, or else all of them."""
        self.clauses, self.audited = clauses, tuple(clauses)
        if name := self.options.get("clause"):
            look_up("clause", name, clauses)
            self.audited = (name,)

    @functools.cached_property
    def fixed_cases(self) -> tuple[Case, ...]:
        """All the cases of the user's strategy if they are few, and otherwise none."""
        if self.strategy is None or self.bound is None:
            return ()
        distinct: dict[Case, None] = {}
        for case in itertools.islice(self.cases(self.options["seed"]), _CASES_LOOKED_AT):
            distinct[case] = None
            if len(distinct) > MAX_FIXED_CASES:
                return ()
        return tuple(distinct)

    @abc.abstractmethod
    def prepare(self) -> TrialFunction:
        """Called once in each worker, on a pickled copy. Load the subject here."""

    @abc.abstractmethod
    def cases(self, seed: int) -> Iterator[Hashable]:
        """One for each run, depending on the seed alone. The search ends early if they do."""

    @abc.abstractmethod
    def shrink(self, case: Case, shrinker: "Shrinker") -> None:
        """Offer `shrinker.fails` simpler cases, each of which meets every assumption."""

    @abc.abstractmethod
    def saved(self, case: Case) -> dict[str, Any]:
        """The case as JSON data, complete enough for `restored`."""

    @abc.abstractmethod
    def restored(self, saved: dict[str, Any]) -> Hashable:
        """It may raise any error that damaged data would cause."""

    @abc.abstractmethod
    def described(self, case: Case) -> list[str]:
        """The case in plain words, a line each."""

    def dumped(self, case: Case) -> dict[str, Any]:
        """Like `saved`, but it also takes a `Tilted` case, and keeps its proposal."""
        events = case.events if isinstance(case, Tilted) else ()
        return self.saved(untilted(case)) | ({"proposal": events_as_data(events)} if events else {})

    def in_words(self, case: Case) -> tuple[str, ...]:
        """Like `described`, but it also takes a `Tilted` case."""
        lines = self.described(untilted(case))
        if isinstance(case, Tilted) and case.events:
            atoms_in_words = functools.partial(self.atoms_in_words, case.case)
            lines = [*lines, *events_in_words(case.events, atoms_in_words)]
        return tuple(lines)

    def loaded(self, saved: dict[str, Any]) -> Hashable:
        """What `dumped` saved. It is `Tilted` if it has a proposal."""
        try:
            case = self.restored({key: saved[key] for key in saved if key != "proposal"})
            return (
                Tilted(case, events_from_data(saved["proposal"])) if "proposal" in saved else case
            )
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the saved counterexample cannot be used: {error}") from error

    def adapt_to(self, hint: Any) -> int | None:
        """Take in the hint of each search run, in order, before `refined` gets it.

        If it shows that more calls than some number would add nothing, return that number. The
        search then lowers its budget.
        """
        return None

    def refined(self, case: Case, run: Run) -> Iterable[tuple[float, Hashable]]:
        """Cases that exploit a search run's hint, each with how many fresh cases it may wait."""
        return ()

    def neighbours(self, case: Case, seed: int, count: int) -> Iterable[Hashable]:
        """Cases a little unlike this one, which came near to breaking the promise."""
        return ()

    @property
    def tilted_share(self) -> float:
        """The share of the calls for `search_tilted`, unless the allowed rate is tiny."""
        return 0.1

    def search_tilted(self, search: "TiltedSearch") -> None:
        """Look for rare and slight failures, if trials draw through `Request.draw`."""
        search.examine_plain_cases()

    def atoms_in_words(self, case: Case, sample: str, atoms: tuple[int, ...]) -> str:
        """Some atoms of the distribution that a `restored` case draws that sample from."""
        return f"atom {listed(map(str, atoms))} (counted from 0)"

    def adversary(self, case: Case) -> str:
        """The name under which the case counts as tried."""
        return "your cases"

    def failure(self, clause: str, case: Case) -> str:
        """What a run that breaks `clause` on this case does, in plain words."""
        return self.clauses[clause]

    def with_exhibit(self, case: Case, exhibit: Any) -> Case:
        """The case, with whatever the hint of a failing exhibit run adds to its description."""
        return case

    def redacted(self, fault: Fault) -> Fault:
        """The fault, without anything private that the subject's error may have quoted."""
        return fault

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        """What a pass leaves open, in sentences, given the largest loss under each clause."""
        return []

    def doubt(self, bounds: Mapping[Case, Bound | None]) -> str | None:
        """Why a pass would mean nothing, given each case's bound, or None if it was skipped.

        A case is `Tilted` if its samples could be tilted, so that a tiny bound could be tested.
        """
        return None
