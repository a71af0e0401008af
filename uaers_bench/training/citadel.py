"""The `citadel` recipe: adversarial training of a pretrained network, on varied views."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from uaers_bench.models.classifier import Classifier
from uaers_bench.models.segmenter import encoder_parameters
from uaers_bench.training.adversarial import pgd_examples
from uaers_bench.training.batches import varied
from uaers_bench.training.finetune import balanced_loss_of
from uaers_bench.training.job import Job
from uaers_bench.training.loop import head_parameters, model_loss, optimise
from uaers_bench.training.low_rank import low_rank
from uaers_bench.training.probe import train_probe

_SMOOTHING, _DECAY, _CLIP, _AVERAGE, _VARIETY = 0.1, 0.05, 1, 0.05, 0.5
_FACTORS_RATE = 5  # Times the learning rate. A step on a few factors moves a layer less than one on all its weights.
_DECODER_LR = 2e-3  # At least. A decoder starts at random.
_CROP = 3 / 4  # Of the side, which nearly halves the work.


def train_citadel(job: Job) -> None:
    """Fit a classifier's head first, so that its random start does not undo the pretraining."""
    train_probe(job)
    with on_crops(job.model) as share:
        harden(job, share)


def harden(job: Job, share: float) -> None:
    """Train a classifier whose head is fitted, on crops that have this `share` of the images' side."""
    loss = partial(model_loss, job, smoothing=_SMOOTHING)
    _train(job, loss, head_parameters(job.model), _FACTORS_RATE * job.settings.lr, share)


def train_citadel_segmenter(job: Job) -> None:
    """Balance the classes as `finetune` does. The decoder learns the clean images while the budget is still small."""
    encoder = set(encoder_parameters(job.model))
    decoder = [parameter for parameter in job.model.parameters() if parameter not in encoder]
    _train(job, balanced_loss_of(job), decoder, max(job.settings.lr, _DECODER_LR))


def _train(
    job: Job, loss: Callable[[Tensor, Tensor], Tensor], head: Sequence[nn.Parameter], head_lr: float, share: float = 1
) -> None:
    """Train on PGD examples of crops that have this `share` of the images' side. `head` is what was not pretrained."""
    with low_rank(job.model.to(job.device), job.settings.rank) as layers:

        def objective(images: Tensor, labels: Tensor, done: float) -> Tensor:
            for layer in layers:
                layer.merge()
            images, labels = varied(images, labels, _VARIETY)
            images = pgd_examples(job, _cropped(images, share), labels, done)
            return loss(images, labels)

        factors = [each for layer in layers for each in (layer.left, layer.right)]
        rates = [(factors, _FACTORS_RATE * job.settings.lr), (head, head_lr)]
        optimise(job, objective, rate=_held, decay=_DECAY, own_rates=rates, clip=_CLIP, average=_AVERAGE)


def _held(done: float) -> float:
    """A rate that rises quickly, holds while the budget grows, and then falls."""
    return min(20 * done, 1, (1 - done) / 0.6)


def _cropped(images: Tensor, share: float) -> Tensor:
    for axis in (2, 3):
        length = round(share * images.shape[axis])
        images = images.narrow(axis, int(torch.randint(images.shape[axis] - length + 1, ())), length)
    return images


@contextmanager
def on_crops(model: nn.Module) -> Iterator[float]:
    """Let a ResNet that shrinks its input take crops at that scale meanwhile, and yield their share of the side.

    Any other network may need its whole input, and gets it.
    """
    from torchvision.models import ResNet

    if not (isinstance(model, Classifier) and (side := model.side) and isinstance(model.network, ResNet)):
        yield 1
        return
    model.side = round(_CROP * side)
    try:
        yield _CROP
    finally:
        model.side = side
