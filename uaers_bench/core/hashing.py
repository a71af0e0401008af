"""SHA-256 digests of values and files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def digest(value: object) -> str:
    """Hash a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest(files: Iterable[Path]) -> str:
    """Hash source files, whatever their line endings and byte-order marks."""
    sources = (path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n") for path in files)
    return digest(sorted(hashlib.sha256(source).hexdigest() for source in sources))


def derive_seed(seed: int, *keys: str | int) -> int:
    """Derive a 32-bit seed that depends on `seed` and `keys` alone."""
    return int(digest([seed, *keys])[:8], 16)
