"""Scenarios on which bad luck in the samples is likeliest to make a learner fail.

The learner is trained on a few atoms, and an atom that it then gets wrong is given just too much
mass. It fails whenever the sample shows too little of that atom, and tilting measures how likely
that is. A near miss is then made likelier: by more such atoms, by splitting them, or by less mass.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from pqverify.contracts.classifiers import CONTRACTS as CONTRACTS
from pqverify.contracts.classifiers import Clause
from pqverify.contracts.shift.guarantee import ShiftGuarantee
from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.attempts import Attempt, Examiner
from pqverify.engine.guarantee import Case
from pqverify.engine.proposals import Sample, listed
from pqverify.engine.shrinking import Shrinker
from pqverify.engine.tilted_search import MAX_FOLLOWING, TiltedSearch
from pqverify.engine.tilting import Direction, ProposalFit, Tilt, opposed
from pqverify.scenarios.concepts import Concept, shown
from pqverify.scenarios.recipes import Recipe
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.training import TrainingSide, expand

Point: TypeAlias = tuple[float, ...]
Masses: TypeAlias = Mapping[Point, Fraction]

# These were set by `benchmarks.rare`. A loss that is nearer to its limit is likelier, but needs
# more calls of the predictor to rule out its coins.
_JUST_OVER, _BARELY_OVER = Fraction(101, 100), Fraction(401, 400)
# The shares of delta from which a near miss is worth copying, splitting and tightening.
_COPY, _SPLIT, _TIGHTEN = 0.04, 0.15, 0.6
# Into how many atoms each is split, by how many there are. The events are far more than either.
_PARTS = {2: 5, 3: 3, 4: 2, 5: 2}
_SHAPES = ("uniform", "gaussian", "lattice")
_POINTS, _MAX_ADDED, _MAX_MOVES, _MAX_UNUSABLE = 96, 6, 5, 50
_MAX_LIGHT_MASS = Fraction(9, 10)
_TOTAL, _MAX_JOINED = 10**9, 16
# A dense support has more ways to fail than any few atoms. Plain runs test it at these multiples
# of delta, the slighter one later.
_DENSE_EXCESSES = (2.0, 1.6)


class TiltedShiftGuarantee(ShiftGuarantee):
    """A `ShiftGuarantee` that builds scenarios for tilting, where it is free to choose them."""

    @property
    def _builds_scenarios(self) -> bool:
        return self.strategy is None and not (self.setting.marginal or self.is_expected)

    @property
    def tilted_share(self) -> float:
        return 0.55 if self._builds_scenarios else super().tilted_share

    def search_tilted(self, search: TiltedSearch) -> None:
        if self._builds_scenarios:
            _ScenarioSearch(self, search).run()
        else:
            super().search_tilted(search)

    def shrink(self, case: Case, shrinker: Shrinker) -> None:
        super().shrink(self._with_atoms_joined(case, shrinker), shrinker)
        self._with_atoms_joined(shrinker.smallest, shrinker)

    def _with_atoms_joined(self, case: Case, shrinker: Shrinker) -> Case:
        """Dropping an atom changes every mass. Moving its mass to another keeps the rest exact."""
        while self._builds_scenarios and type(case) is Scenario and len(case.points) <= _MAX_JOINED:
            if (simpler := next(filter(shrinker.fails, _joined(case)), None)) is None:
                break
            case = simpler
        return case

    def atoms_in_words(self, case: Scenario, sample: str, atoms: tuple[int, ...]) -> str:
        return f"x = {listed(shown(case.points[at]) for at in atoms if at < len(case.points))}"


def _points(rows: Floats) -> list[Point]:
    return list(map(tuple, (rows + 0.0).tolist()))


def _with_rest(light: Masses, heavy: Sequence[Point]) -> Masses:
    """The heavy atoms share what mass the light ones leave."""
    rest = (1 - sum(light.values(), Fraction(0))) / len(heavy)
    return {**dict.fromkeys(heavy, rest), **light}


def _scenario(concept: Concept, train: Masses, test: Masses) -> Scenario:
    """Masses are exact where small whole weights can make them so."""
    points = list({**train, **test})

    def weights(masses: Masses) -> list[int]:
        total = min(_TOTAL, math.lcm(*(each.denominator for each in masses.values())))
        return [math.ceil(masses.get(point, 0) * total) for point in points]

    rows = np.array(points)
    sides = np.array([weights(train), weights(test)])
    return Scenario(rows, concept(rows), sides[0], sides[1], concept).merged()


def _joined(scenario: Scenario) -> Iterator[Scenario]:
    """Each atom in turn gives its mass to the heaviest of the others."""
    weights = np.array([scenario.train_weights, scenario.test_weights])
    order = np.lexsort(-weights[::-1]).tolist()
    for atom in order if len(order) > 1 else ():
        moved = weights.copy()
        moved[:, order[atom == order[0]]] += moved[:, atom]
        moved[:, atom] = 0
        yield dataclasses.replace(scenario, train_weights=moved[0], test_weights=moved[1]).merged()


class _ScenarioSearch:
    def __init__(self, guarantee: ShiftGuarantee, search: TiltedSearch) -> None:
        self._guarantee, self._search = guarantee, search
        self._clauses = [c for c in guarantee.contract.clauses if c.name in guarantee.audited]

    def run(self) -> None:
        needs_no_shift = any(each.event is None or each.side == "train" for each in self._clauses)
        for excess in _DENSE_EXCESSES * needs_no_shift:
            if dense := self._side("vast", "uniform", self._search.rng):
                weights = dense.weights
                scenario = Scenario(dense.points, dense.labels, weights, weights, dense.concept)
                self._search.suspect(scenario, excess)
        unusable = 0
        for turn in itertools.count():
            turns = range(turn, turn + 1 + MAX_FOLLOWING)
            first, *following = (Attempt(str(n), functools.partial(self._try, n)) for n in turns)
            unusable = 0 if self._search.make(first, following) else unusable + 1
            if unusable > _MAX_UNUSABLE:
                return

    def _try(self, turn: int, examiner: Examiner) -> bool:
        """The clauses take turns, and then the shapes. False if no points could be drawn."""
        lap, position = divmod(turn, len(self._clauses))
        side = self._side("many", _SHAPES[lap % len(_SHAPES)], examiner.rng)
        points = list(dict.fromkeys(_points(side.points[:_POINTS]))) if side else []
        if not side or len(points) < 2:
            return False
        clause = self._clauses[position]
        attack = _ClauseAttack(self._guarantee, examiner, clause, side.concept)
        (attack.grow if clause.event else attack.unbalance)(points)
        return True

    def _side(self, support: str, shape: str, rng: Rng) -> TrainingSide | None:
        recipe = Recipe(support=support, shape=shape)
        return expand(recipe, self._guarantee.setting, int(rng.integers(2**62)))


class _ClauseAttack:
    """The scenarios that are tried against one clause, for one concept."""

    def __init__(
        self, guarantee: ShiftGuarantee, examiner: Examiner, clause: Clause, concept: Concept
    ) -> None:
        self._guarantee, self._examiner, self._rng = guarantee, examiner, examiner.rng
        self._clause, self._concept = clause, concept
        self._limit = guarantee.limit(clause) or guarantee.error_limit
        self._sample = "test" if clause.side == "test" and guarantee.test_size else "train"
        self._atoms: list[Point] = []

    def grow(self, points: list[Point]) -> None:
        """Add atoms that the learner gets wrong, one at a time."""
        guarantee, mass = self._guarantee, self._limit * _JUST_OVER
        most = min(_MAX_ADDED, guarantee.setting.dim + 2, max(1, int(_MAX_LIGHT_MASS / mass)))
        first = self._some(points, int(self._rng.choice([1, 1, 2, 3])))
        added: list[Point] = []
        wrong: list[Point] = []
        while len(added) < most and mass < 1:
            # Atoms that are added to the test side alone teach the learner nothing.
            heavy = first + added * (self._sample == "train")
            if self._sample == "train" or not added:
                wrong = self._wrong(heavy, points)
            if not (left := [each for each in wrong if each not in first + added]):
                return
            added += self._some(left, 1)
            fit = self._examine_light(heavy, [[added[-1]]])
            if fit.rate < _COPY * guarantee.delta:
                continue
            light, copies = added[-1:], None
            if len(added) > 1:
                copies = self._examine_light(first, [[each] for each in added])
            if copies and copies.rate > 1.2 * fit.rate:
                light = [self._atoms[each.tilts[0].atoms[0]] for each in copies.directions]
                fit, heavy = copies, first + added * (self._sample == "train")
                heavy = [each for each in heavy if each not in light]
            self._improve(heavy, light, fit)

    def _improve(self, heavy: list[Point], light: list[Point], fit: ProposalFit) -> None:
        delta, chains = self._guarantee.delta, [[each] for each in light]
        if fit.rate >= _SPLIT * delta and (split := self._split(heavy, light)):
            finer = self._examine_light(heavy, split)
            fit, chains = (finer, split) if finer.rate > fit.rate else (fit, chains)
        if _TIGHTEN * delta <= fit.rate <= delta / _TIGHTEN:
            self._examine_light(heavy, chains, _BARELY_OVER)

    def _split(self, heavy: list[Point], light: list[Point]) -> list[list[Point]]:
        """Each light atom as a row of lighter ones, towards the nearest heavy one of its label."""
        setting, others, chains = self._guarantee.setting, np.array(heavy), []
        if len(light) not in _PARTS or setting.concept_class.snap:
            return []
        steps = np.arange(_PARTS[len(light)])[:, None] / 16
        for point in np.array(light):
            unlike = self._concept(others) != self._concept(point[None])
            nearest = others[np.lexsort((np.abs(others - point).sum(axis=1), unlike))[0]]
            rows = point + steps * (nearest - point)
            if not setting.allows(rows, self._concept).all():
                return []
            chains.append(_points(rows))
        atoms = [*heavy, *itertools.chain(*chains)]
        return chains if len(set(atoms)) == len(atoms) else []

    def _examine_light(
        self, heavy: list[Point], chains: list[list[Point]], excess: Fraction = _JUST_OVER
    ) -> ProposalFit:
        """Each chain has just too much mass, and so have the starts of several chains together."""
        parts = len(chains[0])
        light = dict.fromkeys(itertools.chain(*chains), self._limit * excess / parts)
        test = _with_rest(light, heavy)
        train = test if self._sample == "train" else _with_rest({}, heavy)
        scenario = self._built(train, test)
        directions = []
        for shares in itertools.combinations_with_replacement(range(len(chains)), parts):
            starts = (chain[: shares.count(index)] for index, chain in enumerate(chains))
            directions.append(Direction((Tilt(self._sample, self._at(itertools.chain(*starts))),)))
        return self._examine(scenario, directions)

    def unbalance(self, points: list[Point]) -> None:
        """With no shift, a learner may reject because its two samples happen to differ."""
        atoms = self._some(points, int(self._rng.choice([2, 2, 3, 4])))
        rest = Fraction(1, len(atoms))
        # A learner may also count the test rows in places that training rows seldom reach.
        scarce = Fraction(1, 1 + round(self._guarantee.train_size ** self._rng.uniform(0.3, 0.9)))
        mass = scarce if len(atoms) > 2 and self._rng.random() < 0.5 else rest
        best, factor = self._examine_unshifted(atoms, mass), Fraction(3, 2)
        for move in range(_MAX_MOVES if best.rate else 0):
            moved = (mass * factor / (1 - mass + mass * factor)).limit_denominator(10**5)
            if (fit := self._examine_unshifted(atoms, moved)).rate > best.rate:
                best, mass = fit, moved
            elif move:
                return
            else:
                factor = 1 / factor

    def _examine_unshifted(self, atoms: list[Point], mass: Fraction) -> ProposalFit:
        masses = _with_rest({atoms[-1]: mass}, atoms[:-1])
        scenario = self._built(masses, masses)
        sets = [self._at([each]) for each in (atoms if len(atoms) > 2 else atoms[-1:])]
        ways = itertools.product(sets, (True, False))
        return self._examine(scenario, [opposed("train", "test", *each) for each in ways])

    def _built(self, train: Masses, test: Masses) -> Scenario:
        scenario = _scenario(self._concept, train, test)
        self._atoms = _points(scenario.points)
        return scenario

    def _at(self, points: Iterable[Point]) -> tuple[int, ...]:
        """Where these are among the atoms of the scenario that was built last."""
        return tuple(sorted(map(self._atoms.index, points)))

    def _examine(self, scenario: Scenario, directions: list[Direction]) -> ProposalFit:
        samples = {
            "train": Sample(self._guarantee.train_size, scenario.train_weights.tolist()),
            "test": Sample(self._guarantee.test_size, scenario.test_weights.tolist()),
        }
        return self._examiner.examine(scenario, samples, directions)

    def _wrong(self, heavy: list[Point], points: list[Point]) -> list[Point]:
        """The points that count against the clause, after training on the heavy atoms alone."""
        rows = np.array(list(dict.fromkeys([*heavy, *points])))
        train = (np.arange(len(rows)) < len(heavy)).astype(np.int64)
        test = np.where(train, _TOTAL // len(heavy), 1)
        scenario = Scenario(rows, self._concept(rows), train, test, self._concept)
        if (answers := self._examiner.probe(scenario)) is None:
            return []
        assert self._clause.event is not None
        return _points(rows[self._clause.event(np.array(answers), scenario.labels)])

    def _some(self, points: list[Point], count: int) -> list[Point]:
        """At random, with the two labels equally likely."""
        positive = self._concept(np.array(points)) > 0
        shares = 1 / np.where(positive, positive.sum(), (~positive).sum())
        chosen = self._rng.choice(
            len(points), min(count, len(points)), replace=False, p=shares / shares.sum()
        )
        return [points[each] for each in chosen]
