"""The field report on what libraries promise: `python -m benchmarks.libraries`.

It needs the extra `libraries`. Each audit has its own alpha of 1e-6, and runs in this process.
"""

import argparse
import contextlib
import inspect
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import crepes
import crepes_weighted
import numpy as np
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from mapie.risk_control import BinaryClassificationController
from online_cp import ConformalRidgeRegressor
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier
from statsmodels.stats.weightstats import ztest

from benchmarks import reproductions
from pqverify import AuditResult, adapt
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.reporting import audit_text

BROKEN, ROUNDING = "broken promise", "rounding"
APPROXIMATE, OUTSIDE = "documented approximation", "use outside its assumptions"

SETS = {"contract": "prediction-set", "classes": 3, "epsilon": 0.1, "train_size": 40}
INTERVALS = {"contract": "prediction-interval", "epsilon": 0.1, "train_size": 40}
COVERAGE = INTERVALS | {"clause": "coverage"}
RISK = {"contract": "selective-risk", "epsilon": 0.2, "delta": 0.1, "train_size": 200}
LEVEL = {"contract": "shift-test", "delta": 0.05, "refusal": ["ValueError"]}


class Finding(NamedTuple):
    """How a violation is to be read. `reproduction` shows it without pqverify."""

    kind: str
    explanation: str
    reproduction: Callable[[], None]


class Entry(NamedTuple):
    """`documented` is what the library's own documentation says, in our words."""

    library: str
    name: str
    documented: str
    learner: Any
    options: dict[str, Any]
    finding: Finding | None = None


def mapie_precision(X, y, rng, epsilon, delta):
    """It selects the rows that it calls positive, so its risk is 1 less its precision."""
    half = len(y) // 2
    tree = DecisionTreeClassifier(max_depth=2).fit(X[:half], y[:half])

    def chances(Z):
        positive = tree.predict_proba(Z) @ (tree.classes_ == 1)
        return np.column_stack([1 - positive, positive])

    thresholds = np.linspace(0.5, 0.9, 5)
    controller = BinaryClassificationController(
        chances, "precision", 1 - epsilon, 1 - delta, list_predict_params=thresholds
    ).calibrate(X[half:], (y[half:] == 1).astype(int))
    threshold = np.inf if controller.best_predict_param is None else controller.best_predict_param
    return lambda Z: np.ones(len(Z)), lambda Z: chances(Z)[:, 1] >= threshold


def weighted_intervals(X, y, rng, epsilon, ratio):
    half, model = len(y) // 2, crepes_weighted.WrapRegressor(LinearRegression())
    model.fit(X[:half], y[:half])
    model.calibrate(X[half:], y[half:], likelihood_ratios=ratio(X[half:]))
    return lambda Z: model.predict_int(Z, likelihood_ratios=ratio(Z), confidence=1 - epsilon).T


def ridge_intervals(X, y, rng, epsilon):
    model = ConformalRidgeRegressor(a=1.0, epsilon=epsilon)
    model.learn_initial_training_set(X, y)

    def interval(Z):
        rows, places = np.unique(Z, axis=0, return_inverse=True)
        return np.array([(each.lower, each.upper) for each in map(model.predict, rows)])[places].T

    return interval


def z_test(first, second):
    return ztest(first, second)[1]


_MAPIE = "`confidence_level` is the probability of coverage that is wanted."
_CREPES = "Its sets and intervals, standard or Mondrian, come with guarantees of coverage."
ENTRIES = [
    Entry(
        "mapie",
        "split intervals",
        _MAPIE,
        SplitConformalRegressor(LinearRegression(), prefit=False),
        COVERAGE,
    ),
    Entry(
        "mapie",
        "split intervals, to the last digit",
        _MAPIE,
        SplitConformalRegressor(LinearRegression(), prefit=False),
        INTERVALS | {"clause": "rounding", "train_size": 24},
        Finding(
            ROUNDING,
            "In floating point, a prediction plus a residual can fall short of the label that gave "
            "the residual. Where many rows share that label, all of them are then outside. It "
            "matters only to code that compares a label with the ends exactly.",
            reproductions.mapie_rounding,
        ),
    ),
    Entry(
        "mapie",
        "LAC sets with a tree",
        _MAPIE,
        SplitConformalClassifier(DecisionTreeClassifier(), prefit=False),
        SETS,
    ),
    Entry(
        "mapie",
        "APS sets with a tree",
        f"{_MAPIE} Its methods are said to suit any model.",
        SplitConformalClassifier(DecisionTreeClassifier(), conformity_score="aps", prefit=False),
        SETS,
        Finding(
            BROKEN,
            "A class to which the model gives probability 0 is left out of every set, even when "
            "calibration calls for all classes. Its source does so on purpose. An unpruned "
            "tree gives such probabilities.",
            reproductions.mapie_aps,
        ),
    ),
    Entry(
        "mapie",
        "control of precision",
        "The threshold that it finds reaches the target, with probability `confidence_level`.",
        mapie_precision,
        RISK,
    ),
    Entry("crepes", "intervals", _CREPES, crepes.WrapRegressor(LinearRegression()), COVERAGE),
    Entry(
        "crepes",
        "Mondrian intervals",
        f"{_CREPES} With too few calibration rows, an interval is as large as can be.",
        adapt(
            crepes.WrapRegressor(LinearRegression()), calibrate={"mc": lambda X: X[:, 0].round()}
        ),
        COVERAGE,
        Finding(
            BROKEN,
            "A row whose category had no calibration row gets the interval [0, 0], with no "
            "warning. A category with one calibration row gets an infinite interval.",
            reproductions.crepes_mondrian,
        ),
    ),
    Entry(
        "crepes",
        "smoothed sets with a tree",
        _CREPES,
        crepes.WrapClassifier(DecisionTreeClassifier()),
        SETS | {"refusal": ["IndexError"]},  # For a class that the model has not seen.
    ),
    Entry(
        "crepes-weighted",
        "weighted intervals",
        "It adds weighted conformal prediction to crepes, for a known covariate shift.",
        weighted_intervals,
        COVERAGE | {"shift": "known"},
    ),
    Entry(
        "online-cp",
        "conformal ridge regression",
        "Under exchangeability, an interval covers with probability at least 1 - epsilon.",
        ridge_intervals,
        COVERAGE | {"budget": 300},  # It answers one row at a time.
    ),
    Entry(
        "scipy",
        "ks_2samp",
        "It is for continuous distributions, and its p-value is exact at these sizes.",
        stats.ks_2samp,
        LEVEL | {"train_size": 50, "test_size": 20},
    ),
    Entry(
        "scipy",
        "ttest_ind",
        "It assumes equal variances. Its permutation form is offered as assuming less about shape.",
        stats.ttest_ind,
        LEVEL | {"train_size": 200, "test_size": 20},
        Finding(
            OUTSIDE,
            "Student's test is exact for normal data. With samples of unequal sizes, one rare "
            "value in the small sample is enough to reject. On a constant column the two means can "
            "round apart, and scipy then warns of a loss of precision.",
            reproductions.scipy_t_test,
        ),
    ),
    Entry(
        "scipy",
        "cramervonmises_2samp",
        "It is for continuous distributions; on others, its p-value is said to be likely to be "
        "conservative.",
        stats.cramervonmises_2samp,
        LEVEL | {"train_size": 30, "test_size": 30},
    ),
    Entry(
        "scipy",
        "epps_singleton_2samp",
        "Its p-value is asymptotic. It is recommended from 25 rows in each sample.",
        stats.epps_singleton_2samp,
        LEVEL | {"train_size": 200, "test_size": 25},
        Finding(
            APPROXIMATE,
            "With samples of very unequal sizes, the limiting distribution is a poor guide.",
            reproductions.scipy_epps_singleton,
        ),
    ),
    Entry(
        "statsmodels",
        "ztest",
        "Its p-value comes from the normal distribution.",
        z_test,
        LEVEL | {"train_size": 5, "test_size": 5},
        Finding(
            APPROXIMATE,
            "It treats the estimated variance as known, which understates p in small samples.",
            reproductions.statsmodels_z_test,
        ),
    ),
]

_INTRODUCTION = """\
# What libraries promise: a field report

Each row is one audit of a library against a contract of pqverify, at alpha 1e-6 and seed 0. To
make this report again, run `make libraries`. The audits are in `benchmarks/libraries.py`.

A contract is made for every distribution, and may ask for more than a library claims. So each
violation is read against the library's own documentation. These readings are model-labelled, and
the maintainers have not reviewed them.

| Reading | Meaning |
|---|---|
| broken promise | The documented guarantee fails, on data that meet its assumptions. |
| rounding | It fails only by the rounding of floating point. |
| documented approximation | The documentation does not claim an exact level. |
| use outside its assumptions | The case is one that the method is not meant for. |

"No violation found" is not a proof: the audits are short, and each is of one setting.
"""


def _reading(entry: Entry, result: AuditResult) -> str:
    if result.counterexample:
        return entry.finding.kind if entry.finding else "violated, and not yet explained"
    if result.misbehaviour:
        return "misbehaved"
    return "inconclusive" if result.inconclusive else "no violation found"


def _reproduced(function: Callable[[], None]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        function()
    body = textwrap.dedent(inspect.getsource(function).partition("\n")[2])
    return f"```python\n{body}```\n\n```text\n{output.getvalue()}```"


def _section(entry: Entry, result: AuditResult) -> Iterator[str]:
    yield f"## {entry.library}: {entry.name}"
    yield f"What its documentation says: {entry.documented}"
    if result.counterexample and entry.finding:
        yield f"**{entry.finding.kind.capitalize()}.** {entry.finding.explanation}"
        yield _reproduced(entry.finding.reproduction)
    yield f"```text\n{audit_text.audit_as_text(result)}\n```"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="the file to write the whole report to")
    parser.add_argument("--budget", type=int, default=600, help="the calls for each audit")
    parser.add_argument("--quick", action="store_const", dest="budget", const=100, default=600)
    options = parser.parse_args()
    rows = ["| Library | Version | Audited | Contract | Calls | Result |", "|---" * 6 + "|"]
    sections: list[str] = []
    for entry in ENTRIES:
        promise = {"budget": options.budget} | entry.options
        result = audit_in_process(guarantee_for(entry.learner, **promise))
        calls = result.learner_calls.search + result.learner_calls.confirm
        cells = (entry.library, metadata.version(entry.library), entry.name, promise["contract"])
        rows.append(f"| {' | '.join(cells)} | {calls:,} | {_reading(entry, result)} |")
        print(rows[-1], flush=True)
        sections += _section(entry, result)
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    parts = [_INTRODUCTION.rstrip(), "\n".join(rows), f"Run with {versions}.", *sections]
    if options.out:
        options.out.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
