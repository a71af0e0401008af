import sys
from pathlib import Path

import pytest

from tests.helpers import Colour, write_files, write_model
from uaers_bench import DatasetInfo, UaersError, list_models, register_model
from uaers_bench.models.resolve import resolve

INFO = DatasetInfo(name="d", classes=("a", "b", "c"))


@pytest.mark.parametrize("name", ["mine", "submissions/mine/", "submissions/mine/model.py", Path("submissions/mine")])
def test_a_submission_is_found_by_name_folder_or_file(name):
    write_model("submissions/mine/model.py")
    spec = resolve(name)
    assert (spec.name, spec.feature_layer, spec.ours) == ("mine", "pool", False)
    assert type(spec.build(INFO, True)).__name__ == "Net"


def test_the_decorator_registers_a_name_once():
    register_model("mine")(lambda dataset: Colour())
    assert isinstance(resolve("mine").build(INFO, True), Colour)
    assert list_models()[-1]["name"] == "mine"
    for name in ("mine", "resnet18"):
        with pytest.raises(UaersError, match="already taken"):
            register_model(name)(lambda dataset: Colour())
    write_model("submissions/mine/model.py")
    with pytest.raises(UaersError, match="taken twice"):
        resolve("mine")


def test_an_entry_point_is_listed_unrun_and_loaded_on_demand(monkeypatch):
    write_model("site/plugged.py", "plugged_in")
    metadata = {
        "METADATA": b"Metadata-Version: 2.1\nName: plugged\nVersion: 1.0\n",
        "entry_points.txt": b"[uaers_bench.models]\nplugged_in = plugged:build\n",
    }
    write_files("site/plugged-1.0.dist-info", metadata)
    monkeypatch.syspath_prepend(Path("site").resolve())
    assert list_models()[-1] == {
        "name": "plugged_in",
        "kind": "entry point",
        "task": None,
        "source": "plugged:build",
        "feature_layer": None,
    }
    assert "plugged" not in sys.modules
    assert [resolve("plugged_in").feature_layer for _ in range(2)] == ["pool", "pool"]


@pytest.mark.parametrize("line", ["import helper", "from . import helper"])
def test_submissions_keep_their_own_helper_files_and_hash_them(line):
    for name in ("one", "two"):
        path = write_model(f"submissions/{name}/model.py", name)
        path.write_text(f"{line}\n{path.read_text()}\nNet.owner = helper.OWNER\n")
        (path.parent / "helper.py").write_text(f"OWNER = {name!r}")
    assert [resolve(name).build(INFO, True).owner for name in ("one", "two")] == ["one", "two"]
    for name in ("one", "submissions/one/model.py"):
        before = resolve(name).code
        Path("submissions/one/helper.py").write_text(f"OWNER = {name + '!'!r}")
        assert resolve(name).code != before


def test_a_package_that_was_already_loaded_is_not_taken_for_a_helper(monkeypatch):
    write_files("loaded", {"__init__.py": b"", "late.py": b""})
    monkeypatch.syspath_prepend(Path.cwd())
    __import__("loaded")
    path = write_model("idea.py")
    path.write_text(f"import loaded.late\n{path.read_text()}")
    assert list(resolve(path).sources) == ["model.py"]
    assert "loaded.late" in sys.modules


def test_a_file_of_several_models_needs_a_choice():
    path = write_model("models.py")
    path.write_text(path.read_text() + '\nregister_model("other")(build)\n')
    with pytest.raises(UaersError, match=r"models\.py:mine"):
        resolve(path)
    assert resolve("models.py:other").name == "other"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "registers no model"),
        ("\nimport not_installed", r"model.py, line 2: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "line 1: SystemExit"),
        ("import uaers_bench\n@uaers_bench.register_model\ndef build(d): ...", "needs a name"),
        ("import uaers_bench\nuaers_bench.register_model('theirs')(lambda d: 1)", "its folder's name"),
        ("import uaers_bench\nuaers_bench.register_model('mine')(lambda d: None)", "returned NoneType"),
        ("import uaers_bench\nuaers_bench.register_model('mine')(lambda d: d.nope)", "line 2: AttributeError"),
    ],
)
def test_a_faulty_model_file_is_explained(source, cause):
    write_files("submissions/mine", {"model.py": source.encode()})
    with pytest.raises(UaersError, match=cause):
        resolve("mine").build(INFO, True)


@pytest.mark.parametrize(("typed", "meant"), [("my_defence", "my_defense"), ("ResNet-18", "resnet18")])
def test_a_near_miss_is_suggested(typed, meant):
    write_model("submissions/my_defense/model.py", "my_defense")
    with pytest.raises(UaersError, match=f"Did you mean {meant}"):
        resolve(typed)
