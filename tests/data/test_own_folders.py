import io
import shutil
import tarfile
import unicodedata
from pathlib import Path

import pytest

from tests.helpers import Colour, encoded, noise, write_files, zipped
from uaers_bench import UaersError, data_import, evaluate, generate
from uaers_bench.data import sources
from uaers_bench.data.store import find_dataset

CLASSES = ("bare soil", "forêt", "water")
TIDY = {f"{name}/{name} {n}.png": encoded(noise(10 * c + n)) for c, name in enumerate(CLASSES) for n in range(4)}
CLUTTER = {".DS_Store": b"x", "water/Thumbs.db": b"x", "__MACOSX/water/._a.png": b"x", "water/._b.png": b"x"}
IMAGE = encoded(noise())


def contents(name, path, **options):
    data_import(name, path, **options)
    index = find_dataset(name).index
    return index.info.classes, index.train, index.test


def untidy():
    files = {
        f"My Data/Images/{name}/{name} {n}.{'TIF' if n % 2 else 'Png'}": encoded(
            noise(10 * c + n), "TIFF" if n % 2 else "PNG"
        )
        for c, name in enumerate(CLASSES)
        for n in range(4)
    }
    files = {unicodedata.normalize("NFD", name): data for name, data in reversed(files.items())}
    return files | CLUTTER | {"My Data/readme.txt": b"x"}


@pytest.mark.parametrize("form", ["folder", "zip", "gztar", "backslashes"])
def test_an_untidy_copy_imports_as_the_tidy_one(form):
    path = write_files("un tidy é", untidy())
    if form == "backslashes":
        path = write_files(".", {"a.zip": zipped({k.replace("/", "\\"): v for k, v in untidy().items()})}) / "a.zip"
    elif form != "folder":
        path = shutil.make_archive("archive", form, path)
    classes, train, test = tidy = contents("tidy", write_files("tidy", TIDY))
    assert (classes, len(train), len(test)) == (CLASSES, 6, 6)
    assert contents("untidy", path) == tidy


def test_upper_case_jpeg_files_are_read():
    files = {name.replace(".png", ".JPEG"): encoded(noise(), "JPEG") for name in TIDY}
    assert data_import("mine", write_files("data", files)).test == 6


def test_the_half_split_follows_the_seed():
    folder = write_files("tidy", TIDY)
    assert contents("a", folder, seed=1) == contents("b", folder, seed=1) != contents("c", folder, seed=2)


def test_given_splits_are_kept_and_repeated_stems_get_paths():
    names = ["Train/a/1", "Train/b/1", "Train/b/2", "test/a/1", "test/b/what?", "val/a/9"]
    _, train, test = contents("mine", zip_of({f"top/{name}.png": IMAGE for name in names}))
    assert [(each.id, each.label) for each in train] == [("Train/a/1", 0), ("2", 1), ("Train/b/1", 1)]
    assert [(each.id, each.label) for each in test] == [("test/a/1", 0), ("what%3F", 1)]


def test_ids_with_folders_go_through_an_attack_and_back():
    data_import("mine", write_files("data", {f"test/{name}/1.png": IMAGE for name in "abc"}))
    generate("fgsm-linf", surrogate=Colour(), dataset="mine", out="set")
    assert Path("set/test/b/1_adv.png").is_file()
    assert evaluate(Colour(), dataset="mine", sets="set").sets[0].complete


def zip_of(files):
    Path("data.zip").write_bytes(zipped(files))
    return "data.zip"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a/1.png", "b/2.png", "loose.png"], r"not in a class folder[\s\S]*loose.png"),
        (["a/1.png", "a/2.png"], "Found 1 class"),
        (["a/1.png", "a/1.jpg", "b/2.png"], r"differ only in extension[\s\S]*a/1.jpg"),
        (["train/a/1.png", "train/b/2.png", "val/a/3.png", "val/b/4.png"], "unclear whether the classes"),
        (["train/a/1.png", "train/b/2.png", "test/B/3.png"], r"no training image[\s\S]*B"),
        (["train/a/1.png", "test/a/2.png", "extra/a/3.png"], r"neither train/ nor test/[\s\S]*extra"),
        (["notes.txt"], "holds no"),
        (["a/1.png", "../b/2.png"], "points outside"),
        (["a/1.png", "/b/2.png"], "points outside"),
        (["a/1.png", "C:\\b\\2.png"], "points outside"),
        (["a/1.png", "b\\..\\..\\2.txt"], "points outside"),
        (["a/" * 40 + "1.png"], "limit of 32"),
        (["a/1.png", f"b/{'x' * 250}.png"], "limit of 240"),
    ],
)
def test_a_doubtful_layout_is_refused_and_nothing_is_written(names, cause, tmp_path):
    with pytest.raises(UaersError, match=cause):
        data_import("mine", zip_of(dict.fromkeys(names, IMAGE)))
    assert find_dataset("mine") is None
    assert not list(tmp_path.rglob("*.png"))


def test_a_link_in_a_tar_is_not_followed():
    with tarfile.open("data.tar", "w") as archive:
        for name in ("a/1.png", "b/2.png"):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, "../../secret.png"
            archive.addfile(member, io.BytesIO())
    with pytest.raises(UaersError, match="is a link"):
        data_import("mine", "data.tar")


def test_a_folder_that_links_to_itself_is_refused():
    folder = write_files("data", TIDY)
    (folder / "water" / "loop").symlink_to(folder.resolve())
    with pytest.raises(UaersError, match="links back"):
        data_import("mine", folder)


def test_a_member_past_the_size_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 100)
    with pytest.raises(UaersError, match="larger than the limit"):
        data_import("mine", zip_of({"a/1.png": bytes(101)}))


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_cut_archive_is_refused(form):
    path = Path(shutil.make_archive("archive", form, write_files("data", TIDY)))
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(UaersError, match="download it again"):
        data_import("mine", path)


def test_every_unreadable_image_is_named():
    with pytest.raises(UaersError, match=r"water/bad.png[\s\S]*water/worse.tif"):
        data_import("mine", write_files("data", TIDY | {"water/bad.png": IMAGE[:99], "water/worse.tif": b""}))


def test_other_data_replaces_a_data_set_only_on_request():
    first = contents("mine", write_files("data", TIDY))
    assert contents("Mine", "data") == first
    write_files("data", {"water/new.png": IMAGE})
    with pytest.raises(UaersError, match="--replace"):
        data_import("mine", "data")
    assert find_dataset("mine").index.test == first[2]
    assert contents("mine", "data", replace=True) != first


def test_a_damaged_store_is_noticed(toy):
    with (toy.folder / "pixels.bin").open("r+b") as file:
        file.truncate(5000)
    with pytest.raises(UaersError, match="damaged"):
        toy.read(toy.split("test"))
