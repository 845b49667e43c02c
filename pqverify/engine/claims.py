"""Declaring claims, their mutants and proofs, and the errata beside them."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from hypothesis import strategies as st

from pqverify.engine.errors import InputError, require_count, unknown_name
from pqverify.engine.loading import Subject
from pqverify.engine.outcomes import Comparison
from pqverify.engine.results import Remark, SlipKind

if TYPE_CHECKING:
    from pqverify.engine.guarantee import Guarantee

Arguments: TypeAlias = Mapping[str, Any]
Given: TypeAlias = Mapping[str, st.SearchStrategy[Any]] | st.SearchStrategy[Arguments]
Body: TypeAlias = Callable[..., Any]

_MIN_CASES, _MIN_SHARE = 20, 0.1
_EXAMPLES, _TRIALS = 200, 2000


def too_few_cases(met: int, tried: int) -> str | None:
    """Why finding no witness would be inconclusive, if too few cases really tested the claim."""
    needed = max(1, _MIN_CASES * (tried >= 4 * _MIN_CASES), _MIN_SHARE * tried)
    return None if met >= needed else f"only {met} of {tried} cases met the premises"


class Mutant:
    """A false variant of a claim: its function, called with some defaults replaced.

    Parameters
    ----------
    name
        What is false about it, in a few words.
    **changes
        New values for parameters of the claim's function.
    """

    def __init__(self, name: str, /, **changes: Any) -> None:
        self.name, self.changes = name, changes


@dataclass(frozen=True)
class Proof:
    """Comparisons between sympy expressions that together give `covers`.

    Parameters
    ----------
    covers
        What is proved, in words, such as "every real p".
    steps
        A function that returns the comparisons. It may state premises.
    whole
        Whether that is all of the claim. Only such a proof earns the verdict `proved`.
    """

    covers: str
    steps: Callable[[], Comparison | Sequence[Comparison]]
    whole: bool = True


@dataclass(frozen=True)
class Domain:
    """A finite set of cases that is all that a claim speaks of, and so can prove it.

    Parameters
    ----------
    description
        The set, in words.
    cases
        A function that gives every case, each as the keyword arguments of the claim's function.

    Raises
    ------
    InputError
        If `cases` is not a function.
    """

    description: str
    cases: Callable[[], Iterable[Arguments]]

    def __post_init__(self) -> None:
        if not callable(self.cases):
            raise InputError('`cases` must be a function, such as lambda: [{"n": 1}, {"n": 2}]')


@dataclass(frozen=True)
class Checker:
    """A function to refute, and where to look. With nowhere to look, it gives a guarantee.

    If it `guards_code`, what that code computes counts as it is, whether it rounded or not.
    """

    body: Body
    given: Given | Domain | None
    examples: int
    trials: int
    sizes_itself: bool = False
    guards_code: bool = False

    @classmethod
    def of(
        cls, body: Body, given: Given | Domain | None, examples: int | None, trials: int | None
    ) -> "Checker":
        """If neither count is given, `check` may go further than the usual ones."""
        counts = (
            _EXAMPLES if examples is None else examples,
            _TRIALS if trials is None else trials,
        )
        return cls(body, given, *counts, sizes_itself=examples is None and trials is None)

    def __post_init__(self) -> None:
        require_count("examples", self.examples)
        require_count("trials", self.trials)
        if isinstance(self.given, Mapping):
            self.require_parameters(self.given)
        if self.given is None and not (self.is_audit or "subject" in self.parameters):
            raise InputError(f"{self.body.__name__} needs `given`: a strategy for each parameter")

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.body).parameters

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        parameters = self.parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    def with_floats(self, case: Arguments) -> dict[str, Any]:
        """The case and each default that is a float, since those may be rounded too."""
        floats = {name: each for name, each in self.defaults.items() if isinstance(each, float)}
        return floats | dict(case)

    @property
    def is_audit(self) -> bool:
        return self.given is None and {"seed", "alpha"} <= self.parameters.keys()

    @property
    def needs_subject(self) -> bool:
        subject = self.parameters.get("subject")
        return subject is not None and subject.default is subject.empty

    @property
    def trials_a_run(self) -> int:
        return max(8, self.trials // (100 if self.sizes_itself else 50))

    @property
    def strategy(self) -> st.SearchStrategy[Arguments]:
        if isinstance(given := {} if self.given is None else self.given, Domain):
            return st.sampled_from(list(given.cases()))
        if isinstance(given, Mapping):  # `fixed_dictionaries` would draw an order of keys too.
            return st.tuples(*given.values()).map(lambda each: dict(zip(given, each, strict=True)))
        return given

    def changed(self, **changes: Any) -> "Checker":
        return dataclasses.replace(self, body=functools.partial(self.body, **changes))

    def as_guarantee(
        self, id: str, statement: str, subject: Subject | None, options: Mapping[str, Any]
    ) -> "Guarantee":
        from pqverify.engine.claim_guarantee import ClaimGuarantee  # It imports this module.

        if not self.is_audit:
            if subject and "subject" not in self.parameters:
                raise InputError(f"the claim {id} is no contract: its function takes no `subject`")
            return ClaimGuarantee(self, id, statement, subject or Subject(id, dict), options)
        guarantee: Guarantee = self.body(
            seed=options.get("seed", 0), alpha=options.get("alpha", 1e-6)
        )
        return guarantee

    def require_parameters(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.parameters:
                raise unknown_name(f"parameter of {self.body.__name__}", name, self.parameters)


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A statement with the means to check it. Made by `claim`, `cited` or `combined`."""

    id: str
    source: str
    statement: str
    rests_on: tuple[str, ...] = ()
    guards: tuple[str, ...] = ()
    checker: Checker | None = None
    proof: Proof | None = None
    mutants: tuple[Mutant, ...] = field(default=(), repr=False)
    caveat: str | None = None
    uncheckable_because: str | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self.checker is None:
            raise InputError(f"the claim {self.id!r} has no function of its own")
        return self.checker.body(*arguments, **keywords)

    def as_guarantee(self, subject: Subject | None, options: Mapping[str, Any]) -> "Guarantee":
        if self.checker is None:
            raise InputError(f"the claim {self.id!r} has no function of its own")
        return self.checker.as_guarantee(self.id, self.statement, subject, options)

    @property
    def parts(self) -> tuple[str, ...]:
        """The claims whose verdicts make up this one's, if it only combines others."""
        return () if self.checker or self.uncheckable_because else self.rests_on


@dataclass(frozen=True)
class Erratum:
    """A statement as printed, which `checker` is expected to refute."""

    remark: Remark
    checker: Checker

    @property
    def id(self) -> str:
        return self.remark.id

    def as_guarantee(self, subject: Subject | None, options: Mapping[str, Any]) -> "Guarantee":
        return self.checker.as_guarantee(self.id, self.remark.printed, subject, options)


def claim(
    id: str,
    *,
    statement: str,
    source: str = "",
    given: Given | Domain | None = None,
    rests_on: Sequence[str] = (),
    guards: Sequence[str] = (),
    mutants: Sequence[Mutant] = (),
    proof: Proof | None = None,
    caveat: str | None = None,
    examples: int | None = None,
    trials: int | None = None,
) -> Callable[[Body], Claim]:
    """Turn a function of one case into a claim.

    The function calls `premise` for what it assumes, and returns `at_most(observed, bound)`
    or its kin, or a list of them. If it takes `rng` it returns `trial(...)` or `average(...)`.
    If it takes `subject` the claim is a contract, with which `pqverify.audit` audits any subject.

    Parameters
    ----------
    id
        The name by which `pqverify check` selects it.
    statement
        Plain text, with LaTeX between dollar signs.
    source
        The paper and the number of its result.
    given
        A strategy for each parameter, one strategy of keyword arguments, or a `Domain`.
    rests_on
        The ids of the claims that its proof uses.
    guards
        The names of the functions that it runs and checks. The report lists it under each.
    mutants
        False variants, which this very search must refute.
    proof
        Steps for the prover to close. Hypothesis attacks the claim all the same.
    caveat
        What the check does not establish.
    examples
        How many cases Hypothesis draws. With neither this nor `trials`, the search sizes itself:
        up to about 2,400 cases, or 10,000 trials. With only one, the other is 200 or 2,000.
    trials
        The random trials spent on the worst case, and up to ten times more if it keeps failing.

    Returns
    -------
    Callable
        A decorator that gives the `Claim`.

    Raises
    ------
    InputError
        If `given` or a mutant names a parameter that the function does not have.

    Examples
    --------
    >>> from pqverify import at_most
    >>> @claim("square", statement="$x^2 \\\\le x$ on $[0, 1]$", given={"x": st.fractions(0, 1)})
    ... def square(x):
    ...     return at_most(x * x, x)
    """

    def declare(body: Body) -> Claim:
        checker = Checker.of(body, given, examples, trials)
        for mutant in mutants:
            checker.require_parameters(mutant.changes)
        return Claim(
            id=id,
            source=source,
            statement=statement,
            rests_on=tuple(rests_on),
            guards=(guards,) if isinstance(guards, str) else tuple(guards),
            checker=dataclasses.replace(checker, guards_code=bool(guards)),
            proof=proof,
            mutants=tuple(mutants),
            caveat=caveat,
        )

    return declare


def cited(
    id: str, *, source: str, statement: str, reason: str, rests_on: Sequence[str] = ()
) -> Claim:
    """Declare a claim that no program can check.

    Parameters
    ----------
    id, source, statement, rests_on
        As for `claim`.
    reason
        Why it cannot be checked.

    Returns
    -------
    Claim
        Its verdict is always `cited`.
    """
    return Claim(
        id=id,
        source=source,
        statement=statement,
        rests_on=tuple(rests_on),
        uncheckable_because=reason,
    )


def combined(
    id: str, *, source: str, statement: str, parts: Sequence[str], caveat: str | None = None
) -> Claim:
    """Declare a claim that only joins other claims.

    Parameters
    ----------
    id, source, statement, caveat
        As for `claim`.
    parts
        The ids of the claims that it joins.

    Returns
    -------
    Claim
        It takes the weakest verdict of its parts, and all their mutants.

    Raises
    ------
    InputError
        If it has no parts.
    """
    if not parts:
        raise InputError(f"the combined claim {id!r} needs at least one part")
    return Claim(id=id, source=source, statement=statement, rests_on=tuple(parts), caveat=caveat)


def erratum(
    id: str,
    *,
    of: str,
    source: str,
    printed: str,
    repair: str,
    consequence: str,
    gist: str = "",
    kind: SlipKind = "false-statement",
    given: Given | Domain | None = None,
    examples: int | None = None,
    trials: int | None = None,
) -> Callable[[Body], Erratum]:
    """Turn a function of one case into a statement as printed, which a check must refute.

    Parameters
    ----------
    id, source, given, examples, trials
        As for `claim`.
    of
        The id of the claim that checks its repair.
    printed, repair
        The statement as the paper has it, and as it should be.
    consequence
        Whether the paper's theorems survive.
    gist
        All of that for a newcomer, in a sentence or two.
    kind
        "false-statement", "proof-gap", "edge-case", "typo" or "unstated-assumption".

    Returns
    -------
    Callable
        A decorator that gives the erratum.

    Raises
    ------
    InputError
        If `given` names a parameter that the function does not have.
    """
    remark = Remark(
        id=id,
        of=of,
        kind=kind,
        source=source,
        printed=printed,
        repair=repair,
        consequence=consequence,
        gist=gist,
    )
    return lambda body: Erratum(remark, Checker.of(body, given, examples, trials))
