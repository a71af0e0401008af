"""The static page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from uaers_bench.board.ranking import rank
from uaers_bench.core.catalogue.datasets import DATASETS
from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import write_text
from uaers_bench.core.results import TRACKS
from uaers_bench.core.scores import Evaluation

_PAGE = "index.html"
_SIGNATURE = b'<meta name="generator" content="uaers-bench">'


@dataclass(frozen=True)
class Picture:
    """An image beside the page, and what a model took it for."""

    file: str
    title: str
    predicted: str | None


@dataclass(frozen=True)
class Example:
    """One scene before and after the attacks."""

    truth: str
    model: str
    pictures: Sequence[Picture]


def check_destination(folder: Path) -> None:
    """Refuse to write over a page that is not ours."""
    if folder.is_file():
        raise UaersError(f"{folder} is a file. Give a folder to --out.")
    if (folder / _PAGE).exists() and _SIGNATURE not in (folder / _PAGE).read_bytes():
        raise UaersError(f"{folder / _PAGE} was not written by uaers-bench. Choose another --out.")


def write_page(folder: Path, entries: Sequence[tuple[str, Evaluation]], examples: Sequence[Example] = ()) -> Path:
    """Write a page that needs no server, no script and no other host."""
    check_destination(folder)
    templates = Environment(
        loader=PackageLoader("uaers_bench.board"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(_PAGE).render(
        boards=rank(entries),
        examples=examples,
        synthetic=bool(entries) and all(evaluation.synthetic for _, evaluation in entries),
        tracks=TRACKS,
        titles={name: row.title for name, row in DATASETS.items()},
    )
    write_text(folder / _PAGE, page)
    return folder / _PAGE
