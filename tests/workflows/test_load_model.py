"""`load_model`, and the weights that ship with the package."""

import shutil
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file, save_file

from benchmarks import ship
from uaers_bench import UaersError, defend, evaluate, load_model, train, verify
from uaers_bench.board.saved import SavedResult
from uaers_bench.catalogue.entries import built_in_entry
from uaers_bench.catalogue.networks import NETWORKS, NetworkRow, TorchvisionWeights
from uaers_bench.catalogue.submission import Submission
from uaers_bench.catalogue.tasks import TASKS, TaskRow
from uaers_bench.data.importers.rsscn7 import RSSCN7
from uaers_bench.data.importers.ucm import UCM
from uaers_bench.models import weights_files
from uaers_bench.models.builders import backbone
from uaers_bench.models.weights import save_tensors
from uaers_bench.models.weights_files import read_provenance
from uaers_bench.pipeline.model_choice import ModelChoice
from uaers_bench.runtime.state import seeded

SUBMISSIONS = Path(__file__).parents[2] / "submissions"


def tiny_backbone(name, info, pretrained):
    """A network whose "ImageNet weights" are those of a fixed seed."""
    with seeded(int(pretrained), "backbone", device=torch.device("cpu")):
        return backbone("small_cnn", info)


@pytest.fixture
def tiny(board, home, monkeypatch, tmp_path):
    """Ship a probe called `tiny` for the toy data, take it out of the store, and return its whole state."""
    monkeypatch.setitem(NETWORKS, "tiny", NetworkRow("tiny", 0.2, None))
    monkeypatch.setattr("uaers_bench.models.builders.backbone", tiny_backbone)
    monkeypatch.setattr(weights_files, "SHIPPED", tmp_path / "package")
    whole = {key: value.clone() for key, value in load_file(train("tiny", dataset="toy").weights).items()}
    assert CliRunner().invoke(ship.main, ["tiny", "--dataset", "toy"], catch_exceptions=False).exit_code == 0
    shutil.rmtree(home / "weights")
    return whole


def test_only_the_head_of_a_probe_is_shipped_and_it_restores_the_whole_model(tiny, home):
    (file,) = weights_files.shipped_files("toy")
    assert load_file(file).keys() == {"fc.weight", "fc.bias"}
    model = load_model("tiny+bit-red", "toy")
    assert (type(model).__name__, any(each.training for each in model.modules())) == ("BitReduction", False)
    assert all(torch.equal(value, tiny[key]) for key, value in model.network.network.state_dict().items())
    assert not (home / "weights").exists()


def test_the_stores_own_weights_come_first_but_not_in_load_model_or_a_record(tiny, capsys):
    options = {"dataset": "toy", "sets": "weak"}
    first = evaluate("tiny", save=True, **options)
    assert (first.weights_sources, "shipped weights of tiny" in capsys.readouterr().err) == (("shipped",), True)
    assert evaluate("tiny", seed=1, **options).weights_sources == ("store",)

    own = train("tiny", dataset="toy")
    assert not own.reused
    path = Path(own.weights)
    save_tensors(tiny | {"fc.bias": torch.tensor([0.0, 0, 1e6])}, path, read_provenance(path))
    second = evaluate("tiny", **options)
    assert (second.weights_sources, set(second.record.clean)) == (("store",), {2})
    assert (second.record.model, "your own weights of tiny" in capsys.readouterr().err) == (first.record.model, True)
    assert torch.equal(load_model("tiny", "toy").network.fc.bias, tiny["fc.bias"])
    (rerun,) = verify("tiny", record=True, seed=0).submissions[0].reruns
    assert {each.differing for each in rerun.comparisons} == {0}
    assert load_file(path)["fc.bias"][2] == 1e6


def test_a_model_that_is_its_own_surrogate_names_its_weights_once(tiny, monkeypatch, capsys):
    monkeypatch.setitem(TASKS, "classification", TaskRow("oa", "mixcut", "tiny"))
    for _ in ("generated", "cached"):
        evaluate("tiny", dataset="toy", sets="fgsm", limit=3)
        assert capsys.readouterr().err.count("Using the shipped weights") == 1


def test_cached_scores_of_shipped_weights_lapse_with_the_backbone_under_them(tiny, monkeypatch):
    pinned, options = Path("imagenet.pth"), {"dataset": "toy", "sets": "weak"}
    pinned.write_text("whole")
    monkeypatch.setitem(NETWORKS, "tiny", NetworkRow("tiny", 0.2, TorchvisionWeights(pinned.name)))
    monkeypatch.setattr("uaers_bench.models.imagenet.imagenet_file", lambda weights: pinned)
    before = evaluate("tiny", **options)
    monkeypatch.setattr("uaers_bench.models.builders.backbone", lambda *_, **__: 1 / 0)
    assert evaluate("tiny", **options) == before
    pinned.write_text("damaged")
    with pytest.raises(ZeroDivisionError):
        evaluate("tiny", **options)


def test_a_measurement_lapses_when_the_shipped_weights_that_it_used_change(tiny):
    evaluate("tiny", save=True, dataset="toy", sets="weak")
    verify("tiny", record=True, seed=0)
    assert "(measured)" in verify("tiny").submissions[0].headline
    ((file, origin),) = weights_files.shipped_files("toy").items()
    save_tensors({key: 2 * value for key, value in load_file(file).items()}, file, origin)
    (verdict,) = verify("tiny").submissions
    assert "(claimed)" in verdict.headline
    assert any("shipped weights that it used have changed" in line for line in verdict.details)


def test_what_is_not_shipped_is_trained_in_front_of_what_is(tiny, home):
    assert load_model("tiny+hgd:epochs=1,width=2", "toy")(torch.rand(1, 3, 32, 32)).shape == (1, 3)
    assert [path.name[:8] for path in home.glob("weights/toy/*")] == ["tiny+hgd"]
    (file,) = weights_files.shipped_files("toy")
    save_file(load_file(file), file)
    with pytest.raises(UaersError, match="Install uaers-bench again"):
        load_model("tiny", "toy")


def test_a_shipped_probe_needs_no_data_set(monkeypatch, home):
    monkeypatch.setattr(
        "uaers_bench.models.builders.backbone", lambda name, info, pretrained: backbone(name, info, pretrained=False)
    )
    (file,) = weights_files.SHIPPED.glob("ucm/resnet18-*")
    assert torch.equal(load_model("resnet18").network.fc.weight, load_file(file)["fc.weight"])
    assert not home.exists()


def test_the_shipped_purifier_goes_around_any_model_with_no_data_set(home):
    clean = torch.linspace(0.2, 0.8, 64).expand(1, 3, 64, 64)
    noisy = clean + 0.1 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)
    purify = defend(torch.nn.Identity(), "sieve", dataset="ucm")
    assert (purify(noisy) - clean).abs().mean() < (noisy - clean).abs().mean() / 2
    assert not home.exists()


def test_each_shipped_file_is_a_board_entrys_and_all_fit_the_allowance():
    on_board = [SavedResult.read(each).model for each in SUBMISSIONS.glob("*/results/ucm.json")]
    for path, origin in weights_files.shipped_files("ucm").items():
        defenses = [each.method.name for each in origin.model.defenses]
        entered = [each.defenses if defenses else each for each in on_board]
        assert ((origin.model.defenses or origin.model) in entered, origin.dataset) == (True, UCM.info)
        choice = ModelChoice("resnet18" if defenses else origin.model.name, "ucm", "cpu", defenses=defenses)
        assert choice.shipped_file(None, len(defenses)) == path
    assert sum(each.stat().st_size for each in weights_files.SHIPPED.rglob("*")) <= 40e6


def test_the_rsscn7_probe_is_found_without_the_data():
    path = ModelChoice("resnet18", "rsscn7", torch.device("cpu")).shipped_file(None)
    assert weights_files.shipped_files("rsscn7")[path].dataset == RSSCN7.info


def test_a_built_in_entry_is_the_same_model_without_the_submissions_folder():
    for folder in SUBMISSIONS.iterdir():
        if (meta := Submission.read(folder).meta).network:
            entry = built_in_entry(folder.name)
            recipe = entry.recipe or NETWORKS[entry.network].recipe
            assert (entry.network, recipe, entry.params) == (meta.network, meta.recipe, meta.recipe_params)
            assert entry.defenses == meta.defenses
