"""Each reference learner under its contract, at its stated sizes, and the steps of its proof."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify import learners
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats
from pqverify.engine.claims import Claim, Mutant, Proof, claim
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, less_than, premise
from pqverify.probability.markov import binomial_tail
from pqverify.scenarios.classes import BOXES, PARITIES, THRESHOLDS
from pqverify.scenarios.concepts import ConceptClass
from pqverify.scenarios.halfspaces import HALFSPACES

_EPSILON, _DELTA = 0.3, 0.1
_CUTS = [-1.0, -0.25, 0.0, 0.125, 0.5, 3.0]
FEW = [THRESHOLDS(t=cut) for cut in _CUTS]
_FEW_CLASS = ConceptClass(
    "six thresholds",
    THRESHOLDS.positive,
    lambda points, rng: {"t": float(rng.choice(_CUTS))},
    dim=1,
)
_AGNOSTIC: dict[str, Any] = {"contract": "agnostic-tds", "factor": 2}
_DEFINITIONS = {"tds": "tds-contract", "pq": "pq-contract", "agnostic-tds": "agnostic-tds"}
_LENIENT = Mutant("with a tolerance of 1.5 epsilon", changes={"tolerance": 1.5 * _EPSILON})


def _meets_its_contract(
    id: str,
    learner: Callable[..., Any],
    sizes: Callable[[float, float], learners.Sizes],
    promise: str,
    *,
    mutant: Mutant = _LENIENT,
    proof: Proof | None = None,
    **options: Any,
) -> Claim:
    """The claim that the auditor finds no fault in `learner`, under these `options` of an audit."""
    name = getattr(learner, "func", learner).__name__

    @claim(
        id,
        source=f"pqverify, `learners.{name}`",
        statement=rf"At its stated sizes, `{name}` is {promise}. Here $\epsilon = {_EPSILON}$ and "
        rf"$\delta = {_DELTA}$.",
        rests_on=[_DEFINITIONS[options.get("contract", "tds")]],
        guards=[f"learners.{name}"],
        mutants=[mutant],
        proof=proof,
    )
    def audited(seed: int, alpha: float, changes: Any = None) -> Guarantee:
        usual = {"contract": "tds", "epsilon": _EPSILON, "delta": _DELTA, "budget": 120}
        given: dict[str, Any] = usual | dataclasses.asdict(sizes(_EPSILON, _DELTA)) | options
        if changes:  # A mutant need only be caught, so its counterexample is not shrunk.
            given["shrink_budget"] = 0
        subject = functools.partial(learner, **changes or {})
        return guarantee_for(subject, **given, seed=seed, alpha=alpha)

    return audited


def _agnostic_error() -> Comparison:
    """The best concept has errors `train` and `test`; `gap` is where the hypothesis differs."""
    train, test, epsilon = sympy.symbols("train test epsilon", nonnegative=True)
    seen_error, seen_train_gap, seen_test_gap, gap = sympy.symbols("s t u gap", nonnegative=True)
    premise(at_most(seen_error, train + epsilon / 6))
    premise(at_most(seen_train_gap, 2 * seen_error))
    premise(at_most(seen_test_gap, seen_train_gap + epsilon / 2))
    premise(at_most(gap, seen_test_gap + epsilon / 6))
    return at_most(test + gap, 2 * (train + test) + epsilon)


def _moment_error() -> Comparison:
    epsilon, k = sympy.symbols("epsilon k", positive=True)
    premise(at_least(k, 7 / epsilon))
    return less_than(Fraction(12, 11) * (sympy.pi / k + 2 * epsilon / 7 + epsilon / 7), epsilon)


_AGNOSTIC_PROOF = Proof("the error, given both Hoeffding bounds", _agnostic_error, whole=False)

threshold_learner = _meets_its_contract(
    "threshold-learner",
    learners.threshold_tds,
    learners.threshold_sizes,
    "a TDS learner for thresholds",
    concepts="thresholds",
)
interval_learner = _meets_its_contract(
    "interval-learner",
    learners.interval_tds,
    learners.interval_sizes,
    "a TDS learner for intervals",
    concepts="intervals",
)
box_learner = _meets_its_contract(
    "box-learner",
    learners.box_tds,
    functools.partial(learners.box_sizes, dim=2),
    "a TDS learner for boxes in the plane",
    concepts="boxes",
    dim=2,
)
halfspace_learner = _meets_its_contract(
    "halfspace-learner",
    learners.halfspace_tds,
    functools.partial(learners.halfspace_sizes, dim=2),
    "a TDS learner for halfspaces in the plane",
    concepts="halfspaces",
    dim=2,
    budget=80,
)
parity_learner = _meets_its_contract(
    "parity-learner",
    learners.parity_tds,
    functools.partial(learners.parity_sizes, dim=12),
    "a TDS learner for parities of 12 bits",
    concepts="parities",
    dim=12,
)
finite_learner = _meets_its_contract(
    "finite-learner",
    functools.partial(learners.finite_tds, concepts=FEW),
    functools.partial(learners.finite_sizes, count=len(FEW)),
    "a TDS learner for a class of six thresholds",
    concepts=_FEW_CLASS,
)
agnostic_threshold_learner = _meets_its_contract(
    "agnostic-threshold-learner",
    learners.agnostic_threshold_tds,
    learners.agnostic_threshold_sizes,
    "an agnostic TDS learner for thresholds, with $A = 2$",
    proof=_AGNOSTIC_PROOF,
    concepts="thresholds",
    **_AGNOSTIC,
)
agnostic_finite_learner = _meets_its_contract(
    "agnostic-finite-learner",
    functools.partial(learners.agnostic_finite_tds, concepts=FEW),
    functools.partial(learners.agnostic_finite_sizes, count=len(FEW)),
    "an agnostic TDS learner for a class of six thresholds, with $A = 2$",
    proof=_AGNOSTIC_PROOF,
    concepts=_FEW_CLASS,
    **_AGNOSTIC,
)
moment_learner = _meets_its_contract(
    "moment-learner",
    learners.moment_tds,
    learners.moment_sizes,
    "a TDS learner for thresholds if training is uniform on $[-1, 1]$",
    mutant=Mutant("with the degree and tolerance of epsilon/3", changes={"epsilon": _EPSILON / 3}),
    proof=Proof("the error, given the kernel's bounds", _moment_error, whole=False),
    concepts="thresholds",
    marginal="uniform",
)
rejectron_learner = _meets_its_contract(
    "rejectron",
    learners.rejectron,
    learners.rejectron_sizes,
    "a PQ learner for intervals",
    concepts="intervals",
    contract="pq",
    budget=80,
)
finite_rejectron = _meets_its_contract(
    "finite-rejectron",
    functools.partial(learners.rejectron, concepts=FEW),
    functools.partial(learners.rejectron_sizes, concepts=FEW),
    "a PQ learner for a class of six thresholds",
    concepts=_FEW_CLASS,
    contract="pq",
)


class _Class(NamedTuple):
    """A realisable learner, a concept of its class, and the regions that its mistakes may need."""

    learner: Any
    concept: Classifier
    dim: int
    sizes: Callable[[float, float], learners.Sizes]
    regions: int = 1
    options: dict[str, Any] | None = None

    def tester(self, X: Floats, **options: Any) -> Any:
        return self.learner.prepare(X, self.concept(X), None, **options, **self.options or {})


def _classes(low: float, high: float) -> dict[str, _Class]:
    """The concepts depend on the two numbers."""
    box, sized = BOXES(low=low, high=high), functools.partial
    slanted = HALFSPACES(w=[1, high], theta=low)
    parity = PARITIES(coordinates=[0, 2] if low < 0 else [1, 2, 3])
    few = {"concepts": [*FEW, THRESHOLDS(t=low)]}
    return {
        "thresholds": _Class(
            learners.threshold_tds, THRESHOLDS(t=low), 1, learners.threshold_sizes
        ),
        "intervals": _Class(learners.interval_tds, box, 1, learners.interval_sizes),
        "boxes": _Class(learners.box_tds, box, 3, sized(learners.box_sizes, dim=3)),
        "halfspaces": _Class(
            learners.halfspace_tds, slanted, 2, sized(learners.halfspace_sizes, dim=2), 3
        ),
        "parities": _Class(learners.parity_tds, parity, 4, sized(learners.parity_sizes, dim=4)),
        "finite": _Class(
            learners.finite_tds, THRESHOLDS(t=low), 1, sized(learners.finite_sizes, count=7), 1, few
        ),
    }


_names = st.sampled_from(list(_classes(0, 0)))


@claim(
    "mistake-regions",
    source="pqverify, the proof in `learners.regions`",
    statement="A realisable reference learner's hypothesis fits the training rows, none of its "
    "regions holds a training row, and its mistakes lie in one region, or for halfspaces in "
    "$d + 1$. Its verdicts on many rows at once are those on each row alone.",
    given={
        "name": _names,
        "ends": st.lists(st.integers(-3, 3), min_size=2, max_size=2).map(sorted),
        "train_size": st.integers(1, 14),
        "seed": st.integers(0, 999),
    },
    guards=[f"learners.{case.learner.__name__}" for case in _classes(0, 0).values()],
    mutants=[Mutant("one region suffices for halfspaces", most=1)],
    examples=200,
)
def mistake_regions(
    name: str, ends: list[int], train_size: int, seed: int, most: int = 3
) -> list[Comparison]:
    """Rows lie on a coarse lattice, so ties and rows on the boundary are common."""
    case, rng = _classes(ends[0] / 4, ends[1] / 4)[name], np.random.default_rng(seed)
    X, rows = (rng.integers(-4, 5, (size, case.dim)) / 4 for size in (train_size, 40))
    tester = case.tester(X, tolerance=0.25)
    wrong = rows[tester.hypothesis(rows) != case.concept(rows)]
    counts = tester.regions.counts(wrong) if len(wrong) else np.zeros(0, dtype=int)
    members = [tester.regions.cover(wrong, np.array([k])) for k in np.flatnonzero(counts)]
    covers = itertools.combinations_with_replacement(members, min(most, case.regions))
    missed = min((int((~np.any(each, axis=0)).sum()) for each in covers), default=len(wrong))
    context = rng.choice(np.vstack([X, rows[:4]]), 4)
    alone = [tester(np.vstack([context[:2], row, context[3:]])) is not None for row in rows[:8]]
    return [
        equal(int((tester.hypothesis(X) != case.concept(X)).sum()), 0, "the training mistakes"),
        equal(int(tester.regions.counts(X).sum()), 0, "the training rows in regions"),
        equal(missed, 0, "the mistakes outside the best choice of regions"),
        equal(int(counts.sum()), int(np.sum(members)), "the regions' counts"),
        equal(
            int((tester.accepts_with(context, 2, rows[:8]) != alone).sum()),
            0,
            "the verdicts that differ",
        ),
    ]


def _chernoff_exponent() -> Comparison:
    """At t = ln 2, each row multiplies the chance of seeing half the mass by at most this."""
    epsilon = sympy.Symbol("epsilon", positive=True)
    premise(less_than(epsilon, 1))
    return at_most(epsilon / 2 * sympy.log(2) + sympy.log(1 - epsilon / 2), -epsilon / 8)


@claim(
    "region-sizes",
    source="pqverify, the proof in `learners.regions`",
    statement=r"At a realisable reference learner's stated sizes and default tolerance, mistakes "
    r"of mass $\epsilon$ pass its test with probability at most $\delta/2$. With no shift, any one "
    r"set of more rows than a region may hold is free of training rows at most that often too.",
    given={"name": _names, "percent": st.integers(25, 90), "digits": st.integers(1, 12)},
    rests_on=["mistake-regions"],
    mutants=[Mutant("a quarter of the test rows suffice", share=Fraction(1, 4))],
    proof=Proof("the exponent of the Chernoff bound", _chernoff_exponent, whole=False),
    caveat="The union bound over the sets that a region can cut is in realisable-sizes.",
    examples=60,
)
def region_sizes(name: str, percent: int, digits: int, share: Any = 1) -> list[Comparison]:
    case, half_delta = _classes(0, 0)[name], Fraction(1, 2 * 10**digits)
    sizes = case.sizes(percent / 100, 10.0**-digits)
    n, m = math.ceil(share * sizes.test_size), sizes.train_size
    tester = case.tester(np.zeros((1, case.dim)), epsilon=percent / 100)
    room = math.floor(tester.allowed * n + 1e-9)
    passes = 1 - binomial_tail(n, Fraction(percent, 100), case.regions * room + 1)
    unlucky = Fraction(math.comb(n, room + 1), math.comb(m + n, room + 1))
    return [
        at_most(passes, half_delta, "Pr[the mistakes pass]"),
        at_most(unlucky, half_delta, "Pr[the set holds no training row]"),
    ]
