"""Seeds that depend on what is being done, and not on what was done before."""

import hashlib


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")
