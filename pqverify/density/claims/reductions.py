"""The reductions from end to end, under the auditor that users get, and the main theorems."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from hypothesis import strategies as st
from sympy import log

from pqverify import density
from pqverify.contracts.catalogue import guarantee_for
from pqverify.density.algorithms import Supervised, Unsupervised
from pqverify.density.claims import AUDITED, PAPER, RECONSTRUCTED, SEPARATION, oracles
from pqverify.density.families import Family
from pqverify.density.strategies import families
from pqverify.engine.arrays import Rng
from pqverify.engine.claims import Claim, Mutant, Proof, claim, combined
from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import Comparison, Trials, at_most, equal, premise, trial
from pqverify.engine.results import Remark

Algorithm: TypeAlias = Supervised[Any] | Unsupervised[Any]

_EPSILON, _DELTA = 1 / 4, 1 / 4
_LARGEST = density.make_family(density.all_subsets(3))
_ONE_DISTRIBUTION = families(
    max_hypotheses=_LARGEST.size, max_points=32, memberships=["one"], total=oracles.TOTAL
)
_DISTRIBUTION_FREE = families(max_hypotheses=_LARGEST.size, memberships=["all"])
_WORST_ORACLE = "The oracle errs by its whole allowance, and fails as often as it may."

_E, _D, _K, _M = sympy.symbols("epsilon delta hypotheses entropy", positive=True)


class _Budget(NamedTuple):
    """As the claims state them: each (epsilon, delta) asked of `oracle`, and the further points."""

    oracle: Algorithm | None
    asked: list[tuple[Any, Any]]
    more: Any


_INTERMEDIATE = density.intermediate_from_density(density.empirical_density)
_BUDGETS = {
    "risk_minimiser": _Budget(None, [], log(_K / _D) / _E),
    "empirical_uniform": _Budget(None, [], log(2 * _K / _D) / (2 * _E**2)),
    "empirical_density": _Budget(None, [], log(2 * _K**2 / _D) / (2 * _E**2)),
    "weak_from_entropy": _Budget(
        None, [], sympy.Max(8 * log(2 * _M**2 / _D) / _E**2, 24 * log(1 / _D) / _E)
    ),
    "intermediate_from_density": _Budget(density.empirical_density, [(_E, _D)], 0),
    "learner_from_intermediate": _Budget(
        _INTERMEDIATE, [(_E / 8, _D / 3)], 32 * log(3 * _M / _D) / _E
    ),
    "uniform_from_density": _Budget(
        density.empirical_density, [(_E / 8, _D / 2)], 2 * log(4 * _M / _D) / _E**2
    ),
    "weak_from_learner": _Budget(
        density.risk_minimiser, [(_E / 4, _D)], 2 * log(2 * _K**2 / _D) / _E**2
    ),
    "cover_from_learner": _Budget(density.risk_minimiser, [(_E / 2, _D / _K)], 0),
    "learner_from_uniform": _Budget(density.empirical_uniform, [(_E / 2, _D)], 0),
    "density_from_uniform": _Budget(
        density.empirical_uniform,
        [(_E / 64, _D / (3 * _K)), (_E / 16, _D / (3 * _K))],
        32 * log(6 * _K**2 / _D) / _E**2,
    ),
}


@claim(
    "reduction-budgets",
    source=f"{PAPER}, Propositions 3.1, 4.2 and 5.5, and Theorem 5.1",
    statement=r"Each reduction asks its oracle for just the $(\epsilon, \delta)$ that its claim "
    r"states, gives it just the points that it then needs, and takes the stated number more. No "
    r"point serves two stages.",
    given={
        "name": st.sampled_from(list(_BUDGETS)),
        "points": st.integers(1, 4),
        "epsilon": st.sampled_from([0.5, 0.3, 0.2]),
        "delta": st.sampled_from([0.25, 0.1, 0.001]),
    },
    guards=[f"density.{name}" for name in [*_BUDGETS, "hoeffding_size"]],
    mutants=[Mutant("with the entropy at epsilon/4", radius=1 / 4)],
    caveat=f"{RECONSTRUCTED} Audits cannot see a small error in a size, so it is compared here "
    "with the formula from which the proofs start.",
    examples=120,
)
def reduction_budgets(
    name: str, points: int, epsilon: float, delta: float, radius: float = 1 / 8
) -> list[Comparison]:
    family, (oracle, asked, more) = density.make_family(density.all_subsets(points)), _BUDGETS[name]
    algorithm, rng = getattr(density, name), np.random.default_rng(0)
    calls: set[tuple[float, ...]] = set()

    def recorded(family: Family, part: Any, *rest: Any) -> Any:
        start = (part.ctypes.data - xs.ctypes.data) // xs.itemsize  # It is a view of the sample.
        calls.add((start, start + len(part), *np.round(rest[-2:], 12)))
        return oracle and oracle.run(family, part, *rest)

    def runs_on(size: int) -> bool:
        labels = [family.hypotheses[-1, xs[:size]]] * isinstance(algorithm, Supervised)
        try:
            algorithm(family, xs[:size], *labels, rng, epsilon=epsilon, delta=delta)
        except InputError:
            return False
        return True

    def entropy(radius: float) -> int:
        return math.ceil(0.24 / radius)

    if "_from_" in name:
        given = [type(oracle)(recorded, oracles.oracle_size)] if oracle else []
        algorithm = algorithm(*given, *[entropy] * sympy.sympify(more).has(_M))
    size = algorithm.sample_size(family, epsilon, delta)
    xs = rng.integers(points, size=size)
    values = {_E: epsilon, _D: delta, _K: family.size}
    values[_M] = min(family.size, entropy(radius * epsilon))
    limits = [[float(each.subs(values)) for each in pair] for pair in asked]
    ends = np.cumsum([0, *(oracles.oracle_size(family, *pair) for pair in limits)]).tolist()
    due = {(*ends[k : k + 2], *np.round(pair, 12)) for k, pair in enumerate(limits)}
    stated = ends[-1] + math.ceil(sympy.sympify(more).subs(values))
    return [
        equal(int(runs_on(size)), 1, "whether it runs on its sample"),
        equal(int(runs_on(ends[-1])), int(more == 0), "whether it runs with no fresh point"),
        equal(len(calls ^ due), 0, "calls to the oracle that differ from those stated"),
        equal(size, stated, "the sample size"),
    ]


def _size_proof(name: str, events: Any, exponent: Any, share: Any) -> Proof:
    """So many `events`, each of chance exp(-`exponent` a point), take that `share` of delta."""

    expanded = functools.partial(sympy.expand_log, factor=True)

    def steps() -> Comparison:
        size = sympy.Symbol("size", positive=True)
        premise(size >= expanded(_BUDGETS[name].more))
        union, allowed = log(events) - size * exponent, log(share * _D)
        return at_most(expanded(union), expanded(allowed))

    return Proof("that the sample size is enough, given Chernoff bounds", steps, whole=False)


def _audited(
    id: str, algorithm: Algorithm, contract: str, drawn: st.SearchStrategy[Family], **about: Any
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
        search = {"budget": 500, "max_budget": 5000, "shrink_budget": 0, "seed": seed}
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
    proof=_size_proof("learner_from_intermediate", _M, _E / 32, sympy.Rational(1, 3)),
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
    proof=_size_proof("weak_from_learner", 2 * _K**2, 2 * (_E / 2) ** 2, 1),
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
    source=f"{PAPER}, Theorem 5.1 and Proposition 1.7",
    statement=r"A density estimator at $(\epsilon/8, \delta/2)$, and "
    r"$\frac{2}{\epsilon^2} \ln\frac{4m(\epsilon/8)}{\delta}$ labels, give a uniform estimator.",
    rests_on=["de-gives-covering-map"],
    guards=["density.uniform_from_density"],
    mutants=[Mutant("within 0.4 epsilon", error=0.4)],
    proof=_size_proof("uniform_from_density", 2 * _M, 2 * (_E / 2) ** 2, sympy.S.Half),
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
    proof=_size_proof("density_from_uniform", 2 * _K**2, 2 * (_E / 8) ** 2, sympy.Rational(1, 3)),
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
    proof=_size_proof("weak_from_entropy", 2 * _M**2, 2 * (_E / 4) ** 2, 1),
    caveat=AUDITED,
)


empirical_is_de = _audited(
    "empirical-is-de",
    density.empirical_density,
    "density-estimator",
    _DISTRIBUTION_FREE,
    source=f"{PAPER}, Corollary 5.3",
    statement=r"For $K$ hypotheses and any distribution, the empirical distribution of "
    r"$\frac{1}{2\epsilon^2} \ln\frac{2K^2}{\delta}$ points is a density estimator.",
    guards=["density.empirical_density"],
    mutants=[Mutant("a third of the points", samples=1 / 3)],
    proof=_size_proof("empirical_density", 2 * _K**2, 2 * _E**2, 1),
    caveat=f"{AUDITED} For an infinite class the growth function takes the place of $K$, by the VC "
    "inequality.",
)


de_implies_pac = _audited(
    "de-implies-pac",
    density.learner_from_intermediate(_INTERMEDIATE),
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

UNLABELLED_SAMPLES = Remark(
    id="cover-samples-called-labelled",
    of="ue-implies-de",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 5.1",
    printed="The cover of Lemma 5.2 is built from labelled samples.",
    repair="They are unlabelled: the lemma tries every labeling itself.",
    consequence="None. A density estimator has no labels, and this one needs none.",
)

LEARNER_CITATION = Remark(
    id="learner-cites-lower-bound",
    of="pac-without-ide",
    kind="typo",
    source=f"{PAPER}, proof of Theorem 3.2",
    printed="The quiet blocks are learnable by the argument of Proposition 3.4.",
    repair="That is the lower bound. The learner is in Lemma 3.3.",
    consequence="None.",
)

COVER_CITATION = Remark(
    id="cover-cites-separation",
    of="de-implies-ue",
    kind="typo",
    source=f"{PAPER}, Section 5.1",
    printed="The proof follows that of Theorem 4.3, with a true cover for the non-uniform one.",
    repair="The non-uniform cover is in Proposition 4.2, which appears to be meant.",
    consequence="None.",
)
