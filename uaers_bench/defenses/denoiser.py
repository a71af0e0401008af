"""The small U-Net of `hgd`, `nrp` and `sieve`."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from uaers_bench.catalogue.defenses import DefenseSettings
from uaers_bench.core.errors import unknown
from uaers_bench.defenses.base import Defense
from uaers_bench.models.builders import backbone
from uaers_bench.models.placement import frozen_copy
from uaers_bench.models.segmenters.blocks import conv, conv_bn
from uaers_bench.runtime.state import seeded
from uaers_bench.runtime.tensors import resized
from uaers_bench.tasks.dataset import DatasetInfo
from uaers_bench.training.job import Job


class Denoiser(nn.Module):
    """Predicts the perturbation of `[N, C, H, W]` in [0, 1], and takes it away. Untrained, it changes nothing."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.first = conv_bn(channels, width)
        self.down = nn.ModuleList(nn.Sequential(conv_bn(a, b, stride=2), conv_bn(b, b)) for a, b in pairwise(widths))
        self.narrow = nn.ModuleList(conv(b, a, 1) for b, a in pairwise(widths[::-1]))
        self.up = nn.ModuleList(conv_bn(each, each) for each in widths[-2::-1])
        self.last = conv(width, channels)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, start: Tensor | None = None) -> Tensor:
        """With a `start`, correct that in place of the images."""
        skips = [self.first((4 * images - 2).contiguous(memory_format=torch.channels_last))]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        values = skips.pop()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            skip = skips.pop()
            values = stage(skip + resized(narrow(values), skip.shape[2:]))
        cleaned: Tensor = (images if start is None else start) - self.last(values) / 4
        return cleaned.clamp(0, 1)


class Denoising(Defense):
    """A defence that learns a denoiser, and leaves the model as it is."""

    def __init__(self, network: nn.Module, settings: DefenseSettings, dataset: DatasetInfo | None = None) -> None:
        super().__init__(network, settings, dataset)
        self.denoiser = self.build_denoiser(settings.width)

    def build_denoiser(self, width: int) -> nn.Module:
        return Denoiser(width, 3)

    def purify(self, images: Tensor) -> Tensor:
        cleaned: Tensor = self.denoiser(images)
        return cleaned

    def learner(self) -> nn.Module:
        return self.denoiser

    def extractor(self, job: Job) -> nn.Module:
        """Build the ImageNet network `extractor`, so that it returns a list of the features of each `layer`."""
        from torchvision.models.feature_extraction import create_feature_extractor

        name, taps = self.settings.extractor, self.settings.layer.split()
        with seeded(job.seed, "extractor", device=torch.device("cpu")):
            model = frozen_copy(backbone(name, job.data.info.model_copy(update={"task": "classification"})), taps)
        layers = dict(model.network.named_modules())
        for tap in taps or [self.settings.layer]:
            if not tap or tap not in layers:
                raise unknown(f"layer of {name}", tap, layers, "It is a name from the network's named_modules().")
        model.network = create_feature_extractor(model.network, taps)
        model.register_forward_hook(lambda _model, _inputs, output: list(output.values()))
        return model.to(job.device).eval()
