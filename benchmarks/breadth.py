"""Time the commands on small and large inputs, cold and warm, through the CLI and the Python API."""

import io
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr
from functools import partial
from pathlib import Path

import click
import numpy as np
from PIL import Image

import uaers_bench
from benchmarks.timing import timed
from uaers_bench.cli.output import table

_CLASSES, _TRAINING, _SIDE = 21, 4, 600
_MODEL = """
import torch
from uaers_bench import register_model

@register_model("tiny")
def build(dataset):
    layers = torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    return torch.nn.Sequential(*layers, torch.nn.Linear(8, dataset.num_classes))
"""


def _draw(count: int) -> None:
    """Write JPEGs of AID's size: crops of one smooth, grainy texture."""
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(30, 220, (90, 90, 3), np.uint8)).resize(
        (1800, 1800), Image.Resampling.BICUBIC
    )
    texture = np.asarray(smooth).clip(0, 245) + rng.integers(0, 10, (1800, 1800, 3), np.uint8)
    for number in range(count + _CLASSES * _TRAINING):
        path = Path("images", "test" if number < count else "train", str(number % _CLASSES), f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        top, left = rng.integers(1200, size=2)
        Image.fromarray(texture[top : top + _SIDE, left : left + _SIDE]).save(path)


@click.command(context_settings={"show_default": True})
@click.option("--count", "counts", multiple=True, default=(21, 1050, 10500), help="Test images.")
def main(counts: tuple[int, ...]) -> None:
    """Print the CLI's seconds and peak GB when nothing is stored, its seconds when all is, and the API's then."""
    data = ("--dataset", "drawn")
    jobs: dict[str, tuple[tuple[str, ...], Callable[[], object] | None]] = {
        "data import": (("data", "import", "drawn", "images"), None),
        "generate": (
            ("generate", "--attack", "fgsm", "--surrogate", "tiny.py", "--out", "set", *data),
            partial(uaers_bench.generate, "fgsm", surrogate="tiny.py", out="set", dataset="drawn"),
        ),
        "evaluate": (
            ("evaluate", "--model", "tiny.py", "--set", "set", *data),
            partial(uaers_bench.evaluate, "tiny.py", sets="set", dataset="drawn"),
        ),
        "sets show": (("sets", "show", "set", "--limit", "210"), None),
        "list datasets": (("list", "datasets"), uaers_bench.list_datasets),
    }
    cells: dict[str, list[str]] = {name: [] for name in jobs}
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch), redirect_stderr(io.StringIO()):
            os.environ["UAERS_HOME"] = str(Path(scratch, "store"))
            Path("tiny.py").write_text(_MODEL)
            _draw(count)
            for name, (words, call) in jobs.items():
                seconds, peak = timed("uaers_bench", *words)
                cells[name].append(f"{seconds:.1f} s, {peak:.2f} GB")
                if name == "generate":
                    cells[name][-1] += f"; again {timed('uaers_bench', *words)[0]:.1f}"
                if call:
                    start = time.perf_counter()
                    call()
                    cells[name][-1] += f"; API {time.perf_counter() - start:.2f}"
    rows = ([name, *each] for name, each in cells.items())
    table(["Command", *(f"{count:,} images" for count in counts)], rows, right=range(1, len(counts) + 1))


if __name__ == "__main__":
    main()
