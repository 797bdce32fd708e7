"""An exported file ends in its own checksum, so that damage shows wherever the file has been copied to."""

import hashlib
import mmap

# A serialised model may be followed by more fields. This is the start of one entry of its metadata.
_ENTRY = b"\x72\x4a\x0a\x06sha256\x12\x40"
_LENGTH = len(_ENTRY) + 64


def sealed(model: bytes) -> bytes:
    """The serialised ONNX model, with "sha256" in its metadata."""
    return model + _ENTRY + hashlib.sha256(model).hexdigest().encode()


def unsealed(content: bytes) -> bytes:
    """The model without its checksum, ready to be changed."""
    return content[:-_LENGTH] if content[-_LENGTH:].startswith(_ENTRY) else content


def is_intact(content: bytes | mmap.mmap, expected_sha256: str | None = None) -> bool:
    """Whether the file matches its own checksum, and the run's, as far as it has them."""
    ending = content[-_LENGTH:]
    with memoryview(content) as view:
        digest = hashlib.sha256(view[:-_LENGTH])
    if ending.startswith(_ENTRY) and ending != _ENTRY + digest.hexdigest().encode():
        return False
    digest.update(ending)
    return expected_sha256 in (None, digest.hexdigest())
