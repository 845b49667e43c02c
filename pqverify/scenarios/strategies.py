"""The public strategies; `pqverify.strategies` is where users find them."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from hypothesis import assume
from hypothesis import strategies as st

from pqverify.engine.errors import (
    InputError,
    look_up,
    require_count,
    require_probability,
    unknown_name,
)
from pqverify.engine.exactness import as_decimal
from pqverify.engine.seeds import derive_rng
from pqverify.scenarios.classes import concept_class
from pqverify.scenarios.concepts import Concept, ConceptClass
from pqverify.scenarios.continuous import CUBE_FAMILIES, REAL_FAMILIES, Aim, transformed
from pqverify.scenarios.halfspaces import HALFSPACES, HOMOGENEOUS_HALFSPACES
from pqverify.scenarios.noise import draw_noise
from pqverify.scenarios.recipes import FEATURES, Recipe, recipes
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import Setting
from pqverify.scenarios.shifts import SHIFTS, doubtful
from pqverify.scenarios.training import expand


def log_integers(min_value: int, max_value: int) -> st.SearchStrategy[int]:
    """Integers whose order of magnitude is uniform, as sample sizes should be.

    Parameters
    ----------
    min_value, max_value
        The least and the largest.

    Returns
    -------
    SearchStrategy[int]
        In which each bit length is about as likely as any other.

    Raises
    ------
    InputError
        If `min_value` is under 1 or over `max_value`.
    """
    require_count("min_value", min_value)
    require_count("max_value", max_value, least=min_value)
    octaves = st.sampled_from(range(min_value.bit_length(), max_value.bit_length() + 1))
    return octaves.flatmap(
        lambda bits: st.integers(max(min_value, 2 ** (bits - 1)), min(max_value, 2**bits - 1))
    )


def halfspaces(
    *, min_dim: int = 1, max_dim: int = 5, homogeneous: bool = False
) -> st.SearchStrategy[Concept]:
    """Halfspaces that label rows exactly, with `parameters` `w` and `theta`.

    Their weights are small integers, so that lattice points lie on their boundaries. Some are
    multiplied by a very large or very small power of two.

    Parameters
    ----------
    min_dim, max_dim
        The number of coordinates.
    homogeneous
        Whether the boundary passes through the origin.

    Returns
    -------
    SearchStrategy[Concept]
        Each is a function from rows to labels of -1 or +1.

    Raises
    ------
    InputError
        If `min_dim` is under 1 or over `max_dim`.
    """
    require_count("min_dim", min_dim)
    require_count("max_dim", max_dim, least=min_dim)
    scales = st.sampled_from([1, 1, 1, 1, 2.0**-30, 2.0**16])
    numbers = st.builds(lambda value, scale: float(value * scale), st.integers(-8, 8), scales)
    return st.builds(
        HOMOGENEOUS_HALFSPACES if homogeneous else HALFSPACES,
        w=st.lists(numbers, min_size=min_dim, max_size=max_dim).filter(any),
        theta=st.just(0.0) if homogeneous else numbers,
    )


def scenarios(
    concepts: str | ConceptClass = "halfspaces",
    *,
    dim: int | None = None,
    epsilon: float = 0.1,
    train_size: int = 100,
    noisy: bool = False,
    margin: float | None = None,
    radius: float | None = None,
    shift: str | None = None,
    **features: str,
) -> st.SearchStrategy[Scenario]:
    """Adversarial pairs of a training and a test distribution, with a concept.

    Parameters
    ----------
    concepts
        A concept class, or its name.
    dim
        By default 2, or the only one that the class has.
    epsilon, train_size
        Shifts move just over `epsilon` of the mass, and "rare" means about 1/`train_size`.
    noisy
        Whether some labels may disagree with the concept.
    margin, radius
        Every point is at least so far from the boundary, and at most so far from the origin.
    shift, **features
        Fix the shift, or the `layout`, `support`, `shape`, `weights`, `frame` or `noise`, by name.

    Returns
    -------
    SearchStrategy[Scenario]
        For your own Hypothesis tests, or for the option `scenarios` of an audit.

    Raises
    ------
    InputError
        If a name is unknown, a number is out of range, or `noise` is given without `noisy`.
    """
    require_probability("epsilon", epsilon)
    require_count("train_size", train_size)
    for name, value in features.items():
        if value not in look_up("feature", name, FEATURES):
            raise unknown_name(name, value, FEATURES[name])
    if shift is not None:
        look_up("shift", shift, SHIFTS)
    found = concept_class(concepts)
    dim = (found.dim or 2) if dim is None else dim
    setting = Setting(
        found, dim, as_decimal(epsilon), train_size, noisy, margin=margin, radius=radius
    )

    def build(recipe: Recipe, name: str) -> Scenario | None:
        if (side := expand(recipe, setting)) is None:
            return None
        scenario = SHIFTS[name](side, doubtful(side), derive_rng(name, *recipe))
        return scenario and scenario.merged()

    shifts = st.sampled_from([shift] if shift else list(SHIFTS))
    drawn = st.builds(build, recipes(noisy=noisy, **features), shifts)
    return drawn.filter(lambda scenario: scenario is not None)  # type: ignore[return-value]


def marginal_scenarios(
    concepts: str | ConceptClass = "halfspaces",
    *,
    marginal: str | None = None,
    dim: int | None = None,
    concept_size: int | None = None,
    epsilon: float = 0.1,
    noisy: bool = False,
    shift: str | None = None,
) -> st.SearchStrategy[Scenario]:
    """Scenarios that train on a marginal, and test on a shift of it that is aimed at the concept.

    Their `sample` gives fresh rows each time, and their `transform` tells the shift in words.

    Parameters
    ----------
    concepts
        A concept class, or its name.
    marginal
        "gaussian" or "uniform". By default the first, but on the Boolean cube the second.
    dim
        By default 2, or the only one that the class has.
    concept_size
        The most halfspaces of an intersection, leaves of a decision tree or terms of a DNF.
    epsilon
        A shift of a part of the mass moves enough to cause more than this error.
    noisy
        Whether labels may be flipped at random, in training, in test or in both.
    shift
        Fix the family: "squeeze", "mean", "covariance", "truncation", "heavy-tails",
        "matched-moments" or "cluster"; on the cube, "biased-bits" or "k-wise".

    Returns
    -------
    SearchStrategy[Scenario]
        For your own Hypothesis tests, or for the option `scenarios` of an audit.

    Raises
    ------
    InputError
        If a name is unknown, or the marginal does not lie in the domain of the class.
    """
    require_probability("epsilon", epsilon)
    found = concept_class(concepts, concept_size)
    dim = (found.dim or 2) if dim is None else dim
    name = marginal or ("uniform" if found.snap else "gaussian")
    setting = Setting(found, dim, as_decimal(epsilon), noisy=noisy, factor=Fraction(noisy))
    setting = setting.under(name)
    if found.snap and not setting.on_cube:
        raise InputError(f"the marginal gives points outside the domain of {found.name}")
    families = CUBE_FAMILIES if setting.on_cube else REAL_FAMILIES
    if shift is not None:
        look_up("shift", shift, families)

    @st.composite
    def built(draw: st.DrawFn) -> Scenario:
        def choose(values: Sequence[Any]) -> Any:
            return draw(st.sampled_from(values))

        side = expand(recipe := Recipe(seed=draw(st.integers(0, 2**16))), setting)
        assume(side)
        assert side is not None
        rng, concept = derive_rng(*recipe), side.concept
        simpler = found.simpler(**concept.parameters) if found.simpler else ()
        concepts = sorted(
            [concept, *(found(**each) for each in simpler)], key=lambda c: len(str(c))
        )
        side = side.labelled_by(concept := choose(concepts))
        if noisy and draw(st.booleans()):
            noises = draw_noise(concept, side.points, setting, choose, rng)
            side = dataclasses.replace(side, noises=noises)
        scenario = transformed(shift or choose(list(families)), Aim(side, None, choose, rng))
        assume(scenario)
        assert scenario is not None
        return side.completed(scenario)

    return built()
