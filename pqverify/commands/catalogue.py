"""Finding claims: the papers', and those in a user's files. Declaring one is all it takes."""

import difflib
import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from pqverify.engine.claims import Claim, Erratum
from pqverify.engine.errors import InputError, unknown_name
from pqverify.engine.loading import Reference, Source
from pqverify.engine.results import Remark

Target: TypeAlias = str | Path | Claim | Erratum

SUBJECTS = ("probability", "boosting", "halfspaces", "density", "learners")


@dataclass
class Catalogue:
    claims: dict[str, Claim] = field(default_factory=dict)
    errata: dict[str, Erratum] = field(default_factory=dict)
    remarks: dict[str, Remark] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)

    def add(self, subject: str, values: Iterable[object]) -> list[str]:
        """Take the claims, errata and remarks among `values`, and give their ids."""
        found = []
        for value in values:
            if isinstance(value, Claim):
                found.append(self._enter(self.claims, value.id, value, subject))
            elif isinstance(value, Erratum):
                found.append(self._enter(self.errata, value.remark.id, value, subject))
            elif isinstance(value, Remark):
                found.append(self._enter(self.remarks, value.id, value, subject))
        return found

    def _enter(self, table: dict[str, Any], id: str, value: object, subject: str) -> str:
        if id in self.subjects and table.get(id) is not value:
            raise InputError(f"two claims have the id {id!r}")
        table[id] = value
        self.subjects.setdefault(id, subject)
        return id

    def add_subject(self, subject: str) -> None:
        package = importlib.import_module(f"pqverify.{subject}.claims")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            self.add(subject, vars(importlib.import_module(module.name)).values())

    def add_papers(self) -> None:
        for subject in SUBJECTS:
            self.add_subject(subject)

    def with_parts(self, ids: Iterable[str]) -> list[str]:
        """The ids, each after the claims that it combines, and each once."""
        ordered: dict[str, None] = {}

        def visit(id: str, within: tuple[str, ...]) -> None:
            if id in within:
                raise InputError(f"the claim {id!r} is combined from itself")
            if within and id not in self.claims:
                raise unknown_name(f"part of {within[-1]}", id, self.claims)
            for part in self.claims[id].parts if id in self.claims else ():
                visit(part, (*within, id))
            ordered[id] = None

        for id in ids:
            visit(id, ())
        return list(ordered)


def _unknown_target(name: str, known: list[str]) -> InputError:
    """The papers have too many claims to list in a message."""
    if difflib.get_close_matches(name, known):
        return unknown_name("claim or subject", name, known)
    return InputError(
        f"unknown claim or subject {name!r}. Give your own claims as FILE.py or FILE.py:NAME; "
        "`pqverify list` shows those of the papers"
    )


@dataclass(frozen=True)
class Selection:
    """What the user asked for, in a form that a worker can turn into the same catalogue.

    Each file comes with the name of the one claim that is wanted from it, or with "" for all.
    """

    names: tuple[str, ...]
    files: tuple[tuple[Source, str], ...]
    objects: tuple[Claim | Erratum, ...]

    @classmethod
    def of(cls, targets: Sequence[Target]) -> "Selection":
        objects = [each for each in targets if isinstance(each, Claim | Erratum)]
        texts = [str(each) for each in targets if not isinstance(each, Claim | Erratum)]
        found = {text: re.fullmatch(r"(.*\.py)(?::(\w+))?", text) for text in texts}
        files = [(Source.read(each[1]), each[2] or "") for each in found.values() if each]
        names = [text for text in texts if not found[text]] if targets else SUBJECTS
        return cls(tuple(names), tuple(files), tuple(objects))

    @property
    def sources(self) -> list[Source]:
        return [source for source, _ in self.files]

    @property
    def is_users(self) -> bool:
        return bool(self.files or self.objects)

    def open(self) -> tuple[Catalogue, list[str]]:
        """The catalogue, and the chosen ids. A claim brings the errata and remarks beside it."""
        catalogue = Catalogue()
        chosen = catalogue.add("yours", self.objects)
        for source, name in self.files:
            file = source.path.name
            found = catalogue.add(file, vars(source.module()).values())
            if name:
                found = catalogue.add(file, [Reference(source, name, "")()])
            if not found:
                raise InputError(
                    f"{file}:{name} is not a claim" if name else f"{file} declares no claim"
                )
            chosen += found
        parts = {part for claim in catalogue.claims.values() for part in claim.parts}
        if self.names or parts - catalogue.claims.keys():
            catalogue.add_papers()
        for name in self.names:
            if name not in catalogue.subjects and name not in SUBJECTS:
                raise _unknown_target(name, [*catalogue.subjects, *SUBJECTS])
            chosen += [id for id, subject in catalogue.subjects.items() if name in (id, subject)]
        contracts = [
            id
            for id, each in catalogue.claims.items()
            if each.checker and each.checker.needs_subject
        ]
        if not (chosen := [id for id in chosen if id not in contracts]):
            raise InputError(f"{contracts[0]} is a contract: give it to `audit`, with a subject")
        chosen += [catalogue.remarks[name].of for name in self.names if name in catalogue.remarks]
        slips = [*(each.remark for each in catalogue.errata.values()), *catalogue.remarks.values()]
        return catalogue, catalogue.with_parts(chosen + [s.id for s in slips if s.of in chosen])
