"""The families that `--family` knows by name."""

from collections.abc import Callable
from fractions import Fraction

from pqverify.density.classes import all_subsets, intervals, thresholds
from pqverify.density.families import Family, make_family
from pqverify.density.separations.finite_sets import FiniteSets
from pqverify.density.separations.noisy_cube import noisy_cube_family
from pqverify.density.separations.ternary import ternary_family

NAMED_FAMILIES: dict[str, Callable[[], Family]] = {
    "thresholds": lambda: make_family(thresholds(64), name="thresholds"),
    "intervals": lambda: make_family(intervals(16), name="intervals"),
    "all-subsets": lambda: make_family(all_subsets(8), name="all subsets"),
    "noisy-cube": lambda: noisy_cube_family(8, Fraction(1, 8)),
    "ternary": lambda: ternary_family([Fraction(1, each) for each in range(8, 14)]),
    "finite-sets": lambda: FiniteSets(24, 2).family(),
}
