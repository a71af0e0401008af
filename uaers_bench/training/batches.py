"""What an epoch is: the shuffled scenes, or random crops that cover the segmentation images about once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from uaers_bench.core.background import ahead
from uaers_bench.core.dataset import IGNORED, Sample
from uaers_bench.core.hashing import derive_seed
from uaers_bench.data.images import Pixels
from uaers_bench.runtime.tensors import batches, to_device, to_images
from uaers_bench.training.job import Job

_MOST_DRAWS = 100


def steps_per_epoch(job: Job) -> int:
    """Count an epoch's batches."""
    count = len(job.samples)
    if job.data.info.dense:
        count = math.ceil(sum(math.prod(job.data.size(sample)) for sample in job.samples) / job.settings.crop**2)
    return math.ceil(count / job.settings.batch_size)


def epoch_batches(job: Job, epoch: int, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the first `steps` batches of images and labels, on the device. They are read on threads."""
    if job.data.info.dense:
        seeds = (derive_seed(job.seed, "crops", epoch, step) for step in range(steps))
        read = (values for _, values in ahead(lambda seed: _crops(job, np.random.default_rng(seed)), seeds, 4))
    else:
        shuffled = [job.samples[index] for index in torch.randperm(len(job.samples)).tolist()]
        groups = list(batches(shuffled, job.settings.batch_size))[:steps]
        read = (values for _, values in ahead(lambda some: (job.data.read(some), job.data.truth(some)), groups, 4))
    for pixels, labels in read:
        yield to_images(pixels, job.device), to_device(torch.from_numpy(labels), job.device).long()


def _crops(job: Job, generator: np.random.Generator) -> tuple[Pixels, np.ndarray]:
    """An image smaller than a crop is padded with pixels that have no label."""
    count, side = job.settings.batch_size, job.settings.crop
    images, masks = np.full((count, side, side, 3), 128, np.uint8), np.full((count, side, side), IGNORED, np.uint8)
    for image, mask in zip(images, masks, strict=True):
        whole, labels = job.data.mapped(_pick(job.samples, generator))
        height, width = (min(side, length) for length in labels.shape)
        for _ in range(_MOST_DRAWS):
            top, left = generator.integers([len(labels) - height + 1, labels.shape[1] - width + 1])
            place = np.s_[top : top + height, left : left + width]
            if (labels[place] != IGNORED).any():
                break
        image[:height, :width], mask[:height, :width] = whole[place], labels[place]
    return images, masks


def _pick(samples: Sequence[Sample], generator: np.random.Generator) -> Sample:
    for _ in range(_MOST_DRAWS):
        sample = samples[int(generator.integers(len(samples)))]
        if sample.mask and any(sample.mask.counts):
            break
    return sample


def flip_and_turn(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Give each square image, and any mask, one of its eight orientations: overhead images have no "up"."""
    coins = to_device(torch.rand(3, len(images), 1, 1, 1) < 0.5, images.device)

    def turn(values: Tensor) -> Tensor:
        values = torch.where(coins[0], values.flip(2), values)
        values = torch.where(coins[1], values.flip(3), values)
        return torch.where(coins[2], values.transpose(2, 3), values).contiguous()

    return turn(images), labels if labels.ndim == 1 else turn(labels[:, None])[:, 0]
