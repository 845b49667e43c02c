"""Seeds derived from a name, so that no result depends on order or on the number of workers."""

import hashlib

import numpy as np

from pqverify.engine.arrays import Rng


def derive_seed(*path: int | str) -> int:
    name = "/".join(map(str, path)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(name, digest_size=16).digest())


def derive_rng(*path: int | str) -> Rng:
    return np.random.default_rng(derive_seed(*path))


def reseed(rng: Rng, *path: int | str) -> None:
    """Start a `default_rng` afresh, which is several times quicker than making another."""
    state = {"state": derive_seed(*path), "inc": derive_seed(*path, "stream") | 1}
    rng.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": state,
        "has_uint32": 0,
        "uinteger": 0,
    }
