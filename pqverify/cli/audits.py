"""`pqverify audit`, `replay` and `measure`."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import pqverify
from pqverify.cli.flags import OtherFlag, as_flag, keywords, literal, with_flags
from pqverify.contracts.options import AuditOptions
from pqverify.engine.errors import InputError
from pqverify.engine.options import declared


def _how_to_resume(state: Path | None) -> str:
    if state:
        return "Run the same command again to resume."
    return "To be able to resume after an interruption, give --state FILE."


def _replay_command(saved: Path, learner: str, flags: Mapping[str, Any]) -> Iterator[str]:
    """It names the user's own code and table again, since a saved result never loads them."""
    yield from ("pqverify", "replay", str(saved), learner)
    for name, option in declared(AuditOptions).items():
        if name in flags and option.names_own(flags[name]) and not option.for_search:
            yield from (as_flag(name), flags[name])


@with_flags()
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
    **flags: OtherFlag,
) -> int:
    """Search for a case on which a learner breaks its promise.

    For example:

    ```
    pqverify audit mine.py:learner --contract pq --concepts thresholds \\
        --epsilon 0.1 --delta 0.05 --train-size 100
    ```

    The exit code is 0 if nothing was found, 1 for a violation, 2 for bad input, 3 if the learner
    crashed or broke the protocol, and 4 if the audit was inconclusive.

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
        **keywords(audit, param, flags),
    )
    print(result)
    found_a_case = result.exit_code in (1, 3)
    if regression_test:
        print(f"Wrote {regression_test}." if found_a_case else "No regression test was written.")
    if result.ending == "interrupted":
        print(_how_to_resume(state))
    elif found_a_case and json:
        print(f"Try a fix with: {shlex.join(_replay_command(json, learner, flags))}")
    elif found_a_case and not regression_test:
        print("To keep this case, add --json FILE for `replay`, or --regression-test FILE.py.")
    return result.exit_code


@with_flags(time_limit=None, shrink_budget=None, scenarios=None)
def replay(
    result: Path,
    learner: str,
    /,
    *,
    param: list[str] | None = None,
    jobs: int = 1,
    json: Path | None = None,
    **flags: OtherFlag,
) -> int:
    """Run a learner on a saved counterexample, and say whether it still fails.

    The flags replace the saved settings. Code and tables of your own must be given again,
    since a saved result is never allowed to load anything.

    Parameters
    ----------
    result
        The file that `--json` saved.
    learner
        FILE.py:NAME or MODULE:NAME of the learner or, for the result of a check, of the claim.
    param
        NAME=VALUE, a keyword argument for the learner. Repeat it for more.
    jobs
        The number of worker processes.
    json
        Where to save the result.
    """
    options = keywords(replay, param, flags)
    replayed = pqverify.replay(result, learner, jobs=jobs, json=json, **options)
    print(replayed)
    return replayed.exit_code


@with_flags(
    budget="The most calls for each learner at each point of the grid; 20,000 by default.",
    max_budget=None,
    time_limit=None,
)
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
    **flags: OtherFlag,
) -> int:
    """Find the size or the limit that learners really need, or the best constant of a claim.

    State the promise as for `audit`, and leave out the flag that is to be found.

    Parameters
    ----------
    learners
        FILE.py:NAME or MODULE:NAME of each learner, or of one claim.
    find
        train-size, test-size, epsilon or delta; or a parameter of the claim.
    theory
        FILE.py:NAME of a function of epsilon, delta, dim and so on, to show beside the result.
    grid
        NAME=VALUE,VALUE,... to measure at several values of one other option.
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
        grid={name: list(map(literal, values.split(",")))} if grid else None,
        jobs=jobs,
        scheduler=scheduler,
        json=json,
        state=state,
        **keywords(measure, param, flags),
    )
    print(result)
    if result.interrupted:
        print(_how_to_resume(state))
    return result.exit_code
