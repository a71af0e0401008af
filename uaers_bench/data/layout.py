"""Which file is which image: what every reader of a data set's layout returns."""

from dataclasses import dataclass
from typing import Literal

from uaers_bench.core.names import portable


@dataclass(frozen=True)
class Entry:
    """One image of a data set, before it is read."""

    file: str
    id: str
    label: int
    split: Literal["train", "test"]


def match_key(name: str) -> str:
    """Spell a name so that two are equal if any common file system takes them for one."""
    return portable(name).casefold()
