"""What a random path through a program means, and what making it deterministic costs."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import atom_rows, atoms_of, exact_flow, law_of, weight_lists
from pqverify.boosting.programs import Balance, Kind, Node, Program
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, premise
from pqverify.probability.claims.strategies import lists_of

_ATOMS = 2


@dataclass(frozen=True)
class Lattice:
    """A full program on two atoms, whose true label is -1.

    `rises[t][i][atom]` is the chance to move up. Each leaf gives a label, or 0 to abstain.
    """

    rises: list[list[list[Fraction]]]
    leaves: list[int]

    @property
    def program(self) -> Program:
        def split(level: int, position: int, chances: list[Fraction]) -> Node:
            bit = lambda rows: np.array(chances)[atoms_of(rows)]  # noqa: E731
            return Node(level, position, Kind.SPLIT, 0, 0, distinguisher=bit, balance=Balance(1, 1))

        def leaf(position: int, label: int) -> Node:
            hypothesis = (lambda rows: np.full(len(rows), label)) if label else None
            return Node(len(self.leaves), position, Kind.LAST_LEVEL, 0, 0, hypothesis=hypothesis)

        splits = [
            split(level, position, chances)
            for level, nodes in enumerate(self.rises, 1)
            for position, chances in enumerate(nodes, 1)
        ]
        leaves = itertools.starmap(leaf, enumerate(self.leaves, 1))
        # The fallback takes both labels, so that using it in place of either vote would show.
        return Program((*splits, *leaves), lambda X: 1 - 2 * atoms_of(X), 1)

    def chance(self, atom: int, *labels: int) -> Fraction:
        """Of ending in a leaf with one of `labels`, by listing every path."""
        return Fraction(sum(chances[atom] for label, chances in self._paths if label in labels))

    @functools.cached_property
    def _paths(self) -> list[tuple[int, Any]]:
        """The label at the end of each path, and each atom's chance of taking it."""
        paths = []
        for path in itertools.product((0, 1), repeat=len(self.rises)):
            rises = [np.array(level[sum(path[:k])]) for k, level in enumerate(self.rises)]
            steps = (rise if up else 1 - rise for rise, up in zip(rises, path, strict=True))
            paths.append((self.leaves[sum(path)], math.prod(steps)))
        return paths


# A half comes up most often, since the bounds are tight there.
_CHANCES = lists_of(st.sampled_from([Fraction(k, 4) for k in (0, 1, 2, 3, 4, *[2] * 5)]), _ATOMS)
_LABELS = st.sampled_from(list(dict.fromkeys(itertools.permutations([0, 1, -1, 0]))))


@st.composite
def _lattices(draw: st.DrawFn) -> Lattice:
    depth = draw(st.sampled_from([3, 3, 2, 4]))
    rises = [[draw(_CHANCES) for _ in range(level)] for level in range(1, depth)]
    return Lattice(rises, list(draw(_LABELS)[:depth]))


@claim(
    "shared-walk",
    source="arXiv:2605.07005, Remark 8 and Algorithm 2",
    statement="The paper's hypothesis and selector are randomised, and must read the same path. "
    "The error is then the mass that reaches a selecting leaf with the wrong label, and what an "
    "abstaining leaf would have said never counts.",
    given={"lattice": _lattices(), "weights": weight_lists(_ATOMS)},
    guards=["boosting.Program"],
    mutants=[Mutant("each takes its own path", shared=False)],
    examples=60,
)
def shared_walk(lattice: Lattice, weights: list[int], shared: bool = True) -> Comparison:
    """As in the paper, an abstaining leaf's hypothesis is +1, which is wrong."""
    masses = sum(
        reach
        for node, reach in lattice.program.walk(exact_flow(weights))
        if node.hypothesis and node.hypothesis(atom_rows(1))[0] > 0
    )
    chances = [
        lattice.chance(atom, 1)
        if shared
        else lattice.chance(atom, 1, -1) * lattice.chance(atom, 1, 0)
        for atom in range(_ATOMS)
    ]
    expected = Fraction(sum(np.ravel(masses).tolist()))
    return equal(law_of(weights) @ chances, expected, "Pr[selected and wrong]")


def _vote_costs_a_factor_four() -> Comparison:
    """At a selected point, the path is right with one chance, and wrong with no less."""
    right, wrong = sympy.symbols("right wrong", nonnegative=True)
    premise(at_least(2 * (right + wrong), 1))
    premise(at_least(wrong, right))
    return at_most(1, 4 * wrong)


@claim(
    "deterministic-program",
    source="pqverify, in place of Remark 8's random path",
    statement=r"Select a point if its random path selects with probability at least $1/2$, and let "
    r"the selecting leaves vote, weighted by their probabilities. At every point, that at most "
    r"doubles the chance of abstaining, and quadruples that of being selected and wrong. This "
    "holds for `select` with `predict`, and for `answer`.",
    given={"lattice": _lattices()},
    rests_on=["shared-walk"],
    guards=["boosting.Program"],
    mutants=[
        Mutant("rejection grows by a factor of 1.75", rejection_factor=Fraction(7, 4)),
        Mutant("error grows by a factor of 3", error_factor=3),
    ],
    proof=Proof("the factor 4 at a point", _vote_costs_a_factor_four, whole=False),
    examples=300,
)
def deterministic_program(
    lattice: Lattice, rejection_factor: Any = 2, error_factor: int = 4
) -> list[Comparison]:
    """The chances are in quarters, so floats hold their products exactly."""
    program, rows = lattice.program, atom_rows(_ATOMS)
    answers = program.predict(rows) * program.select(rows)
    events = ("it abstains", rejection_factor, 0), ("it selects and is wrong", error_factor, 1)
    leads = [lattice.chance(atom, 1) - lattice.chance(atom, -1) for atom in range(_ATOMS)]
    due = [  # A tied vote goes to the fallback, which is +1 on the first atom and -1 on the other.
        (1 if (lead or 1 - 2 * atom) > 0 else -1) * (2 * lattice.chance(atom, 0) <= 1)
        for atom, lead in enumerate(leads)
    ]
    return [
        equal(int((answers != due).sum()), 0, "the points where it breaks the rule"),
        equal(int((answers != program.answer(rows)).sum()), 0, "the points where `answer` differs"),
        *(
            at_most(
                int(answers[atom] == leaf), factor * lattice.chance(atom, leaf), f"whether {name}"
            )
            for name, factor, leaf in events
            for atom in range(_ATOMS)
        ),
    ]


def _margin(values: Any, law: Any) -> Any:
    return np.abs(values[law > 0]).min()


@claim(
    "conditioning",
    source="arXiv:2605.07005, Remark 9",
    statement="A node's distribution lives within the support of the original. So whatever holds "
    "almost surely, such as a margin, holds at every node, and the oracle may assume it.",
    given={
        "lattice": _lattices(),
        "weights": weight_lists(_ATOMS),
        "values": lists_of(st.integers(-2, 2), _ATOMS),
    },
    guards=["boosting.Program"],
    mutants=[Mutant("a mean near zero persists too", quality=lambda x, law: -abs(x @ law))],
    examples=60,
)
def conditioning(
    lattice: Lattice,
    weights: list[int],
    values: list[int],
    quality: Callable[[Any, Any], Any] = _margin,
) -> Comparison:
    x = np.array(values, dtype=object)
    laws = [law_of(reach) for _, reach in lattice.program.walk(exact_flow(weights)) if reach.any()]
    worst = min(quality(x, law) for law in laws)
    return at_least(worst, quality(x, law_of(weights)), "the property, at the worst node")
