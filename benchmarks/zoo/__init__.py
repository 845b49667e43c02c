"""Learners with known ground truth, and the plain-Hypothesis auditor to compare with.

``manifest.json`` gives each learner's module, its claim and, if it has one, its fault.
``rare.json`` does the same for the faults that are rare or slight.
The "new" set was written without sight of the auditor.

The arguments for the correct learners hold for every distribution, at the sample
sizes in the manifest (m train, n test), provided that labels are exact. A
halfspace evaluated in floating point is not a halfspace within rounding error of
its boundary, so an auditor must label such points exactly or keep off them.
"""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pqverify.contracts.options import AuditOptions
from pqverify.engine.options import declared


def read_manifest(name: str = "manifest") -> list[dict[str, Any]]:
    """Every learner's entry: its claim, and the truth about it."""
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text())


def load_learner(entry: dict[str, Any]) -> Callable[..., Any]:
    """The learner that a manifest entry describes."""
    return getattr(importlib.import_module(entry["module"]), entry["name"])


def options_of(entry: dict[str, Any]) -> dict[str, Any]:
    """The options of `pqverify.audit` that state the entry's promise, with all of its clauses."""
    return {name: entry[name] for name in entry.keys() & declared(AuditOptions).keys() - {"clause"}}
