"""Each transform has the distribution that it states, judged by routes that do not use its code."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from scipy import stats

from pqverify import ConceptClass, InputError, strategies
from pqverify.scenarios import transforms
from pqverify.scenarios.classes import CONCEPT_CLASSES, concept_class
from pqverify.scenarios.continuous import CUBE_FAMILIES, REAL_FAMILIES
from pqverify.scenarios.planes import boundary_plane
from pqverify.scenarios.sampling import upper_share
from pqverify.scenarios.setting import fair_bits, gaussian


def rows_of(transform, dim, size=20_000, marginal=gaussian):
    rng = np.random.default_rng(0)
    return transform.draw(size, lambda count: marginal(count, dim, rng), rng)


@given(
    marginal=st.sampled_from(["gaussian", "uniform"]),
    degree=st.integers(1, 8),
    # 0, 1 and the root of 1/3 are nodes of Gauss rules, where a Radau rule is singular.
    node=st.sampled_from([0, 3**-0.5, 0.742]) | st.floats(-0.99, 0.99),
)
def test_quadrature_has_its_node_and_matches_the_moments(marginal, degree, node):
    nodes, masses = transforms.quadrature(marginal, degree, node)
    assert np.abs(nodes - node).min() < 1e-9
    for power in range(degree + 1):
        even = math.prod(range(1, power, 2)) if marginal == "gaussian" else 1 / (power + 1)
        assert masses @ nodes**power == pytest.approx(even * (power % 2 == 0), abs=1e-8)


def test_mixed_moments_match_in_50_dimensions_with_much_mass_on_the_plane():
    w = tuple(np.random.default_rng(1).normal(size=50))
    X = rows_of(transforms.Matched(w, 0.0, "gaussian", 8, blur=1e-4), 50)
    along = X @ w / np.linalg.norm(w)
    assert (np.abs(along) < 2e-4).mean() == pytest.approx(8 / 15, abs=0.015)
    assert len(np.unique(along)) == len(X)
    for line, degree in itertools.product([along, 0.6 * along + 0.8 * X[:, 0]], range(1, 9)):
        hermite = np.polynomial.hermite_e.hermeval(line / line.std(), np.eye(9)[degree])
        assert abs(hermite.mean()) < 5 * math.sqrt(math.factorial(degree) / len(X))


@pytest.mark.parametrize(("width", "k", "size"), [(4, 3, 8), (7, 2, 8), (8, 3, 16), (9, 8, 256)])
def test_any_k_bits_are_uniform_and_the_pattern_is_likely(width, k, size):
    """The sizes are those of the even-weight, simplex and first-order Reed-Muller codes."""
    bits = tuple(each % 2 for each in range(width))
    X = rows_of(transforms.Independent(tuple(range(width)), bits, k), width, 6000, fair_bits)
    words = np.unique(X, axis=0)
    assert len(words) == size
    assert list(bits) in words.tolist()
    for columns in itertools.combinations(range(width), k):
        counts = np.unique(words[:, columns], axis=0, return_counts=True)[1]
        assert counts.tolist() == [size // 2**k] * 2**k


@pytest.mark.parametrize(
    ("transform", "distribution"),
    [
        (transforms.Moved((3.0, 4.0), 2.0), stats.norm(2)),
        (transforms.Scaled((3.0, 4.0), 5.0, 0.01), stats.norm(0.99, 0.01)),
        (transforms.Truncated((3.0, 4.0), 0.0, 2.5), stats.truncnorm(0, 0.5)),
    ],
)
def test_only_the_component_along_w_changes(transform, distribution):
    X = rows_of(transform, 2, 4000)
    assert stats.kstest(X @ [0.6, 0.8], distribution.cdf).pvalue > 1e-3
    assert stats.kstest(X @ [-0.8, 0.6], stats.norm.cdf).pvalue > 1e-3


def test_heavy_tails_keep_the_quartiles():
    x = rows_of(transforms.Tailed((1.0,), -0.8, 0.8, 5.0, 1.0), 1)[:, 0]
    assert np.quantile(x, [0.25, 0.75]) == pytest.approx([-0.6745, 0.6745], abs=0.03)
    assert (np.abs(x) > 100).mean() == pytest.approx(2 * stats.norm.sf(0.8) / 20.7, rel=0.2)


def test_a_slab_with_no_mass_is_refused():
    with pytest.raises(InputError, match="almost no rows"):
        rows_of(transforms.Truncated((1.0,), 9.0, 10.0), 1)


@pytest.mark.parametrize("mass", [0.0005, 0.02, 0.5, 0.99])
def test_the_bound_on_a_mass_is_seldom_too_low(mass):
    counts = np.arange(2001)
    too_low = np.array([upper_share(count, 2000, 0.05) < mass for count in counts])
    assert stats.binom.pmf(counts, 2000, mass) @ too_low <= 0.05


@pytest.mark.parametrize("name", CONCEPT_CLASSES)
@settings(max_examples=12)
@given(data=st.data())
def test_every_class_gives_fresh_legal_rows(name, data):
    family = CONCEPT_CLASSES[name]
    dim = family.dim or data.draw(st.sampled_from([2, 7, 50]))
    scenario = data.draw(strategies.marginal_scenarios(name, dim=dim))
    rng = np.random.default_rng(0)
    X, y, X_test = scenario.sample(40, 60, rng)
    assert (X.shape, X_test.shape) == ((40, dim), (60, dim))
    assert np.array_equal(y, scenario.concept(X))
    assert not np.array_equal(X, scenario.sample(40, 60, rng)[0])
    assert np.isin(X_test, [0, 1]).all() == family.on_cube


@pytest.mark.parametrize("shift", [*REAL_FAMILIES, *CUBE_FAMILIES])
def test_each_family_shrinks_to_a_few_short_parameters(shift):
    concepts = "conjunctions" if shift in CUBE_FAMILIES else "homogeneous-halfspaces"
    scenarios = strategies.marginal_scenarios(concepts, dim=2, shift=shift, noisy=True)
    simplest = find(
        scenarios, lambda _: True, settings=settings(phases=[Phase.generate, Phase.shrink])
    )
    assert (simplest.train_noise, simplest.test_noise, simplest.transform.share) == (None, None, 1)
    assert len(repr(simplest.transform)) < 100


def test_the_slope_of_a_boundary_is_found_by_bisection_alone():
    oblique = ConceptClass("oblique", lambda X: X @ [1, 0.5, -0.25] >= 0.3, lambda *_: {})
    rng = np.random.default_rng(0)
    plane = boundary_plane(oblique(), gaussian(100, 3, rng), rng)
    assert [*plane.w, plane.at] == pytest.approx([1, 0.5, -0.25, 0.3])


CORNERS = np.array(list(itertools.product([0.0, 1.0], repeat=3)))


@pytest.mark.parametrize(
    ("name", "parameters", "rule"),
    [
        (
            "decision-trees",
            {"tree": [0, [2, 1, -1], [1, -1, 1]]},
            lambda a, b, c: b if a else not c,
        ),
        (
            "dnf",
            {"terms": [{"ones": [0], "zeros": [1]}, {"ones": [1, 2], "zeros": []}]},
            lambda a, b, c: (a and not b) or (b and c),
        ),
        (
            "intersections",
            {"halfspaces": [{"w": [1, 1, 0], "theta": 1}, {"w": [0, 0, -1], "theta": 0}]},
            lambda a, b, c: (a or b) and not c,
        ),
    ],
)
def test_a_compound_concept_has_its_truth_table(name, parameters, rule):
    labels = concept_class(name)(**parameters)(CORNERS)
    assert labels.tolist() == [1 if rule(*corner) else -1 for corner in CORNERS]


def test_a_concept_may_not_be_larger_than_its_class_allows():
    with pytest.raises(InputError, match="from 1 to 2 leaves, not 3"):
        concept_class("decision-trees", 2)(tree=[0, [1, 1, -1], 1])(CORNERS)


def test_an_edge_on_the_cube_is_one_flip_from_the_other_label():
    majority = ConceptClass("majority", lambda X: X.sum(axis=1) > 4, lambda *_: {}, on_cube=True)()
    rng = np.random.default_rng(0)
    on, inward = majority.edge(fair_bits(50, 9, rng), rng)
    assert on.sum(axis=1).tolist() == [5] * 50
    assert np.abs(inward).sum(axis=1).tolist() == inward.sum(axis=1).tolist() == [1] * 50
