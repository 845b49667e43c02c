"""Every setting of an audit. The command line builds its flags and their help from this."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pqverify.engine.errors import (
    InputError,
    require_count,
    require_positive,
    require_probability,
)

MOST_SAMPLES = 10_000_000
MOST_BUDGET = 10_000_000
DEFAULT_BUDGET, EXTENSION = 2000, 10
# The settings that may hold the user's own code or data, which a saved result never brings back.
OWN_SETTINGS = ("contract", "concepts", "marginal", "assume", "scenarios", "family", "data")
_FOR_TABLES = ("label", "min_slice", "ignore", "text", "decimal", "encoding")


@dataclass(frozen=True, kw_only=True)
class AuditSettings:
    """The promise to audit, and how hard to try.

    Parameters
    ----------
    contract
        tds, agnostic-tds, tds-queries, pq, agnostic-pq, rpu, pq-queries or pac; or
        density-estimator, intermediate-estimator, weak-estimator or uniform-estimator. With a
        table, pq by default.
    concepts
        thresholds, intervals, boxes, halfspaces, homogeneous-halfspaces, conjunctions,
        parities, or FILE.py:NAME of your own ConceptClass.
    dim
        The number of coordinates, at most 50.
    epsilon
        The loss that a run may have.
    delta
        The probability with which a run may fail.
    train_size
        The rows of X.
    test_size
        The rows of X_test; as many as X by default.
    error_limit
        The error allowed, if it is not epsilon.
    rejection_limit
        The training rejection allowed, if it is not epsilon. This is the eta of agnostic-pq.
    factor
        The A in the agnostic contracts' error limit, A x lambda + epsilon.
    clause
        Audit this clause alone: soundness, completeness, accuracy or rejection.
    marginal
        Assume this training marginal: gaussian, uniform (on [-1, 1]^d, or the Boolean cube), or
        FILE.py:NAME of a sampler(size, dim, rng).
    margin
        Assume that every point is at least this far from the boundary.
    radius
        Assume that every point is at most this far from the origin.
    assume
        FILE.py:NAME of a function (X, concept) that says which rows the promise covers.
    scenarios
        FILE.py:NAME of a Hypothesis strategy. Only its scenarios are then tried.
    data
        A CSV, TSV or Parquet file. The audit then tries shifts of its rows.
    label
        The column of that table that holds the labels.
    min_slice
        The least share of the table's rows that a test slice holds.
    ignore
        A column of the table to leave out, such as an id. Repeat it for more.
    text
        A column to read as categories, even if it looks like numbers. Repeat it for more.
    decimal
        The table's decimal mark, where the file leaves it open.
    encoding
        The table's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    family
        For pac and the estimators: thresholds, intervals, all-subsets, noisy-cube, ternary,
        finite-sets, or FILE.py:NAME of your own family of distributions.
    budget
        The most learner calls for search and confirmation; 2,000 by default.
    max_budget
        The most calls, if a candidate is about to be confirmed when the budget ends. By default
        20,000, or the budget if one is given.
    shrink_budget
        The most learner calls for shrinking; as many as the budget by default.
    alpha
        The probability of a false accusation, over the whole audit.
    timeout
        The seconds that one call may take.
    time_limit
        The seconds that the whole audit may take.
    seed
        One seed gives one result, with any number of workers.
    """

    contract: Any = None
    concepts: Any = None
    dim: int | None = None
    epsilon: float
    delta: float
    train_size: int | None = None
    test_size: int | None = None
    error_limit: float | None = None
    rejection_limit: float | None = None
    factor: float = 1.0
    clause: str | None = None
    marginal: Any = None
    margin: float | None = None
    radius: float | None = None
    assume: Any = None
    scenarios: Any = None
    data: Any = None
    label: str | None = None
    min_slice: float | None = None
    ignore: list[str] | None = None
    text: list[str] | None = None
    decimal: str | None = None
    encoding: str | None = None
    family: Any = None
    budget: int | None = None
    max_budget: int | None = None
    shrink_budget: int | None = None
    alpha: float = 1e-6
    timeout: float = 120.0
    time_limit: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epsilon", "delta", "alpha"):
            require_probability(name, getattr(self, name))
        for name, value in self._given("error_limit", "rejection_limit", "min_slice"):
            require_probability(name, value)
        for name, value in self._given("factor", "timeout", "time_limit"):
            require_positive(name, value)
        for name, value in self._given("train_size"):
            require_count(name, value, most=MOST_SAMPLES)
        for name, value in self._given("test_size", "shrink_budget"):
            require_count(name, value, least=0, most=MOST_SAMPLES)
        for name, _ in self._given(*_FOR_TABLES) if self.data is None else ():
            raise InputError(f"--{name.replace('_', '-')} is for a table; give --data too")
        for name, value in self._given("budget", "max_budget"):
            require_count(name, value, most=MOST_BUDGET)
        require_count("seed", self.seed, least=0, most=2**63 - 1)

    @property
    def calls(self) -> int:
        return self.budget or DEFAULT_BUDGET

    @property
    def max_calls(self) -> int:
        return max(self.calls, self.max_budget or self.budget or EXTENSION * DEFAULT_BUDGET)

    def _given(self, *names: str) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in names if getattr(self, name) is not None]

    def required(self, name: str) -> Any:
        if getattr(self, name) is None:
            raise InputError(f"this audit needs --{name.replace('_', '-')}")
        return getattr(self, name)

    def but(self, **changes: Any) -> "AuditSettings":
        return dataclasses.replace(self, **changes)


def own_settings(saved: Mapping[str, Any]) -> list[str]:
    """Those of a saved audit that a replay must be given again. Its case is already drawn."""
    needed = (name for name in OWN_SETTINGS if name in saved and name != "scenarios")
    return [name for name in needed if name == "data" or ":" in str(saved[name])]
