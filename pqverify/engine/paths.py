"""Keeping the folders of the user's machine out of results."""

import re
from pathlib import Path

_ABSOLUTE = re.compile(r"""(?<=File ")/[^"\n]+|(?<![^\s'"(=])/(?:[^/\s'":]+/)+[^/\s'":,)]*""")


def _shortened(path: Path) -> str:
    _, installed, inside = str(path).rpartition("-packages/")
    if installed:
        return inside
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name


def without_local_paths(text: str) -> str:
    """Each absolute path is made relative to the working folder, or else cut to its last name."""
    whole, colon, name = text.rpartition(":") if ".py:" in text else (text, "", "")
    if re.fullmatch(r"/[^\n]*\.\w+", whole):  # A lone path may have spaces in it.
        return _shortened(Path(whole)) + colon + name
    return _ABSOLUTE.sub(lambda found: _shortened(Path(found[0])), text)
