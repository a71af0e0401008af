"""A defence that is trained once, saved, and put in front of other models."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import uaers_bench
from tests.helpers import Colour, Function, textured
from uaers_bench import UaersError, defend, evaluate, generate, train
from uaers_bench.defenses.sieve import leaning
from uaers_bench.models.weights import tensor_digest
from uaers_bench.training.bank import Bank

HGD = "hgd:epochs=1,width=2"
TINT = """
import torch
from uaers_bench import Defense, register_defense

@register_defense("tint", settings={"epochs": 1, "channel": 0}, any_model=True)
class Tint(Defense):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.colour = torch.nn.Linear(1, 3)
        self.colour.bias.data.zero_()

    def purify(self, images):
        return images + self.colour.bias.view(3, 1, 1)

    def learner(self):
        return self.colour

    def fit(self, job):
        job.model.bias.data[self.settings.channel] = len(job.samples)
"""


def means():
    return Function(lambda images: images.mean((2, 3)))


@pytest.fixture
def attacked(toy):
    return {"dataset": "toy", "sets": generate("fgsm", surrogate=Colour(), dataset="toy").name}


def test_a_saved_defence_goes_in_front_of_another_model_without_training(attacked, home):
    trained = train(Colour(), defenses=HGD, out="guided.safetensors", dataset="toy")
    images, victim = torch.rand(2, 3, 32, 32), textured()
    before, original = tensor_digest(victim.state_dict()), defend(Colour(), HGD, dataset="toy")
    loaded = defend(victim, trained.defense)
    assert torch.equal(loaded.purify(images), original.purify(images))
    assert not torch.equal(loaded.purify(images), images)
    scored = evaluate(victim, defenses="guided.safetensors", **attacked)
    assert scored.defenses == (f"hgd (width=2, epochs=1) (weights {trained.sha256[:8]})",)
    assert (tensor_digest(victim.state_dict()), len(list(home.glob("weights/toy/*")))) == (before, 1)


def test_a_users_defence_for_any_model_trains_once_and_is_found_by_name_or_file(attacked, home, cli):
    Path("tint.py").write_text(TINT)
    printed = cli("train", "--defense", "tint.py:channel=2", "--out", "blue.safetensors", "--dataset", "toy").stdout
    saved = shlex.split(printed)[-1]
    assert saved == "tint.py:weights=blue.safetensors"
    for model, text in [(Colour(), "tint.py:channel=2"), (means(), "tint.py:channel=2"), (means(), saved)]:
        assert set(evaluate(model, defenses=text, **attacked).record.clean) == {2}
    assert len(list(home.glob("weights/toy/*"))) == 1
    with pytest.raises(UaersError, match=r"not its code.*tint\.py:weights=blue"):
        defend(means(), "blue.safetensors")

    options = {"defenses": saved, "dataset": "toy"}
    assert uaers_bench.audit(Colour(), limit=3, **options).white_box.oa == pytest.approx(100 / 3)
    table = uaers_bench.matrix(attacks="fgsm", surrogates=Colour(), victims=[means()], **options)
    assert "Function+blue" in json.dumps(table.model_dump(mode="json"))


def test_weights_from_elsewhere_fill_a_named_defence():
    Path("tint.py").write_text(TINT)
    torch.save({"weight": torch.zeros(3, 1), "bias": torch.tensor([1.0, 2, 3])}, "theirs.pth")
    assert defend(means(), "tint.py:weights=theirs.pth")(torch.zeros(1, 3, 4, 4)).tolist() == [[1, 2, 3]]


def test_a_users_own_setting_may_be_called_weights():
    uaers_bench.register_defense("scale", settings={"weights": 1.0})(lambda images, settings: images * settings.weights)
    assert defend(means(), "scale:weights=2")(torch.ones(1, 3, 4, 4)).tolist() == [[2, 2, 2]]


def test_a_defence_for_any_model_cannot_train_on_one(toy):
    Path("tint.py").write_text(TINT + "        self.network(torch.zeros(1, 3, 8, 8))\n")
    with pytest.raises(UaersError, match="trained without a model"):
        train(Colour(), defenses="tint.py", dataset="toy")


def test_a_fine_tuned_copy_never_takes_the_place_of_another_model(attacked):
    torch.manual_seed(0)
    model, other = (torch.nn.Sequential(Colour(), torch.nn.Linear(3, 3)) for _ in range(2))
    train(model, defenses="rs:epochs=1,passes=3", out="smooth.safetensors", dataset="toy")
    by_file, by_name = (evaluate(model, defenses=d, **attacked) for d in ("smooth.safetensors", "rs:epochs=1,passes=3"))
    assert by_file.record.clean == by_name.record.clean
    with pytest.raises(UaersError, match="fits no other model"):
        evaluate(other, defenses="smooth.safetensors", **attacked)


def test_a_file_that_does_not_fit_is_refused(toy):
    train(Colour(), defenses=HGD, out="d.safetensors", dataset="toy")
    train("small_cnn", params={"epochs": 1}, out="model.safetensors", dataset="toy")
    save_file(load_file("d.safetensors"), "bare.safetensors")
    Path("cut.safetensors").write_bytes(Path("d.safetensors").read_bytes()[:-9])
    for text, cause in {
        "missing.safetensors": "does not exist",
        "cut.safetensors": "damaged",
        "bare.safetensors": "NAME:weights=bare",
        "model.safetensors": "not a defence",
        "nrp:weights=d.safetensors": "holds the defence hgd",
        "jpeg:weights=bare.safetensors": "does not learn",
        "d.safetensors:epochs=3": "trained already",
        "d.safetensors:width=3": "d.safetensors",
    }.items():
        with pytest.raises(UaersError, match=cause):
            defend(Colour(), text)
    with pytest.raises(UaersError, match="left to train"):
        train(defenses="d.safetensors", dataset="toy")


def test_sieve_learns_without_a_victim_to_undo_its_banks_attack_and_to_pass_clean_images(toy, monkeypatch):
    def striped(pixels):
        return pixels // 2 + np.uint8(100) * (np.arange(pixels.shape[-2], dtype=np.uint8) % 2)[:, None]

    monkeypatch.setattr(Bank, "perturb", lambda bank, pixels, *at: striped(pixels) if at[-1].random() < 0.6 else pixels)
    text = "sieve:epochs=20,width=4,lr=0.03,bank=,extractor=small_cnn,layer=pool"
    first, pixels = train(defenses=text, dataset="toy"), toy.read(toy.split("test"))[:, :31, :29]
    clean, attacked = (torch.from_numpy(each).permute(0, 3, 1, 2) / 255 for each in (pixels, striped(pixels)))
    purify = defend(torch.nn.Identity(), first.defense)
    left, cost = purify(attacked) - clean, purify(clean) - clean
    assert abs(left[..., 1::2].mean() - left[..., ::2].mean()) < 40 / 255
    assert cost.abs().mean() < 5 / 255 < (left + clean - attacked).abs().mean() / 5
    assert (first.model, train(Colour(), defenses=text, dataset="toy").reused) == ("any", True)


def test_leaning_is_the_share_of_the_attack_that_is_left():
    clean, change, across = torch.tensor([[5.0, 5]]), torch.tensor([[3.0, 4]]), torch.tensor([[4.0, -3]])
    restored = clean + torch.tensor([[1], [0.25], [-1]]) * change + across
    assert leaning(restored, clean, clean + change).tolist() == [1, 0.25, 0]
    assert leaning(restored, clean, clean).tolist() == [0, 0, 0]


def test_a_saved_defence_is_part_of_a_submission(board):
    train("small_cnn", defenses=HGD, out="guided.safetensors", dataset="toy")
    saved = evaluate("small_cnn", defenses="guided.safetensors", dataset="toy", sets="weak", save=True)
    Path("guided.safetensors").unlink()
    assert evaluate("small_cnn+guided", dataset="toy", sets="weak").record.model == saved.record.model
    toml = Path("submissions/small_cnn+guided/submission.toml")
    listed, text = "hgd:width=2,epochs=1,weights=guided.safetensors", toml.read_text()
    for spelling, fits in {listed: True, "guided.safetensors": True, HGD: False, "../a.safetensors": False}.items():
        toml.write_text(text.replace(listed, spelling))
        assert uaers_bench.verify().ok == fits
