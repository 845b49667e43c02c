"""A counterexample as a pytest file that fails until the learner is fixed."""

import ast
import os
import pprint
import re
from pathlib import Path
from typing import Any

from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.results import AuditResult

_TEMPLATE = '''"""A case on which `pqverify audit` caught this learner."""

from pathlib import Path

from pqverify.testing import assert_fixed

HERE = Path(__file__).parent
CASE = {case}


def test_{name}():
    assert_fixed(CASE, {arguments})
'''


def _source_of(reference: str, folder: Path) -> str:
    """Code for a reference, with any file in it found from the test's own folder."""
    file, colon, name = reference.rpartition(":") if ".py:" in reference else (reference, "", "")
    if not Path(file).is_file():
        return repr(reference)
    path = f"str(HERE / {os.path.relpath(file, folder)!r})"
    return f"{path} + {colon + name!r}" if colon else path


def regression_test(result: AuditResult, references: dict[str, str], folder: Path) -> str:
    """`references` names the `learner`, and each setting that is the user's own code or table."""
    name = f"{result.learner.rpartition(':')[2]}_keeps_{result.clause or 'the_protocol'}"
    return _TEMPLATE.format(
        case=pprint.pformat(result.saved_case, width=92, compact=True, sort_dicts=False),
        name=re.sub(r"\W", "_", name, flags=re.ASCII),
        arguments=", ".join(
            f"{key}={_source_of(text, folder)}" for key, text in references.items()
        ),
    )


def is_regression_test(path: Path) -> bool:
    """Whether the file is as `regression_test` wrote it, with no code added since."""
    try:
        *head, test = (module := ast.parse(path.read_bytes())).body
    except (SyntaxError, ValueError):
        return False
    template = ast.parse(_TEMPLATE.format(case=0, name="", arguments=""))
    same_shape = len(head) + 1 == len(template.body) and len(getattr(test, "body", ())) == 1
    return same_shape and ast.get_docstring(module) == ast.get_docstring(template)


def references(learner: Any, guarantee: Guarantee) -> dict[str, str]:
    """Text that names each thing of the user's that a replay needs."""
    needed = {
        name: each
        for name, each in guarantee.own().items()
        if not guarantee.declared[name].for_search
    }
    for name, thing in (things := {"learner": learner, **needed}).items():
        if not isinstance(thing, str | Path):
            raise InputError(
                f"to write a regression test, give the {name} by name, as FILE.py:NAME"
            )
    return {name: str(thing) for name, thing in things.items()}
