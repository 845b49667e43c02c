"""Hill climbing with restarts over the choices behind any strategy, towards the least slack.

A value is kept as the tree of its choices, so that dropping an element of one list leaves the
rest as it was. Nothing here decides a verdict. The constants were set by `benchmarks.lemmas`.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from random import Random

from pqverify.engine.choices import Choice, Script, Span, TreeScript

# Ties are mostly trivial, as when two arguments are equal, and lead nowhere. So only one climb in
# so many counts a tie as the best, starting with the second, and the others as the worst.
_TIE_SEEKING_PERIOD = 8
# A climb that keeps meeting ties is mostly converging on one, so it is given up after this many.
# But a violation may lie right beside the ties, so one climb in so many goes on.
_MAX_TIES, _PERSISTENT_PERIOD = 2, 3
_FRESH_SHARE = 0.05
# A climb ends after so many proposals, and more for each number, that gain less than `_GAIN`.
_PATIENCE, _PATIENCE_A_NUMBER, _MAX_PATIENCE, _GAIN = 20, 5, 110, 0.02
_CONVERGED = 1e-7
_MIN_SCALE = 1e-4


@dataclass
class _Proposal:
    """A copy of a tree, and the moves that change it. `scale` is a step's share of a range."""

    rng: Random
    tree: Span
    scale: float
    earlier: Span | None

    def __post_init__(self) -> None:
        self.choices = list(self.tree.all_choices())
        self.numbers = [each for each in self.choices if each.is_number] or self.choices

    def _shift(self, choice: Choice, share: float) -> None:
        if not choice.is_number:
            choice.value = not choice.value if isinstance(choice.value, bool) else None
            return
        step = share * choice.width
        if isinstance(choice.value, int):
            step = math.copysign(max(1, abs(step)), step)
        if choice.value == (choice.high if step > 0 else choice.low):
            step = -step
        choice.move(step, self.rng)

    def _parents(self) -> list[Span]:
        """The parts of the value that have several parts of their own."""
        return [span for span in self.tree.all_spans() if len(span.spans) > 1]

    def _some(self) -> list[Choice]:
        """All the numbers, or those of one part of the value."""
        spans = self._parents()
        part = self.rng.choice(spans) if spans and self.rng.random() < 0.7 else self.tree
        return [each for each in part.all_choices() if each.is_number]

    def step_one(self) -> None:
        among = self.choices if self.rng.random() < 0.3 else self.numbers
        self._shift(self.rng.choice(among), self.rng.gauss(0, self.scale))

    def step_two(self) -> None:
        share = self.rng.gauss(0, self.scale)
        other = self.rng.choice((share, share, -share, self.rng.gauss(0, self.scale)))
        for choice, each in zip(self._pair(), (share, other), strict=True):
            self._shift(choice, each)

    def _pair(self) -> list[Choice]:
        """Two numbers, mostly of one kind."""
        first = self.rng.choice(self.numbers)
        others = [each for each in self.numbers if each is not first] or [first]
        alike = [each for each in others if each.kind == first.kind]
        return [first, self.rng.choice(alike if alike and self.rng.random() < 0.8 else others)]

    def step_many(self) -> None:
        for choice in self._some():
            choice.move(self.rng.gauss(0, self.scale / 2) * choice.width, self.rng)

    def jump(self) -> None:
        for choice in self.rng.choices(self.numbers, k=self.rng.choice((1, 1, 1, 2, 3))):
            if choice.is_number:
                choice.value = self.rng.choice(choice.landmarks)

    def redraw(self) -> None:
        self.rng.choice(self.choices).value = None

    def redraw_part(self) -> None:
        """Draw one part afresh, or add a fresh element to a list."""
        parents = self._parents()
        if not parents:
            return self.redraw()
        parent = self.rng.choice(parents)
        part = parent.spans[position := self.rng.randrange(len(parent.spans) - parent.is_list)]
        if parent.is_list and self.rng.random() < 0.5:
            parent.spans.insert(position + 1, part := part.copy())
        for choice in part.all_choices():
            choice.value = None if choice.is_number else choice.value
        return None

    def copy_number(self) -> None:
        source, target = self._pair()
        if source.is_number and target.is_number:
            goal = target.matching(source) * (-1 if target.low < 0 < self.rng.gauss(-0.5, 1) else 1)
            share = self.rng.choice((1, 1, self.rng.random()))
            target.move(share * (goal - target.value), self.rng)

    def rescale(self) -> None:
        factor = math.exp(self.rng.gauss(0, 0.6))
        for choice in self._some():
            choice.move(choice.value * (factor - 1), self.rng)

    def carry_on(self) -> None:
        """Go further in the direction of recent progress, which follows a narrow valley."""
        before = list(self.earlier.all_choices()) if self.earlier else []
        if len(before) != len(self.choices):
            return self.step_many()
        factor = math.exp(self.rng.gauss(0, 0.8))
        for old, new in zip(before, self.choices, strict=True):
            if old.is_number and new.is_number:
                new.move(factor * (new.value - new.matching(old)), self.rng)
        return None

    def rearrange(self) -> None:
        """Drop or repeat an element of a list, or overwrite one part with another."""
        parents = self._parents()
        if not parents:
            return self.step_one()
        parent = self.rng.choice(parents)
        count = len(parts := parent.spans) - parent.is_list
        source, target, kind = *(self.rng.randrange(count) for _ in range(2)), self.rng.random()
        if parent.is_list and kind < 0.25:
            del parts[source]
        elif parent.is_list and kind < 0.65:
            parts.insert(target, parts[source].copy())
        elif source != target and parts[source].label == parts[target].label:
            parts[target] = parts[source].copy()
        else:
            self.step_one()
        return None


_MOVES: dict[Callable[[_Proposal], None], float] = {
    _Proposal.step_one: 24,
    _Proposal.step_two: 12,
    _Proposal.step_many: 12,
    _Proposal.jump: 13,
    _Proposal.redraw: 4,
    _Proposal.redraw_part: 8,
    _Proposal.copy_number: 10,
    _Proposal.rescale: 5,
    _Proposal.carry_on: 10,
    _Proposal.rearrange: 10,
}


@dataclass
class _Climb:
    """`path` has the trees that it has stood on, and `slack` is that of the last."""

    path: list[Span]
    slack: float
    number: int
    ties: int = 0
    scale: float = 0.3
    stalls: int = 0
    milestone: float = math.inf

    @property
    def seeks_ties(self) -> bool:
        return _seeks_ties(self.number)

    @property
    def is_over(self) -> bool:
        if self.ties >= _MAX_TIES and self.number % _PERSISTENT_PERIOD and not self.seeks_ties:
            return True
        numbers = sum(each.is_number for each in self.path[-1].all_choices())
        return self.stalls > min(_MAX_PATIENCE, _PATIENCE + _PATIENCE_A_NUMBER * numbers)

    def propose(self, rng: Random) -> _Proposal:
        near = min(0.5, self.scale * math.exp(rng.gauss(0.2, 0.7)))
        scale = near if rng.random() < 0.6 else 0.5 * _MIN_SCALE ** (rng.random() ** 2)
        earlier = rng.choice(self.path[-6:-1]) if len(self.path) > 1 else None
        proposal = _Proposal(rng, self.path[-1].copy(), scale, earlier)
        if proposal.choices:
            rng.choices(list(_MOVES), list(_MOVES.values()))[0](proposal)
        return proposal

    def update(self, tree: Span, slack: float | None, scale: float) -> None:
        """An equal slack moves it on too, so that it can cross a plateau."""
        self.stalls += 1
        self.ties += slack == 0
        if slack is None or (slack := _ranked(slack, self.seeks_ties)) > self.slack:
            return
        if slack < self.slack:
            self.scale = math.sqrt(self.scale * scale)
        if _CONVERGED < slack < self.milestone - _GAIN * min(slack, abs(1 - slack)):
            self.stalls, self.milestone = 0, slack
        self.path, self.slack = [*self.path[-6:], tree], slack


def _seeks_ties(number: int) -> bool:
    return number % _TIE_SEEKING_PERIOD == 1


def _ranked(slack: float, seeks_ties: bool = False) -> float:
    return slack if slack or seeks_ties else math.inf


@dataclass
class Climber:
    """Proposes values, and is told the slack of each. Every comparison has a climb of its own."""

    rng: Random
    _slacks: dict[Hashable, float] = field(default_factory=dict)
    _starts: dict[Hashable, list[tuple[float, Span]]] = field(default_factory=dict)
    _climbs: dict[Hashable, _Climb] = field(default_factory=dict)
    _proposed: set[tuple[Hashable, ...]] = field(default_factory=set)

    @property
    def has_slack_to_follow(self) -> bool:
        return bool(self._starts)

    def score(self, slack: float, comparison: Hashable) -> None:
        """For the value last proposed. The slack is positive, or 0 for a tie."""
        self._slacks[comparison] = slack

    def scripts(self, blind: int) -> Iterator[Script]:
        """The simplest value, then `blind` fresh ones, and then mostly steps of a climb."""
        yield from self._start(TreeScript(None))
        for _ in range(blind):
            yield from self._start(TreeScript(self.rng))
        while True:
            comparison = self.rng.choice(list(self._starts)) if self._starts else None
            if self.rng.random() < _FRESH_SHARE or not (climb := self._climb_for(comparison)):
                yield from self._start(TreeScript(self.rng))
                continue
            proposal, self._slacks = climb.propose(self.rng), {}
            if self._is_repeat(proposal.tree):
                climb.stalls += 1
                continue
            yield (script := TreeScript(self.rng, template=proposal.tree))
            climb.update(script.tree, self._slacks.get(comparison), proposal.scale)
            if self._slacks.get(comparison) == 0 and climb.ties == 1:
                # A tie that took a climb to reach may not be trivial.
                self._starts[comparison].insert(0, (0, script.tree))

    def _is_repeat(self, tree: Span) -> bool:
        """Drawing is most of the cost of a case, so a move that changed nothing is not drawn."""
        values = tuple(choice.value for choice in tree.all_choices())
        is_repeat = None not in values and values in self._proposed
        self._proposed.add(values)
        return is_repeat

    def _start(self, script: TreeScript) -> Iterator[Script]:
        self._slacks = {}
        yield script
        for comparison, slack in self._slacks.items():
            self._starts.setdefault(comparison, []).append((slack, script.tree))

    def _climb_for(self, comparison: Hashable) -> _Climb | None:
        """The first two start from the best value so far, and later ones from some good one."""
        if (climb := self._climbs.get(comparison)) and not climb.is_over:
            return climb
        if not (starts := self._starts.get(comparison)):
            return None
        seeks_ties = _seeks_ties(number := climb.number + 1 if climb else 0)
        starts.sort(key=lambda start: _ranked(start[0], seeks_ties))
        slack, tree = starts.pop(int(len(starts) * self.rng.random() ** 2) if number > 1 else 0)
        self._climbs[comparison] = _Climb([tree], _ranked(slack, seeks_ties), number)
        return self._climbs[comparison]
