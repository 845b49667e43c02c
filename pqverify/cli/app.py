"""The `pqverify` command: its subcommands, and how errors become exit codes."""

import inspect
import re
import sys
import traceback
from collections.abc import Sequence

import cyclopts

from pqverify.cli import audits, claims, prediction, reports
from pqverify.cli.flags import ARGUMENTS, OWN_FLAGS, as_flag
from pqverify.engine.errors import PQVerifyError, UnsavedError

app = cyclopts.App(
    name="pqverify",
    help="Check the lemmas of learning under distribution shift, and audit your own learners.",
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_value",
    group_arguments=ARGUMENTS,
    group_parameters=OWN_FLAGS,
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
_FLAGS = {
    name
    for command in _COMMANDS
    for name, parameter in inspect.signature(command).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def _respelled(message: str) -> str:
    """A message names an option as Python does: in backticks, or as its first word."""

    def flag_for(found: re.Match[str]) -> str:
        name = "param" if found[1] == "params" else found[1]
        return as_flag(name) if name in _FLAGS else found[0]

    # A contract of the user's own has flags that are declared nowhere.
    message = re.sub(r"(contract \S+ needs )`(\w+)`", lambda m: m[1] + as_flag(m[2]), message)
    return re.sub(r"^(\w+)(?= must | is )", flag_for, re.sub(r"`(\w+)`", flag_for, message))


def _missing(error: cyclopts.MissingArgumentError) -> str:
    """Cyclopts has one message for a flag that was left out, has no value, or does not exist."""
    assert error.argument
    if error.keyword is None:
        return f"{' '.join(error.command_chain or ())} needs {error.argument.name}"
    if error.argument.field_info.kind is inspect.Parameter.VAR_KEYWORD:
        return f"unknown flag {error.keyword}, or its value is missing"
    return f"{error.keyword} needs a value"


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit code."""
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except cyclopts.MissingArgumentError as error:
        message = _missing(error)
    except (PQVerifyError, cyclopts.CycloptsError) as error:
        if isinstance(error, UnsavedError):
            print(error.result)
        message = _respelled(" ".join(str(error).split()))
    except OSError as error:
        message = f"the system refused: {error}"
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code for this is 1, which here means a finding.
        traceback.print_exc()
        message = "that error was unexpected, and says nothing about your learner or claim"
    print(f"pqverify: {message}", file=sys.stderr)
    return 2


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
