"""What the search needs to know of a kind of promise. It knows nothing else of one."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from pqverify.engine.arrays import Rng

Case: TypeAlias = Any
"""One fixed experiment. It is hashable, and small, since it travels with every run."""

Purpose: TypeAlias = Literal["search", "confirm", "exhibit"]
"""Only a `confirm` run is evidence, so only its failures must be beyond doubt."""


class Fault(NamedTuple):
    kind: str
    message: str
    traceback: str = ""
    seed: str | None = None


class Run(NamedTuple):
    """The outcome of one learner call.

    `clause` is the one that it broke, and `nearness` its largest loss as a share of the limit.
    `hint` is JSON data: for `responses` after a search run, and for the report after an exhibit
    run. A run with `called` false found its case empty, and costs nothing.
    """

    clause: str | None = None
    nearness: float = 0.0
    hint: Any = None
    fault: Fault | None = None
    called: bool = True
    undecided: bool = False
    losses: dict[str, float] | None = None
    note: str | None = None


Referee: TypeAlias = Callable[[Case, Rng, Purpose, float | None], Run]
"""Makes one run, in a worker. It calls the user's code through `guard.call`."""


class Trier(Protocol):
    """What shrinking may ask. Either method ends the shrinking when its calls have run out."""

    clause: str | None

    @property
    def spent(self) -> float:
        """The share of those calls that is used."""

    def fails(self, case: Case) -> bool:
        """Whether `case` fails as the original did. The last one that does is the result."""

    def hint(self, case: Case) -> Any:
        """The hint of one search run."""


class Arena(Protocol):
    promise: str
    """The inequality, in words."""

    leeway: float
    """The chance that a confirm run is called a failure wrongly; 0 if losses are exact."""

    unaudited: list[str]
    """The clauses that are left out."""

    alpha_share: float = 1.0
    """The share of alpha that is for the test of the runs."""

    def with_exhibit(self, case: Case, exhibit: Any) -> Case:
        return case

    def redacted(self, message: str) -> str:
        return message

    def unchecked(self) -> list[str]:
        return []

    def referee(self) -> Referee:
        """Called once in each worker, on a pickled copy. Load the learner here."""

    def openings(self, seed: int) -> Iterator[Hashable]:
        """Endless cases, one for each run, that depend on the seed alone."""

    def responses(self, case: Case, run: Run) -> Iterable[tuple[float, Hashable]]:
        """Cases that exploit a search run's hint, each with how many openings it may wait."""

    def adversary(self, case: Case) -> str:
        """The name under which the case counts as tried."""

    def shrink(self, case: Case, trier: Trier) -> None:
        """Offer `trier` simpler cases that meet every assumption."""

    def saved(self, case: Case) -> dict[str, Any]:
        """The case as JSON data, complete enough for `restored`."""

    def restored(self, saved: dict[str, Any]) -> Hashable: ...

    def described(self, case: Case) -> list[str]:
        """The case in plain words, a line each."""

    def failure(self, clause: str, case: Case) -> str:
        """What a run that breaks `clause` on this case does, in plain words."""
