"""From a learner and the options that the user gave to the guarantee that is audited."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from pqverify.contracts.options import AuditOptions
from pqverify.engine.errors import InputError, unknown_name
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import checked, declared, required
from pqverify.engine.results import Evidence


class _Family(NamedTuple):
    """It is chosen by its `option`, or by a name in its module's `CONTRACTS`.

    Its module is imported on use, since most audits need neither pandas nor scipy.
    """

    module: str
    guarantee: str
    option: str | None = None

    def load(self, name: str) -> Any:
        return getattr(importlib.import_module(f"pqverify.contracts.{self.module}"), name)


# These read tables too, so their names are looked for before any option is.
_LIBRARY_FAMILIES = (
    _Family("coverage.guarantee", "CoverageGuarantee"),
    _Family("coverage.shift_tests", "ShiftTestGuarantee"),
)
_FAMILIES = (
    _Family("shift.guarantee", "ShiftGuarantee"),
    _Family("slices.guarantee", "SliceGuarantee", option="data"),
    _Family("estimators.guarantee", "FamilyGuarantee", option="family"),
    *_LIBRARY_FAMILIES,
)


def _family_of(given: Mapping[str, Any]) -> _Family:
    if isinstance(name := given.get("contract"), str):
        for family in (each for each in _LIBRARY_FAMILIES if name in each.load("CONTRACTS")):
            return family
    for family in (each for each in _FAMILIES if each.option in given):
        return family
    if not isinstance(name := required(given, "contract"), str) or ":" in name:
        return _FAMILIES[0]
    for family in (each for each in _FAMILIES if name in each.load("CONTRACTS")):
        return family
    raise unknown_name("contract", name, [c for each in _FAMILIES for c in each.load("CONTRACTS")])


def guarantee_for(
    learner: Any, params: Mapping[str, Any] | None = None, **options: Any
) -> Guarantee:
    """The promise that `learner` makes under these options, which are those of `pqverify.audit`."""
    subject = learner if isinstance(learner, Subject) else Subject.of(learner, params)
    given = {name: value for name, value in options.items() if value is not None}
    if hasattr(claim := resolved(given.get("contract")), "as_guarantee"):
        return cast(Guarantee, claim.as_guarantee(subject, given))
    known = declared(AuditOptions)
    checked({name: given[name] for name in given if name in known}, known)
    family = _family_of(given)
    guarantee_class: Any = family.load(family.guarantee)
    for name in sorted(given.keys() & known.keys() - declared(guarantee_class.Options).keys()):
        if known[name].default is None or given.pop(name) != known[name].default:
            homes = (f for f in _FAMILIES if name in declared(f.load(f.guarantee).Options))
            needed = next(homes).option
            advice = f"; give `{needed}` too" if needed and not family.option else ""
            raise InputError(f"`{name}` has no meaning for this contract{advice}")
    return cast(Guarantee, guarantee_class(subject, given))


def audit_evidence(learner: Any, **options: Any) -> Evidence:
    """Audit `learner` in this process, as a claim about it does."""
    from pqverify.engine.judging import evidence_from  # It imports Hypothesis's strategies.

    return evidence_from(guarantee_for(learner, **options))
