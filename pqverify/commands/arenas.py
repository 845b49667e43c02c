"""From what the user typed to the arena in which it is audited."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pqverify.auditing.arena import Arena
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.settings import OWN_SETTINGS, AuditSettings
from pqverify.auditing.shift_arena import ShiftArena
from pqverify.commands.loading import Reference, Source, resolved
from pqverify.engine.errors import InputError, unknown_name
from pqverify.engine.paths import without_local_paths
from pqverify.engine.witnesses import plain

_FIELDS = {field.name: field for field in dataclasses.fields(AuditSettings)}


def settings_from(keywords: Mapping[str, Any]) -> AuditSettings:
    for name in keywords.keys() - _FIELDS.keys():
        raise unknown_name("setting", name, _FIELDS)
    for name in ("epsilon", "delta"):
        if name not in keywords:
            raise InputError(f"an audit needs --{name}")
    return AuditSettings(**keywords)


def saved_settings(settings: AuditSettings, entrant: Entrant) -> dict[str, Any]:
    """As JSON data. An object of the user's is saved as "python:" and its name."""
    saved = {name: getattr(settings, name) for name in _FIELDS if name != "seed"}
    for name in OWN_SETTINGS:
        if not isinstance(value := saved[name], str | Path | None):
            saved[name] = f"python:{getattr(value, '__name__', type(value).__name__)}"
        elif value is not None:
            saved[name] = without_local_paths(str(value))
    saved |= {"budget": settings.calls, "max_budget": settings.max_calls}
    saved["params"] = dict(entrant.params) or None
    return {name: plain(value) for name, value in saved.items() if value is not None}


def entrant_of(learner: Any, params: Mapping[str, Any] | None) -> Entrant:
    if isinstance(learner, str):
        return Entrant(without_local_paths(learner), Reference.parse(learner), params or {})
    return Entrant.of(learner, params)


def input_files(entrant: Entrant, settings: AuditSettings) -> list[str | Path]:
    home = getattr(entrant.load, "home", None)
    files = [home.path if isinstance(home, Source) else None, settings.data]
    return [each for each in files if isinstance(each, str | Path)]


def arena_for(entrant: Entrant, settings: AuditSettings) -> Arena:
    own = {name: resolved(getattr(settings, name)) for name in OWN_SETTINGS if name != "data"}
    settings = settings.but(**own)
    # These two load pandas and scipy, which most audits never need.
    if settings.data is not None:
        from pqverify.commands import table_audit

        return table_audit.arena_for(entrant, settings)
    if settings.family is not None or str(settings.contract).endswith("estimator"):
        from pqverify.density.auditing.family_arena import FamilyArena

        return FamilyArena(entrant, settings)
    return ShiftArena(entrant, settings)
