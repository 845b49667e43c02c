"""Having pickles carry the user's own code to workers that could not import it."""

import contextlib
import site
import sys
import types
from collections.abc import Iterator
from pathlib import Path

import cloudpickle


@contextlib.contextmanager
def shipping_local_code(*, everything: bool) -> Iterator[None]:
    """A worker on this machine lacks only what no import finds, such as a test module."""
    installed = (
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
    registered, shipped = cloudpickle.list_registry_pickle_by_value(), []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if not file or not file.endswith(".py") or file.startswith(installed):
            continue
        if (
            name == module.__name__
            and name not in registered
            and (everything or not _importable(name, file))
        ):
            cloudpickle.register_pickle_by_value(module)
            shipped.append(module)
    try:
        yield
    finally:
        for module in shipped:
            cloudpickle.unregister_pickle_by_value(module)


def _importable(name: str, file: str) -> bool:
    top = name.partition(".")[0]
    specs = (
        finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec")
    )
    spec = next(filter(None, specs), None)
    if spec is None:
        return False
    return spec.origin == file or any(map(file.startswith, spec.submodule_search_locations or ()))
