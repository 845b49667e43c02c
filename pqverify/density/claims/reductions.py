"""The reductions from end to end, under the auditor that users get, and the main theorems."""

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify import density
from pqverify.contracts.catalogue import guarantee_for
from pqverify.density.algorithms import Supervised, Unsupervised
from pqverify.density.claims import AUDITED, PAPER, RECONSTRUCTED, SEPARATION, oracles
from pqverify.density.claims.sizes import EMPIRICAL_INTERMEDIATE, Algorithm, size_proof
from pqverify.density.families import Family
from pqverify.density.strategies import families
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Claim, Mutant, claim, combined
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Trials, trial
from pqverify.engine.results import Remark

_EPSILON, _DELTA = 1 / 4, 1 / 4
_LARGEST = density.make_family(density.all_subsets(3))
_ONE_DISTRIBUTION = families(
    max_hypotheses=_LARGEST.size, max_points=32, memberships=["one"], total=oracles.TOTAL
)
_DISTRIBUTION_FREE = families(max_hypotheses=_LARGEST.size, memberships=["all"])
_WORST_ORACLE = "The oracle errs by its whole allowance, and fails as often as it may."


def _audited(
    id: str,
    algorithm: Algorithm,
    contract: str,
    drawn: st.SearchStrategy[Family],
    budget: int = 300,
    **about: Any,
) -> Claim:
    """The claim that `algorithm` keeps its `contract` on every family that is `drawn`."""

    def audit(
        seed: int,
        alpha: float,
        algorithm: Algorithm = algorithm,
        error: float = 1,
        rate: float = 1,
        samples: float = 1,
    ) -> Guarantee:
        """A mutant holds it to a share of its epsilon or delta, or gives a share of its samples."""
        size = max(1, round(samples * algorithm.sample_size(_LARGEST, _EPSILON, _DELTA)))
        promise = {"epsilon": error * _EPSILON, "delta": rate * _DELTA, "train_size": size}
        search = {"budget": budget, "max_budget": 5000, "shrink_budget": 0, "seed": seed}
        asked = {"epsilon": _EPSILON, "delta": _DELTA}
        return guarantee_for(
            algorithm, asked, contract=contract, family=drawn, alpha=alpha, **promise, **search
        )

    return claim(id, **about)(audit)


ide_implies_pac = _audited(
    "ide-implies-pac",
    density.learner_from_intermediate(oracles.worst_intermediate),
    "pac",
    _ONE_DISTRIBUTION,
    source=f"{PAPER}, Proposition 3.1",
    statement=r"An intermediate density estimator at $(\epsilon/8, \delta/3)$, and "
    r"$\frac{32}{\epsilon} \ln\frac{3m(\epsilon/8)}{\delta}$ labels, give a PAC learner.",
    rests_on=["ide-gives-net"],
    guards=["density.learner_from_intermediate"],
    mutants=[
        Mutant("fails at most delta/3 of the time", rate=1 / 3),
        Mutant("errs by at most epsilon/3", error=1 / 3),
    ],
    proof=size_proof("learner_from_intermediate"),
    caveat=f"{AUDITED} {_WORST_ORACLE}",
)


_WEAK = density.weak_from_learner(oracles.worst_learner)


def _witnessing_everyone(estimator: Unsupervised[Any]) -> Unsupervised[Any]:
    def estimate(family: Family, *arguments: Any) -> Any:
        return estimator.run(family, *arguments)[0], lambda _: np.ones(family.size, dtype=bool)

    return Unsupervised(estimate, estimator.size)


pac_implies_wde = _audited(
    "pac-implies-wde",
    _WEAK,
    "weak-estimator",
    _ONE_DISTRIBUTION,
    source=f"{PAPER}, Proposition 4.2",
    statement=r"A PAC learner at $(\epsilon/4, \delta)$ on $n$ points, and "
    r"$\frac{2}{\epsilon^2} \ln\frac{2\Pi(n)^2}{\delta}$ more, give a weak density estimator.",
    rests_on=["learned-cover-lifts"],
    guards=["density.weak_from_learner"],
    mutants=[
        Mutant("fails at most 0.6 delta of the time", rate=0.6),
        Mutant("accurate on the whole class", algorithm=_witnessing_everyone(_WEAK)),
    ],
    proof=size_proof("weak_from_learner"),
    caveat=f"{AUDITED} {_WORST_ORACLE}",
)


@claim(
    "learnable-is-coverable",
    source=f"{PAPER}, Lemma 5.2",
    statement=r"Let $M$ bound the size of every $\epsilon/2$-packing. With probability "
    r"$1 - \delta$, the outputs of a PAC learner at $(\epsilon/2, \delta/M)$ on all labelings of "
    r"one unlabelled sample cover the whole class within $\epsilon$.",
    rests_on=["learned-cover-lifts"],
    given={"family": _ONE_DISTRIBUTION, "epsilon": st.sampled_from([1 / 16, 1 / 4])},
    guards=["density.cover_from_learner"],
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

    coverer = density.cover_from_learner(Supervised(learner, oracles.worst_learner.size))
    weights = oracles.true_weights(family)
    xs = rng.choice(oracles.sample_with(weights), coverer.sample_size(family, epsilon, _DELTA))
    centres = coverer(family, xs, rng, epsilon=epsilon, delta=_DELTA)
    return trial(
        not density.is_cover(family.hypotheses, weights, centres, epsilon), _DELTA, "the cover"
    )


de_implies_ue = _audited(
    "de-implies-ue",
    density.uniform_from_density(oracles.worst_density),
    "uniform-estimator",
    _ONE_DISTRIBUTION,
    budget=500,
    source=f"{PAPER}, Theorem 5.1 and Proposition 1.7",
    statement=r"A density estimator at $(\epsilon/8, \delta/2)$, and "
    r"$\frac{2}{\epsilon^2} \ln\frac{4m(\epsilon/8)}{\delta}$ labels, give a uniform estimator.",
    rests_on=["de-gives-covering-map"],
    guards=["density.uniform_from_density"],
    mutants=[Mutant("within 0.4 epsilon", error=0.4)],
    proof=size_proof("uniform_from_density"),
    caveat=f"{AUDITED} {_WORST_ORACLE} That the labels must grow with the entropy shows only on "
    "classes too large for a matrix.",
)


ue_implies_de = _audited(
    "ue-implies-de",
    density.density_from_uniform(oracles.worst_uniform),
    "density-estimator",
    _ONE_DISTRIBUTION,
    source=f"{PAPER}, Theorem 5.1 and Proposition 1.7",
    statement=r"A uniform estimator gives a density estimator: learn an $\epsilon/16$-cover, map "
    r"each hypothesis to the centre that seems nearest, estimate the centres' distances within "
    r"$\epsilon/8$, and fit a distribution to them.",
    rests_on=["learnable-is-coverable", "ue-gives-covering-map"],
    guards=["density.density_from_uniform"],
    mutants=[Mutant("within epsilon/7", error=1 / 7)],
    proof=size_proof("density_from_uniform"),
    caveat=f"{AUDITED} {_WORST_ORACLE} Proposition 1.7 also names an intermediate version, which "
    "the paper neither defines nor proves; it is not checked.",
)


ubme_implies_wde = _audited(
    "ubme-implies-wde",
    density.weak_from_entropy(),
    "weak-estimator",
    families(max_hypotheses=_LARGEST.size),
    source=f"{PAPER}, Proposition 5.5",
    statement=r"With metric entropy $m$, the empirical distances on the larger of "
    r"$\frac{8}{\epsilon^2} \ln\frac{2m(\epsilon/8)^2}{\delta}$ and "
    r"$\frac{24}{\epsilon} \ln\frac{1}{\delta}$ points are a weak density estimator.",
    rests_on=["empirical-distances-lift", "near-centre-stays-near"],
    guards=["density.weak_from_entropy"],
    mutants=[Mutant("within epsilon/7", error=1 / 7)],
    proof=size_proof("weak_from_entropy"),
    caveat=AUDITED,
)


empirical_is_de = _audited(
    "empirical-is-de",
    density.empirical_density,
    "density-estimator",
    _DISTRIBUTION_FREE,
    source=f"{PAPER}, the remark after Corollary 5.3",
    statement=r"For $K$ hypotheses and any distribution, the empirical distribution of "
    r"$\frac{1}{2\epsilon^2} \ln\frac{2K^2}{\delta}$ points is a density estimator.",
    guards=["density.empirical_density"],
    mutants=[Mutant("a third of the points", samples=1 / 3)],
    proof=size_proof("empirical_density"),
    caveat=f"{AUDITED} For an infinite class the growth function takes the place of $K$, by the VC "
    "inequality.",
)


de_implies_pac = _audited(
    "de-implies-pac",
    density.learner_from_intermediate(EMPIRICAL_INTERMEDIATE),
    "pac",
    _DISTRIBUTION_FREE,
    source=f"{PAPER}, Corollary 5.3",
    statement="A density estimator is an intermediate one that declares the whole class, so with "
    "bounded metric entropy it gives a PAC learner for every distribution.",
    rests_on=["ide-implies-pac", "empirical-is-de"],
    guards=["density.intermediate_from_density", "density.learner_from_intermediate"],
    mutants=[Mutant("errs by at most epsilon/3", error=1 / 3)],
    caveat=AUDITED,
)


ue_implies_pac = _audited(
    "ue-implies-pac",
    density.learner_from_uniform(oracles.worst_uniform),
    "pac",
    _ONE_DISTRIBUTION,
    source=f"{PAPER}, proof of Theorem 5.1",
    statement=r"With a uniform estimator at $(\epsilon/2, \delta)$, the hypothesis of least "
    r"estimated error is a PAC learner.",
    guards=["density.learner_from_uniform"],
    mutants=[Mutant("errs by at most 0.8 epsilon", error=0.8)],
    caveat=f"{AUDITED} {_WORST_ORACLE}",
)


distribution_free_equivalence = combined(
    "distribution-free-equivalence",
    source=f"{PAPER}, Corollary 5.3, Theorem 1.1 and Theorem 1.6, part 1",
    statement="When every distribution is allowed, a class is PAC-learnable exactly if it has "
    "bounded metric entropy and a density estimator, and even a weak estimator needs finite VC "
    "dimension. For a restricted family the equivalence fails.",
    parts=[
        "empirical-is-de",
        "de-implies-pac",
        "learnable-is-coverable",
        "vc-distinguisher",
        "wde-needs-finite-vc",
        "cube-union-has-no-ide",
    ],
    caveat=f"{SEPARATION} That learnability is equivalent to finite VC dimension is classical, and "
    "is not checked.",
)

pac_density_sandwich = combined(
    "pac-density-sandwich",
    source=f"{PAPER}, Theorem 1.6, part 2",
    statement="Under bounded metric entropy, an intermediate density estimator gives a PAC "
    "learner, and a PAC learner gives a weak density estimator. Neither converse holds.",
    parts=["ide-implies-pac", "pac-implies-wde", "pac-without-ide", "wde-without-pac"],
    caveat=SEPARATION,
)

unlabelled_samples = Remark(
    id="cover-samples-called-labelled",
    of="ue-implies-de",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 5.1",
    printed="The cover of Lemma 5.2 is built from labelled samples.",
    repair="They are unlabelled: the cover tries every labeling, as for Proposition 4.2.",
    consequence="None. A density estimator has no labels, and this one needs none.",
)

cover_citation = Remark(
    id="cover-cites-separation",
    of="de-implies-ue",
    kind="typo",
    source=f"{PAPER}, Section 5.1",
    printed="The proof follows that of Theorem 4.3, with a true cover for the non-uniform one.",
    repair="The non-uniform cover is in Proposition 4.2, which appears to be meant.",
    consequence="None.",
)
