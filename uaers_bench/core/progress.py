"""Notices and progress bars. All go to stderr, so that stdout holds results alone."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

_BAR = "{desc}: {percentage:3.0f}%|{bar:10}| {n_fmt}/{total_fmt} {unit}, {elapsed} gone, {remaining} left"


def say(message: str) -> None:
    """Tell the user something."""
    print(message, file=sys.stderr, flush=True)


def progress(description: str, total: int, unit: str = "images") -> "tqdm[NoReturn]":
    """Open a bar that shows the time left. Short jobs show none, and logs get an update every ten seconds."""
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        bar_format=_BAR,
        file=sys.stderr,
        delay=0.5,
        mininterval=0.2 if terminal else 10,
        leave=not terminal,
        smoothing=0.05,
    )
