"""The promise that is audited on a table, and the shifts that it covers."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from pqverify.auditing.contracts import CONTRACTS, Clause, Contract
from pqverify.auditing.promises import MOST_COORDINATES
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.tables.slices import MAX_CONDITIONS, Slice, members
from pqverify.auditing.tables.table import Table
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.exactness import as_decimal

DEFAULT_MIN_SLICE = 0.05
DEFAULT_SIZE = 1000
_MIN_ROWS = 4
_CONTRACTS = ("pq", "tds", "pac")
_WITHOUT_MEANING = ("concepts", "marginal", "margin", "radius", "assume", "scenarios", "family")


def _contract_of(settings: AuditSettings) -> Contract:
    if isinstance(own := settings.contract, Contract):
        if own.agnostic or "query" in own.arguments:
            raise InputError(f"the contract {own.name} needs a concept class, and a table has none")
        return own
    name = settings.contract or "pq"
    if name not in _CONTRACTS:
        raise InputError(
            f"with a table the contract is pq, tds or pac, not {name}: its rows give no oracle "
            "for queries, and fit no class that an agnostic limit could refer to"
        )
    return CONTRACTS[name]


@dataclass(frozen=True)
class Terms:
    table: Table
    contract: Contract
    clauses: tuple[Clause, ...]
    error_limit: Fraction
    rejection_limit: Fraction
    delta: float
    alpha: float
    max_slices: int
    least_rows: int
    train_size: int
    test_size: int

    @classmethod
    def of(cls, table: Table, settings: AuditSettings) -> Self:
        for name in _WITHOUT_MEANING:
            if getattr(settings, name) is not None:
                raise InputError(f"--{name} has no meaning with --data: the table is the scenario")
        if settings.dim not in (None, len(table.columns)):
            raise InputError(f"dim is {settings.dim}; the table has {len(table.columns)} features")
        require_count("the number of rows in the table", len(table), least=_MIN_ROWS)
        contract = _contract_of(settings)
        clauses = contract.audited(settings.clause)
        train_size = settings.train_size or min(len(table), DEFAULT_SIZE)
        test_size = train_size if settings.test_size is None else settings.test_size
        require_count("test_size", test_size, least=int(contract.sees_test))
        cells = (train_size + test_size) * len(table.columns)
        require_count("the number of cells that one run draws", cells, most=MOST_COORDINATES)
        return cls(
            table,
            contract,
            clauses,
            as_decimal(settings.error_limit or settings.epsilon),
            as_decimal(settings.rejection_limit or settings.epsilon),
            settings.delta,
            settings.alpha,
            settings.max_calls,
            math.ceil(as_decimal(settings.min_slice or DEFAULT_MIN_SLICE) * len(table)),
            train_size,
            test_size * contract.sees_test,
        )

    def limit(self, clause: Clause) -> Fraction:
        return self.rejection_limit if clause.is_rejection else self.error_limit

    def wording(self, clause: Clause) -> str:
        return clause.wording.format(f"{float(self.limit(clause)):g}")

    def covers(self, conditions: Slice, held_out: bool) -> bool:
        inside, seen = members(conditions, self.table.points), ~self.table.held_back
        lost = np.bincount(self.table.codes[seen], (inside & held_out)[seen])
        learnable = (2 * lost <= np.bincount(self.table.codes[seen])).all()
        simple = len(conditions) <= MAX_CONDITIONS
        return bool(simple and learnable and inside.sum() >= self.least_rows)

    def in_words(self) -> str:
        failures = ", or if ".join(f"{self.wording(each)} ({each.name})" for each in self.clauses)
        sizes = f"{self.train_size} training" + f" and {self.test_size} test" * bool(self.test_size)
        return (
            f"Test is any slice of at least {self.least_rows:,} of the table's "
            f"{len(self.table):,} rows, cut by up to {MAX_CONDITIONS} conditions. Train is all "
            "rows, or those outside the slice if they hold half of each class. With "
            f"{sizes} rows drawn from them (a fitted model is used as it is), a run fails with "
            f"probability at most {self.delta:g}. It fails if {failures}. The table's labels "
            "count as the truth, so their noise counts as error. Half of the rows are held back "
            "from training and from the search, and only they are evidence."
        )
