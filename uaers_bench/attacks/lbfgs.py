"""Szegedy et al.'s attack, which is a plain function: its line search does not fit the loop."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from uaers_bench.attacks.context import Context


def lbfgs(model: Callable[[Tensor], Tensor], image: Tensor, label: Tensor, context: Context) -> Tensor:
    """Minimise c * |change|_2 + cross-entropy with a wrong class, by default the likeliest (Xu & Ghamisi, Eq. 2)."""
    settings = context.settings
    if (target := context.targets) is None:
        target = context.clean_output().logits.scatter(1, label[:, None], -torch.inf).argmax(1)
    lowest, highest = torch.maximum(-context.epsilon, -image), torch.minimum(context.epsilon, 1 - image)
    # The optimiser's first step has an L1 length of 1. Here that is a quarter of a level for each value, which
    # does not jump past the budget, where the gradient is zero.
    unit = image.numel() / 255 / 4
    free = torch.zeros(image.shape, device=image.device, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [free], max_iter=settings.steps, max_eval=settings.steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        change = (unit * free).clamp(lowest, highest)
        if context.threat.norm == "l2":
            change = context.threat.project(255 * change, context.bounds) / 255
        loss: Tensor = settings.c * torch.linalg.vector_norm(change) + F.cross_entropy(model(image + change), target)
        (free.grad,) = torch.autograd.grad(loss, free)
        return loss.detach()

    optimiser.step(objective)
    return image + unit * free.detach()
