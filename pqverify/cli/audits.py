"""`pqverify audit`, `replay` and `measure`. Their flags follow from the declared options."""

import ast
import inspect
import shlex
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import pqverify
from pqverify.contracts.options import AuditOptions
from pqverify.engine.errors import InputError
from pqverify.engine.options import declared


def with_flags(command: Callable[..., int]) -> Callable[..., int]:
    """Give the command a flag for each option. Any other flag is for a contract of the user's."""
    signature, types = inspect.signature(command), typing.get_type_hints(AuditOptions)
    *own, rest = signature.parameters.values()
    for name, option in declared(AuditOptions).items():
        default = f" The default is {option.default:g}." if option.default is not None else ""
        kind: Any = str if types[name] is Any else types[name]
        flag = command.__annotations__[name] = Annotated[
            kind | None, Parameter(help=option.help + default)
        ]
        own.append(rest.replace(name=name, kind=rest.KEYWORD_ONLY, default=None, annotation=flag))
    vars(command)["__signature__"] = signature.replace(parameters=[*own, rest])
    return command


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def keywords(param: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    """The Python function's keywords for each `--param NAME=VALUE`, and for the other flags."""
    for assignment in (each for each in param or () if "=" not in each):
        raise InputError(f"--param needs NAME=VALUE, not {assignment!r}")
    pairs = (each.partition("=")[::2] for each in param or ())
    known = declared(AuditOptions)
    options = {
        name.replace("-", "_"): each if name in known else _literal(each)
        for name, each in flags.items()
    }
    return {"params": {name: _literal(text) for name, text in pairs}, "progress": True, **options}


@with_flags
def audit(
    learner: str,
    /,
    *,
    param: list[str] | None = None,
    sweep: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    jobs: int = 1,
    scheduler: str | None = None,
    json: Path | None = None,
    state: Path | None = None,
    regression_test: Path | None = None,
    **flags: Annotated[str, Parameter(show=False)],
) -> int:
    """Search for a case on which a learner breaks its promise.

    Parameters
    ----------
    learner
        FILE.py:NAME or MODULE:NAME of a function or a scikit-learn estimator.
    param
        NAME=VALUE, a keyword argument for the learner. Repeat it for more.
    sweep
        Further training sizes to audit at, to see where violations stop.
    jobs
        The number of worker processes.
    scheduler
        The address of a Dask cluster to run on.
    json
        Where to save the result.
    state
        A file that records the audit as it goes. If it exists, the audit resumes from it.
    regression_test
        Where to write what is found as a pytest file.
    """
    result = pqverify.audit(
        learner,
        sweep=sweep or (),
        jobs=jobs,
        scheduler=scheduler,
        json=json,
        state=state,
        regression_test=regression_test,
        **keywords(param, flags),
    )
    print(result)
    if result.ending == "interrupted":
        print("Run it again to resume." if state else "With --state FILE, an audit can be resumed.")
    elif result.counterexample and json:
        words = ["pqverify", "replay", str(json), learner]
        for name, option in declared(AuditOptions).items():
            if name in flags and option.names_own(flags[name]) and not option.for_search:
                words += [f"--{name}", flags[name]]
        print(f"Try a fix with: {shlex.join(words)}")
    elif result.counterexample and not regression_test:
        print("Keep it with --json FILE, to replay it, or --regression-test FILE.py, for pytest.")
    return result.exit_code


@with_flags
def replay(
    result: Path,
    learner: str,
    /,
    *,
    param: list[str] | None = None,
    jobs: int = 1,
    json: Path | None = None,
    **flags: Annotated[str, Parameter(show=False)],
) -> int:
    """Run a learner on a saved counterexample, and say whether it still fails.

    The flags replace the saved settings. Code and tables of your own must be given again,
    since a saved result is never allowed to load anything.

    Parameters
    ----------
    result
        The file that `--json` saved.
    learner
        FILE.py:NAME or MODULE:NAME. For the result of a check, that of the claim.
    param
        NAME=VALUE, a keyword argument for the learner. Repeat it for more.
    jobs
        The number of worker processes.
    json
        Where to save the result.
    """
    replayed = pqverify.replay(result, learner, jobs=jobs, json=json, **keywords(param, flags))
    print(replayed)
    return replayed.exit_code


@with_flags
def measure(
    *learners: str,
    find: str,
    theory: str | None = None,
    grid: str | None = None,
    param: list[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    json: Path | None = None,
    state: Path | None = None,
    **flags: Annotated[str, Parameter(show=False)],
) -> int:
    """Find the size or the limit that learners really need, or the best constant of a claim.

    Here --budget is the most calls for each learner: 20,000 by default.

    Parameters
    ----------
    learners
        FILE.py:NAME or MODULE:NAME of each learner, or of one claim.
    find
        train-size, test-size, epsilon or delta; or a parameter of the claim.
    theory
        FILE.py:NAME of a function of epsilon, delta, dim and so on, to show beside the result.
    grid
        NAME=VALUE,VALUE,... for one other option, to measure at each of those.
    param
        NAME=VALUE, a keyword argument for the learners. Repeat it for more.
    jobs
        The number of worker processes.
    scheduler
        The address of a Dask cluster to run on.
    json
        Where to save the result.
    state
        A file that records the runs as they go. If it exists, the work resumes from it.
    """
    name, equals, values = (grid or "").partition("=")
    if grid and not equals:
        raise InputError(f"--grid needs NAME=VALUE,VALUE, not {grid!r}")
    result = pqverify.measure(
        *learners,
        find=find,
        theory=theory,
        grid={name: list(map(_literal, values.split(",")))} if grid else None,
        jobs=jobs,
        scheduler=scheduler,
        json=json,
        state=state,
        **keywords(param, flags),
    )
    print(result)
    return result.exit_code
