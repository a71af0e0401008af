"""Augmentations: the copies of an image over which the loss is summed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from uaers_bench.core.catalogue.attacks import AttackSettings


@dataclass(frozen=True)
class Views:
    """Images `[N, 3, H, W]` in [0, 1], each to be seen at every one of `scales` around `centre`.

    The scaling is kept apart from the pixels, so that a surrogate can share work between the copies.
    """

    images: Tensor
    centre: Tensor
    scales: tuple[float, ...] = (1.0,)

    def stacked(self) -> Tensor:
        """Return `[len(scales) * N, 3, H, W]`, one scale after another."""
        return torch.cat([torch.lerp(self.centre, self.images, scale) for scale in self.scales])


def fade(views: Views, settings: AttackSettings) -> Views:
    """Scale augmentation: z / 2^k, for k from 0."""
    return replace(views, scales=tuple(0.5**k for k in range(settings.copies)))


AUGMENTATIONS: dict[str, Callable[[Views, AttackSettings], Views]] = {"fade": fade}
