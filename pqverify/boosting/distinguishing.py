"""Finding a one-row distinguisher inside a TDS learner that rejects.

Hybrid i takes its first i rows from the test side and the rest from training. The oracle accepts
hybrid 0 and rejects hybrid m, so somewhere one row decides.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pqverify.boosting.constants import BISECTION_TRIES
from pqverify.boosting.flows import Bit, Flow
from pqverify.boosting.oracles import Distinguisher, Judge
from pqverify.boosting.sites import Site
from pqverify.engine.arrays import Floats


def gap_sample(site: Site) -> Judge | None:
    """The first half of Algorithm 1: a training sample with an acceptance gap."""
    judges = (site.fit() for _ in range(site.constants.rounds))
    return next((j for j in judges if site.sample_gap(j) >= site.constants.kept_gap), None)


def by_random_contexts(site: Site, inherited: Sequence[Bit] = ()) -> Bit | None:
    """arXiv:2605.07005, Algorithm 1: the first random context that seems good enough."""
    if (judge := gap_sample(site)) is None:
        return None
    size, candidates = site.test_size, site.constants.candidates
    for attempt in range(candidates):
        slot = attempt * size // candidates
        context = np.vstack([site.draw(site.test, slot), site.draw(site.train, size - slot)])
        candidate = Distinguisher(judge, context, slot)
        if site.slot_gap(candidate) >= site.constants.least_advantage:
            return candidate
    return None


def pivot(site: Site, judge: Judge, accepted: Floats, rejected: Floats) -> Distinguisher:
    """A context that accepts with `accepted`'s row in its slot, and rejects with `rejected`'s."""
    low, high = 0, len(accepted)
    while high - low > 1:
        middle = (low + high) // 2
        if site.run(judge, np.vstack([rejected[:middle], accepted[middle:]])) is None:
            high = middle
        else:
            low = middle
    return Distinguisher(judge, np.vstack([rejected[:low], accepted[low:]]), low)


def _sample_ruled(site: Site, judge: Judge, side: Flow, *, accepted: bool) -> Floats | None:
    samples = (site.draw(side, site.test_size) for _ in range(BISECTION_TRIES))
    return next((each for each in samples if (site.run(judge, each) is not None) == accepted), None)


def _pivots(site: Site) -> Iterator[Bit]:
    judge = site.fit()
    for _ in range(site.constants.candidates):
        if (accepted := _sample_ruled(site, judge, site.train, accepted=True)) is None:
            return
        if (rejected := _sample_ruled(site, judge, site.test, accepted=False)) is not None:
            yield pivot(site, judge, accepted, rejected)


def by_bisection(site: Site, inherited: Sequence[Bit] = ()) -> Bit | None:
    """The best of a few pivotal contexts, each found in log2(m) calls.

    The parents' distinguishers compete too, and cost nothing: they have seen these rows.
    """
    constants = site.constants
    scored = [(site.slot_gap(each), each) for each in inherited]
    if scored and (best := max(scored, key=lambda pair: pair[0]))[0] >= constants.reused_advantage:
        return best[1]
    for _ in range(constants.rounds):
        for candidate in _pivots(site):
            scored.append((site.slot_gap(candidate), candidate))
            if scored[-1][0] >= constants.ample_advantage:
                break
        if scored:
            leader = max(scored, key=lambda pair: pair[0])[1]
            train_rate, test_rate = site.rates(leader)
            if train_rate - test_rate >= constants.least_advantage:
                return leader
        scored = []
    return None


SEARCHES = {"bisection": by_bisection, "random": by_random_contexts}
