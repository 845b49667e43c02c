"""The reductions from end to end, put before the auditor that users get."""

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.contracts.catalogue import guarantee_for
from pqverify.density.algorithms import Supervised, Unsupervised
from pqverify.density.claims import oracles
from pqverify.density.claims.caveats import AUDITED, PAPER, RECONSTRUCTED
from pqverify.density.classes import all_subsets
from pqverify.density.covers import is_cover
from pqverify.density.estimators import empirical_density, weak_from_entropy
from pqverify.density.families import Family, make_family
from pqverify.density.from_estimators import (
    intermediate_from_density,
    learner_from_intermediate,
    uniform_from_density,
)
from pqverify.density.from_learners import (
    cover_from_learner,
    density_from_uniform,
    weak_from_learner,
)
from pqverify.density.strategies import families
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Trials, trial

_EPSILON, _DELTA = 1 / 4, 1 / 4
_LARGEST = make_family(all_subsets(3))
_ONE_DISTRIBUTION = families(
    max_hypotheses=_LARGEST.size, max_points=32, memberships=["one"], total=oracles.TOTAL
)
_DISTRIBUTION_FREE = families(max_hypotheses=_LARGEST.size, memberships=["all"])
_WORST_ORACLE = "The oracle errs by its whole allowance, and fails as often as it may."
_RARE_FAILURE = Mutant("fails at most delta/50 of the time", rate=1 / 50)


def _audit(
    algorithm: Supervised[Any] | Unsupervised[Any],
    contract: str,
    family: st.SearchStrategy[Family],
    *,
    error: float = 1,
    rate: float = 1,
    samples: float = 1,
    **search: Any,
) -> Guarantee:
    """Hold it to these shares of the epsilon and delta that it is given, and of its sample size."""
    return guarantee_for(
        algorithm,
        {"epsilon": _EPSILON, "delta": _DELTA},
        contract=contract,
        family=family,
        epsilon=error * _EPSILON,
        delta=rate * _DELTA,
        train_size=max(1, round(samples * algorithm.sample_size(_LARGEST, _EPSILON, _DELTA))),
        budget=800,
        shrink_budget=0,
        **search,
    )


@claim(
    "ide-implies-pac",
    source=f"{PAPER}, Proposition 3.1",
    statement=r"An intermediate density estimator at $(\epsilon/8, \delta/3)$, and "
    r"$\frac{32}{\epsilon} \ln\frac{3m(\epsilon/8)}{\delta}$ labels, give a PAC learner.",
    rests_on=["ide-gives-net"],
    mutants=[_RARE_FAILURE, Mutant("errs by at most epsilon/8", error=1 / 8)],
    caveat=f"{AUDITED} {_WORST_ORACLE}",
)
def ide_implies_pac(seed: int, alpha: float, error: float = 1, rate: float = 1) -> Guarantee:
    learner = learner_from_intermediate(oracles.worst_intermediate)
    return _audit(learner, "pac", _ONE_DISTRIBUTION, seed=seed, alpha=alpha, error=error, rate=rate)


def _witnessing_everyone(estimator: Unsupervised[Any]) -> Unsupervised[Any]:
    def estimate(family: Family, *arguments: Any) -> Any:
        return estimator.run(family, *arguments)[0], lambda _: np.ones(family.size, dtype=bool)

    return Unsupervised(estimate, estimator.size)


@claim(
    "pac-implies-wde",
    source=f"{PAPER}, Proposition 4.2",
    statement=r"A PAC learner at $(\epsilon/4, \delta)$ on $n$ points, and "
    r"$\frac{2}{\epsilon^2} \ln\frac{2\Pi(n)^2}{\delta}$ more, give a weak density estimator.",
    rests_on=["learned-cover-lifts"],
    mutants=[_RARE_FAILURE, Mutant("accurate on the whole class", wrap=_witnessing_everyone)],
    caveat=f"{AUDITED} {_WORST_ORACLE}",
)
def pac_implies_wde(
    seed: int, alpha: float, rate: float = 1, wrap: Callable[[Any], Any] = lambda same: same
) -> Guarantee:
    estimator = wrap(weak_from_learner(oracles.worst_learner))
    return _audit(estimator, "weak-estimator", _ONE_DISTRIBUTION, seed=seed, alpha=alpha, rate=rate)


@claim(
    "learnable-is-coverable",
    source=f"{PAPER}, Lemma 5.2",
    statement=r"Let $M$ bound the size of every $\epsilon/2$-packing. With probability "
    r"$1 - \delta$, the outputs of a PAC learner at $(\epsilon/2, \delta/M)$ on all labelings of "
    r"one unlabelled sample cover the whole class within $\epsilon$.",
    rests_on=["learned-cover-lifts"],
    given={"family": _ONE_DISTRIBUTION, "epsilon": st.sampled_from([1 / 16, 1 / 4])},
    mutants=[Mutant("delta for delta/M", confidence=lambda asked: _DELTA)],
    caveat=f"{RECONSTRUCTED} A pass means that it was not refuted on small finite classes. "
    + _WORST_ORACLE,
    examples=40,
    trials=400,
)
def learnable_is_coverable(
    family: Family,
    epsilon: float,
    rng: Rng,
    confidence: Callable[[float], float] = lambda asked: asked,
) -> Trials:
    def learner(*arguments: Any) -> Any:
        return oracles.worst_learner.run(*arguments[:-1], confidence(arguments[-1]))

    coverer = cover_from_learner(Supervised(learner, oracles.worst_learner.size))
    weights = oracles.true_weights(family)
    xs = rng.choice(oracles.sample_with(weights), coverer.sample_size(family, epsilon, _DELTA))
    centres = coverer(family, xs, rng, epsilon=epsilon, delta=_DELTA)
    return trial(not is_cover(family.hypotheses, weights, centres, epsilon), _DELTA, "the cover")


@claim(
    "de-implies-ue",
    source=f"{PAPER}, Theorem 5.1 and Proposition 1.7",
    statement=r"A density estimator at $(\epsilon/8, \delta/2)$, and "
    r"$\frac{2}{\epsilon^2} \ln\frac{4m(\epsilon/8)}{\delta}$ labels, give a uniform estimator.",
    rests_on=["de-gives-covering-map"],
    mutants=[_RARE_FAILURE, Mutant("a fiftieth of the labels", samples=1 / 50)],
    caveat=f"{AUDITED} {_WORST_ORACLE} That the labels must grow with the entropy shows only on "
    "classes too large for a matrix.",
)
def de_implies_ue(seed: int, alpha: float, rate: float = 1, samples: float = 1) -> Guarantee:
    return _audit(
        uniform_from_density(oracles.worst_density),
        "uniform-estimator",
        _ONE_DISTRIBUTION,
        seed=seed,
        alpha=alpha,
        rate=rate,
        samples=samples,
    )


@claim(
    "ue-implies-de",
    source=f"{PAPER}, Theorem 5.1 and Proposition 1.7",
    statement=r"A uniform estimator gives a density estimator: learn an $\epsilon/16$-cover, map "
    r"each hypothesis to the centre that seems nearest, estimate the centres' distances within "
    r"$\epsilon/8$, and fit a distribution to them.",
    rests_on=["learnable-is-coverable", "ue-gives-covering-map"],
    mutants=[Mutant("within epsilon/100", error=1 / 100)],
    caveat=f"{AUDITED} {_WORST_ORACLE} Proposition 1.7 also names an intermediate version, which "
    "the paper neither defines nor proves; it is not checked.",
)
def ue_implies_de(seed: int, alpha: float, error: float = 1) -> Guarantee:
    estimator = density_from_uniform(oracles.worst_uniform)
    return _audit(
        estimator, "density-estimator", _ONE_DISTRIBUTION, seed=seed, alpha=alpha, error=error
    )


@claim(
    "ubme-implies-wde",
    source=f"{PAPER}, Proposition 5.5",
    statement=r"With metric entropy $m$, the empirical distances on the larger of "
    r"$\frac{8}{\epsilon^2} \ln\frac{2m(\epsilon/8)^2}{\delta}$ and "
    r"$\frac{24}{\epsilon} \ln\frac{1}{\delta}$ points are a weak density estimator.",
    rests_on=["empirical-distances-lift", "near-centre-stays-near"],
    mutants=[Mutant("a two-hundredth of the points", samples=1 / 200)],
    caveat=AUDITED,
)
def ubme_implies_wde(seed: int, alpha: float, samples: float = 1) -> Guarantee:
    drawn = families(max_hypotheses=_LARGEST.size)
    return _audit(
        weak_from_entropy(), "weak-estimator", drawn, seed=seed, alpha=alpha, samples=samples
    )


@claim(
    "empirical-is-de",
    source=f"{PAPER}, Corollary 5.3",
    statement=r"For $K$ hypotheses and any distribution, the empirical distribution of "
    r"$\frac{1}{2\epsilon^2} \ln\frac{2K^2}{\delta}$ points is a density estimator.",
    mutants=[Mutant("a tenth of the points", samples=1 / 10)],
    caveat=f"{AUDITED} For an infinite class the growth function takes the place of $K$, by the VC "
    "inequality.",
)
def empirical_is_de(seed: int, alpha: float, samples: float = 1) -> Guarantee:
    return _audit(
        empirical_density,
        "density-estimator",
        _DISTRIBUTION_FREE,
        seed=seed,
        alpha=alpha,
        samples=samples,
    )


@claim(
    "de-implies-pac",
    source=f"{PAPER}, Corollary 5.3",
    statement="A density estimator is an intermediate one that declares the whole class, so with "
    "bounded metric entropy it gives a PAC learner for every distribution.",
    rests_on=["ide-implies-pac", "empirical-is-de"],
    mutants=[Mutant("errs by at most epsilon/8", error=1 / 8)],
    caveat=AUDITED,
)
def de_implies_pac(seed: int, alpha: float, error: float = 1) -> Guarantee:
    learner = learner_from_intermediate(intermediate_from_density(empirical_density))
    return _audit(learner, "pac", _DISTRIBUTION_FREE, seed=seed, alpha=alpha, error=error)
