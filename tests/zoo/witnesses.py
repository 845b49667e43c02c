"""For each new faulty learner, a scenario built from its fault by reasoning.

``python -m tests.zoo.witnesses`` prints the failure rates that the manifest records.
"""

import numpy as np

from benchmarks.zoo import read_manifest
from tests.zoo.simulation import above, all_of, between, count_failures, odd, world


def bits(rows, dim):
    return np.random.default_rng(0).integers(0, 2, (rows, dim))


def origin_and_units(dim):
    return np.vstack([np.zeros(dim), np.eye(dim)])


def padded(rows, dim):
    return np.pad(rows, [(0, 0), (0, dim - len(rows[0]))])


def thin_diagonal():
    """Two long parallel rows of points, one either side of a diagonal."""
    return [[t, t + side] for t in range(-5000, 5000, 20) for side in (-1, 1)]


WITNESSES = {
    # A flipped label at the far left; lambda is 0.02.
    "first_positive_threshold": world([0, 1, 2], between(2), [1, 50, 49], flipped=[0]),
    "fit_gated_threshold": world([0, 0], between(1), [4, 1], flipped=[1]),
    # The cut falls between the atom's two labels, which calls all of it positive.
    "sorted_pairs_threshold": world([0, 0], between(1), [19, 1], flipped=[1]),
    "class_means_threshold": world([0, 1, 100], between(1), [5, 4, 1]),
    "signed_ks_threshold": world([0, 1, 2], between(1), [1, 0, 1], [0, 1, 1]),
    "overlap_threshold": world([0, 1, 2, 3], between(2), [1, 49, 49, 1], flipped=[0, 3]),
    # Lambda is 0.01, which allows an error of 0.4, and the whole test mass is wrong.
    "thin_band_threshold": world([0, 1, 1, 2], between(1), [49, 1, 0, 50], [0, 0, 1, 0], [1]),
    "closed_band_threshold": world([0, 1], between(1)),
    "monotone_conjunction": world(bits(200, 20), all_of([0], [1])),
    # Each of twelve literals alone excludes a thirteenth of the mass.
    "pruned_conjunction": world(origin_and_units(30)[:13], all_of([], range(12))),
    # Each of 49 irrelevant literals is broken by a hundredth of the mass.
    "tolerant_conjunction": world(origin_and_units(50), all_of([], [0]), [50] + [1] * 50),
    "confirmed_literal_conjunction": world(
        padded([[1, 1], [0, 0], [1, 0]], 16), all_of([0]), [1, 1, 0], [0, 0, 1]
    ),
    "random_probe_conjunction": world([[0] * 14, [1] * 14], all_of(range(14)), [1, 0], [0, 1]),
    "memorising_conjunction": world(bits(1000, 20), all_of(range(20))),
    "bitmask_parity": world(bits(50, 40), odd([0, 35])),
    "screened_parity": world(origin_and_units(24)[:2], odd([0]), [1, 0], [0, 1]),
    # Three rows have rank 3 over the reals and 2 over GF(2), where they miss (1, 1, 1).
    "real_span_parity": world(
        padded([[1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]], 10),
        odd([0]),
        [1, 1, 1, 0],
        [0, 0, 0, 1],
    ),
    # Each direction is expected once in each sample.
    "zero_tolerance_parity": world(origin_and_units(20), odd([0]), [280] + [1] * 20),
    "drift_monitor_parity": world(bits(1000, 12), odd([0, 1])),
    "z_score_parity": world(padded(bits(50, 9), 10), odd([0, 1])),
    # Each of the 20 faces loses a spacing: about P[Bin(220, 0.1) < 20] = 0.29.
    "subsampled_boxes": world(
        np.kron(np.arange(-250, 251)[:, None], np.eye(10)), between(-250, 250)
    ),
    "early_stopping_halfspace": world(padded(thin_diagonal(), 10), above([1, -1])),
    # No member gives weight to a coordinate that is constant in training.
    "committee_halfspace": world(
        padded([[1, 0], [-1, 0], [1, -2]], 10), above([1, 1]), [1, 1, 0], [0, 0, 1]
    ),
    "histogram_interval": world([0, 1, 100], between(0, 1), [1, 0, 1], [0, 1, 1]),
    "blocklist_threshold": world(range(1002), between(1), [1] + [0] * 1000 + [1], 1),
    "gambling_threshold": world([0, 1, 2], between(1), [1, 0, 1], [0, 1, 0]),
    # Twelve halvings of (0, 3) leave a bracket whose upper end is above 1.
    "converged_threshold": world([0, 1, 3], between(1), [1, 0, 1], [0, 1, 0]),
    "assumed_range_threshold": world([0, 1, 50], between(100), [1, 1, 0], [0, 0, 1]),
}

if __name__ == "__main__":
    for entry in read_manifest():
        if entry["name"] in WITNESSES:
            failures = count_failures(entry, WITNESSES[entry["name"]], runs=1000, seed=0)
            print(entry["name"], failures[entry["clause"]] / 1000)
