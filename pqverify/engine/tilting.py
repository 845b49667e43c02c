"""Fitting a proposal to one case: which unlucky samples fail, and how likely those are.

A direction makes some atoms rarer or commoner. Its steps are nested events, from the most unlucky
to the ordinary. One run screens a direction, and a few more find the step at which failures stop.
All of this only steers: the evidence comes from fresh runs under the finished proposal.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.engine.guarantee import Case, Run
from pqverify.engine.proposals import (
    CountCondition,
    Draws,
    Event,
    Sample,
    Tilted,
    WeightedAtoms,
    binomial,
)

Samples: TypeAlias = Mapping[str, Sample]

# These were set by `benchmarks.rare`. A direction is screened at this share of the allowed rate,
# for each sample that it tilts. Deeper finds more of the ways to fail that only count together,
# and wastes more calls on those that never could.
_SCREEN = 1 / 24
_MAX_STEPS, _MAX_SETS, _MAX_HOLD_OUTS = 160, 12, 3
# Over how many steps failures may fade out, and how likely each is at first.
_WIDTHS = np.array([0.02, 0.5, 1, 2, 4, 8, 16])
_WIDTH_BELIEF = np.array([0.58, *[0.07] * 6])
# More runs for a direction whose failures fade, while the rate is at least this share of the limit.
_ROUNDS = ((8, 0.0), (12, 0.3), (24, 0.7), (48, 0.9))
# Failures are taken to end at this many times the chance of the likeliest step that has failed.
_REACH, _MIN_FAILING = 3, 0.002
_HOLD_OUTS = (1 / 2, 1 / 3, 1 / 4, 1 / 5, 1 / 10)
_SPLITS = (0.1, 0.28, 0.72, 0.9)
_OVERLAP_DRAWS, _MAX_ROWS = 48, 200_000
_EVIDENCE_NEEDED = 17.0


class Tilt(NamedTuple):
    """Fewer rows of a sample on these atoms, or else more.

    `window` limits it to that many first rows or, if it is negative, last rows.
    """

    sample: str
    atoms: tuple[int, ...]
    rarer: bool = True
    window: int = 0


class Direction(NamedTuple):
    """One or two tilts. The first of two has `split` of the bad luck, on a log scale.

    With a `streak` of 1 or -1, the steps are how many first or last rows miss the atoms.
    """

    tilts: tuple[Tilt, ...]
    split: float = 0.5
    streak: int = 0


class ProposalFit(NamedTuple):
    """A proposal, the directions of its events, and estimates of its rate and of its cost."""

    case: Case
    directions: tuple[Direction, ...] = ()
    rate: float = 0.0
    calls: float = math.inf


def unweighted_score(run: Run) -> float:
    """The score of a tilted run, without its likelihood ratio."""
    return round(math.fsum(score for score, _ in run.scores) / (run.ratio or 1), 9)


def _evidence_a_run(rate: Floats | float, chance: Floats | float, allowed: float) -> Floats:
    """What a run adds, on average, if failures of this `rate` lie in an event of this `chance`."""
    seen, fair = (np.clip(each / chance, 1e-300, 1 - 1e-9) for each in (rate, allowed))
    gain = seen * np.log(seen / fair) + (1 - seen) * np.log((1 - seen) / (1 - fair))
    return np.asarray(gain * (seen > fair))


def calls_to_refute(rate: float, chance: float, allowed: float) -> float:
    gain = float(_evidence_a_run(rate, chance, allowed))
    return _EVIDENCE_NEEDED / gain if gain > 0 else math.inf


@functools.lru_cache(16)
def _curves(steps: int) -> Floats:
    """The chance of failing at each step, for each width and each middle of the fade."""
    distances = np.arange(steps) - (np.arange(-steps, steps) + 0.5)[:, None]
    curves = 1 / (1 + np.exp(np.clip(distances / _WIDTHS[:, None, None], -9, 30)))
    return np.asarray(curves)


class _Steps:
    """The events of one direction, and what is known of how often each step fails."""

    def __init__(self, direction: Direction, samples: Samples, allowed: float) -> None:
        self.direction, self._sizes = direction, {k: each.size for k, each in samples.items()}
        screen = allowed * _SCREEN ** len(direction.tilts)
        tails = [self._tails(each, samples[each.sample]) for each in direction.tilts]
        limits = self._in_turn(tails)
        chances = np.prod([tail[each] for tail, each in zip(tails, limits, strict=True)], axis=0)
        # The last steps are all but certain, and the first are too rare to matter.
        first = max(0, int(chances.searchsorted(screen * _SCREEN, side="right")) - 1)
        stop = int(chances.searchsorted(0.995)) + 1
        kept = slice(first, stop, 1 + (stop - first) // _MAX_STEPS)
        self._limits, self.chances = limits[:, kept], np.clip(chances[kept], 1e-300, 1)
        self.screen = self.step_at(screen)
        self.seen: list[tuple[int, float]] = []

    def _tails(self, tilt: Tilt, sample: Sample) -> Floats:
        on = sum(sample.weights[atom] for atom in tilt.atoms)
        off = sum(sample.weights) - on
        if self.direction.streak:
            logs = np.arange(sample.size, 0, -1) * -math.log1p(on / off)
            return np.asarray(np.exp(np.maximum(logs, -700)))
        chances = binomial(abs(tilt.window) or sample.size, on, off)
        return (chances if tilt.rarer else chances[::-1]).cumsum()

    def _in_turn(self, tails: list[Floats]) -> Integers:
        """Each step widens the tilt that has more than its share of the bad luck."""
        shares = (self.direction.split, 1 - self.direction.split)
        depths = [np.log(t[:-1] + 1e-300) / share for t, share in zip(tails, shares, strict=False)]
        owners = np.repeat(np.arange(len(tails)), [len(each) for each in depths])
        turns = np.append(-1, owners[np.concatenate(depths).argsort(kind="stable")])
        return np.array([(turns == each).cumsum() for each in range(len(tails))])

    def step_at(self, chance: float) -> int:
        return max(0, int(self.chances.searchsorted(chance, side="right")) - 1)

    def is_extreme(self, step: int) -> bool:
        return not self._limits[:, step].any()

    def event(self, step: int, exactly: bool = False) -> Event:
        """All up to this step or, for a run that tests the step, `exactly` its edge."""
        conditions = []
        for tilt, limit in zip(self.direction.tilts, self._limits[:, step].tolist(), strict=True):
            size, window = self._sizes[tilt.sample], tilt.window
            if streak := self.direction.streak:
                window, limit = streak * (size - limit), 0
            start, stop = (size + window, size) if window < 0 else (0, window or size)
            edge, end = (limit, 0) if tilt.rarer else (stop - start - limit, stop - start)
            counts = (edge, edge) if exactly else sorted((edge, end))
            conditions.append(CountCondition(tilt.sample, size, tilt.atoms, start, stop, *counts))
            if streak and exactly and stop - start < size:
                row = stop if streak > 0 else start - 1
                conditions.append(CountCondition(tilt.sample, size, tilt.atoms, row, row + 1, 1, 1))
        return Event(tuple(conditions), float(self.chances[step]))

    @property
    def last_failure(self) -> int:
        return max((step for step, score in self.seen if score), default=-1)

    @property
    def fades(self) -> bool:
        last = self.last_failure
        return any(score < 1 and step <= last for step, score in self.seen)

    def next_step(self, likely: float) -> int | None:
        """Bisect for the last step that fails, starting from the chance where it is `likely`."""
        last = self.last_failure
        passed = min((step for step, _ in self.seen if step > last), default=len(self.chances))
        if passed == last + 1:
            return None
        if passed == len(self.chances):
            return min(max(self.step_at(likely), last + len(self.seen)), passed - 1)
        return (last + passed) // 2

    def failing(self) -> Floats:
        """The likeliest chance of failing at each step."""
        if not self.fades:
            return (np.arange(len(self.chances)) <= self.last_failure).astype(float)
        curves, (steps, scores) = _curves(len(self.chances)), np.transpose(self.seen)
        at = curves[:, :, steps.astype(int)]
        fits = np.log(at) @ scores + np.log1p(-at) @ (1 - scores)
        beliefs = np.exp(fits - fits.max()) * _WIDTH_BELIEF[:, None]
        cumulative = beliefs[width := beliefs.sum(axis=1).argmax()].cumsum()
        curve = curves[width, cumulative.searchsorted(cumulative[-1] / 2)]
        # Ordinary samples are so much likelier that a guess about them would swamp the rest.
        return np.asarray(curve * (self.chances <= _REACH * self.chances[self.last_failure]))

    def best(self, allowed: float) -> tuple[int, float]:
        """The step whose event refutes `allowed` soonest, or comes nearest; and its rate."""
        rates = (np.diff(self.chances, prepend=0) * self.failing()).cumsum()
        gains = _evidence_a_run(rates, self.chances, allowed)
        step = int((gains if gains.any() else rates / self.chances * rates).argmax())
        return step, float(rates[step])


def _can_tilt(direction: Direction, samples: Samples) -> bool:
    def is_possible(tilt: Tilt) -> bool:
        size, weights = samples.get(tilt.sample, (0, []))
        if not abs(tilt.window) < size <= _MAX_ROWS or max(tilt.atoms) >= len(weights):
            return False
        return 0 < sum(weights[atom] for atom in tilt.atoms) < sum(weights)

    return all(map(is_possible, direction.tilts))


def opposed(first: str, second: str, atoms: tuple[int, ...], rarer: bool = True) -> Direction:
    return Direction((Tilt(first, atoms, rarer), Tilt(second, atoms, not rarer)))


def _sets_of_atoms(weights: list[int], rng: Rng) -> list[tuple[int, ...]]:
    """Single atoms and the first few; or the rest, if that is lighter and easier to explain."""
    used, total = [atom for atom, weight in enumerate(weights) if weight], sum(weights)
    spans = [span for end in range(1, len(used)) for span in ((0, end), (end, end + 1))]
    sets = [used[slice(*spans[each])] for each in sorted(rng.permutation(len(spans))[:_MAX_SETS])]

    def lighter(atoms: list[int]) -> tuple[int, ...]:
        twice = 2 * sum(weights[atom] for atom in atoms)
        is_lighter = twice < total or (twice == total and used[0] in atoms)
        return tuple(atoms if is_lighter else sorted(set(used) - set(atoms)))

    return list(dict.fromkeys(map(lighter, sets)))


def _blind_directions(samples: Samples, rng: Rng) -> list[Direction]:
    """Some sets of atoms, made rarer and commoner: in each of two samples, and oppositely."""
    directions, first = [], next(iter(samples))
    for name, (_, weights) in itertools.islice(samples.items(), 2):
        for atoms, rarer in itertools.product(_sets_of_atoms(weights, rng), (True, False)):
            directions.append(Direction((Tilt(name, atoms, rarer),)))
            if name != first and weights == samples[first].weights:
                directions.append(opposed(first, name, atoms, rarer))
    return directions


def _directions_of(events: Iterable[Event]) -> list[Direction]:
    """Those that give events like these, at any sample size."""

    def tilt(each: CountCondition) -> Tilt:
        rows = each.stop - each.start
        window = 0 if rows == each.size else -rows if each.start else rows
        return Tilt(each.sample, each.atoms, not each.least, window)

    found = (Direction(tuple(map(tilt, event.conditions[:2]))) for event in events)
    return [d for d in dict.fromkeys(found) if len({t.sample for t in d.tilts}) == len(d.tilts)]


class Fitter:
    """Fits proposals to a case with these `samples`. `run` gives a search run of each case."""

    def __init__(
        self,
        run: Callable[[Sequence[Tilted]], Sequence[Run]],
        case: Case,
        samples: Samples,
        allowed: float,
        rng: Rng,
    ) -> None:
        self._run, self._case, self._samples = run, case, samples
        self._allowed, self._rng = allowed, rng

    def fit(self, directions: Iterable[Direction], tries: int = 1) -> ProposalFit:
        """Each direction is screened up to `tries` times."""
        screened = self._steps(directions)
        found = self._failing(screened, tries)
        if not found or self._mixed(found).calls > _EVIDENCE_NEEDED:
            suspects = [each for each in found if each.fades] if found else self._at_ends(screened)
            windows = {each: self._in_hold_out(each) for each in suspects[:_MAX_HOLD_OUTS]}
            found = [e for e in (windows.get(e, e) for e in screened) if e.last_failure >= 0]
        if not found:
            return ProposalFit(self._case)
        for count, share in _ROUNDS:
            fit, fading = self._mixed(found), [each for each in found if each.fades]
            if not fading or fit.rate < share * self._allowed or fit.calls < 3 * (count - 8):
                break
            self._test([(each, self._in_fade(each)) for each in (fading * count)[:count]])
        fit = self._mixed(found)
        if fit.rate > self._allowed * _SCREEN * 2 and fit.calls > 4 * _EVIDENCE_NEEDED:
            # Two samples can share their bad luck in many ways, and each event holds only one.
            pairs = [each for each in fit.directions if len(each.tilts) > 1]
            more = self._failing(self._steps(d._replace(split=s) for d in pairs for s in _SPLITS))
            return self._mixed(found + more) if more else fit
        return fit

    def _test(self, tests: Sequence[tuple[_Steps, int]]) -> None:
        cases = [Tilted(self._case, (each.event(step, exactly=True),)) for each, step in tests]
        for (each, step), run in zip(tests, self._run(cases), strict=True):
            each.seen.append((step, unweighted_score(run)))

    def _steps(self, directions: Iterable[Direction]) -> list[_Steps]:
        possible = (each for each in directions if _can_tilt(each, self._samples))
        return [_Steps(each, self._samples, self._allowed) for each in possible]

    def _failing(self, found: list[_Steps], tries: int = 1) -> list[_Steps]:
        for _ in range(tries):
            self._test([(each, each.screen) for each in found if each.last_failure < 0])
        found = [each for each in found if each.last_failure >= 0]
        self._bisect(found)
        return found

    def _bisect(self, found: Sequence[_Steps]) -> None:
        likely = self._allowed / max(1, len(found))
        while tests := [(e, step) for e in found if (step := e.next_step(likely)) is not None]:
            self._test(tests)
        # Bisection never contradicts itself, so only repeats show that failures fade.
        doubtful = [each for each in found if not each.is_extreme(each.last_failure)]
        self._test([(each, each.last_failure) for each in doubtful] * (1 + (len(doubtful) < 3)))

    def _in_fade(self, steps: _Steps) -> int:
        """A step that is likely to matter to the rate."""
        reach = steps.step_at(_REACH * steps.chances[steps.last_failure]) + 1
        failing = np.maximum(steps.failing(), _MIN_FAILING)
        shares = (np.diff(steps.chances, prepend=0) * np.sqrt(failing))[: reach + 1]
        return int(self._rng.choice(len(shares), p=shares / shares.sum()))

    def _streaks(self, whole: _Steps) -> list[_Steps]:
        tilt, *others = whole.direction.tilts
        ends = () if others or tilt.window or not tilt.rarer else (1, -1)
        return self._steps(Direction((tilt,), streak=end) for end in ends)

    def _at_ends(self, passed: list[_Steps]) -> list[_Steps]:
        """Those that fail if their atoms are missing from both ends of the sample."""
        tests = {}
        for each in passed if len(passed) <= _MAX_SETS else ():
            ends = [end.event(end.screen).conditions[0] for end in self._streaks(each)]
            if ends and ends[0].stop <= ends[1].start:
                tests[each] = Tilted(self._case, (Event(tuple(ends), 1.0),))
        runs = self._run(list(tests.values()))
        return [each for each, run in zip(tests, runs, strict=True) if run.clause]

    def _in_hold_out(self, whole: _Steps) -> _Steps:
        """Perhaps only the first or the last rows matter, as with a hold-out."""
        ends = self._always_failing(self._streaks(whole), self._allowed * _SCREEN**2)
        if len(ends) != 1:
            return whole
        (tilt,) = whole.direction.tilts
        size = ends[0].direction.streak * self._samples[tilt.sample].size
        windows = self._steps(
            Direction((tilt._replace(window=round(size * share)),))
            for share in _HOLD_OUTS
            if round(size * share)
        )
        self._bisect(found := self._always_failing(ends + windows, self._allowed * 0.7))
        sharp = [each for each in found if not each.fades]
        return max(sharp, key=lambda each: each.best(self._allowed)[1], default=whole)

    def _always_failing(self, found: list[_Steps], chance: float) -> list[_Steps]:
        for _ in range(3):
            self._test([(each, each.step_at(chance)) for each in found])
            found = [each for each in found if each.seen[-1][1]]
        return found

    def _mixed(self, found: Sequence[_Steps]) -> ProposalFit:
        rates = np.array([each.best(1)[1] for each in found]) + 1e-300
        parts = [
            (each, *each.best(self._allowed * rate / rates.sum()))
            for each, rate in zip(found, rates, strict=True)
            if rate >= rates.max() * _SCREEN
        ]
        tilted = Tilted(self._case, tuple(each.event(step) for each, step, _ in parts))
        rate, chance = sum(rate for *_, rate in parts), tilted.max_ratio
        if len(parts) > 1 and rate > self._allowed:  # The events may overlap.
            union = math.fsum(self._ratios(tilted.events)) / _OVERLAP_DRAWS
            rate, chance = rate * union / chance, (union + chance) / 2
        calls = calls_to_refute(rate, chance, self._allowed)
        return ProposalFit(tilted, tuple(each.direction for each, *_ in parts), rate, calls)

    def _ratios(self, events: Sequence[Event]) -> Iterator[float]:
        """Those of runs under this proposal, which cost no calls."""
        names = dict.fromkeys(each.sample for event in events for each in event.conditions)
        for _ in range(_OVERLAP_DRAWS):
            draws = Draws(events, self._rng)
            for name in names:
                size, weights = self._samples[name]
                draws.draw(name, WeightedAtoms(np.array(weights)), size)
            yield draws.close() or 1


def refitted(
    run: Callable[[Sequence[Tilted]], Sequence[Run]],
    case: Case,
    allowance: float,
    rng: Rng,
    like: Sequence[Event] = (),
) -> ProposalFit:
    """A proposal for any case: one `like` an earlier one if that works, or else a blind one."""
    (survey,) = run([Tilted(case)])
    if not (survey.samples and survey.bound and survey.bound.allowed):
        return ProposalFit(case)
    fitter = Fitter(run, case, survey.samples, survey.bound.allowed + allowance, rng)
    fit = fitter.fit(_directions_of(like), tries=3)
    return fit if fit.rate else fitter.fit(_blind_directions(survey.samples, rng))
