"""Seeds that depend on what is being done, and not on what was done before."""

import hashlib


def derive_seed(*parts: object) -> int:
    """A 32-bit seed that is the same for the same parts, in any process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")
