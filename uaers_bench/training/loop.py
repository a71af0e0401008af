"""The one loop of gradient descent, which every recipe but `probe` uses. It resumes at a whole epoch."""

import io
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress

import torch
from torch import Tensor, nn

from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import atomic
from uaers_bench.core.progress import progress, say
from uaers_bench.models.predict import checked_logits
from uaers_bench.models.user_code import reported_as
from uaers_bench.runtime.device import pick_precision
from uaers_bench.runtime.memory import reusing_memory
from uaers_bench.runtime.state import seeded
from uaers_bench.tasks.base import Perturb
from uaers_bench.training.batches import epoch_batches, flip_and_turn, steps_per_epoch
from uaers_bench.training.job import Job

BatchLoss = Callable[[Tensor, Tensor, float], Tensor]
"""From images, labels and the share of the run that is done, to the loss."""

_SAVING_SHARE = 0.03  # Of the running time, at most.


def one_cycle(done: float) -> float:
    """A rate that rises for a fifth of the run, and then falls."""
    return min(5 * done, 1.25 * (1 - done))


def model_logits(job: Job, images: Tensor, labels: Tensor) -> Tensor:
    """Run the job's model, and give its logits in float32 if they fit the labels."""
    return checked_logits(job.model(images), len(images), job.data.info.num_classes, job.name, labels.shape[1:]).float()


def model_loss(job: Job, images: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
    """The mean loss of the job's model, over scenes or over labelled pixels."""
    return job.data.task.loss(model_logits(job, images, labels), labels, smoothing)


def head_parameters(model: nn.Module) -> list[nn.Parameter]:
    """List those of a classifier's last linear layer, which starts at random."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    return list(layers[-1].parameters()) if layers else []


def optimise(
    job: Job,
    objective: BatchLoss | None = None,
    *,
    rate: Callable[[float], float] = one_cycle,
    decay: float = 0,
    plain: bool = False,
    upright: bool = False,
    own_rates: Sequence[tuple[Iterable[nn.Parameter], float]] = (),
    clip: float | None = None,
    average: float = 0,
    perturb: Perturb | None = None,
) -> None:
    """Train the job's model by Adam.

    Args:
        job: Its settings give the learning rate, and the length in steps or else in epochs.
        objective: By default, cross-entropy.
        rate: Maps the share of the run that is done to a factor on the learning rate.
        decay: Of the weights: an L2 penalty in a `plain` run, and otherwise decoupled, as in AdamW.
        plain: Train in float32 on the images as they are. Otherwise they are flipped and turned, and a network of
            ours computes in bfloat16 where the hardware does.
        upright: Do not flip or turn the images.
        own_rates: Parameters that have another learning rate than the settings', each group with its rate.
        clip: The greatest length of a step's gradient.
        average: End on a running mean of the parameters, which looks back over about this share of the steps so far.
        perturb: Applied to each image as it is read.
    """
    settings, per_epoch = job.settings, steps_per_epoch(job)
    total = settings.steps or settings.epochs * per_epoch
    epochs = math.ceil(total / per_epoch)
    model = job.model.to(job.device).train()
    if job.ours:
        model.to(memory_format=torch.channels_last)
    lowered = job.ours and not plain and pick_precision("auto", job.device) == "bf16"
    with reported_as(f"Training {job.name}"):
        learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = _groups(learning, own_rates)
        fused = (job.ours and not plain) or None
        optimiser = torch.optim.Adam(groups, weight_decay=decay, decoupled_weight_decay=not plain, fused=fused)
    rates = [settings.lr, *(lr for _, lr in own_rates)]
    first, next_save = _resume(job, optimiser, epochs), 0.0

    with progress(f"Training {job.name}", total - first * per_epoch, "steps") as bar, reusing_memory():
        for epoch in range(first, epochs):
            with seeded(job.seed, "epoch", epoch, device=job.device), torch.enable_grad():
                start = epoch * per_epoch
                for step, batch in enumerate(epoch_batches(job, epoch, min(per_epoch, total - start), perturb), start):
                    done = (step + 0.5) / total
                    for group, lr in zip(optimiser.param_groups, rates, strict=True):
                        group["lr"] = lr * rate(done)
                    images, labels = batch if plain or upright else flip_and_turn(*batch, job.data.task)
                    # A batch norm on one value refuses an epoch's last image if that is alone. It then sits out.
                    alone = len(images) == 1 < settings.batch_size and step > start
                    with reported_as(f"Training {job.name}"), suppress(ValueError) if alone else nullcontext():
                        with torch.autocast(job.device.type, torch.bfloat16, enabled=lowered):
                            loss = objective(images, labels, done) if objective else model_loss(job, images, labels)
                        loss.backward()
                    if clip:
                        nn.utils.clip_grad_norm_(learning, clip)
                    optimiser.step()
                    optimiser.zero_grad()
                    if average:
                        _update_average(optimiser, min(1, 1 / (average * (step + 1))))
                    bar.update()
            if not loss.isfinite():
                raise UaersError(f"The loss of {job.name} became NaN or infinite. Try a smaller --param lr=...")
            if epoch + 1 < epochs and (now := time.monotonic()) >= next_save:
                _save(job, optimiser, epoch + 1)
                next_save = now + (time.monotonic() - now) / _SAVING_SHARE
    for parameter, state in optimiser.state.items() if average else ():
        parameter.detach().copy_(state["average"])


def _groups(
    learning: Sequence[nn.Parameter], own_rates: Sequence[tuple[Iterable[nn.Parameter], float]]
) -> list[dict[str, list[nn.Parameter]]]:
    """Sort parameters into the optimiser's groups: first those without a rate of their own."""
    place = {parameter: at for at, (parameters, _) in enumerate(own_rates, 1) for parameter in parameters}
    return [{"params": [each for each in learning if place.get(each, 0) == at]} for at in range(len(own_rates) + 1)]


def _update_average(optimiser: torch.optim.Optimizer, weight: float) -> None:
    """The means are kept in the optimiser's state, and so in its checkpoints."""
    for parameter, state in optimiser.state.items():
        if "average" not in state:
            state["average"] = parameter.detach().clone()
        state["average"].lerp_(parameter.detach(), weight)


def _save(job: Job, optimiser: torch.optim.Optimizer, epochs_done: int) -> None:
    buffer = io.BytesIO()  # torch.save reports a full disk as an obscure RuntimeError.
    torch.save([epochs_done, job.model.state_dict(), optimiser.state_dict()], buffer)
    with atomic(job.checkpoint) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def _resume(job: Job, optimiser: torch.optim.Optimizer, epochs: int) -> int:
    if not job.checkpoint.exists():
        return 0
    try:
        epochs_done, weights, moments = torch.load(job.checkpoint, map_location="cpu", weights_only=True)
    except Exception:  # A damaged file can raise nearly anything.
        say(f"The checkpoint {job.checkpoint} is damaged, so {job.name} is trained from the start.")
        return 0
    job.model.load_state_dict(weights)
    optimiser.load_state_dict(moments)
    say(f"Resuming {job.name} after epoch {epochs_done} of {epochs}.")
    return int(epochs_done)
