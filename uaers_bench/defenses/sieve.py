"""A purifier that is trained without the model, on crops that carry perturbations from a bank of attacks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from uaers_bench.attacks.steps import smooth
from uaers_bench.catalogue.defenses import SieveSettings
from uaers_bench.defenses.denoiser import Denoiser, Denoising
from uaers_bench.models.segmenters.blocks import conv_bn
from uaers_bench.runtime.rewrite import is_float32_on_x86
from uaers_bench.runtime.winograd import use_winograd
from uaers_bench.tasks.dataset import Pixels, Sample
from uaers_bench.training.bank import Bank
from uaers_bench.training.job import Job
from uaers_bench.training.loop import optimise

_BLOCK = 2  # The networks see each block of 2x2 pixels as one: a quarter of the work, and twice the reach.
_BLUR, _BLUR_SIGMA = 9, 1.5
_GRID = 32  # Crops start on the surrogate's grid, and stay upright: a perturbation that is moved does less harm.
_PIXEL_WEIGHT, _POOLED_WEIGHT = 10, 4


def _blurred(images: Tensor) -> Tensor:
    margin = _BLUR // 2
    wider = smooth(F.pad(images, (margin,) * 4, "replicate"), _BLUR, _BLUR_SIGMA)
    return wider[..., margin:-margin, margin:-margin]


class GatedRestorer(nn.Module):
    """Rebuilds an image from a blurred copy, as far as a small network judges it to be attacked."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = 3 * _BLOCK**2
        self.unet = Denoiser(width, channels)
        convolutions = conv_bn(channels, width, stride=2), conv_bn(width, width, stride=2)
        self.gate = nn.Sequential(*convolutions, nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, 1, 1))

    def restored_and_suspicion(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The suspicion is a logit, `[N, 1, 1, 1]`."""
        height, width = images.shape[2:]
        padded = F.pad(images, (0, -width % _BLOCK, 0, -height % _BLOCK), "replicate")
        blocks, start = F.pixel_unshuffle(padded, _BLOCK), F.pixel_unshuffle(_blurred(padded), _BLOCK)
        restored = F.pixel_shuffle(self.unet(blocks, start), _BLOCK)[..., :height, :width]
        return restored, self.gate(blocks - start).float()

    def forward(self, images: Tensor) -> Tensor:
        restored, suspicion = self.restored_and_suspicion(images)
        return torch.lerp(images, restored, suspicion.sigmoid()).contiguous()


class Sieve(Denoising):
    """Trained to restore a crop's pixels, and the features that an ImageNet network finds in them."""

    settings: SieveSettings
    denoiser: GatedRestorer

    def build_denoiser(self, width: int) -> nn.Module:
        return GatedRestorer(width)

    def fit(self, job: Job) -> None:
        settings, features, bank = self.settings, self.extractor(job), Bank(job)
        if is_float32_on_x86(next(features.parameters())):
            use_winograd(features)

        def paired_crops(pixels: Pixels, sample: Sample, corner: tuple[int, int], draws: np.random.Generator) -> Pixels:
            """Cut a random crop. Its channels are the clean three, and then the perturbed three."""
            room = (max(0, length - settings.crop) // _GRID for length in pixels.shape[:2])
            top, left = (_GRID * int(draws.integers(each + 1)) for each in room)
            clean = pixels[top : top + settings.crop, left : left + settings.crop]
            return np.dstack([clean, bank.perturb(clean, sample, (corner[0] + top, corner[1] + left), draws)])

        def objective(pairs: Tensor, labels: Tensor, done: float) -> Tensor:
            clean, perturbed = pairs.chunk(2, 1)
            restored, suspicion = self.denoiser.restored_and_suspicion(perturbed)
            attacked = (perturbed != clean).flatten(1).any(1).float()
            loss = F.binary_cross_entropy_with_logits(suspicion.flatten(), attacked)
            loss = loss + _PIXEL_WEIGHT * F.l1_loss(restored, clean)
            found = ([each.float() for each in features(images)] for images in (restored, clean, perturbed))
            layers = list(zip(*found, strict=True))
            pooled = [[each.mean((2, 3)) for each in layer] for layer in layers]
            error = _relative_error(layers) + _POOLED_WEIGHT * _relative_error(pooled)
            lean = torch.stack([leaning(*layer) for layer in (*layers, pooled[-1])]).mean()
            return loss + settings.feature_weight * error + settings.lean_weight * lean

        optimise(job, objective, upright=True, clip=1, perturb=paired_crops)


def _relative_error(layers: Sequence[Sequence[Tensor]]) -> Tensor:
    """Each layer has the features of the restored, the clean and the perturbed crops."""
    return torch.stack([F.l1_loss(restored, clean) / clean.abs().mean() for restored, clean, _ in layers]).mean()


def leaning(restored: Tensor, clean: Tensor, perturbed: Tensor) -> Tensor:
    """Measure, for each image, the share of the attack's change that is left. Going too far back counts as none.

    The restoration with the least error keeps a part of that change, and a part is enough to mislead.
    """
    left, change = (restored - clean).flatten(1), (perturbed - clean).flatten(1)
    return ((left * change).sum(1) / change.square().sum(1).clamp_min(torch.finfo().eps)).relu()
