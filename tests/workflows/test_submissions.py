"""From `new` to the board, and what a rerun accepts and refuses."""

import hashlib
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save

from tests.helpers import ROOT, edit_result, submit, write_files
from uaers_bench import UaersError, evaluate, generate, leaderboard, load_dataset, new, train, verify


def rerun(name="mine", **options):
    (outcome,) = verify(name, **{"rerun": True, "seed": 0} | options).submissions[0].reruns
    return outcome


def statuses():
    leaderboard()
    return {row["status"] for row in json.loads(Path("leaderboard/site/leaderboard.json").read_text())}


def test_the_walk_through_in_contributing_works_on_the_demo_data(synthetic, cli):
    guide = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    block = re.search(r"```sh\n(uaers-bench new.*?)```", guide, re.S)[1]
    data = ["--dataset", "synthetic"]
    extra = {"new": ["--network", "small_cnn"], "evaluate": data, "audit": data}
    printed = {}
    for _, *words in (shlex.split(line, comments=True) for line in block.splitlines()):
        if "val" not in words:  # Tuning trains both models again, and is tested apart.
            printed[words[0]] = cli(*words, *extra.get(words[0], [])).stdout
    assert list(printed) == ["new", "evaluate", "audit", "verify", "leaderboard"]
    assert "rerun passed" in printed["verify"]
    assert statuses() == {"self-reported"}
    with pytest.raises(UaersError, match="already taken"):
        new(next(Path("submissions").iterdir()).name.upper())


def invent(result):
    result["sets"][0]["predictions"] = result["labels"]


def test_an_honest_result_from_another_machine_passes_and_an_invented_one_fails(synthetic, home, cli):
    path = Path(evaluate("small_deep_cnn", dataset="synthetic", sets="standard", save=True).saved_to)
    theirs = json.loads(path.read_text())["sets"][0]["precision"]
    for folder in ("sets", "predictions"):
        shutil.rmtree(home / folder)
    generate("mixcut", dataset="synthetic", limit=1, precision="bf16" if theirs == "fp32" else "fp32")
    (ours,) = home.glob("sets/synthetic/*")
    outcome = rerun("small_deep_cnn", limit=160)
    assert (outcome.status, outcome.comparisons[1].method) == ("passed", "statistical")
    assert json.loads(path.read_text())["sets"][0]["pixel_hash"] not in (ours / "manifest.json").read_text()
    assert list(home.glob("sets/synthetic/*")) == [ours]

    edit_result(path, invent, rescore=True)
    assert verify().ok
    assert "does not give the saved predictions on standard" in cli("verify", "--record", code=1).stdout
    assert statuses() == {"self-reported"}


def test_a_rerun_generates_only_its_sample_which_no_one_can_foresee(board, home):
    submit("mine", sets=["weak"])
    shutil.rmtree(home / "sets")
    assert rerun(limit=5).status == "passed"
    assert len(list(home.rglob("*_adv.png"))) == 5
    assert rerun(seed=None).seed != rerun(seed=None).seed


def flip_one(result):
    result["clean"] = "1" + result["clean"][1:]


def test_with_fixed_weights_and_the_same_pixels_one_changed_prediction_fails(board):
    path = submit("mine")
    assert [(each.method, each.agrees) for each in rerun().comparisons] == [("exact", True)] * 3
    edit_result(path, flip_one, rescore=True)
    assert (rerun().status, rerun().comparisons[0].differing) == ("failed", 1)


def test_an_edited_parameter_count_fails(board):
    edit_result(submit("mine", sets=["weak"]), lambda result: result.update(parameters=7))
    assert (rerun().status, rerun().reason) == ("failed", "It has 0 parameters, and its result says 7.")


def test_a_near_tie_may_fall_either_way(board):
    edit_result(submit("mine", "0 * x.mean((2, 3)) + torch.tensor([5, 4.9999, 0])"), flip_one, rescore=True)
    assert (rerun().status, rerun().comparisons[0].differing) == ("passed", 1)


def test_a_randomised_model_is_compared_statistically(board):
    submit("mine", "x.mean((2, 3)) + torch.rand(len(x), 3) / 4")
    outcome = rerun(seed=5)
    assert (outcome.status, {each.method for each in outcome.comparisons}) == ("passed", {"statistical"})
    assert sum(each.differing for each in outcome.comparisons) > 0


def test_a_record_counts_for_that_very_result_only(board):
    submit("mine", sets=["standard"])
    rerun()
    assert statuses() == {"self-reported"}
    assert rerun(record=True).recorded_in == "leaderboard/reruns/mine/toy.json"
    assert statuses() == {"rerun"}
    submit("mine", sets=["weak"])
    assert statuses() == {"self-reported"}


def test_a_failed_rerun_takes_the_record_back(board, monkeypatch):
    submit("mine", "x.mean((2, 3)) * int(__import__('os').environ.get('SIGN', 1))", sets=["weak"])
    assert (rerun(record=True).status, Path("leaderboard/reruns/mine/toy.json").exists()) == ("passed", True)
    monkeypatch.setenv("SIGN", "-1")
    assert (rerun(record=True).status, Path("leaderboard/reruns/mine/toy.json").exists()) == ("failed", False)


def test_lacking_time_data_or_packages_is_not_rerun(board, home):
    submit("mine")
    shutil.rmtree(home / "sets")
    assert (rerun(max_minutes=0).status, "more than 0 minutes" in rerun(max_minutes=0).reason) == ("not rerun", True)
    shutil.rmtree(home)
    assert (rerun().status, rerun().reason) == ("not rerun", "The store does not have the data set toy.")
    with Path("submissions/mine/submission.toml").open("a") as file:
        file.write('requirements = ["not-installed-here==1.0"]')
    assert "not-installed-here==1.0" in rerun().reason


def test_wrong_labels_on_an_unpinned_board_fail_the_rerun(board):
    board.unlink()
    edit_result(submit("mine", sets=["standard"]), lambda result: result.update(labels="0 " * 24), rescore=True)
    assert "pins no labels" in verify().submissions[0].notes[0]
    assert (rerun().status, rerun().reason) == ("failed", "Its labels are not those of toy.")


def test_fresh_images_expose_a_model_that_memorised_the_public_set(board, toy, cli):
    known = {round(float(image.double().sum()), 2): label for image, label in load_dataset("toy", set="standard")}
    lookup = f"torch.eye(4)[[{known}.get(round(float(i.double().sum()), 2), 3) for i in x], :3] - x.mean((2, 3))"
    submit("mine", lookup, sets=["standard"])
    outcome = rerun(fresh=True)
    assert (outcome.status, outcome.fresh[0].saved_oa, outcome.fresh[0].agrees) == ("passed", 100, False)
    assert "may have memorised" in cli("verify", "--fresh").stdout


MODEL = b"""
import torch
from layers import Mean
from uaers_bench import load_weights, register_model

@register_model("mine")
def build(dataset):
    head = torch.nn.Linear(3, 3, bias=False)
    load_weights(head, "main")
    return torch.nn.Sequential(Mean(), head)
"""
LAYERS = b"import torch\nclass Mean(torch.nn.Module):\n    def forward(self, x): return x.mean((2, 3))"
BLUE_RED_GREEN = save({"weight": torch.eye(3)[[2, 0, 1]]})
COMMIT = "a" * 40


@pytest.mark.parametrize("source", ["url", "hub", "file"])
def test_pinned_weights_in_their_own_class_order_are_checked_and_loaded(board, server, home, source):
    where = {"url": f'url = "{server.url}/w.safetensors?x=1"', "hub": f'hub = "a/b@{COMMIT}"\nfile = "w.safetensors"'}
    toml = (
        'name = "mine"\nclass_order = { toy = ["Blue", "red", "green"] }\n[weights.main]\n'
        f'sha256 = "{hashlib.sha256(BLUE_RED_GREEN).hexdigest()}"\n' + where.get(source, 'file = "w.safetensors"')
    )
    folder = write_files("submissions/mine", {"model.py": MODEL, "layers.py": LAYERS, "submission.toml": toml.encode()})

    def offer(data):
        server.files = dict.fromkeys(["/w.safetensors?x=1", f"/a/b/resolve/{COMMIT}/w.safetensors"], data)
        if source == "file":
            (folder / "w.safetensors").write_bytes(data)
        shutil.rmtree(home / "downloads", ignore_errors=True)

    offer(BLUE_RED_GREEN)
    assert evaluate("mine", dataset="toy", sets="weak", save=True).clean.oa == 100
    assert rerun().status == "passed"
    offer(save({"weight": torch.eye(3)}))
    assert not verify(rerun=True).ok
    with pytest.raises(UaersError, match=r"checksum|SHA-256"):
        evaluate("mine", dataset="toy", sets="weak")
    if source != "file":
        offer(b"<html>Quota exceeded")
        assert rerun().status == "not rerun"


def test_a_built_in_with_its_own_weights_is_rerun_once_it_says_where_they_are(board):
    train("small_cnn", dataset="toy", seed=3, out="three.safetensors")
    folder = Path(evaluate("small_cnn", weights="three.safetensors", dataset="toy", save=True).saved_to).parents[1]
    assert "does not say where" in rerun(folder.name).reason
    shutil.copy("three.safetensors", folder)
    toml = folder / "submission.toml"
    toml.write_text(toml.read_text().replace("\nsha256", '\nfile = "three.safetensors"\nsha256'))
    assert (rerun(folder.name).status, rerun(folder.name).comparisons[1].method) == ("passed", "exact")
    assert evaluate(folder.name, dataset="toy").record.model.weights


def test_a_recipes_settings_are_the_submissions(board):
    write_files(
        "submissions/brief",
        {"submission.toml": b'name = "b"\nnetwork = "small_cnn"\nrecipe = "paper"\nrecipe_params = {epochs = 1}'},
    )
    assert str(evaluate("brief", dataset="toy", save=True).record.model) == "small_cnn (paper (epochs=1))"
    assert rerun("brief").status == "passed"
    with pytest.raises(UaersError, match=r"trained by probe, and submission\.toml has paper"):
        evaluate("brief", recipe="probe", dataset="toy", save=True)


def test_the_summary_sets_an_entry_against_the_board(board):
    submit("mine", "-x.mean((2, 3))", sets=["standard"])
    submit("leader", "0 * x.mean((2, 3))", sets=["standard"])
    verify("mine", summary="summary.md")
    text = Path("summary.md").read_text(encoding="utf-8")
    assert text.startswith("### mine: consistent on toy; not rerun")
    assert re.search(r"\| leader \| self-reported \| 33.33 ", text)
    assert re.search(r"\| \*\*mine\*\* \| self-reported ", text)
