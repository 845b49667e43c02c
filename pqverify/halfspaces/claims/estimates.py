import functools
from collections.abc import Callable

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.engine.arrays import Rng, signs
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, Trials, equal, trial
from pqverify.engine.results import Remark
from pqverify.halfspaces import gaussian
from pqverify.halfspaces.claims.isotropy import vectors
from pqverify.halfspaces.margins import estimate_radius, forster_margin


@functools.cache
def _mean_proof() -> list[Comparison]:
    """For w = e1 the first coordinate of f(z) z is |z1|, and each other is +-z_j."""
    z = sympy.Symbol("z", real=True)
    density = sympy.exp(-(z**2) / sympy.pi) / sympy.pi
    positive_half = (z, 0, sympy.oo)
    return [
        equal(2 * sympy.integrate(density, positive_half), 1),
        equal(2 * sympy.integrate(z**2 * density, positive_half), sympy.pi / 2),
        equal(2 * sympy.integrate(z * density, positive_half), 1),
    ]


@claim(
    "chow-estimate",
    source="arXiv:2605.07005, Claim 17 and Algorithm 4",
    statement=r"For a unit $w$, the mean $w'$ of $f(z) z$ over $\ell$ queries "
    r"$z \sim N(0, \frac{\pi}{2} I_n)$ has expectation $w$. With "
    r"$\ell \ge \frac{9\pi}{2\gamma^2} (\sqrt{n} + \sqrt{2 \ln(1/\delta)})^2$, far fewer than "
    r"printed, $|w' - w| < \gamma/3$ except with probability $\delta$.",
    given={
        "w": st.sampled_from([10, 1, 2, 3, 6, 12]).flatmap(vectors),
        "delta": st.sampled_from([0.01, 0.05, 0.3]),
    },
    mutants=[Mutant("3,000 queries", size=lambda dim, delta: 3000)],
    proof=Proof("the expectation", _mean_proof, whole=False),
    caveat="The tail is tested at the margin that peeling uses, 1/(2 sqrt(n)).",
    examples=25,
    trials=300,
)
def chow_estimate(
    w: list[int],
    delta: float,
    rng: Rng,
    size: Callable[[int, float], int] = gaussian.provable_queries,
) -> Trials:
    dim, unit = len(w), np.array(w) / np.linalg.norm(w)
    estimate = gaussian.chow_estimate(lambda z: signs(z @ unit >= 0), dim, size(dim, delta), rng)
    missed = np.linalg.norm(estimate - unit) >= estimate_radius(forster_margin(dim))
    return trial(missed, delta, "|w' - w| < margin/3")


wrong_axis = Remark(
    id="chow-estimate-typo",
    of="chow-estimate",
    kind="typo",
    source="arXiv:2605.07005, proof of Claim 17",
    printed=r"The estimate is compared with $e_i$.",
    repair=r"Read $e_1$, which stands for $w$. The index $i$ counts the queries.",
    consequence="None.",
)
