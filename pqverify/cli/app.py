"""The `pqverify` command: its subcommands, and how errors become exit codes."""

import inspect
import re
import sys
import traceback
from collections.abc import Sequence

import cyclopts

from pqverify.cli import audits, claims, prediction, reports
from pqverify.engine.errors import PQVerifyError, UnsavedError

app = cyclopts.App(
    name="pqverify",
    help="Check the lemmas of learning under distribution shift, and audit your own learners.",
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_value",
)
app.command(claims.list_claims, name="list")
_COMMANDS = (
    claims.check,
    audits.audit,
    audits.replay,
    audits.measure,
    reports.report,
    prediction.predict,
)
for command in _COMMANDS:
    app.command(command)


def _with_flags(message: str) -> str:
    """An option is named in backticks, or leads the message. Here it is spelled as a flag."""
    flags = {name for command in _COMMANDS for name in inspect.signature(command).parameters}

    def respelled(found: re.Match[str]) -> str:
        name = (found[1] or found[2]).replace("params", "param")
        is_flag = name in flags - {"learner", "result", "train", "test"} or " needs `" in found[0]
        return (
            found[0].replace(f"`{found[1]}`" if found[1] else name, f"--{name.replace('_', '-')}")
            if is_flag
            else found[0]
        )

    return re.sub(r"(?:contract \S+ needs )?`(\w+)`|^(\w+)(?= must | is )", respelled, message)


def run(arguments: Sequence[str]) -> int:
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (PQVerifyError, cyclopts.CycloptsError) as error:
        if isinstance(error, UnsavedError):
            print(error.result)
        print(f"pqverify: {_with_flags(' '.join(str(error).split()))}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"pqverify: the system refused: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code for this is 1, which here means a finding.
        traceback.print_exc()
        return 2


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
