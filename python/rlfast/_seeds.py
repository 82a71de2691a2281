"""From users' seeds to the core's random streams."""

import hashlib
import math
import os

from rlfast import _checks as check


def resolve(seed: object) -> int:
    """The seed itself, or fresh entropy for None."""
    return int.from_bytes(os.urandom(8), "little") >> 1 if seed is None else check.count("seed", seed, 0, math.inf)


def key(seed: object, purpose: str) -> int:
    """A 64-bit key. Different seeds, and different purposes of one seed, give unrelated keys."""
    if seed is None:
        return resolve(None)
    return int.from_bytes(hashlib.blake2b(f"{purpose} {resolve(seed):x}".encode(), digest_size=8).digest(), "little")


def words(seed: object) -> list[int]:
    """A seed as NumPy's SeedSequence reads it, in 32-bit words from the lowest. None has no words."""
    if seed is None:
        return []
    whole = resolve(seed)
    return [whole >> shift & 0xFFFFFFFF for shift in range(0, whole.bit_length() or 1, 32)]
