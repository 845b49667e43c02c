"""From a learner and the options that the user gave to the guarantee that is audited."""

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from pqverify.contracts.options import AuditOptions
from pqverify.engine.errors import InputError, unknown_name
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import Option, checked, declared, required
from pqverify.engine.results import Evidence


class _Family(NamedTuple):
    """It is chosen by its `option`, or by a name in its module's `CONTRACTS`, if it has any.

    Its module is imported on use, since most audits need neither pandas nor scipy.
    """

    module: str
    guarantee: str
    option: str | None = None

    def _imported(self) -> dict[str, Any]:
        return vars(importlib.import_module(f"pqverify.contracts.{self.module}"))

    @property
    def guarantee_class(self) -> Any:
        return self._imported()[self.guarantee]

    @property
    def contracts(self) -> Any:
        return self._imported().get("CONTRACTS", ())

    @property
    def options(self) -> dict[str, Option]:
        return declared(self.guarantee_class.Options)


_FAMILIES = (
    _Family("shift.rare", "TiltedShiftGuarantee"),
    _Family("coverage.guarantee", "CoverageGuarantee"),
    _Family("coverage.shift_tests", "ShiftTestGuarantee"),
    _Family("slices.guarantee", "SliceGuarantee", option="data"),
    _Family("estimators.guarantee", "FamilyGuarantee", option="family"),
)


def _family_of(given: Mapping[str, Any]) -> _Family:
    """The one with the contract's name, unless it does not take the option that chose another."""
    chosen = next((each for each in _FAMILIES if each.option in given), None)
    name = given.get("contract") if chosen else required(given, "contract")
    if not isinstance(name, str) or ":" in name:
        return chosen or _FAMILIES[0]
    if not (named := next((each for each in _FAMILIES if name in each.contracts), None)):
        raise unknown_name("contract", name, [c for f in _FAMILIES for c in f.contracts])
    return chosen if chosen and chosen.option not in named.options else named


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
    for name in sorted(given.keys() & known.keys() - family.options.keys()):
        if known[name].default is None or given.pop(name) != known[name].default:
            homes = (each for each in _FAMILIES if each.option and name in each.options)
            needed = None if name in _FAMILIES[0].options else next((f.option for f in homes), None)
            advice = f"; give `{needed}` too" if needed and not family.option else ""
            raise InputError(f"`{name}` has no meaning for this contract{advice}")
    return cast(Guarantee, family.guarantee_class(subject, given))


def audit_evidence(learner: Any, **options: Any) -> Evidence:
    """Audit `learner` in this process, as a claim about it does."""
    from pqverify.engine.judging import evidence_from  # It imports Hypothesis's strategies.

    return evidence_from(guarantee_for(learner, **options))
