"""The threat: how far an attack may change an image, and what it wants the model to answer.

Images are `[N, 3, H, W]` in [0, 1]. Changes have the same shape, and are in 8-bit levels.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor

from uaers_bench.attacks.draws import Draws
from uaers_bench.attacks.steps import unit_length
from uaers_bench.catalogue.sizes import Norm, levels
from uaers_bench.core.errors import UaersError
from uaers_bench.core.hashing import derive_seed
from uaers_bench.runtime.tensors import per_channel, to_device

_SLACK = 1e-4  # Levels of float error that must not cost a whole level in floor() or ceil().
_KEPT = 0.999  # The share of a change's squared L2 length that rounding aims for.
_BISECTIONS = 24

Bounds = tuple[Tensor, Tensor]
"""The lowest and the highest whole change that each value can take."""

Target = int | str | Tensor | None
"""A class, `"random"`, a class for each image, or None for any wrong class."""


@dataclass(frozen=True)
class Threat(ABC):
    """A size and a goal. Each norm is a subclass. It holds no images, so any part of a batch can be given to it."""

    norm: ClassVar[Norm]
    size: tuple[float, ...]  # In levels, for red, green and blue. An L2 length is the same for all three.
    device: torch.device
    target: Target = None

    @staticmethod
    def of(epsilon: str, device: torch.device, norm: Norm = "linf", target: Target = None) -> "Threat":
        """Make the threat of a budget such as `"8/255"`, or `"0.5"` under L2."""
        kind = L2 if norm == "l2" else LInfinity
        return kind(levels(epsilon), device, target)

    @cached_property
    def epsilon(self) -> Tensor:
        """The size as `[1, 3, 1, 1]`."""
        return to_device(per_channel(self.size), self.device)

    @abstractmethod
    def bounds(self, clean: Tensor) -> Bounds:
        """What `project` and `round` need of the images. Working it out costs more than a projection does."""

    @abstractmethod
    def project(self, change: Tensor, bounds: Bounds) -> Tensor:
        """Bring a change inside the budget, and to valid pixels."""

    @abstractmethod
    def round(self, change: Tensor, bounds: Bounds) -> Tensor:
        """Project a change, and round it to whole levels that are still inside the budget."""

    @abstractmethod
    def start(self, draws: Draws, clean: Tensor) -> Tensor:
        """Draw a random change inside the budget."""

    @abstractmethod
    def direction(self, gradient: Tensor) -> Tensor:
        """The change of length 1 that climbs fastest."""

    @abstractmethod
    def length(self, change: Tensor) -> Tensor:
        """The norm of each image's change, `[N]`."""

    def for_part(self, share: float) -> Self:
        """The threat to a part with that `share` of an image's pixels, such that all parts keep to this one."""
        return self

    def targets(self, labels: Tensor, seeds: Sequence[int], classes: int) -> Tensor:
        """Each image's target class, `[N]`. A random one is never its label, nor the commonest label of its mask."""
        if not isinstance(self.target, str):
            wanted = torch.as_tensor(self.target)
            fits = wanted.shape in ((), (len(labels),)) and not wanted.is_floating_point()
            if not fits or wanted.min() < 0 or wanted.max() >= classes:
                raise UaersError(
                    f"A target is a class from 0 to {classes - 1}, one for the batch or one for each image."
                )
            return wanted.to(self.device, torch.long).expand(len(labels))
        counts = (labels.reshape(len(labels), 1, -1) == torch.arange(classes, device=self.device)[:, None]).sum(2)
        offsets = torch.tensor([1 + derive_seed(seed, "target") % (classes - 1) for seed in seeds])
        return (counts.argmax(1) + to_device(offsets, self.device)) % classes


class LInfinity(Threat):
    """No value changes by more than the size."""

    norm = "linf"

    def bounds(self, clean: Tensor) -> Bounds:
        pixels = 255 * clean
        return _whole(torch.maximum(-self.epsilon, -pixels), torch.minimum(self.epsilon, 255 - pixels))

    def project(self, change: Tensor, bounds: Bounds) -> Tensor:
        return change.clamp(*bounds)

    def round(self, change: Tensor, bounds: Bounds) -> Tensor:
        return self.project(change, bounds).round()

    def start(self, draws: Draws, clean: Tensor) -> Tensor:
        return (2 * draws.uniform(*clean.shape) - 1) * self.epsilon

    def direction(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def length(self, change: Tensor) -> Tensor:
        return change.abs().amax((1, 2, 3))


class L2(Threat):
    """The Euclidean length of an image's whole change is at most the size."""

    norm = "l2"

    def for_part(self, share: float) -> Self:
        return replace(self, size=tuple(each * math.sqrt(share) for each in self.size))

    def bounds(self, clean: Tensor) -> Bounds:
        return _whole(-255 * clean, 255 - 255 * clean)

    def project(self, change: Tensor, bounds: Bounds) -> Tensor:
        change = change.clamp(*bounds)
        return change * _each(self.size[0] / self.length(change).clamp_min(max(self.size[0], _SLACK)))

    def round(self, change: Tensor, bounds: Bounds) -> Tensor:
        """Keep the change's length too. Plain rounding would erase a change of under half a level everywhere."""
        change = self.project(change, bounds)
        length, most = self.length(change), math.floor(self.size[0] ** 2 + _SLACK)

        def rounded(factor: Tensor) -> Tensor:
            return (change * _each(factor)).round().clamp(*bounds)

        plain = _squares(change.round()).sum(1)
        allowed = torch.where(plain > most, 0, plain).maximum((_KEPT * length**2).round().long()).clamp_max(most)
        # Find the largest factor by which the change can be scaled before rounding.
        low, high = torch.zeros_like(length), 1 + math.sqrt(change[0].numel()) / length.clamp_min(_SLACK)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            fits = _squares(rounded(middle)).sum(1) <= allowed
            low, high = torch.where(fits, middle, low), torch.where(fits, high, middle)
        # Equal values all tip over at one factor. As many of them as fit take the larger level.
        under, over = rounded(low), rounded(high)
        totals = _squares(under).sum(1, keepdim=True) + (_squares(over) - _squares(under)).cumsum(1)
        return torch.where((totals <= allowed[:, None]).view(change.shape), over, under)

    def start(self, draws: Draws, clean: Tensor) -> Tensor:
        return unit_length(draws.normal(*clean.shape)) * draws.uniform(len(clean), 1, 1, 1) * self.epsilon

    def direction(self, gradient: Tensor) -> Tensor:
        return unit_length(gradient)

    def length(self, change: Tensor) -> Tensor:
        return change.square().sum((1, 2, 3)).clamp_min(_SLACK**2).sqrt()  # At zero, the root has no gradient.


def _whole(lowest: Tensor, highest: Tensor) -> Bounds:
    """Narrow two bounds to whole levels."""
    return (lowest - _SLACK).ceil(), (highest + _SLACK).floor()


def _squares(change: Tensor) -> Tensor:
    """Square whole levels as integers `[N, values]`, whose sums are exact."""
    return change.square().flatten(1).long()


def _each(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)
