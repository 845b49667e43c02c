"""Property-based verification for learning under distribution shift.

Names are imported on first use, so that `pqverify --help` and unrelated pytest runs stay quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pqverify import strategies as strategies
    from pqverify.commands.auditing import audit as audit
    from pqverify.commands.checking import check as check
    from pqverify.commands.checking import list_claims as list_claims
    from pqverify.commands.prediction import predict as predict
    from pqverify.commands.replaying import replay as replay
    from pqverify.commands.reports import report as report
    from pqverify.engine.claims import Domain as Domain
    from pqverify.engine.claims import Mutant as Mutant
    from pqverify.engine.claims import Proof as Proof
    from pqverify.engine.claims import cited as cited
    from pqverify.engine.claims import claim as claim
    from pqverify.engine.claims import combined as combined
    from pqverify.engine.claims import erratum as erratum
    from pqverify.engine.errors import InputError as InputError
    from pqverify.engine.errors import LimitError as LimitError
    from pqverify.engine.errors import PQVerifyError as PQVerifyError
    from pqverify.engine.outcomes import at_least as at_least
    from pqverify.engine.outcomes import at_most as at_most
    from pqverify.engine.outcomes import equal as equal
    from pqverify.engine.outcomes import greater_than as greater_than
    from pqverify.engine.outcomes import less_than as less_than
    from pqverify.engine.outcomes import premise as premise
    from pqverify.engine.outcomes import trial as trial
    from pqverify.learners.pq_classifier import PQClassifier as PQClassifier
    from pqverify.scenarios.concepts import ConceptClass as ConceptClass
    from pqverify.scenarios.scenario import Scenario as Scenario
    from pqverify.scenarios.scenario import make_scenario as make_scenario

_HOMES = {
    "commands.auditing": ["audit"],
    "commands.checking": ["check", "list_claims"],
    "commands.prediction": ["predict"],
    "commands.replaying": ["replay"],
    "commands.reports": ["report"],
    "engine.claims": ["Domain", "Mutant", "Proof", "cited", "claim", "combined", "erratum"],
    "engine.errors": ["InputError", "LimitError", "PQVerifyError"],
    "engine.outcomes": [
        "at_least",
        "at_most",
        "equal",
        "greater_than",
        "less_than",
        "premise",
        "trial",
    ],
    "learners.pq_classifier": ["PQClassifier"],
    "scenarios.concepts": ["ConceptClass"],
    "scenarios.scenario": ["Scenario", "make_scenario"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_SUBPACKAGES = ["boosting", "density", "halfspaces", "learners", "probability", "strategies"]
__all__ = sorted([*_HOME_OF, *_SUBPACKAGES])


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOME_OF:
        return getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
