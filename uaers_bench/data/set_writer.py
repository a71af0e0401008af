"""Adding images to an adversarial set, so that a run can stop anywhere and resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import UNFINISHED, locked
from uaers_bench.core.recipes import Manifest, SetImage
from uaers_bench.data.images import Pixels, write_png
from uaers_bench.data.manifest import ENDING, JOURNAL, MANIFEST, image_path, present, read_manifest


def check_folder(folder: Path, wanted: Manifest) -> Manifest | None:
    """Return a folder's manifest, if it has one. Refuse a folder that holds some other set."""
    if folder.exists() and not folder.is_dir():
        raise UaersError(f"{folder} is a file. A set needs a folder.")
    found = read_manifest(folder)
    if found is None:
        if next(folder.rglob(f"*{ENDING}"), None):
            raise UaersError(f"{folder} holds adversarial images without a manifest. Choose another folder.")
        return None
    if found.recipe is None:
        raise UaersError(f"{folder} holds an imported set. Choose another folder.")
    theirs, ours = ({**dict(each.recipe or ()), "precision": each.precision} for each in (found, wanted))
    if differences := [key for key in ours if ours[key] != theirs[key]]:
        raise UaersError(
            f"{folder} holds another set: {found.recipe}, in {found.precision}. This one differs in "
            f"{', '.join(differences)}. Choose another folder, or repeat that set's settings to resume it."
        )
    return found


class SetWriter:
    """Adds images to one set. Get one from `writing`."""

    def __init__(self, folder: Path, empty: Manifest) -> None:
        self.folder = folder
        self._manifest = empty
        self.images = present(folder, check_folder(folder, empty))  # Those that it had when it was opened.
        self._added = False

    def add(self, image: SetImage, pixels: Pixels) -> None:
        """Save an image. Its record goes first, so that no file is ever without one."""
        if not self._added:
            self.flush()
            self._added = True
        with (self.folder / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(image.model_dump_json() + "\n")
        write_png(image_path(self.folder, image.id), pixels)

    def flush(self) -> None:
        """Move the journal into the manifest."""
        found = check_folder(self.folder, self._manifest)
        self._manifest.with_images(present(self.folder, found)).write(self.folder / MANIFEST)
        (self.folder / JOURNAL).unlink(missing_ok=True)
        for leftover in self.folder.rglob(UNFINISHED):
            leftover.unlink()


@contextmanager
def writing(folder: Path, empty: Manifest) -> Iterator[SetWriter]:
    """Open the set that `empty` describes, waiting for any other run that has it open."""
    with locked(folder):
        writer = SetWriter(folder, empty)
        try:
            yield writer
        finally:
            if (folder / JOURNAL).exists():
                writer.flush()
