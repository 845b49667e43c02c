"""What the contracts of this family share: their cases, their options, and refusals."""

import abc
import functools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from pqverify.contracts.classifiers import MAX_NUMBERS
from pqverify.contracts.coverage.populations import (
    Design,
    Population,
    PopulationSetting,
    PopulationSource,
)
from pqverify.contracts.coverage.synthetic import READABLE_ATOMS, SyntheticSource
from pqverify.contracts.options import ClassifierOptions, TableOptions
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.guarantee import Guarantee, Request, Trial, TrialFunction
from pqverify.engine.guard import Fault, Misbehaved
from pqverify.engine.loading import Subject
from pqverify.engine.options import declared, required
from pqverify.engine.outcomes import Bound
from pqverify.engine.proposals import untilted
from pqverify.engine.seeds import derive_rng
from pqverify.engine.sequential import Tally
from pqverify.engine.shrinking import Shrinker
from pqverify.scenarios.setting import MAX_DIMENSIONS

if TYPE_CHECKING:
    from pqverify.contracts.coverage.tables import TableSource

_CACHED_POPULATIONS = 64
_TABLE_ONLY = declared(TableOptions).keys() - declared(ClassifierOptions).keys()
_NEVER_USED = ("error_limit", "rejection_limit", "confidence_threshold", "abstain_label")
_MAX_MESSAGE, _MAX_NAMED_ATOMS = 160, 3
_NUMBERS = re.compile(r"(?:-?\d+\.?\d*|<number>)(?:[ ,]+(?:-?\d+\.?\d*|<number>))*")
_MIN_ACCEPTED_SHARE = 0.1
# A readable case need not fail as often as the larger one that it replaces. It is taken if the log
# of its evidence rises to `_QUICK_EVIDENCE` within so many runs, without falling to `_HOPELESS`.
_QUICK_RUNS, _QUICK_EVIDENCE, _HOPELESS = 40, 5.0, -1.5
# Shrinking stops at this share of its calls, to leave some for confirming its result.
_SHRINKING_SHARE = 0.7


@dataclass(frozen=True)
class PopulationCase:
    """`screen` and `column` are for shift tests. `remark` tells of one failing run."""

    design: Design
    clause: str
    screen: str | None = None
    column: int | None = None
    remark: str = field(default="", compare=False)


class Refused(Misbehaved):
    """The learner declined its sample. It passes through `guard.call` as a fault would."""


def _refusal_names(given: Any) -> list[str]:
    listed = given if isinstance(given, list | tuple) else [given]
    names = [each.__name__ if isinstance(each, type) else each for each in listed]
    for each in names:
        if not (isinstance(each, str) and each.partition(":")[0].strip().isidentifier()):
            raise InputError(f"`refusal` needs an exception's name, or NAME: WORDS, not {each!r}")
    return names


class PopulationGuarantee(Guarantee):
    """Each subclass calls `set_source`, and measures one run in `measurer`."""

    Options: ClassVar[type]
    table: "TableSource | None" = None

    def __init__(self, subject: Subject, given: Mapping[str, Any], unused: Iterable[str]) -> None:
        known, given = declared(self.Options), dict(given)
        unused = {*unused, *_NEVER_USED}
        left_out = unused if "data" in given else unused | _TABLE_ONLY
        for name in sorted(left_out & given.keys()):
            if given.pop(name) != known[name].default:
                advice = "; give `data` too" * (name not in unused)
                raise InputError(f"`{name}` has no meaning for {given['contract']}{advice}")
        if "refusal" in given:
            given["refusal"] = _refusal_names(given["refusal"])
        super().__init__(subject, given, {k: v for k, v in known.items() if k not in left_out})
        self.refusals: list[str] = given.get("refusal", [])

    def set_source(self, setting: PopulationSetting, names: Any) -> None:
        """The sizes in `setting` are replaced by those that the options or the table give."""
        options = self.options
        self.source: PopulationSource
        if "data" in options:
            from pqverify.contracts.coverage import tables  # It imports pandas.

            self.source = self.table = tables.TableSource(options, setting)
            self.read_table = self.table.table
            del options["data"]
        else:
            require_count("`dim`", dim := options.get("dim", 1), most=MAX_DIMENSIONS)
            sized = replace(setting, train_size=required(options, "train_size"), dim=dim)
            self.source = SyntheticSource(sized, names)
        self.setting = self.source.setting
        rows = self.setting.train_size + options.get("test_size", 0)
        numbers = rows * self.setting.dim
        require_count("the count of numbers that one run draws", numbers, most=MAX_NUMBERS)

    @abc.abstractmethod
    def measurer(self) -> Callable[[PopulationCase, Population, Request], Trial | None]:
        """Load the learner, and give the function that makes one run."""

    def prepare(self) -> TrialFunction:
        measure = self.measurer()
        population_of = functools.lru_cache(_CACHED_POPULATIONS)(self.source.population)

        def trial(case: PopulationCase, request: Request) -> Trial | None:
            try:
                with warnings.catch_warnings():  # Libraries warn of each odd sample.
                    warnings.simplefilter("ignore")
                    return measure(case, population_of(case.design), request)
            except Refused as error:
                # Without its numbers, one reason is one message.
                text = _NUMBERS.sub("N", self.redacted(error.fault).message)
                reason = " ".join(text.split())[:_MAX_MESSAGE]
                return Trial(None, note=f"Samples that it refused, which count as passed: {reason}")

        return trial

    def refusing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, with each exception that the user called a refusal made a `Refused`."""

        def attempt(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except Exception as error:
                kinds = {each.__name__ for each in type(error).__mro__}
                for name, _, words in (each.partition(":") for each in self.refusals):
                    named = name.strip() in kinds and words.strip() in str(error)
                    if named and not isinstance(error, Misbehaved):
                        message = f"{type(error).__name__}: {error}"
                        raise Refused("refusal", message, message) from None
                raise

        return attempt if self.refusals else function

    def neighbours(self, case: PopulationCase, seed: int, count: int) -> list[PopulationCase]:
        designs = self.source.neighbours(case.design, derive_rng(seed), count)
        return [replace(case, design=each) for each in designs]

    def adversary(self, case: PopulationCase) -> str:
        return self.source.adversary(case.design)

    def bound_of(self, case: PopulationCase) -> Bound:
        assert self.bound is not None
        return self.bound

    def shrink(self, case: PopulationCase, shrinker: Shrinker) -> None:
        def fails(design: Design) -> bool:
            smaller = replace(case, design=design)
            if shrinker.spent > _SHRINKING_SHARE:
                return False
            readable = shrinker.clause and len(self.source.population(design)) <= READABLE_ATOMS
            quick = readable and self._fails_quickly(smaller, shrinker)
            return bool(quick or shrinker.fails(smaller))

        self.source.shrink(case.design, fails)

    def _fails_quickly(self, case: PopulationCase, shrinker: Shrinker) -> bool:
        bound = self.bound_of(case)
        tally = Tally(bound.allowed + self.allowance)
        while tally.trials < _QUICK_RUNS and _HOPELESS < tally.log_wealth < _QUICK_EVIDENCE:
            tally.add([(bound.score_of((shrinker.hint(case) or {}).get("score", 0.0)), 1)])
        if failed := tally.log_wealth >= _QUICK_EVIDENCE:
            shrinker.smallest = case
        return failed

    def with_exhibit(self, case: PopulationCase, exhibit: Any) -> PopulationCase:
        return replace(case, remark=(exhibit or {}).get("remark", ""))

    def saved(self, case: PopulationCase) -> dict[str, Any]:
        return {"clause": case.clause, **self.source.saved(case.design)}

    def restored(self, saved: dict[str, Any]) -> PopulationCase:
        if saved["clause"] not in self.audited:
            raise ValueError("it is about a clause that is not under audit")
        return PopulationCase(self.source.restored(saved), saved["clause"])

    def described(self, case: PopulationCase) -> list[str]:
        return [*self.source.described(case.design), *filter(None, [case.remark])]

    def atoms_in_words(self, case: PopulationCase, sample: str, atoms: tuple[int, ...]) -> str:
        if not isinstance(source := self.source, SyntheticSource) or len(atoms) > _MAX_NAMED_ATOMS:
            return super().atoms_in_words(case, sample, atoms)
        population = source.population(case.design)
        return " or ".join(f"({source.atom_in_words(population, each)})" for each in atoms)

    def redacted(self, fault: Fault) -> Fault:
        return self.source.redacted(fault)

    def doubt(self, bounds: Mapping[Any, Bound | None]) -> str | None:
        answers: dict[str, list[bool]] = {}
        for case, bound in bounds.items():
            answers.setdefault(untilted(case).clause, []).append(bound is not None)
        for clause, each in answers.items():
            # Misses by rounding are tried on only a few cases, which were answered before.
            is_follow_up = clause == "rounding" and len(answers) > 1
            if sum(each) < _MIN_ACCEPTED_SHARE * len(each) and not is_follow_up:
                which = f" for its {clause}" * (len(answers) > 1)
                return f"it answered on only {sum(each)} of the {len(each)} cases tried{which}"
        return None
