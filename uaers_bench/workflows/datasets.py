"""Getting a data set into the store: `data fetch` and `data import`."""

import os
import shlex
from pathlib import Path

from uaers_bench.core.catalogue.datasets import DATASETS, DatasetRow
from uaers_bench.core.dataset import DatasetInfo
from uaers_bench.core.errors import UaersError, UnavailableError, listing, unknown
from uaers_bench.core.files import locked
from uaers_bench.core.progress import progress
from uaers_bench.core.schema import Frozen
from uaers_bench.data.class_folders import read_class_folders
from uaers_bench.data.download import ChecksumError, download, download_protocol, hub_url, protocol_url
from uaers_bench.data.images import read_each, read_scene
from uaers_bench.data.protocol import Protocol, read_protocol
from uaers_bench.data.sources import image_files
from uaers_bench.data.store import StoredDataset, dataset_folder, find_dataset, stored_names, write_dataset
from uaers_bench.data.synthetic import draw_scene, synthetic_entries

PathLike = str | os.PathLike[str]


class DatasetSummary(Frozen):
    """A data set in the store."""

    name: str
    folder: str
    synthetic: bool
    classes: tuple[str, ...]
    train: int
    test: int


def data_fetch(name: str, *, protocol: PathLike | None = None) -> DatasetSummary:
    """Download `ucm` or `aid`, or draw `synthetic`, unless the store has it.

    Args:
        name: The data set.
        protocol: A folder with the authors' lists and virtual images, which are otherwise downloaded.
    """
    return _summary(ensure_dataset(name, protocol))


def data_import(
    name: str, path: PathLike, *, protocol: PathLike | None = None, seed: int = 0, replace: bool = False
) -> DatasetSummary:
    """Copy a data set into the store.

    Args:
        name: `ucm`, `aid`, or any new name for your own class folders.
        path: A folder, or a zip or tar archive.
        protocol: For `ucm` and `aid`, a folder with the authors' lists and virtual images.
        seed: Of the half split, for class folders without `train/` and `test/`.
        replace: Allow it to take the place of different data of the same name.
    """
    name, source = name.lower(), Path(path).expanduser()
    row = DATASETS.get(name)
    if row and not row.archive:
        raise UaersError(f"{name} is the name of the built-in drawn data set. Choose another.")
    if protocol and not row:
        raise UaersError(f"--protocol is for ucm and aid. {name} is read as your own class folders.")
    with locked(dataset_folder(name)):
        if not source.exists():
            raise UaersError(f"{source} does not exist.")
        lists = _protocol(row, protocol, shlex.quote(str(source))) if row else None
        return _summary(_import(name, source, lists, seed, replace))


def catalogued(name: str) -> DatasetRow:
    """Find a data set that can be fetched."""
    if name.lower() not in DATASETS:
        hint = f"To add your own: uaers-bench data import {shlex.quote(name)} PATH"
        raise unknown("data set", name, [*DATASETS, *stored_names()], hint)
    return DATASETS[name.lower()]


def ensure_dataset(name: str, protocol: PathLike | None = None) -> StoredDataset:
    """Open a data set, fetching it first if need be."""
    if data := find_dataset(name):
        return data
    row = catalogued(name)
    with locked(dataset_folder(name)):
        return find_dataset(name) or _fetch(row, protocol)


def _fetch(row: DatasetRow, protocol: PathLike | None) -> StoredDataset:
    if row.archive is None:
        info = DatasetInfo(name=row.name, classes=row.classes, image_size=row.image_size, synthetic=True)
        entries = synthetic_entries()
        return write_dataset(info, entries, ((entry.file, draw_scene(entry)) for entry in entries), {})
    lists = _protocol(row, protocol, row.archive.name)
    try:
        archive = download(hub_url(row.archive), row.archive.name, row.archive.sha256)
    except (UnavailableError, ChecksumError) as error:
        option = f" --protocol {shlex.quote(str(protocol))}" if protocol else ""
        raise UnavailableError(
            f"{error}\nOr get {row.archive.name} another way (a folder of the images will do), and run:\n"
            f"  uaers-bench data import {row.name} {row.archive.name}{option}"
        ) from error
    data = _import(row.name, archive, lists)
    archive.unlink()
    return data


def _protocol(row: DatasetRow, folder: PathLike | None, images: str) -> Protocol:
    try:
        return read_protocol(row, Path(folder).expanduser() if folder else download_protocol(row))
    except (UnavailableError, ChecksumError) as error:
        urls = [protocol_url(row.protocol_file(role)) for role in row.protocol]
        source = f" The images are at {hub_url(row.archive)}" if row.archive and not Path(images).exists() else ""
        raise UnavailableError(
            f"{error}\nOr save these files in a folder named protocol:{listing(urls)}\n"
            f"Then run the following.{source}\n"
            f"  uaers-bench data import {row.name} {images} --protocol protocol"
        ) from error


def _import(name: str, source: Path, lists: Protocol | None, seed: int = 0, replace: bool = False) -> StoredDataset:
    with image_files(source) as files:
        if not files:
            raise UaersError(f"{source} holds no PNG, TIFF, JPEG, WebP, BMP or GIF images.")
        if lists:
            classes, entries = DATASETS[name].classes, lists.match(files, source)
        else:
            classes, entries = read_class_folders(files, seed)
        info = DatasetInfo(name=name, classes=classes)
        wanted = {entry.file for entry in entries}
        with progress(f"Importing {name}", len(entries)) as bar:

            def contents(file: str) -> tuple[str, bytes]:
                bar.update()
                return file, files[file]()

            encoded = (contents(file) for file in files if file in wanted)
            images = read_each(lambda data: read_scene(data, info.image_size), encoded, source)
            return write_dataset(info, entries, images, lists.virtual if lists else {}, replace)


def _summary(data: StoredDataset) -> DatasetSummary:
    return DatasetSummary(
        name=data.info.name,
        folder=str(data.folder),
        synthetic=data.info.synthetic,
        classes=data.info.classes,
        train=len(data.index.train),
        test=len(data.index.test),
    )
