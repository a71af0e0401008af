"""`sets fetch` and `sets import`: adversarial sets from the Hub, from the authors' archive, or from disk."""

import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from uaers_bench.board.config import BOARD_FILE, hub_repo, read_board
from uaers_bench.core.catalogue.datasets import DATASETS
from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import locked
from uaers_bench.core.home import in_store
from uaers_bench.core.names import check_name, slug
from uaers_bench.core.progress import say
from uaers_bench.core.recipes import RELEASED, Manifest, SetRecipe
from uaers_bench.core.results import Track
from uaers_bench.core.schema import Frozen
from uaers_bench.data.hub import HubError, Snapshot, parse_repo
from uaers_bench.data.hub_format import MANIFEST_PATH, unpack_config
from uaers_bench.data.manifest import ENDING, MANIFEST, present, read_manifest, stored_sets
from uaers_bench.data.released import released_archive
from uaers_bench.data.set_install import install_set
from uaers_bench.data.set_reader import fits
from uaers_bench.data.sources import image_files
from uaers_bench.data.store import StoredDataset, stored_names
from uaers_bench.workflows.datasets import PathLike, ensure_dataset


class StoredSet(Frozen):
    """A set that came from outside."""

    name: str
    dataset: str
    folder: str
    track: Track
    n: int
    source: str | None
    pixel_hash: str


class StoredSets(Frozen):
    """What `sets_fetch` and `sets_import` return."""

    sets: tuple[StoredSet, ...]


def sets_fetch(repo: str | None = None, *, released: bool = False, dataset: str = "ucm") -> StoredSets:
    """Download a data set's adversarial sets, and check their pixels.

    Args:
        repo: A Hub dataset, as `REPO` or `REPO@REV`; by default that of `UAERS_HUB_REPO` or the board.
        released: Take the authors' own archive from Google Drive instead.
        dataset: The data set, fetched too if it is missing.
    """
    if released and repo:
        raise UaersError("--released takes the authors' archive, not a Hub repository. Give only one of them.")
    if released:
        data = ensure_dataset(dataset)
        with image_files(released_archive(data.info.name)) as files:
            return _summary([install_set(data, files, "the authors' archive")])
    if not (repo := repo or hub_repo()):
        raise UaersError(
            f"No Hub repository is set, and no public copy of UAE-RS on the Hub is known. Name one here, in "
            f"UAERS_HUB_REPO or in {BOARD_FILE}, or take the authors' archive with --released."
        )
    name, revision = parse_repo(repo)
    data = ensure_dataset(dataset)
    try:
        folders = fetch_from_hub(repo, data)
    except HubError as error:
        earlier = f"{name}@{'' if revision == 'main' else revision}"
        folders = [path for path, m in stored_sets(data.info.name).items() if (m.source or "").startswith(earlier)]
        if error.status or not folders:
            raise
        say(f"{error}\nThese are the sets that were fetched from it before.")
    if not folders:
        raise UaersError(f"{repo} has no set of this store's {data.info.name} images. Check --dataset.")
    return _summary(folders)


def sets_import(name: str, path: PathLike, *, dataset: str = "ucm") -> StoredSets:
    """Copy a folder or archive of `<id>_adv.png` files into the store.

    Args:
        name: A data set's name, for the authors' released images of it. Any other name is the new set's own.
        path: A folder, or a zip or tar archive. A folder with a manifest keeps its recipe.
        dataset: The data set, if `name` is not one.
    """
    source, is_dataset = Path(path).expanduser(), name.lower() in (*DATASETS, *stored_names())
    own_name = None if is_dataset or name == RELEASED else check_name("set", name)
    with image_files(source) as files:
        data = ensure_dataset(name if is_dataset else dataset)
        manifest = read_manifest(source) if source.is_dir() else None
        return _summary([install_set(data, files, source.resolve().name, manifest, own_name)])


def fetch_from_hub(
    repo: str, data: StoredDataset, recipes: Sequence[SetRecipe] | None = None, released: bool = True
) -> list[Path]:
    """Store a repository's sets of a data set: those of `recipes` (by default all), and the released one."""
    snapshot = Snapshot.at(*parse_repo(repo))
    scratch = in_store("downloads", f"{slug(snapshot.repo)}-{slug(snapshot.commit)[:12]}")
    folders = []
    with locked(scratch):
        try:
            listed = [name for name in snapshot.files if MANIFEST_PATH.fullmatch(name)]
            for name, path in zip(listed, snapshot.download(listed, scratch), strict=True):
                manifest = Manifest.read(path)
                wanted = recipes is None or manifest.recipe in recipes or (released and manifest.released)
                if wanted and manifest.dataset == data.info.name and fits(manifest, data):
                    folders.append(_fetch_config(snapshot, name.removesuffix(MANIFEST), manifest, data, scratch))
            loose = [
                name
                for name in snapshot.files
                if name.lower().endswith(ENDING) and PurePosixPath(name).parent.name.lower() == data.info.name
            ]
            if loose and released:
                folders.append(_fetch_loose(snapshot, loose, data, scratch))
        except HubError:
            raise  # The files that are complete stay, for the next try.
        except UaersError:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        shutil.rmtree(scratch, ignore_errors=True)
    return folders


def _whole_sets(data: StoredDataset) -> dict[Path, Manifest]:
    stored = stored_sets(data.info.name).items()
    return {folder: manifest for folder, manifest in stored if len(present(folder, manifest)) == len(manifest.images)}


def _fetch_config(snapshot: Snapshot, prefix: str, manifest: Manifest, data: StoredDataset, scratch: Path) -> Path:
    for folder, stored in _whole_sets(data).items():
        if (stored.pixel_hash, stored.recipe, stored.released) == (
            manifest.pixel_hash,
            manifest.recipe,
            manifest.released,
        ):
            with locked(folder):
                stored.model_copy(update={"source": str(snapshot)}).write(folder / MANIFEST)
            return folder
    names = [name for name in snapshot.files if name.startswith(prefix) and name.endswith(".parquet")]
    unpacked = scratch / prefix / "images"
    unpack_config(snapshot.download(names, scratch), manifest, unpacked, str(snapshot))
    with image_files(unpacked) as files:
        return install_set(data, files, str(snapshot), manifest)


def _fetch_loose(snapshot: Snapshot, names: list[str], data: StoredDataset, scratch: Path) -> Path:
    """The authors' layout, `UAE-RS/<Name>/<id>_adv.png`, which has no manifest."""
    for folder, stored in _whole_sets(data).items():
        if stored.released and stored.source == str(snapshot):
            return folder
    paths = snapshot.download(names, scratch)
    return install_set(data, {name: path.read_bytes for name, path in zip(names, paths, strict=True)}, str(snapshot))


def _summary(folders: Sequence[Path]) -> StoredSets:
    board = read_board()
    return StoredSets(
        sets=tuple(
            StoredSet(
                name=folder.name,
                dataset=manifest.dataset,
                folder=str(folder),
                track=board.dataset(manifest.dataset).track_of(manifest) if manifest.complete else "partial",
                n=len(manifest.images),
                source=manifest.source,
                pixel_hash=manifest.pixel_hash,
            )
            for folder in folders
            if (manifest := read_manifest(folder))
        )
    )
