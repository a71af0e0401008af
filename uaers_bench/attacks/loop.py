"""The one attack loop. It, and no attack's part, enforces the budget on the 8-bit pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from uaers_bench.attacks.losses import LOSSES, Goal
from uaers_bench.attacks.steps import STEP_RULES, unit_l1
from uaers_bench.attacks.surrogate import Surrogate
from uaers_bench.attacks.views import AUGMENTATIONS, Views
from uaers_bench.core.budget import IMAGENET_MEAN, IMAGENET_STD, levels
from uaers_bench.core.catalogue.attacks import AttackRow, AttackSettings
from uaers_bench.core.errors import UaersError
from uaers_bench.runtime.tensors import per_channel

_SLACK = 1e-4  # Levels of float error that must not cost a whole level in floor() or ceil().
_FP16_LOSS_SCALE = 1024.0  # Keeps small gradients from underflowing. Every step rule divides it out.


@dataclass(frozen=True)
class Perturbation:
    """What to add to the clean images."""

    levels: Tensor  # `[N, 3, H, W]`, in whole 8-bit levels.
    steepest: Tensor  # `[N]`, the largest gradient met; 0 means that the attack had nothing to follow.

    def check(self) -> None:
        """Refuse the result of a broken gradient. This waits for the device, which the loop never does."""
        if not self.steepest.isfinite().all():
            raise UaersError(
                "The surrogate's gradient is NaN or infinite. Check its weights and output, try --precision fp32, "
                "and for mix_loss=kl tap a layer whose output is never negative."
            )


def feature_layer(row: AttackRow, settings: AttackSettings, own: str | None, model: str) -> str | None:
    """Name the layer that this attack taps, if it taps one."""
    if row.virtual is None:
        return None
    if not (tap := settings.feature_layer or own):
        raise UaersError(
            f"{row.name} attacks a feature layer, and {model} names none. Choose one with "
            "--param feature_layer=NAME, or with register_model(..., feature_layer=NAME)."
        )
    return tap


class Attack:
    """A catalogue row, bound to its settings and a surrogate in eval mode."""

    def __init__(
        self,
        row: AttackRow,
        settings: AttackSettings,
        surrogate: Surrogate,
        virtual: Tensor | None,
        device: torch.device,
    ) -> None:
        """`virtual` is the virtual image, `[1, 3, H, W]` in [0, 1], for an attack that has one."""
        self.row, self.settings, self.surrogate = row, settings, surrogate
        self.mean, self.std = per_channel(IMAGENET_MEAN, device), per_channel(IMAGENET_STD, device)
        self.limit = (per_channel(levels(settings.epsilon), device) + _SLACK).floor()
        self.alpha = per_channel(levels(settings.alpha or settings.epsilon), device)
        with torch.no_grad():
            self.virtual_features = None if virtual is None else surrogate(Views(virtual, self.mean)).features

    def __call__(self, clean: Tensor, labels: Tensor) -> Perturbation:
        """Attack float32 `[N, 3, H, W]` in [0, 1], whose true classes are `labels`."""
        lowest = torch.maximum(-self.limit, (-255 * clean - _SLACK).ceil())
        highest = torch.minimum(self.limit, (255 - 255 * clean + _SLACK).floor())
        delta, velocity = torch.zeros_like(clean), torch.zeros_like(clean)
        steepest = clean.new_zeros(len(clean))
        for _ in range(self.settings.steps):
            gradient = self._gradient(clean + delta / 255, labels)
            steepest = torch.maximum(steepest, gradient.abs().amax((1, 2, 3)))
            if self.settings.momentum:
                gradient = velocity = self.settings.momentum * velocity + unit_l1(gradient)
            delta = (delta + self.alpha * STEP_RULES[self.row.step](gradient)).clamp(lowest, highest).round()
        return Perturbation(delta, steepest)

    @torch.enable_grad()
    def _gradient(self, images: Tensor, labels: Tensor) -> Tensor:
        """The loss's gradient with respect to z = (x - mean) / std, whatever the surrogate's own scaling."""
        views = Views(images.requires_grad_(), self.mean)
        for name in self.row.augmentations:
            views = AUGMENTATIONS[name](views, self.settings)
        output = self.surrogate(views)
        goal = Goal(torch.cat([labels] * (len(output.logits) // len(labels))), self.virtual_features)
        loss = LOSSES[self.row.loss](output, goal, self.settings).sum()
        if not loss.requires_grad:  # The model is constant, or cuts its graph.
            return torch.zeros_like(images)
        scale = _FP16_LOSS_SCALE if self.surrogate.dtype == torch.float16 else 1.0
        (gradient,) = torch.autograd.grad(loss * scale, images, materialize_grads=True)
        return gradient.detach() * self.std
