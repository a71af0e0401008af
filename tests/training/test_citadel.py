import copy

import pytest
import torch
from safetensors.torch import load_file
from timm.models.convnext import ConvNeXt
from torch import nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock, ResNet

import uaers_bench
from uaers_bench.catalogue.training import RECIPES
from uaers_bench.models.classifier import Classifier
from uaers_bench.models.segmenter import Segmenter
from uaers_bench.models.segmenters.dinov2 import PATCH, DinoV2
from uaers_bench.models.tiling import InputSizes
from uaers_bench.training import loop
from uaers_bench.training.citadel import train_citadel
from uaers_bench.training.job import Job
from uaers_bench.training.low_rank import low_rank


@pytest.mark.parametrize("lowered", [False, True])
def test_low_rank_factors_get_the_gradients_of_the_plain_formula(lowered):
    torch.manual_seed(0)
    model, values = nn.Sequential(nn.Linear(12, 8), nn.ReLU(inplace=True)), torch.randn(3, 5, 12, requires_grad=True)
    with low_rank(model, 2) as (layer,):
        nn.init.normal_(layer.left)
        layer.merge()
        wanted, weight = [values, layer.left, layer.right], layer.first + layer.left @ layer.right
        with torch.autocast("cpu", torch.bfloat16, enabled=lowered):
            outputs = model(values), F.linear(values, weight, model[0].bias).relu()
        ours, plain = (torch.autograd.grad(each.float().square().sum(), wanted) for each in outputs)
    for one, other in zip(ours, plain, strict=True):
        assert (one - other).norm() < (0.02 if lowered else 1e-5) * other.norm()
    torch.testing.assert_close(model.state_dict(), {"0.weight": weight, "0.bias": model[0].bias})
    assert all(each.requires_grad for each in model.parameters())


def trained_by_citadel(network, toy, checkpoint):
    model = Classifier(copy.deepcopy(network), [0.5] * 3, [0.5] * 3, side=16)
    settings = RECIPES["classification"]["citadel"].configure({"steps": 6, "rank": 2, "attack_steps": 1, "lr": 1e-3})
    train_citadel(
        Job(model, "m", False, toy, toy.split("train"), settings, 0, torch.device("cpu"), 64, checkpoint, None)
    )
    return model


def test_citadel_trains_a_resnet_on_crops_and_then_gives_it_whole_images(toy, tmp_path):
    network, sides = ResNet(BasicBlock, [1] * 4, num_classes=3), []
    network.conv1.register_forward_hook(lambda _, inputs, output: sides.append(inputs[0].shape[-1]))
    model = trained_by_citadel(network, toy, tmp_path / "run")
    assert (sides.count(12), model(torch.rand(2, 3, 32, 32)).shape, sides[-1]) == (12, (2, 3), 16)


def test_citadel_trains_linear_layers_by_low_ranks_and_resumes(toy, tmp_path, monkeypatch):
    torch.manual_seed(0)
    network, modes = ConvNeXt(num_classes=3, depths=(1, 1, 1, 1), dims=(8,) * 4, patch_size=1, ls_init_value=1), []
    network.stem.register_forward_hook(lambda layer, inputs, output: modes.append(layer.training))
    monkeypatch.setattr(loop, "_SAVING_SHARE", 1e9)
    before, after = network.state_dict(), trained_by_citadel(network, toy, tmp_path / "run").network.state_dict()
    assert (before.keys(), sum(modes)) == (after.keys(), 6)
    for key in ("stages.0.blocks.0.mlp.fc1.weight", "stages.3.blocks.0.mlp.fc2.weight"):
        assert torch.linalg.matrix_rank(after[key] - before[key], rtol=1e-3) == 2

    resumed = trained_by_citadel(network, toy, tmp_path / "run")
    torch.testing.assert_close(resumed.network.state_dict(), after, atol=0, rtol=0)
    assert sum(modes) == 6 + 2  # Only the last epoch is run again: 45 images in batches of 32.


def test_citadel_trains_a_segmenters_encoder_by_low_ranks_and_its_decoder_whole(fields):
    torch.manual_seed(0)
    model = Segmenter(DinoV2(3, depth=3), [0.5] * 3, [0.25] * 3, None, InputSizes(PATCH), ["encoder"])
    params = {"steps": 6, "rank": 2, "attack_steps": 1, "lr": 1e-4, "crop": 28, "batch_size": 2}
    after = load_file(uaers_bench.train(model, dataset="fields", recipe="citadel", params=params).weights)
    change = {key: after[key] - value for key, value in model.network.state_dict().items()}
    assert torch.linalg.matrix_rank(change["encoder.blocks.0.attn.proj.weight"], rtol=1e-2) == 2
    assert change["head.2.weight"].abs().mean() > 5 * change["encoder.patch_embed.proj.weight"].abs().mean() > 0
