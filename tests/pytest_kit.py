"""Running a user's pytest suite without the seconds that a new process takes to import it all."""

import sys
from pathlib import Path
from unittest import mock

import pytest


def run_pytest(*arguments):
    """Runs in the working folder, and gives the exit code. The next run loads the files afresh."""
    with mock.patch.object(sys, "path", list(sys.path)):
        code = pytest.main(list(arguments))
    for name, module in list(sys.modules.items()):
        if Path(getattr(module, "__dict__", {}).get("__file__") or "/").parent == Path.cwd():
            del sys.modules[name]
    return code
