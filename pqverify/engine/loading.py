"""Finding the object that FILE.py:NAME or MODULE:NAME names."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import os
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pqverify.engine.errors import InputError, unknown_name
from pqverify.engine.witnesses import without_local_paths


@dataclass(frozen=True)
class Source:
    """A user's Python file, read once, so that a worker anywhere runs the very same code."""

    path: Path
    code: bytes
    typed: str

    @classmethod
    def read(cls, name: str | Path) -> "Source":
        path = Path(name)
        if not path.is_file():
            neighbours = [str(each) for each in path.parent.glob("*.py")]
            raise unknown_name("file", str(path), neighbours)
        try:
            return cls(path.resolve(), path.read_bytes(), str(name))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error

    def module(self) -> types.ModuleType:
        digest = hashlib.blake2b(bytes(self.path) + self.code, digest_size=4).hexdigest()
        name = f"{self.path.stem.replace('.', '_')}_{digest}"
        if name not in sys.modules:
            self._run_as(name)
        return sys.modules[name]

    def _run_as(self, name: str) -> None:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(self.path)
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        try:
            text = importlib.util.decode_source(self.code)
            linecache.cache[module.__file__] = (len(text), None, text.splitlines(True), name)
            exec(compile(text, self.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {each.lineno}" for each in frames if each.filename == str(self.path)]
            place = f"{self.path.name}{lines[-1] if lines else ''}"
            raise InputError(f"loading {place} raised {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Reference:
    """Calling it gives the object."""

    home: Source | str
    name: str
    directory: str

    @classmethod
    def parse(cls, text: str) -> "Reference":
        home, _, name = text.rpartition(":")
        if not home or not name:
            raise InputError(f"expected FILE.py:NAME or MODULE:NAME, not {text!r}")
        is_file = home.endswith(".py") or os.sep in home
        return cls(Source.read(home) if is_file else home, name, str(Path.cwd()))

    def __call__(self) -> Any:
        module = self.home.module() if isinstance(self.home, Source) else self._imported(self.home)
        try:
            return functools.reduce(getattr, self.name.split("."), module)
        except AttributeError:
            public = [name for name in vars(module) if not name.startswith("_")]
            place = self.home.path.name if isinstance(self.home, Source) else self.home
            raise unknown_name(f"name in {place}:", self.name, public) from None

    def _imported(self, module: str) -> types.ModuleType:
        if self.directory not in sys.path:
            sys.path.append(self.directory)
        try:
            return importlib.import_module(module)
        except Exception as error:
            raise InputError(
                f"importing {module} raised {type(error).__name__}: {error}"
            ) from error


def resolved(value: Any) -> Any:
    """The object, if `value` is text that names one; otherwise `value`."""
    return Reference.parse(value)() if isinstance(value, str) and ":" in value else value


def _sklearn_config() -> dict[str, Any]:
    return dict(sys.modules["sklearn"].get_config()) if "sklearn" in sys.modules else {}


@dataclass(frozen=True)
class Subject:
    """What is under audit. It is loaded in the workers, so a file's code never runs here.

    `taken` gathers, in a worker, the names of the offered values that it turned out to take.
    """

    name: str
    load: Callable[[], Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    sklearn_config: dict[str, Any] = field(default_factory=_sklearn_config)
    taken: set[str] = field(default_factory=set, compare=False, repr=False)

    @classmethod
    def of(cls, learner: Any, params: Mapping[str, Any] | None = None) -> "Subject":
        """From an object, or from text that names one."""
        if isinstance(learner, str):
            return cls(without_local_paths(learner), Reference.parse(learner), params or {})
        name = getattr(learner, "__name__", None) or type(learner).__name__
        return cls(name, lambda: learner, params or {})

    @property
    def file(self) -> Path | None:
        home = getattr(self.load, "home", None)
        return home.path if isinstance(home, Source) else None

    def loaded(self) -> Any:
        learner = self.load()
        if sklearn := sys.modules.get("sklearn"):  # A worker must behave as the caller's process.
            sklearn.set_config(**self.sklearn_config)
        return learner

    def function(self, arguments: tuple[str, ...], **offered: float) -> Callable[..., Any]:
        """A function of `arguments`, with its `params` and each `offered` value that it names."""
        learner: Callable[..., Any] = self.loaded()
        if not callable(learner):
            raise InputError(f"{self.name} is a {type(learner).__name__}, which cannot be called")
        signature = inspect.signature(learner)
        names = list(signature.parameters)[len(arguments) :]
        unbound = set(names) - set(getattr(learner, "keywords", ()))
        keywords = {name: offered[name] for name in unbound & offered.keys()} | dict(self.params)
        self.taken.update(keywords.keys() - self.params.keys())
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            if (unknown := keywords.keys() - set(names)) and "keyword" in str(error):
                raise unknown_name(f"parameter of {self.name}", min(unknown), names) from None
            raise InputError(
                f"this contract calls {self.name}({', '.join(arguments)}), which fails: {error}"
            ) from None
        return functools.partial(learner, **keywords) if keywords else learner


class SharedByCases:
    """Marks a hashable object that many cases hold, so that it is pickled and loaded only once."""
