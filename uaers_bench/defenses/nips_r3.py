"""The defence that came third in the NIPS 2017 contest. It had a network for each branch; here one serves both."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from uaers_bench.defenses.base import Defense, mean_probability, opaque
from uaers_bench.defenses.jpeg import compress

_ANGLE, _SHIFT, _ZOOM, _VARIATION = math.pi / 128, 0.02, 0.95, 0.05


class NipsR3(Defense):
    """Averages the model's probabilities on a slightly distorted image and on a compressed one."""

    def forward(self, images: Tensor) -> Tensor:
        compressed = opaque(partial(compress, quality=self.settings.quality), images)
        return mean_probability([self.logits(distort(images)), self.logits(compressed)])


def distort(images: Tensor) -> Tensor:
    """Rotate, shift, shear and zoom in a little, each by an amount that varies from image to image."""
    vary = 1 + _VARIATION * (2 * torch.rand(5, len(images), device=images.device) - 1)
    turn, shear, zoom = _ANGLE * vary[0], _ANGLE * vary[1], _ZOOM * vary[2]
    shift = 2 * _SHIFT * vary[3:]  # A side is 2 long in these coordinates.
    entries = [zoom * turn.cos(), -zoom * (turn + shear).sin(), shift[0]]
    entries += [zoom * turn.sin(), zoom * (turn + shear).cos(), shift[1]]
    grid = F.affine_grid(torch.stack(entries, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
