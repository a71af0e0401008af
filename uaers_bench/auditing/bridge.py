"""Gradients through any model's steps that have none (BPDA), without changing its code or its answers."""

from collections.abc import Callable
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from uaers_bench.attacks.context import tile
from uaers_bench.defenses.base import bridging
from uaers_bench.runtime.tensors import resized

_LEAVING_TORCH = ("numpy", "__array__")
_STAIRS = ("round", "floor", "ceil", "trunc", "sign", "floor_divide", "__floordiv__")
_SMALLEST_SIDE = 8


class _Bridge(TorchFunctionMode):
    """Watches every torch call. Where an image turns up cut off from the input, it is tied to the last that was not."""

    def __init__(self, images: Tensor, bypass: bool) -> None:
        super().__init__()
        self.first, self.last, self.bypass = images, images, bypass

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if not args or not isinstance(values := args[0], Tensor):
            return func(*args, **kwargs)
        if name in _LEAVING_TORCH:
            return func(values.detach(), *args[1:], **kwargs)
        in_place = name.startswith(("__i", "__set", "__get__")) or (name.endswith("_") and not name.endswith("__"))
        if torch.is_grad_enabled() and self._is_image(values):
            if self.bypass and name == "conv2d":
                values = _tied(values, self.first)
            elif values.requires_grad:
                self.last = values
            elif not in_place:
                values = _tied(values, self.last)
        if name.removesuffix("_") in _STAIRS and values.requires_grad:
            stairs = getattr(values.detach(), name.removesuffix("_"))(*args[1:], **kwargs) + (values - values.detach())
            return values.copy_(stairs) if in_place else stairs
        return func(values, *args[1:], **kwargs)

    def _is_image(self, values: object) -> TypeGuard[Tensor]:
        return (
            isinstance(values, Tensor)
            and values.is_floating_point()
            and values.ndim == 4
            and values.shape[1] == 3
            and min(values.shape[2:]) >= _SMALLEST_SIDE
            and len(values) % len(self.first) == 0
        )


def _tied(values: Tensor, source: Tensor) -> Tensor:
    """Keep the values, and send their gradient to `source`."""
    if len(values) % len(source):
        return values
    path = tile(resized(source, values.shape[2:]), len(values)).to(values)
    return values.detach() + (path - path.detach())


class Bridged(nn.Module):
    """A model as a white-box attacker runs it.

    With `bypass`, all that comes before the network's first convolution counts as the identity, even if it has a
    gradient: that gradient may be there to mislead.
    """

    def __init__(self, model: nn.Module, probabilities: bool, bypass: bool = False) -> None:
        super().__init__()
        self.model, self.probabilities, self.bypass = model, probabilities, bypass

    def forward(self, images: Tensor) -> Tensor:
        with bridging(), _Bridge(images, self.bypass):
            output: Tensor = self.model(images.clone())
        return output.clamp_min(1e-38).log() if self.probabilities else output
