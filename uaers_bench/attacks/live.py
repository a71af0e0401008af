"""Attacking tensors on a live model, for users' own training loops."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from uaers_bench.attacks.loop import Attack, feature_layer
from uaers_bench.attacks.surrogate import Surrogate
from uaers_bench.core.catalogue.attacks import ATTACKS
from uaers_bench.core.errors import UaersError, look_up
from uaers_bench.runtime.state import evaluating


def attack(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    attack: str = "ifgsm-linf",
    *,
    epsilon: str | None = None,
    params: Mapping[str, object] | None = None,
    virtual: Tensor | None = None,
) -> Tensor:
    """Return adversarial copies of `images`. The model's mode, statistics and gradients stay as they are.

    Args:
        model: Maps images to logits. It runs where it is, under the caller's autocast if there is one.
        images: Float `[N, 3, H, W]` in [0, 1], on the model's device. They change by whole 8-bit levels.
        labels: Their true classes, `[N]`.
        attack: A name from `list_attacks`.
        epsilon: The budget with its unit, such as `"8/255"` or `"1std"`.
        params: Further settings of the attack, such as `{"feature_layer": "pool"}`.
        virtual: For `mixup` and `mixcut`, `[3, H, W]` in [0, 1], as `virtual_image` gives it.
    """
    row = look_up("attack", attack, ATTACKS)
    settings = row.configure(params or {}, epsilon=epsilon)
    _check_batch(images, labels)
    if row.virtual is None and virtual is not None:
        raise UaersError(f"{attack} uses no virtual image. Leave `virtual` out.")
    if row.virtual is not None and (virtual is None or virtual.squeeze(0).shape != images.shape[1:]):
        raise UaersError(
            f"{attack} needs `virtual`, an image of shape {list(images.shape[1:])}. "
            f'uaers_bench.virtual_image("{attack}", dataset=...) gives a data set\'s own.'
        )
    if {"n_mix", "virtual"} & set(params or ()):
        raise UaersError("n_mix and virtual shape the virtual image: give them to uaers_bench.virtual_image.")
    tap = feature_layer(row, settings, getattr(model, "feature_layer", None), type(model).__name__)

    device = images.device
    autocast = torch.is_autocast_enabled(device.type)
    dtype = torch.get_autocast_dtype(device.type) if autocast else torch.float32
    with torch.inference_mode(False), evaluating(model):
        clean = images.detach().to(torch.float32, copy=True)
        mixed = None if virtual is None else virtual.to(clean, copy=True).reshape(1, *clean.shape[1:])
        perturbation = Attack(row, settings, Surrogate(model, tap, dtype), mixed, device)(
            clean, labels.to(device, torch.long, copy=True)
        )
        perturbation.check()
        return (clean + perturbation.levels / 255).clamp(0, 1).to(images.dtype)


def _check_batch(images: Tensor, labels: Tensor) -> None:
    if not images.is_floating_point() or images.ndim != 4 or images.shape[1] != 3 or not len(images):
        raise UaersError(f"Images must be float [N, 3, H, W], not {images.dtype} {list(images.shape)}.")
    if not ((images >= -1e-5) & (images <= 1 + 1e-5)).all():
        raise UaersError("Images must lie in [0, 1]. Move any normalisation into the model.")
    if labels.is_floating_point() or labels.shape != images.shape[:1]:
        raise UaersError(f"Labels must be {len(images)} class indices, not {labels.dtype} {list(labels.shape)}.")
