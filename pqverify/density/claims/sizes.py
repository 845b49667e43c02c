"""Each sample size against its stated formula. Audits cannot see a small error in a size."""

import functools
import math
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from hypothesis import strategies as st
from sympy import log

from pqverify import density
from pqverify.density.algorithms import Supervised, Unsupervised
from pqverify.density.claims import AS_STATED, PAPER, RECONSTRUCTED, oracles
from pqverify.density.families import Family
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.errors import InputError
from pqverify.engine.outcomes import Comparison, at_most, equal, premise
from pqverify.probability.claims.formulas import rounded_up
from pqverify.probability.claims.strategies import fractions_of

Algorithm: TypeAlias = Supervised[Any] | Unsupervised[Any]

_DELTAS = st.sampled_from([Fraction(1, odds) for odds in (3, 10, 11, 20, 100, 10**9)])
_E, _D, _K, _M = sympy.symbols("epsilon delta hypotheses entropy", positive=True)


class _Budget(NamedTuple):
    """As the claims state them: each (epsilon, delta) asked of `oracle`, and the further points."""

    oracle: Algorithm | None
    asked: list[tuple[Any, Any]]
    more: Any


EMPIRICAL_INTERMEDIATE = density.intermediate_from_density(density.empirical_density)
_BUDGETS = {
    "risk_minimiser": _Budget(None, [], log(_K / _D) / _E),
    "empirical_uniform": _Budget(None, [], log(2 * _K / _D) / (2 * _E**2)),
    "empirical_density": _Budget(None, [], log(2 * _K**2 / _D) / (2 * _E**2)),
    "weak_from_entropy": _Budget(
        None, [], sympy.Max(8 * log(2 * _M**2 / _D) / _E**2, 24 * log(1 / _D) / _E)
    ),
    "intermediate_from_density": _Budget(density.empirical_density, [(_E, _D)], 0),
    "learner_from_intermediate": _Budget(
        EMPIRICAL_INTERMEDIATE, [(_E / 8, _D / 3)], 32 * log(3 * _M / _D) / _E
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


# Each size is for a union bound: so many events, each of chance exp(-size x exponent), must
# together have at most this share of delta.
_UNION_BOUNDS = {
    "empirical_density": (2 * _K**2, 2 * _E**2, 1),
    "weak_from_entropy": (2 * _M**2, 2 * (_E / 4) ** 2, 1),
    "learner_from_intermediate": (_M, _E / 32, sympy.Rational(1, 3)),
    "uniform_from_density": (2 * _M, 2 * (_E / 2) ** 2, sympy.S.Half),
    "weak_from_learner": (2 * _K**2, 2 * (_E / 2) ** 2, 1),
    "density_from_uniform": (2 * _K**2, 2 * (_E / 8) ** 2, sympy.Rational(1, 3)),
}


def size_proof(name: str) -> Proof:
    """That the size which is stated for this algorithm is enough for its union bound."""
    events, exponent, share = _UNION_BOUNDS[name]
    expanded = functools.partial(sympy.expand_log, factor=True)

    def steps() -> Comparison:
        size = sympy.Symbol("size", positive=True)
        premise(size >= expanded(_BUDGETS[name].more))
        union, allowed = log(events) - size * exponent, log(share * _D)
        return at_most(expanded(union), expanded(allowed))

    return Proof("that the sample size is enough, given Chernoff bounds", steps, whole=False)


@claim(
    "growth-budgets",
    source=f"{PAPER}, Proposition 4.2, Lemma 5.2 and Theorem 5.1",
    statement=r"Where a reduction pays for the labelings of $n$ points, it counts the smaller of "
    r"$2^n$ and the size of the class. A packing has at most twice the labelings of the points "
    r"that the learner needs at $(\epsilon/4, 1/2)$.",
    given={"points": st.integers(1, 9), "used": st.integers(1, 10), "delta": _DELTAS},
    rests_on=["reduction-budgets"],
    guards=[f"density.{each}_from_learner" for each in ("weak", "cover")]
    + ["density.density_from_uniform"],
    mutants=[Mutant("a packing has no more than those labelings", packing=1)],
    caveat=AS_STATED,
    examples=40,
)
def growth_budgets(points: int, used: int, delta: Fraction, packing: int = 2) -> list[Comparison]:
    """The oracle takes `used` points, whatever it is asked for."""
    family, asked = density.make_family(density.all_subsets(points)), set()

    def size(family: Any, epsilon: float, delta: float) -> int:
        asked.add((epsilon, round(math.log(delta), 9)))
        return used

    oracle: Any = Supervised(density.risk_minimiser.run, size)
    setting, labelings = (family, 1 / 2, float(delta)), 2 ** min(points, used)
    density.cover_from_learner(oracle).sample_size(*setting)
    limits = (1 / 8, 1 / 2), (1 / 4, delta / min(2**points, packing * labelings))
    wrong = asked ^ {(epsilon, round(math.log(each), 9)) for epsilon, each in limits}
    weak = density.weak_from_learner(oracle).sample_size(*setting) - used
    dense = density.density_from_uniform(oracle).sample_size(*setting) - 2 * used
    return [
        equal(len(wrong), 0, "the requests to the learner that differ from those stated"),
        rounded_up(weak, 8 * math.log(2 * labelings**2 / delta), "the weak estimator's points"),
        rounded_up(dense, 128 * math.log(6 * labelings**2 / delta), "the estimator's points"),
    ]


@claim(
    "construction-sizes",
    source=f"{PAPER}, Lemma 3.3, Theorem 3.2, and Propositions 3.4, 4.1, 4.4, 4.6 and 5.4",
    statement="The sample sizes, lower bounds and accuracies that the constructions report are "
    "those that their claims state, rounded up where they are counts.",
    given={
        "noise": fractions_of(40, 1, 19),
        "epsilon": fractions_of(64, 1, 31),
        "delta": _DELTAS,
        "half": st.integers(1, 12) | st.integers(1, 10**6),
        "samples": st.integers(1, 4),
    },
    rests_on=[
        "cube-majority-learns",
        "cube-ide-lower-bound",
        "cube-union-sample-size",
        "wde-needs-finite-vc",
        "ternary-exact-wde",
        "ternary-not-pac",
        "de-without-uc",
    ],
    guards=[
        "density.majority_sample_size",
        "density.least_intermediate_samples",
        "density.union_block",
        "density.union_sample_size",
        "density.least_weak_samples",
        "density.ternary_sample_size",
        "density.hard_prefix",
        "density.FiniteSets",
    ],
    mutants=[Mutant("a weak estimator has advantage 1 - 9 delta", failures=9)],
    caveat=AS_STATED,
    examples=80,
)
def construction_sizes(
    noise: Fraction, epsilon: Fraction, delta: Fraction, half: int, samples: int, failures: int = 10
) -> list[Comparison]:
    points, log_odds = 2 * half, math.log(1 / delta)
    scanned = [j for j in range(3, 7) if Fraction(1, 2**j) > epsilon]
    union = [32 / 9 * log_odds, *(math.log((2 ** (j * j) + 1) / delta) / epsilon for j in scanned)]
    excess = math.log(points / 2 / math.log(3))
    counts = {
        "majority_sample_size": ((noise, float(delta)), 2 * log_odds / (1 - 2 * noise) ** 2),
        "least_intermediate_samples": ((points, noise), max(0, excess / math.log(1 / noise))),
        "union_sample_size": ((float(epsilon), float(delta)), max(union)),
        "ternary_sample_size": ((float(delta),), 128 * log_odds / 9),
    }
    needed = (1 - failures * Fraction(repr(float(delta)))) * points
    draws = next(k for k in range(points + 2) if k * (k - 1) >= needed)
    bits = 9
    while bits ** (samples + 1) > 2 * (1 - 2 * epsilon) ** 2 * (2**bits - 256) * delta:
        bits += 1
    sets = density.FiniteSets(points + samples, samples)
    return [
        *(
            rounded_up(getattr(density, name)(*given), formula, f"`{name}`")
            for name, (given, formula) in counts.items()
        ),
        equal(density.least_weak_samples(points, float(delta)), draws, "`least_weak_samples`"),
        equal(density.hard_prefix(samples, epsilon, delta), 2**bits - 256, "`hard_prefix`"),
        equal(sets.one_label_accuracy * sets.points, 2 * samples, "M times the accuracy"),
        equal(sets.one_label_success * sets.points, points, "M times the chance of success"),
    ]
