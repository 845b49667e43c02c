"""The options that each family of contracts takes. Declaring one here is all that it needs.

This module imports nothing heavy, since `pqverify --help` needs it.
"""

from typing import Annotated, Any, Literal

from pqverify.engine.errors import require_positive, require_probability
from pqverify.engine.options import Option, RunOptions, count

MAX_SAMPLES = 10_000_000


class PromiseOptions(RunOptions, total=False):
    """Those of every built-in contract."""

    contract: Annotated[
        Any,
        Option(
            "tds, agnostic-tds, tds-queries, pq, agnostic-pq, rpu, pq-queries or pac; "
            "density-estimator, intermediate-estimator, weak-estimator or uniform-estimator; "
            "prediction-set, prediction-interval, selective-risk or shift-test; or "
            "FILE.py:NAME of a claim that takes `subject`. With a table, pq by default.",
            own="code",
        ),
    ]
    epsilon: Annotated[
        float, Option("The loss, such as an error, that a run may have.", require_probability)
    ]
    delta: Annotated[
        float, Option("The probability with which a run may fail.", require_probability)
    ]
    train_size: Annotated[int, Option("The number of training rows.", count(1, MAX_SAMPLES))]
    clause: Annotated[str, Option("Audit this clause alone, such as accuracy or rejection.")]


class ClassifierOptions(PromiseOptions, total=False):
    """Those of the contracts with a training and a test distribution."""

    dim: Annotated[int, Option("The number of coordinates, at most 50.", count())]
    test_size: Annotated[
        int,
        Option(
            "The number of test rows; as many as in training by default.", count(0, MAX_SAMPLES)
        ),
    ]
    error_limit: Annotated[
        float, Option("The error allowed, if it is not epsilon.", require_probability)
    ]
    rejection_limit: Annotated[
        float,
        Option(
            "The training rejection allowed, if it is not epsilon. This is the eta of agnostic-pq.",
            require_probability,
        ),
    ]


class ShiftOptions(ClassifierOptions, total=False):
    concepts: Annotated[
        Any,
        Option(
            "thresholds, intervals, boxes, halfspaces, homogeneous-halfspaces, conjunctions, "
            "parities, intersections, decision-trees, dnf, or FILE.py:NAME of your own "
            "ConceptClass.",
            own="code",
        ),
    ]
    concept_size: Annotated[
        int,
        Option(
            "The most halfspaces of an intersection (2 by default), leaves of a decision tree (8) "
            "or terms of a DNF (3).",
            count(2, 64),
        ),
    ]
    factor: Annotated[
        float,
        Option("The A in the agnostic error limit, A x lambda + epsilon.", require_positive, 1.0),
    ]
    noise: Annotated[
        Literal["adversarial", "random", "massart"],
        Option("The label noise that an agnostic promise covers; adversarial by default."),
    ]
    noise_rate: Annotated[
        float,
        Option(
            "The chance that a label is flipped: exactly this if the noise is random, and at most "
            "this if it is massart.",
            require_probability,
        ),
    ]
    tolerance: Annotated[
        float,
        Option(
            "A TDS learner must accept whenever train and test are within this total variation.",
            require_probability,
        ),
    ]
    transductive: Annotated[
        bool, Option("Measure the test loss on the rows of X_test, not on their distribution.")
    ]
    expected: Annotated[
        bool, Option("The promise bounds the expected loss by epsilon, and has no delta.")
    ]
    marginal: Annotated[
        Any,
        Option(
            "Assume this training marginal: gaussian, uniform (on [-1, 1]^d, or the Boolean cube), "
            "or FILE.py:NAME of a sampler(size, dim, rng).",
            own="code",
        ),
    ]
    margin: Annotated[
        float,
        Option("Assume that every point is at least this far from the boundary.", require_positive),
    ]
    radius: Annotated[
        float,
        Option("Assume that every point is at most this far from the origin.", require_positive),
    ]
    assume: Annotated[
        Any,
        Option(
            "FILE.py:NAME of a function (X, concept) that says which rows the promise covers.",
            own="code",
        ),
    ]
    scenarios: Annotated[
        Any,
        Option(
            "FILE.py:NAME of a Hypothesis strategy. Only its scenarios are then tried.",
            own="code",
            for_search=True,
        ),
    ]


class TableOptions(ClassifierOptions, total=False):
    data: Annotated[
        Any,
        Option("A CSV, TSV, Excel or Parquet file, whose slices are then tried.", own="data"),
    ]
    label: Annotated[Any, Option("The column of that table that holds the labels.")]
    min_slice: Annotated[
        float,
        Option("The least share of the rows that a test slice holds.", require_probability, 0.05),
    ]
    ignore: Annotated[
        list[str], Option("A column to leave out, such as an id. Repeat it for more.")
    ]
    text: Annotated[
        list[str], Option("A column to read as categories, even if it looks like numbers.")
    ]
    decimal: Annotated[
        Literal[".", ","], Option("The decimal mark, where the file leaves it open.")
    ]
    encoding: Annotated[str, Option("The encoding, if it is not UTF-8, UTF-16 or Windows-1252.")]
    confidence_threshold: Annotated[
        float,
        Option("The model abstains where its top probability is under this.", require_probability),
    ]
    abstain_label: Annotated[Any, Option("The prediction by which the model abstains.")]


class FamilyOptions(PromiseOptions, total=False):
    family: Annotated[
        Any,
        Option(
            "For pac and the estimators: thresholds, intervals, all-subsets, noisy-cube, ternary, "
            "finite-sets, or FILE.py:NAME of your own family of distributions.",
            own="code",
        ),
    ]


class PopulationOptions(TableOptions, total=False):
    """Those of the contracts that libraries state, whose labels come from no concept class."""

    shift: Annotated[
        Literal["none", "known", "bounded"],
        Option(
            "For prediction sets, intervals and selective risk: none (the default); known, a "
            "covariate shift whose density ratio the learner gets as `ratio`; or bounded."
        ),
    ]
    refusal: Annotated[
        list[str],
        Option(
            "An exception by which the learner refuses a sample, which is no violation: its name, "
            "or NAME: WORDS of its message. Repeat it for more."
        ),
    ]


class CoverageOptions(PopulationOptions, total=False):
    classes: Annotated[
        int,
        Option("The number of classes, for prediction-set and selective-risk.", count(2, 1000)),
    ]
    ratio_bound: Annotated[
        float, Option("The largest density ratio of a bounded shift.", require_positive)
    ]


class ShiftTestOptions(PopulationOptions, total=False):
    power: Annotated[
        float,
        Option(
            "The probability with which a shift-test must detect each shift of `effect_size`.",
            require_probability,
        ),
    ]
    alternative: Annotated[
        Literal["mean", "scale", "outliers"],
        Option("The family of shifts that it must detect; mean by default."),
    ]
    effect_size: Annotated[
        float,
        Option(
            "The standard deviations by which a column moves, the factor on its spread, or the "
            "share of outliers.",
            require_positive,
        ),
    ]


class AuditOptions(ShiftOptions, FamilyOptions, CoverageOptions, ShiftTestOptions, total=False):
    """The options of all the built-in contracts. Each contract refuses those of the others."""
