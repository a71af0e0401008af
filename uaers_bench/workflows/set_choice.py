"""From whatever `--set` names to a folder, or to a set that can be made."""

from pathlib import Path

import torch

from uaers_bench.core.catalogue.attacks import ATTACKS, STANDARD_ATTACK
from uaers_bench.core.dataset import SplitName, split_digest
from uaers_bench.core.errors import unknown
from uaers_bench.core.home import in_store
from uaers_bench.data.manifest import MANIFEST, stored_sets
from uaers_bench.data.store import StoredDataset
from uaers_bench.workflows.datasets import PathLike
from uaers_bench.workflows.set_request import SetRequest

STANDARD = "standard"


def choose_set(name: PathLike, dataset: str, split: SplitName, device: torch.device) -> Path | SetRequest:
    """Take a folder, a set in the store, `standard`, or an attack with its default recipe, in that order."""
    stored = {path.parent.name: path.parent for path in in_store("sets", dataset.lower()).glob(f"*/{MANIFEST}")}
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if name in stored:
        return stored[str(name)]
    if name == STANDARD or name in ATTACKS:
        return SetRequest(STANDARD_ATTACK if name == STANDARD else str(name), dataset, split, device)
    hint = f"It is not a folder, an attack or a stored set of {dataset}. See `uaers-bench list sets`."
    raise unknown("set", str(name), [STANDARD, *ATTACKS, *stored], hint)


def complete_sets(data: StoredDataset, split: SplitName) -> list[Path]:
    """Find the store's complete sets of a split."""
    images = split_digest(data.split(split))
    return [
        folder
        for folder, manifest in stored_sets(data.info.name).items()
        if manifest.recipe.images == images and len(manifest.images) == manifest.split_size
    ]
