"""L2 budgets, targets, and budgets too small to use."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import uaers_bench
from tests.attacks.common import batch, change, extras, smooth_network
from tests.helpers import FEW_SAMPLES, Colour, Function, Painter, cosine, saved, write_model
from uaers_bench import UaersError, attack, register_attack
from uaers_bench.attacks.threat import Threat
from uaers_bench.catalogue.attacks import ATTACKS

UNTARGETED = ("mixup", "mixcut", "tpgd", "random-noise")


def lengths(levels):
    return levels.double().flatten(1).norm(dim=1) / 255


def brief(name):
    return {"views": 2} if name in ("bsr", "breach") else FEW_SAMPLES.get(name, {})


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_uses_an_l2_budget_that_is_under_half_a_level_a_value(name):
    moved = change(name, smooth_network(), *batch(2), norm="l2", epsilon=0.04, params=brief(name))
    assert lengths(moved).max() <= 0.04
    assert lengths(moved).min() > (0.03 if name == "jitter" else 0.036)  # Its noise sends the steps apart.


@settings(max_examples=25)
@given(st.sampled_from([1 / 255, 0.02, 0.5, 3]), st.sampled_from(["normal", "equal", "sparse"]), st.booleans())
def test_l2_rounding_keeps_the_budget_the_length_and_valid_pixels(size, kind, on_grid):
    clean, threat = batch()[0] ** (1 if on_grid else 1.3), Threat.of(f"{size:.12f}", torch.device("cpu"), "l2")
    values = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    proposed = 50 * {"normal": values, "equal": values.sign(), "sparse": values**5}[kind]
    rounded = threat.round(proposed, threat.bounds(clean))
    assert torch.equal(rounded, rounded.round())
    assert (255 * clean + rounded - 127.5).abs().max() < 127.501
    assert lengths(rounded).max() <= size + 1e-9
    assert lengths(rounded).min() >= 0.85 * size if size < 0.5 else lengths(rounded).min() > 0.99 * size
    assert torch.equal(threat.round(rounded, threat.bounds(clean)), rounded)


def test_one_l2_step_follows_the_gradient():
    slope = torch.tensor([1.0, -2, 2]).view(1, 3, 1, 1)
    model = Function(lambda x: torch.stack([0 * x.sum((1, 2, 3)), (slope * x).sum((1, 2, 3))], 1))
    for name in ("fgsm", "fgsm-l2", "fgsm-linf", "pgd"):
        moved = change(name, model, torch.full((1, 3, 1, 1), 128 / 255), torch.tensor([0]), norm="l2", epsilon=0.2)
        assert np.allclose(moved.flatten(), [17, -34, 34], atol=3 if name == "pgd" else 0)


def test_l2_pgd_raises_the_loss_as_far_as_it_would_without_rounding():
    model, (images, labels) = smooth_network(), batch()
    free = torch.zeros_like(images)
    for _ in range(10):
        loss = torch.nn.functional.cross_entropy(model(images + free.requires_grad_()), labels)
        step = torch.nn.functional.normalize(torch.autograd.grad(loss, free)[0].flatten(1)).view_as(free)
        free = ((images + free.detach() + step / 8).clamp(0, 1) - images).renorm(2, 0, 0.5)
    assert cosine(change("ifgsm", model, images, labels, norm="l2", epsilon="0.5"), free) > 0.99


@pytest.mark.parametrize("name", [name for name in ATTACKS if name not in UNTARGETED])
def test_every_attack_with_a_label_reaches_its_target(name):
    images, targets = torch.full((2, 3, 16, 16), 120 / 255), torch.tensor([1, 2])
    images[:, 0] += 4 / 255
    params = brief(name) | ({"unlike": 1} if name == "breach" else {})
    found = attack(Colour(), images, torch.tensor([0, 0]), name, target=targets, params=params, seed=0, **extras(name))
    assert Colour()(found).argmax(1).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *[({"attack": name, "target": 1} | extras(name), "takes no target") for name in UNTARGETED],
        ({"target": 3}, "from 0 to 2"),
        ({"target": torch.tensor([1, 2])}, "one for each image"),
        ({"target": torch.ones(4) / 2}, "from 0 to 2"),
        ({"target": "beach"}, "Unknown target"),
        ({"norm": "l1"}, "'linf' or 'l2'"),
        ({"norm": "l2", "epsilon": "8/255"}, "bare number"),
        ({"norm": "l2", "params": {"alpha": "1/255"}}, "bare number"),
        ({"norm": "l2", "params": {"norm": "l2"}}, "given twice"),
        *[({"epsilon": size}, "under one level") for size in ("0.5/255", "0.999/255", "0.01std")],
        ({"norm": "l2", "epsilon": 0.003}, "under one level"),
    ],
)
def test_a_threat_without_a_meaning_is_refused(options, cause):
    with pytest.raises(UaersError, match=cause):
        attack(smooth_network(), *batch(), **options)


@pytest.mark.parametrize(
    "words",
    [
        "generate --attack pgd --surrogate m.py --epsilon 0.5/255",
        "matrix --attack pgd --surrogate m.py --victim m.py --sweep epsilon=4/255,0.5/255",
        "audit --model m.py --epsilon 0.5/255",
        "train --model small_cnn --recipe pgd-adv --param epsilon=0.5/255",
        "evaluate --model m.py --defense hgd:epsilon=0.5/255",
    ],
)
def test_no_command_takes_a_budget_under_one_level(toy, cli, words):
    write_model("m.py")
    assert "under one level" in cli(*words.split(), "--dataset", "toy", code=1).output


def test_an_l2_set_keeps_its_budget_on_the_saved_pixels(toy, cli):
    words = ("generate", "--attack", "mixcut", "--surrogate", write_model("m.py"), "--dataset", "toy", "--norm", "l2")
    made, samples = json.loads(cli(*words, "--epsilon", "0.10", "--json").stdout), toy.split("test")
    found = lengths(torch.from_numpy(saved(made["folder"], samples).astype(int) - toy.read(samples)))
    assert 0.098 < found.min() <= found.max() <= 0.1
    assert made["l2"] == pytest.approx(found.max().item(), abs=1e-4)
    assert "(0 new)" in cli(*words, "--epsilon", ".1").stdout
    assert "norm=l2, epsilon=0.1" in made["recipe"]


def targets_of(summary):
    return {
        each["id"]: each["target"] for each in json.loads(Path(summary.folder, "manifest.json").read_text())["images"]
    }


def test_a_random_target_depends_on_the_seed_and_the_image_alone(toy):
    def targets(name="fgsm", **options):
        return targets_of(uaers_bench.generate(name, surrogate=Colour(), dataset="toy", target="random", **options))

    whole, labels = targets(), {sample.id: sample.label for sample in toy.split("test")}
    assert {(labels[key], target) for key, target in whole.items()} == {(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)}
    assert targets("pgd", limit=7, batch_size=2, norm="l2").items() < whole.items()
    assert targets(seed=1) != whole


def test_the_target_rate_counts_the_other_classes_that_are_taken_for_the_target(toy, cli):
    options = {"surrogate": Colour(), "dataset": "toy", "epsilon": "13/255"}
    made, samples = uaers_bench.generate("ifgsm", target="green", **options), toy.split("test")
    pixels, labels = saved(made.folder, samples), np.array([sample.label for sample in samples])
    reached = pixels.mean((1, 2)).argmax(1) == 1
    assert 0 < made.target_rate == pytest.approx(100 * reached[labels != 1].mean()) != 100
    assert np.array_equal(pixels[labels == 1], toy.read(samples)[labels == 1])
    assert uaers_bench.generate("ifgsm", target=1, **options).folder == made.folder

    words = (
        "evaluate",
        "--model",
        write_model("m.py", output="x.mean((2, 3))"),
        "--dataset",
        "toy",
        "--set",
        made.folder,
    )
    assert json.loads(cli(*words, "--json").stdout)["sets"][0]["target_rate"] == made.target_rate
    assert "Target" in cli(*words).stdout
    only = [sample.id for sample, hit in zip(samples, reached, strict=True) if hit]
    assert uaers_bench.evaluate(Colour(), dataset="toy", sets=made.name, only=only).sets[0].target_rate == 100
    rows = uaers_bench.matrix(
        "ifgsm", surrogates=Colour(), victims=Colour(), dataset="toy", epsilon="13/255", target=1
    ).rows
    assert [row.cells[0].target_rate for row in rows] == [None, made.target_rate]
    with pytest.raises(UaersError, match="Did you mean green"):
        uaers_bench.generate("ifgsm", target="gren", **options)


@pytest.mark.parametrize(("name", "target"), [("pgd", "blue"), ("cw", "random")])
def test_a_masks_target_rate_counts_labelled_pixels(fields, name, target):
    made = uaers_bench.generate(name, surrogate=Painter(), dataset="fields", target=target, epsilon="20/255")
    reached = []
    for sample in fields.split("test"):
        wanted, mask = targets_of(made)[sample.id], fields.truth([sample])[0]
        assert wanted == 2 if target == "blue" else wanted != np.argmax(sample.mask.counts)
        reached += (saved(made.folder, [sample])[0].argmax(2) == wanted)[(mask != wanted) & (mask != 255)].tolist()
    assert 10 < made.target_rate == pytest.approx(100 * np.mean(reached))
    assert uaers_bench.evaluate(Painter(), dataset="fields", sets=made.name).sets[0].target_rate == made.target_rate


def test_a_users_attack_is_given_the_targets_and_keeps_settings_of_the_same_names():
    register_attack("aimed")(lambda model, x, y, context: x + torch.eye(3)[context.targets].view(1, 3, 1, 1))
    grey, label = torch.full((1, 3, 1, 1), 0.4), torch.tensor([0])
    model = Function(lambda x: x.flatten(1))
    assert change("aimed", model, grey, label, target=2).flatten().tolist() == [0, 0, 16]

    def towards(output, labels, context):
        return output.logits[:, context.settings.target]

    register_attack("own", base="fgsm", loss=towards, settings={"target": 1, "norm": 2.5})
    assert change("own", model, grey, label, params={"target": "2"}).flatten().tolist() == [0, 0, 16]


@pytest.mark.parametrize(
    ("gain", "options", "line"),
    [
        (115, (), "24 of 24 images, from up to 115/255 to 16/255"),
        (51, ("--norm", "l2", "--epsilon", "2"), "24 of 24 images, from up to 11.0"),
        (16, (), None),
    ],
)
def test_the_summary_says_how_much_the_budget_cut(toy, cli, gain, options, line):
    register_attack("loud")(lambda model, images, labels, context: images + gain / 255)
    for _ in range(2):  # The second run finds the set stored.
        shown = cli(
            "generate", "--attack", "loud", "--surrogate", write_model("m.py"), "--dataset", "toy", *options
        ).stdout
        assert line in shown if line else "Cut" not in shown
