"""The concept classes that have a name."""

from pqverify.engine.errors import InputError, look_up
from pqverify.scenarios.boolean import CONJUNCTIONS, PARITIES
from pqverify.scenarios.boxes import BOXES, INTERVALS, THRESHOLDS
from pqverify.scenarios.concepts import ConceptClass
from pqverify.scenarios.halfspaces import HALFSPACES, HOMOGENEOUS_HALFSPACES

CONCEPT_CLASSES = {
    family.name: family
    for family in (
        THRESHOLDS,
        INTERVALS,
        BOXES,
        HALFSPACES,
        HOMOGENEOUS_HALFSPACES,
        CONJUNCTIONS,
        PARITIES,
    )
}


def concept_class(concepts: str | ConceptClass) -> ConceptClass:
    if isinstance(concepts, str):
        return look_up("concept class", concepts, CONCEPT_CLASSES)
    if not isinstance(concepts, ConceptClass):
        raise InputError(f"concepts must be a name or a ConceptClass, not {concepts!r}")
    return concepts
