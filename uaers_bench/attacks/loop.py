"""Running any attack on a batch. This, and no part of an attack, enforces the budget on the 8-bit pixels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar, cast

import torch
from torch import Tensor

from uaers_bench.attacks.ascent import Ascent
from uaers_bench.attacks.augmentations import AUGMENTATIONS, on_pixels
from uaers_bench.attacks.context import AddIns, Context, Output
from uaers_bench.attacks.draws import Draws
from uaers_bench.attacks.flatness import ExpectedFlatness
from uaers_bench.attacks.lbfgs import lbfgs
from uaers_bench.attacks.losses import LOSSES
from uaers_bench.attacks.mixcut import UaeRsAscent, fade, mix
from uaers_bench.attacks.noise import noise
from uaers_bench.attacks.objective import Objective
from uaers_bench.attacks.operators import OperatorSampling, chain
from uaers_bench.attacks.separate import SeparateGradients
from uaers_bench.attacks.shrunken import ShrunkenAscent
from uaers_bench.attacks.surrogate import Ensemble
from uaers_bench.attacks.threat import Threat
from uaers_bench.attacks.variance import VarianceTuning
from uaers_bench.attacks.views import Views
from uaers_bench.catalogue.attack_settings import AttackSettings
from uaers_bench.catalogue.attacks import AttackRow, Part
from uaers_bench.core.errors import UaersError
from uaers_bench.runtime.state import seeded

T = TypeVar("T")
_AUGMENTATIONS, _LOSSES = AUGMENTATIONS | {"fade": fade, "chain": chain}, LOSSES | {"mix": mix}
_ASCENTS = {
    "plain": Ascent,
    "uae-rs": UaeRsAscent,
    "shrunken": ShrunkenAscent,
    "variance": VarianceTuning,
    "flatness": ExpectedFlatness,
    "operators": OperatorSampling,
    "separate": SeparateGradients,
}


@dataclass(frozen=True)
class Perturbation:
    """What to add to the clean images."""

    levels: Tensor  # `[N, 3, H, W]`, in whole 8-bit levels.
    steepest: Tensor  # `[N]`, the largest gradient met; 0 means that the attack had nothing to follow.
    proposed: Tensor  # The change before the budget was enforced.
    targets: Tensor | None  # `[N]`, each image's target class.

    def check(self) -> None:
        """Refuse the result of a broken gradient. This waits for the device, which the loop never does."""
        if not (self.steepest.isfinite().all() & self.levels.isfinite().all()):
            raise UaersError(
                "The attack's gradient or result is NaN or infinite. Check the surrogate's weights and output, try "
                "--precision fp32, and for mix_loss=kl tap a layer whose output is never negative."
            )


def _find(part: Part, table: Mapping[str, T]) -> T:
    return table[part] if isinstance(part, str) else cast(T, part)


class Attack:
    """A catalogue row, bound to its settings, to surrogates in eval mode, and to a threat."""

    def __init__(
        self,
        row: AttackRow,
        settings: AttackSettings,
        surrogates: Ensemble,
        threat: Threat,
        *,
        virtual: Tensor | None = None,
        add_ins: AddIns | None = None,
        most_views: int = 2**31,
    ) -> None:
        """`virtual` is `[1, 3, H, W]` in [0, 1]. `most_views` bounds one pass, and so the memory."""
        self.row, self.settings = row.for_norm(threat.norm, settings.steps), settings
        self.surrogates, self.threat, self.add_ins = surrogates, threat, add_ins
        augmentations = [_AUGMENTATIONS[a] if isinstance(a, str) else on_pixels(a) for a in row.augmentations]
        self.objective = Objective(surrogates, augmentations, _find(row.loss, _LOSSES), most_views)
        self.virtual_features = () if virtual is None else self.output(virtual).features

    def __call__(self, clean: Tensor, labels: Tensor, seeds: Sequence[int]) -> Perturbation:
        """Attack float32 `[N, 3, H, W]` in [0, 1]. `labels` are `[N]` or `[N, H, W]`, and each image has a seed."""
        targets = None
        if self.threat.target is not None:
            targets = self.threat.targets(labels, seeds, classes=self.output(clean[:1]).logits.shape[1])
        context = self.context(clean, labels, seeds, targets)
        if self.row.function:
            function, changes = _find(self.row.function, {"lbfgs": lbfgs, "noise": noise}), []
            for one in (slice(at, at + 1) for at in range(len(clean))):
                target = None if targets is None else targets[one]
                changes.append(self._call(function, self.context(clean[one], labels[one], seeds[one], target)))
            change = torch.cat(changes)
            steepest = change.abs().amax((1, 2, 3))
        else:
            ascent = _find(self.row.ascent, _ASCENTS)(self.row, self.objective, context)
            change, steepest = ascent.run(), ascent.steepest
        # A random start is no attack, so an image without a gradient stays as it is. So does one of the target class.
        attacked = steepest != 0
        if context.targets is not None:
            attacked &= (context.targets != labels).reshape(len(labels), -1).any(1)
        levels = self.threat.round(change, context.bounds) * attacked.view(-1, 1, 1, 1)
        return Perturbation(levels, steepest, change, targets)

    def context(self, clean: Tensor, labels: Tensor, seeds: Sequence[int], targets: Tensor | None = None) -> Context:
        """Describe a batch to the parts of the attack. `targets` are `[N]`."""
        if targets is not None:
            unlabelled = labels == self.surrogates.task.unlabelled
            targets = torch.where(unlabelled, labels, targets.view(-1, *[1] * (labels.ndim - 1)))
        draws, output = Draws(seeds, clean.device), cache(lambda: self.output(clean))
        return Context(
            self.settings, clean, labels, targets, self.threat, draws, output, self.virtual_features, self.add_ins
        )

    @torch.no_grad()
    def output(self, images: Tensor) -> Output:
        """Run the surrogates on the images as they are."""
        return self.surrogates(Views(images))

    @torch.enable_grad()
    def _call(self, function: Callable[..., object], context: Context) -> Tensor:
        """Run a plain function on one image, and return the change that it proposes."""
        clean = context.clean
        with seeded(context.draws.seeds[0], device=clean.device):
            result = function(lambda x: self.surrogates(Views(x)).logits, clean.clone(), context.labels, context)
        if not isinstance(result, Tensor) or result.shape != clean.shape or not result.is_floating_point():
            raise UaersError(f"The attack {self.row.name} must return float images of the shape {list(clean.shape)}.")
        return 255 * (result.detach().to(clean) - clean)
