"""Imported data sets: an index, and one file of decoded pixels that is read a batch at a time."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uaers_bench.core.dataset import SPLITS, DatasetInfo, Sample, SplitName
from uaers_bench.core.errors import UaersError, unknown
from uaers_bench.core.home import in_store
from uaers_bench.core.names import check_name
from uaers_bench.core.schema import Stored
from uaers_bench.data.images import Pixels, pixel_digest
from uaers_bench.data.layout import Entry

_INDEX = "dataset.json"
_PIXELS = "pixels.bin"


class Index(Stored):
    """The `dataset.json` of an imported data set."""

    info: DatasetInfo
    train: tuple[Sample, ...]
    test: tuple[Sample, ...]
    virtual: tuple[Sample, ...]  # The protocol's fixed images. The id is the attack's name.


@dataclass(frozen=True)
class StoredDataset:
    """A data set in the store."""

    folder: Path
    index: Index

    @property
    def info(self) -> DatasetInfo:
        return self.index.info

    def split(self, name: SplitName) -> tuple[Sample, ...]:
        """List a split. `val` is every fifth image of the training list."""
        if name not in SPLITS:
            raise unknown("split", name, SPLITS)
        samples = {"test": self.index.test, "train": self.index.train, "val": self.index.train[4::5]}[name]
        if not samples:
            raise UaersError(f"{self.info.name} has no {name} images. Import it with more training images.")
        return samples

    def training_samples(self, hold_out_val: bool) -> tuple[Sample, ...]:
        samples = self.split("train")
        return tuple(each for place, each in enumerate(samples) if place % 5 != 4 or not hold_out_val)

    def read(self, samples: Sequence[Sample]) -> Pixels:
        """Read `[N, H, W, 3]` pixels."""
        size = self.info.image_size
        batch = np.empty((len(samples), size, size, 3), np.uint8)
        with (self.folder / _PIXELS).open("rb") as file:
            for sample, pixels in zip(samples, batch, strict=True):
                file.seek(sample.position * pixels.nbytes)
                file.readinto(pixels.data)
                if pixel_digest(pixels) != sample.pixels:
                    raise UaersError(f"{self.folder} is damaged. Delete it, and import the data set again.")
        return batch


def dataset_folder(name: str) -> Path:
    """Locate a data set, whose name is taken in lower case."""
    return in_store("datasets", check_name("data set", name.lower()))


def find_dataset(name: str) -> StoredDataset | None:
    """Open a data set, if it has been imported."""
    folder = dataset_folder(name)
    return StoredDataset(folder, Index.read(folder / _INDEX)) if (folder / _INDEX).is_file() else None


def stored_names() -> list[str]:
    """Name the imported data sets."""
    return sorted(path.parent.name for path in in_store("datasets").glob(f"[!.]*/{_INDEX}"))


def write_dataset(
    info: DatasetInfo,
    entries: Sequence[Entry],
    images: Iterable[tuple[str, Pixels]],
    virtual: dict[str, Pixels],
    replace: bool = False,
) -> StoredDataset:
    """Store a data set whole or not at all. The caller holds the lock on its folder.

    Args:
        info: Its name and classes.
        entries: Its images, in the order of its lists.
        images: The pixels for each entry's `file`, in any order.
        virtual: Fixed virtual images by attack.
        replace: Whether it may take the place of different data under the same name.
    """
    folder = dataset_folder(info.name)
    scratch = folder.with_name(f".{folder.name}.tmp")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        index = _write_pixels(scratch / _PIXELS, info, entries, images, virtual)
        index.write(scratch / _INDEX)
        if (old := None if replace else find_dataset(info.name)) and old.index != index:
            raise UaersError(
                f"The store has a different data set named {info.name}. Choose another name, or add --replace."
            )
        if folder.exists():
            shutil.rmtree(folder)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return StoredDataset(folder, index)


def _write_pixels(
    path: Path,
    info: DatasetInfo,
    entries: Sequence[Entry],
    images: Iterable[tuple[str, Pixels]],
    virtual: dict[str, Pixels],
) -> Index:
    positions = {entry.file: position for position, entry in enumerate(entries)}
    with path.open("wb") as file:

        def put(image_id: str, label: int, position: int, pixels: Pixels) -> Sample:
            file.seek(position * pixels.nbytes)
            file.write(pixels.tobytes())
            return Sample(id=image_id, label=label, position=position, pixels=pixel_digest(pixels))

        samples = {}
        for name, pixels in images:
            entry = entries[positions[name]]
            samples[name] = put(entry.id, entry.label, positions[name], pixels)
        fixed = tuple(put(name, 0, at, virtual[name]) for at, name in enumerate(virtual, len(entries)))
    train, test = (tuple(samples[e.file] for e in entries if e.split == split) for split in ("train", "test"))
    return Index(info=info, train=train, test=test, virtual=fixed)
