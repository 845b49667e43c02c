"""Seeds derived from a name, so that no result depends on order or on the number of workers."""

import hashlib

import numpy as np

from pqverify.engine.arrays import Rng


def derive_seed(*path: int | str) -> int:
    digest = hashlib.blake2b("/".join(map(str, path)).encode(), digest_size=16).digest()
    return int.from_bytes(digest)


def derive_rng(*path: int | str) -> Rng:
    return np.random.default_rng(derive_seed(*path))
