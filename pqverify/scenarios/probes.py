"""Points at which a predictor is likely to be wrong: the places where test mass may go."""

import numpy as np

from pqverify.engine.arrays import Floats, Rng
from pqverify.scenarios.layouts import Cloud, clearance
from pqverify.scenarios.scenario import LARGEST_COORDINATE

_GROUP = 32
_STEPS = np.append(2.0 ** -np.array([0, 1, 1, 2, 2, 3, 4, 6, 9, 13, 19, 27, 35, 43]), [0, 0])


def some(rows: Floats, count: int, rng: Rng) -> Floats:
    return rows.take(rng.integers(len(rows), size=count), 0)


def draw_probes(cloud: Cloud, train: Floats, hidden: Floats, rng: Rng) -> Floats:
    """Rows in gaps, off subspaces, far away, and at every distance from the boundary."""
    sample = some(cloud.points, _GROUP, rng)
    centre, widths = sample.mean(axis=0), np.ptp(sample, axis=0) / 2
    width = float(widths.max()) or 1.0
    grain = 2.0 ** (np.floor(np.log2(width)) - 20)
    first, second = np.split(some(train, 2 * _GROUP, rng), 2)
    noise = rng.uniform(-1, 1, (4, _GROUP, len(centre)))
    reach = np.minimum(width * 2.0 ** rng.integers(2, 20, (_GROUP, 1)), LARGEST_COORDINATE / 4)
    roaming = [
        centre + noise[0] * np.where(widths > 0, widths, width),
        centre + noise[1] * 2 * width,
        centre + noise[2] * reach,
    ]
    roaming = [np.round(rows / grain) * grain for rows in roaming]
    relatives = [
        first,
        -first,
        (first + second) / 2,
        np.where(noise[0] > 0, first, second),
        second + noise[3] * width * rng.choice(_STEPS, (_GROUP, 1)),
        some(hidden if len(hidden) else cloud.points, 3 * _GROUP, rng),
    ]
    starts = np.vstack([some(cloud.points, 4 * _GROUP, rng), first, *roaming])
    return np.vstack([*roaming, *relatives, *_straddling(cloud, starts, width, rng)])


def _straddling(cloud: Cloud, starts: Floats, width: float, rng: Rng) -> list[Floats]:
    on, inward = cloud.concept.edge(cloud.setting.snapped(starts), rng)
    if cloud.setting.family.snap:
        return [on[::2], (on - inward)[::2]]
    steps = rng.choice(_STEPS, (len(on), 1)) * width + clearance(cloud.setting, on, rng)
    stepped = on + inward * steps * rng.choice([-1, 1], (len(on), 1))
    on, inward = on[:: len(on) // _GROUP], inward[:: len(on) // _GROUP]
    # An ulp of 0 is a subnormal, which few learners claim to tell from 0.
    ulps = np.sign(inward) * np.spacing(np.maximum(np.abs(on), width * 2.0**-10))
    return [stepped, on, on - ulps, -on]
