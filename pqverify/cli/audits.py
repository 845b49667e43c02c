"""`pqverify audit` and `pqverify replay`."""

import ast
import shlex
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import pqverify
from pqverify.auditing.settings import AuditSettings, own_settings
from pqverify.engine.errors import InputError


def _params(assignments: list[str] | None) -> dict[str, Any]:
    params = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--param needs NAME=VALUE, not {assignment!r}")
        try:
            params[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            params[name] = text
    return params


def audit(
    learner: str,
    /,
    *,
    settings: Annotated[AuditSettings, Parameter(name="*")],
    param: list[str] | None = None,
    sweep: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    jobs: int = 1,
    scheduler: str | None = None,
    json: Path | None = None,
    state: Path | None = None,
    regression_test: Path | None = None,
) -> int:
    """Search for a scenario on which a learner breaks its promise.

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
        params=_params(param),
        sweep=sweep or (),
        jobs=jobs,
        scheduler=scheduler,
        json=json,
        state=state,
        regression_test=regression_test,
        progress=True,
        **vars(settings),
    )
    print(result)
    if result.ending == "interrupted":
        print("Run it again to resume." if state else "With --state FILE, an audit can be resumed.")
    elif result.counterexample and json:
        words = ["pqverify", "replay", str(json), learner]
        for name in own_settings(result.settings):
            words += [f"--{name}", str(getattr(settings, name))]
        print(f"Try a fix with: {shlex.join(words)}")
    elif result.counterexample and not regression_test:
        print("Keep it with --json FILE, to replay it, or --regression-test FILE.py, for pytest.")
    return result.exit_code


def replay(
    result: Path,
    learner: str,
    /,
    *,
    param: list[str] | None = None,
    contract: str | None = None,
    concepts: str | None = None,
    marginal: str | None = None,
    assume: str | None = None,
    family: str | None = None,
    data: str | None = None,
    train_size: int | None = None,
    test_size: int | None = None,
    budget: int | None = None,
    timeout: float | None = None,
    seed: int | None = None,
    jobs: int = 1,
    json: Path | None = None,
) -> int:
    """Run a learner on a saved counterexample, and say whether it still fails.

    The options replace the saved settings. Code and tables of your own must be given again,
    since a saved result is never allowed to load anything.

    Parameters
    ----------
    result
        The file that `pqverify audit --json` saved.
    learner
        FILE.py:NAME or MODULE:NAME.
    """
    changes = {
        name: value
        for name, value in locals().items()
        if name in AuditSettings.__dataclass_fields__ and value is not None
    }
    replayed = pqverify.replay(
        result, learner, params=_params(param), jobs=jobs, json=json, progress=True, **changes
    )
    print(replayed)
    return int(replayed.exit_code)
