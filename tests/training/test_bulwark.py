import re

import numpy as np
import pytest
import torch
from torch import nn

import uaers_bench
from tests.helpers import Colour
from uaers_bench import UaersError, train
from uaers_bench.catalogue.tasks import TASKS, TaskRow
from uaers_bench.training import bank, loop


@pytest.fixture
def small(toy, monkeypatch):
    monkeypatch.setitem(TASKS, "classification", TaskRow("oa", "mixcut", "small_cnn"))


class Recorder(Colour):
    def __init__(self, seen):
        super().__init__()
        self.register_forward_pre_hook(lambda model, inputs: seen.extend(inputs[0].cpu()) if model.training else None)


def test_training_sees_its_own_images_clean_and_under_the_banks_attacks(small, toy, monkeypatch):
    seen, asked, read = [], set(), type(toy).read
    monkeypatch.setattr(loop, "flip_and_turn", lambda images, labels, task: (images, labels))
    monkeypatch.setattr(type(toy), "read", lambda data, some: asked.update(s.id for s in some) or read(data, some))
    params = {"steps": 20, "batch_size": 12, "bank": "fgsm:epsilon=20/255"}
    train(Recorder(seen), recipe="bulwark", params=params, dataset="toy", hold_out_val=True)
    assert asked == {sample.id for sample in toy.split("train")}  # The val fold is read only to be scored.

    scenes = uaers_bench.load_dataset("toy", "train", hold_out_val=True)
    clean = torch.stack([image for image, _ in scenes])
    nearest = torch.cdist(torch.stack(seen).flatten(1), clean.flatten(1)).argmin(1)
    sizes = (255 * (torch.stack(seen) - clean[nearest])).abs().amax((1, 2, 3)).round()
    assert (sizes == 0).float().mean() == pytest.approx(0.15, abs=0.06)
    assert (sizes[sizes > 0].min(), sizes.max()) == (pytest.approx(6, abs=1), pytest.approx(30, abs=1))


def test_the_bank_resumes_and_leaves_nothing_behind(small, monkeypatch, home):
    def run():
        params = {"steps": 2, "bank": "mixup:steps=1 breach:steps=1,views=1"}
        return train("small_deep_cnn", recipe="bulwark", params=params, dataset="toy", device="cpu")

    calls, attacked = [], bank.Bank._attacked

    def stopping(*arguments):
        calls.append(len(arguments[2]))
        if len(calls) == 11:
            raise KeyboardInterrupt
        return attacked(*arguments)

    monkeypatch.setattr(bank.Bank, "_attacked", stopping)
    with pytest.raises(KeyboardInterrupt):
        run()
    resumed = run()
    assert (len(calls), {path.suffix for path in home.glob("weights/toy/*")}) == (17, {".safetensors"})
    (home / resumed.weights).unlink()
    assert run().sha256 == resumed.sha256


def test_sieves_bank_deals_each_image_to_one_attack(small, toy, monkeypatch):
    banks, perturb = set(), bank.Bank.perturb
    monkeypatch.setattr(bank.Bank, "perturb", lambda own, *rest: banks.add(own) or perturb(own, *rest))
    sieve = "sieve:epochs=1,width=2,extractor=small_cnn,layer=pool,bank=fgsm-linf fgsm"
    train(defenses=sieve, dataset="toy")
    sizes = [[np.abs(each).max() for each in changes] for changes in banks.pop().changes.values()]
    assert sizes[0] != sizes[1]
    assert sorted(map(len, sizes)) == [1] * len(toy.split("train"))


def test_the_bank_never_takes_the_protocols_virtual_image(small):
    with pytest.raises(UaersError, match="given twice"):
        train("small_cnn", recipe="bulwark", params={"bank": "mixup:virtual=protocol"}, dataset="toy")


def test_a_crop_gets_the_part_of_the_perturbation_that_lies_over_it():
    holder = bank.Bank.__new__(bank.Bank)
    ramp = np.broadcast_to(np.arange(40, dtype=np.int8)[:, None, None], (40, 50, 3))
    holder.attacks, holder.ids, holder.changes = [None], ["a"], {"a": [ramp]}
    sample, draws = type("Sample", (), {"id": "a"}), np.random.default_rng(1)
    rows = [holder.perturb(np.zeros((10, 10, 3), np.uint8), sample, (30, 5), draws)[:, 0, 0] for _ in range(20)]
    assert all(np.allclose(each / each[-1], np.arange(30, 40) / 39, atol=0.06) for each in rows if each.any())
    assert holder.perturb(np.zeros((64, 64, 3), np.uint8), sample, (0, 0), draws).shape == (64, 64, 3)


def test_the_built_in_costs_less_than_resnet50():
    from torch.utils.flop_counter import FlopCounterMode

    costs = {}
    for name in ("bulwark", "resnet50"):
        model = uaers_bench.backbone(name, uaers_bench.DatasetInfo(name="d", classes=("a", "b")), pretrained=False)
        with FlopCounterMode(display=False) as counter, nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            model.eval()(torch.rand(1, 3, 256, 256))
        costs[name] = counter.get_total_flops()
    assert 0.4 < costs["bulwark"] / costs["resnet50"] < 0.6


@pytest.mark.parametrize(
    ("recipe", "params"),
    [("bulwark", {"steps": 2, "bank": "fgsm"}), ("ens-adv", {"epochs": 1, "sources": "small_cnn"})],
)
def test_the_plan_names_the_model_that_a_recipe_needs_first_until_it_is_stored(small, capsys, recipe, params):
    plans = []
    for seed in range(2):
        train("small_deep_cnn", recipe=recipe, params=params, dataset="toy", seed=seed)
        plans.append(re.findall(r"- train (\w+)", capsys.readouterr().err))
    assert plans == [["small_cnn", "small_deep_cnn"], ["small_deep_cnn"]]
