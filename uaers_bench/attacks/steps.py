"""Step rules: from a gradient `[N, 3, H, W]` to a direction, which the loop multiplies by alpha."""

from collections.abc import Callable

import torch
from torch import Tensor


def _divided(gradient: Tensor, norm: Tensor) -> Tensor:
    """A zero gradient stays zero."""
    return gradient / torch.where(norm == 0, 1, norm)


def unit_l1(gradient: Tensor) -> Tensor:
    """Scale each image's gradient as momentum adds it up."""
    return _divided(gradient, gradient.abs().sum((1, 2, 3), keepdim=True))


def unit_linf(gradient: Tensor) -> Tensor:
    """The UAE-RS rule. It is not the sign: only the steepest pixel moves by the whole step."""
    return _divided(gradient, gradient.abs().amax((1, 2, 3), keepdim=True))


STEP_RULES: dict[str, Callable[[Tensor], Tensor]] = {"linf": unit_linf}
