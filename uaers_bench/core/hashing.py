"""SHA-256 digests of values and files."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path


def digest(value: object) -> str:
    """Hash a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def code_digest(files: Mapping[str, Path]) -> str:
    """Hash named files, whatever the line endings and byte-order marks of those that are text."""
    digests = {}
    for name, path in files.items():
        data = path.read_bytes()
        if b"\0" not in data:
            data = b"\n".join(data.removeprefix(b"\xef\xbb\xbf").splitlines())
        digests[name] = hashlib.sha256(data).hexdigest()
    return digest(digests)


def derive_seed(seed: int, *keys: str | int) -> int:
    """Derive a 32-bit seed that depends on `seed` and `keys` alone."""
    return int(digest([seed, *keys])[:8], 16)
