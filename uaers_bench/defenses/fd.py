"""Feature distillation (Liu et al. 2019)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from uaers_bench.defenses.base import Defense, opaque


class FeatureDistillation(Defense):
    """Quantises the DCT of each 8x8 block of each channel, the lowest frequencies a little more finely."""

    def purify(self, images: Tensor) -> Tensor:
        return opaque(self._quantise, images)

    def _quantise(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        places = torch.arange(8, device=images.device)
        dct = F.normalize(torch.cos(torch.pi / 8 * places.outer(places + 0.5)), dim=1)
        steps = torch.where(places[:, None].maximum(places) < 4, self.settings.low_step, self.settings.high_step)

        padded = F.pad(255 * images, (0, -width % 8, 0, -height % 8), mode="replicate")
        blocks = padded.unfold(2, 8, 8).unfold(3, 8, 8)
        blocks = dct.T @ ((dct @ blocks @ dct.T / steps).round() * steps) @ dct
        restored: Tensor = blocks.transpose(3, 4).reshape(padded.shape)[:, :, :height, :width]
        return (restored / 255).clamp(0, 1)
