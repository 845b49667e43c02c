"""A claim as a guarantee: one that draws from `rng`, or a contract, which takes `subject`."""

import dataclasses
import dis
import functools
import inspect
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from hypothesis.errors import UnsatisfiedAssumption

from pqverify.engine import guard
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Checker, too_few_cases
from pqverify.engine.drawing import (
    Drawn,
    batches,
    draw_neighbours,
    draw_values,
    redrawn,
    shrink_drawn,
)
from pqverify.engine.errors import InputError, require_positive, require_probability
from pqverify.engine.exactness import OnCopies, settle, slacks
from pqverify.engine.finite import distributions_in, sampling_through
from pqverify.engine.guarantee import Guarantee, Loss, Request, Trial, TrialFunction
from pqverify.engine.loading import Subject
from pqverify.engine.options import BUDGET_EXTENSION, Option, RunOptions, declared
from pqverify.engine.outcomes import Bound, Comparison, PremiseNotMet, Trials, comparisons_of
from pqverify.engine.proposals import Tilted, listed
from pqverify.engine.rounding import cause_of_violation, is_forgiven
from pqverify.engine.sequential import candidate_share, trials_to_confirm
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.witnesses import case_in_words, plain, read_choice, saved_arguments

_CHECKS = {"epsilon": require_positive, "delta": require_probability}
_NEVER = Bound(0.0)
# A case tests a claim only if its trials could confirm a rate this many times the one allowed.
_DETECTABLE = 10


def _own_options(checker: Checker) -> dict[str, Option]:
    """The parameters that are not drawn. One with no default must be given."""
    first = draw_values(checker.strategy, seed=0, count=1)
    supplied = {"subject", "rng", *(first[0].value if first else checker.parameters)}
    options = {}
    for name, parameter in checker.parameters.items():
        is_required = parameter.default is parameter.empty
        if name in supplied or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if name not in declared(RunOptions):
            options[name] = Option("required" * is_required, _CHECKS.get(name))
        elif is_required:
            raise InputError(
                f"`{name}` is an option of every audit; give that parameter another name"
            )
    return options


def _ignores_subject(body: Any) -> bool:
    code = getattr(body, "__code__", None)
    if code is None or "subject" not in code.co_varnames:
        return False
    # Some instructions load two names at once, and an inner function gets it through a cell.
    return not any("subject" in str(each.argval) for each in dis.get_instructions(code))


class _SameDraws(OnCopies):
    """Each call gets `rng` as it stood when this was made."""

    def __init__(self, body: Any, rng: Rng) -> None:
        super().__init__(body)
        self._rng, self._state = rng, rng.bit_generator.state

    def __call__(self, **arguments: Any) -> Any:
        self._rng.bit_generator.state = self._state
        return super().__call__(**arguments, rng=self._rng)


class ClaimGuarantee(Guarantee):
    """A run is one call of a contract, or else as many calls as give `trials_a_run` trials."""

    def __init__(
        self,
        checker: Checker,
        name: str,
        statement: str,
        subject: Subject,
        given: Mapping[str, Any],
    ) -> None:
        own = _own_options(checker)
        contract = Option("The claim itself.", own="code")
        super().__init__(subject, given, {"contract": contract, **own, **declared(RunOptions)})
        for missing in (each for each in own if own[each].help and each not in given):
            raise InputError(f"the contract {name} needs `{missing}`")
        self.options.pop("contract", None)  # It holds the strategy, which workers do without.
        self._checker, self.strategy = dataclasses.replace(checker, given={}), checker.strategy
        self._values = {each: given[each] for each in own if each in given}
        self._takes_rng = "rng" in checker.parameters
        self._is_contract = "contract" in given and "subject" in checker.parameters
        self.promise = statement + f" Here {case_in_words(plain(self._values))}." * bool(
            self._values
        )
        self.set_clauses({name: "the trial fails"})

    def prepare(self) -> TrialFunction:
        body = functools.partial(self._checker.body, **self._values)
        if self._is_contract:
            subject = self.subject.loaded()
            params = self.subject.params
            body = functools.partial(
                body, subject=functools.partial(subject, **params) if params else subject
            )
        body_on_copies = OnCopies(body)
        least = 1 if self._is_contract else self._checker.trials_a_run

        def outcome_of(arguments: Mapping[str, Any], request: Request) -> Any:
            try:
                with sampling_through(request):
                    rng = {"rng": request.rng} if self._takes_rng else {}
                    return body_on_copies(**arguments, **rng)
            except (PremiseNotMet, UnsatisfiedAssumption):
                return PremiseNotMet

        def trial(case: Drawn[Any], request: Request) -> Trial | None:
            rerun = _SameDraws(body, request.rng) if self._takes_rng else body_on_copies
            if (outcome := guard.call(outcome_of, case.value, request)) is PremiseNotMet:
                return None
            if not isinstance(outcome, Trials):
                return self._compared(outcome, rerun, case.value)
            scores = list(outcome.scores)
            is_tilted = request.draws and request.draws.is_tilted  # Only the first call would be.
            for _ in range(0 if is_tilted else math.ceil(least / len(scores)) - 1):
                if (more := guard.call(outcome_of, case.value, request)) is not PremiseNotMet:
                    if getattr(more, "bound", None) != outcome.bound:
                        raise InputError("the bound of a trial must depend on its case alone")
                    scores += more.scores
            return Trial(Trials(tuple(scores), outcome.bound, outcome.name))

        return trial

    def _compared(self, outcome: Any, body: Any, arguments: Mapping[str, Any]) -> Trial:
        """Comparisons must hold in every run, so one that fails is a rate over the limit of 0."""
        try:
            comparisons = comparisons_of(outcome)
        except TypeError as error:
            raise InputError(str(error)) from None
        losses = []
        for position, each in enumerate(comparisons):
            holds = self._holds(each, body, arguments, position)
            share = slacks(each)[1] if holds else -1
            thresholds = (1, math.inf if holds is None else 1)
            losses.append(
                Loss(self.audited[0], min(1, 1 - share) if holds else 2, 1, thresholds=thresholds)
            )
        return Trial(losses, bound=_NEVER)

    def _holds(
        self, comparison: Comparison, body: Any, arguments: Mapping[str, Any], position: int
    ) -> bool | None:
        """None if floats leave it open. A subject answers for its own rounding."""
        decision = settle(comparison, body, arguments, position)
        if self._is_contract and is_forgiven(decision, comparison):
            return None
        if decision.holds is not None:
            return decision.holds

        def is_constant(position: int, side: str) -> bool:
            return self._is_contract or side == "bound"

        # Whole inputs often put a formula on an exact tie. Random ones and a subject seldom do.
        must_move = not (self._is_contract or self._takes_rng)
        cause = cause_of_violation(
            comparison, body, arguments, position, is_constant, must_move=must_move
        )
        return None if cause == "unclear" else cause == "rounding"

    def cases(self, seed: int) -> Iterator[Hashable]:
        if self._is_contract:
            return itertools.chain.from_iterable(batches(self.strategy, seed))
        values = draw_values(self.strategy, seed=seed, count=self._checker.examples)
        return itertools.islice(itertools.cycle(values), self._checker.examples)

    def neighbours(self, case: Drawn[Any], seed: int, count: int) -> list[Drawn[Any]]:
        return draw_neighbours(self.strategy, case, seed=seed, count=count)

    def shrink(self, case: Drawn[Any], shrinker: Shrinker) -> None:
        shrink_drawn(self.strategy, case, shrinker.fails)

    def saved(self, case: Drawn[Any]) -> dict[str, Any]:
        return saved_arguments(case)

    def restored(self, saved: dict[str, Any]) -> Drawn[Any]:
        """Arguments that JSON holds exactly are used as they are, and others are drawn again."""
        inspect.signature(self._checker.body).bind_partial(**saved["arguments"])
        if "choices" not in saved:
            return Drawn(dict(saved["arguments"]), tuple(saved["arguments"].items()))
        case = redrawn(self.strategy, list(map(read_choice, saved["choices"])))
        if case is None or plain(case.value) != saved["arguments"]:
            raise ValueError("the claim's strategy no longer gives it")
        return case

    def described(self, case: Drawn[Any]) -> list[str]:
        return [case_in_words(plain(case.value))]

    def atoms_in_words(self, case: Drawn[Any], sample: str, atoms: tuple[int, ...]) -> str:
        given = distributions_in(case.value)
        if len(given) != 1 or max(atoms) >= len(values := given[0].values):
            return super().atoms_in_words(case, sample, atoms)
        return f"the value {listed(f'{values[atom]:g}' for atom in atoms)}"

    def failure(self, clause: str, case: Drawn[Any]) -> str:
        return "the promise fails" if clause in self.clauses else f"{clause} is over its limit"

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        is_ignored = self._is_contract and _ignores_subject(self._checker.body)
        return [f"{self.subject.name} itself: the contract never uses `subject`."] * is_ignored

    def doubt(self, bounds: Mapping[Any, Bound | None]) -> str | None:
        trials = (
            self.options["budget"] if self._is_contract else BUDGET_EXTENSION * self._checker.trials
        )
        level = self.options["alpha"] * candidate_share(1)

        @functools.cache
        def is_testable(bound: Bound | None) -> bool:
            if bound is None or not bound.allowed:
                return bound is not None
            rate = min(1, _DETECTABLE * bound.allowed)
            return trials_to_confirm(rate, bound.allowed, level) <= trials

        if reason := too_few_cases(sum(map(bool, bounds.values())), len(bounds)):
            return reason
        testable = (isinstance(case, Tilted) or is_testable(bounds[case]) for case in bounds)
        reason = too_few_cases(sum(testable), len(bounds))
        limit = f"a limit that {trials:,} trials can test, which is neither tiny nor near 1"
        return reason and f"{reason} with {limit}"
