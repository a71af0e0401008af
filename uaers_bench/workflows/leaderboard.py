"""`leaderboard`: render the saved results. It imports no torch, and runs nobody's code."""

import os
from pathlib import Path

from uaers_bench.board.page import write_page
from uaers_bench.board.saved import saved_results
from uaers_bench.core.schema import Frozen
from uaers_bench.core.scores import score


class PageSummary(Frozen):
    """What `leaderboard` returns."""

    page: str
    entries: int


def leaderboard(*, out: str | os.PathLike[str] = "leaderboard/site") -> PageSummary:
    """Write `index.html` in the folder `out`, with every score recomputed from the predictions in `./submissions`."""
    entries = [(name, score(result)) for name, result in saved_results()]
    return PageSummary(page=str(write_page(Path(out).expanduser(), entries)), entries=len(entries))
