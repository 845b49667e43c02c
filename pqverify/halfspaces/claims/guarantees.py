import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, Selector
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.results import Remark
from pqverify.halfspaces.forms import learn_halfspace_pq
from pqverify.halfspaces.forster_transform import forster
from pqverify.halfspaces.learner import learn_halfspace
from pqverify.halfspaces.lifting import lifted
from pqverify.halfspaces.rules import DecisionList, LinearRule
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.halfspaces import above

_EPSILON, _DELTA, _RELATIVE_MARGIN = 0.1, 0.05, 1e-12
_audit = functools.partial(
    guarantee_for, concepts="halfspaces", dim=3, epsilon=_EPSILON, train_size=200, budget=400
)
_pq_learner = functools.partial(learn_halfspace_pq, epsilon=_EPSILON, delta=_DELTA)
Pair = tuple[Classifier, Selector]


def clear_or_tied(X: Floats, concept: Concept) -> Mask:
    """The rows that the rejection bound speaks of."""
    w, theta = np.array(concept.parameters["w"]), concept.parameters["theta"]
    clear = np.abs(X @ w - theta) >= _RELATIVE_MARGIN * (np.abs(X) @ np.abs(w) + abs(theta))
    return np.asarray(clear | (above(X, w, theta) & above(X, -w, -theta)))


def _without_membership(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Pair:
    """Treats every point as its projection onto the first Forster subspace."""
    hypothesis, selector = learn_halfspace(X, y, query, rng)
    basis = forster(lifted(X)).basis
    projector = (basis @ basis.T)[:, :-1] if basis.shape[1] <= X.shape[1] else None

    def projected(rows: Floats) -> Floats:
        return rows if projector is None else (lifted(rows)[:, :, None] * projector).sum(axis=1)

    return (lambda rows: hypothesis(projected(rows))), (lambda rows: selector(projected(rows)))


def _in_single_precision(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Pair:
    hypothesis, selector = learn_halfspace(X, y, query, rng, thorough=True)
    return (lambda rows: hypothesis(rows.astype("f4"))), selector


@claim(
    "never-wrong",
    source="arXiv:2605.07005, Remark 13",
    statement="No point that `learn_halfspace` selects is labelled wrongly, wherever it lies. No "
    "margin is assumed.",
    rests_on=["lift", "label-transport", "margin-agreement"],
    mutants=[
        Mutant("no test of membership in V", learner=_without_membership),
        Mutant("points rounded to float32", learner=_in_single_precision),
    ],
    caveat="The audit is of the default margin learner, bisection, in three dimensions, and can "
    "refute only a chance of error above 0.001. With Algorithm 4 the promise is 1 - delta.",
)
def never_wrong(seed: int, alpha: float, learner: Any = learn_halfspace) -> Guarantee:
    return _audit(learner, contract="rpu", clause="accuracy", delta=0.001, seed=seed, alpha=alpha)


def _altered(selector_of: Callable[[DecisionList], Selector]) -> Callable[..., Any]:
    def learner(X: Floats, y: Integers, query: Classifier, rng: Rng) -> Callable[[Floats], Pair]:
        learned = learn_halfspace(X, y, query, rng, epsilon=_EPSILON, delta=_DELTA)
        return lambda X_test: (learned.hypothesis, selector_of(learned.rules))

    return learner


def _everything(rules: DecisionList) -> Selector:
    return lambda rows: np.ones(len(rows), dtype=bool)


def _no_ties(rules: DecisionList) -> Selector:
    linear = tuple(rule for rule in rules.rules if isinstance(rule, LinearRule))
    return DecisionList(linear, rules.guess).select


@claim(
    "halfspace-pq",
    source="arXiv:2605.07005, Theorem 12",
    statement=r"With membership queries, lifting and then peeling PQ-learns halfspaces: except "
    r"with probability $\delta$, at most $\varepsilon$ of the training mass is rejected, and at "
    r"most $\varepsilon$ of the test mass is selected and wrong. In floating point we assume that "
    r"each point is exactly on the boundary, or has "
    r"$|w \cdot x - \theta| \ge 10^{-12} (\sum_j |w_j x_j| + |\theta|)$.",
    rests_on=["never-wrong", "respectful", "selector-generalises"],
    mutants=[
        Mutant("select everything", learner=_altered(_everything)),
        Mutant("drop the points on the boundary", learner=_altered(_no_ties)),
    ],
    caveat="Audited in three dimensions, with 200 rows and an exact oracle. The polynomial running "
    "time is cited.",
)
def halfspace_pq(seed: int, alpha: float, learner: Any = _pq_learner) -> Guarantee:
    return _audit(
        learner, contract="pq-queries", assume=clear_or_tied, delta=_DELTA, seed=seed, alpha=alpha
    )


reliable_with_high_probability = Remark(
    id="reliable-with-high-probability",
    of="never-wrong",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Remark 13",
    printed="A selected point is always labelled rightly.",
    repair=r"That holds except with probability $\delta$, since Algorithm 4 can fail. With "
    "bisection in its place it always holds.",
    consequence="None: the proof of Theorem 12 counts that probability.",
)

queries_leave_the_support = Remark(
    id="queries-leave-the-support",
    of="halfspace-pq",
    kind="typo",
    source="arXiv:2605.07005, section 1.2",
    printed="Queries are described as lying in the support of the training distribution.",
    repair="They may lie anywhere, as Definition 11 says. The Gaussian queries of Algorithm 4 "
    "leave the support.",
    consequence="None.",
)
