"""Recipes that train every layer by Adam: `paper` and `scratch`. Both resume at the last whole epoch."""

import io
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import atomic
from uaers_bench.core.progress import progress, say
from uaers_bench.models.predict import checked_logits
from uaers_bench.models.user_code import blaming
from uaers_bench.runtime.state import seeded
from uaers_bench.runtime.tensors import batches, to_images
from uaers_bench.training.job import Job


def train_paper(job: Job) -> None:
    """A constant rate, no augmentation and no weight decay, as in the UAE-RS authors' script."""
    _descend(job, rate=lambda done: 1.0, augment=lambda images: images)


def train_scratch(job: Job) -> None:
    """A rate that rises for a fifth of the run and then falls, with flips and quarter turns."""
    _descend(job, rate=lambda done: min(5 * done, 1.25 * (1 - done)), augment=_flip_and_turn)


def _flip_and_turn(images: Tensor) -> Tensor:
    coins = (torch.rand(3, len(images), 1, 1, 1) < 0.5).to(images.device)
    images = torch.where(coins[0], images.flip(2), images)
    images = torch.where(coins[1], images.flip(3), images)
    return torch.where(coins[2], images.transpose(2, 3), images).contiguous()


def _descend(job: Job, rate: Callable[[float], float], augment: Callable[[Tensor], Tensor]) -> None:
    """`rate` maps the share of the run that is done to a factor on the learning rate."""
    settings, count = job.settings, len(job.samples)
    model = job.model.to(job.device).train()
    if job.ours:
        model.to(memory_format=torch.channels_last)
    with blaming(f"Training {job.name}"):
        optimiser = torch.optim.Adam(model.parameters(), settings.lr)
    first = _resume(job, optimiser)
    steps = math.ceil(count / settings.batch_size)

    with progress(f"Training {job.name}", (settings.epochs - first) * count) as bar, torch.enable_grad():
        for epoch in range(first, settings.epochs):
            with seeded(job.seed, "epoch", epoch, device=job.device):
                shuffled = [job.samples[index] for index in torch.randperm(count).tolist()]
                for step, batch in enumerate(batches(shuffled, settings.batch_size), epoch * steps):
                    optimiser.param_groups[0]["lr"] = settings.lr * rate((step + 0.5) / (steps * settings.epochs))
                    images = augment(to_images(job.data.read(batch), job.device))
                    labels = torch.tensor([sample.label for sample in batch], device=job.device)
                    with blaming(f"Training {job.name}"):
                        logits = checked_logits(model(images), len(batch), job.data.info.num_classes, job.name)
                        loss = F.cross_entropy(logits, labels)
                        loss.backward()
                    optimiser.step()
                    optimiser.zero_grad()
                    bar.update(len(batch))
            if not loss.isfinite():
                raise UaersError(f"The loss of {job.name} became NaN or infinite. Try a smaller --param lr=...")
            _save(job, optimiser, epoch + 1)


def _save(job: Job, optimiser: torch.optim.Optimizer, epochs_done: int) -> None:
    buffer = io.BytesIO()  # torch.save reports a full disk as an obscure RuntimeError.
    torch.save([epochs_done, job.model.state_dict(), optimiser.state_dict()], buffer)
    with atomic(job.checkpoint) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def _resume(job: Job, optimiser: torch.optim.Optimizer) -> int:
    if not job.checkpoint.exists():
        return 0
    epochs_done, weights, moments = torch.load(job.checkpoint, map_location="cpu", weights_only=True)
    job.model.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    say(f"Resuming {job.name} after epoch {epochs_done} of {job.settings.epochs}.")
    return int(epochs_done)
