"""The one image contract: stored pixels are 8-bit NHWC, and models take float NCHW in [0, 1]."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from uaers_bench.data.images import Pixels

T = TypeVar("T")


def to_images(pixels: Pixels, device: torch.device) -> Tensor:
    """Turn `[N, H, W, 3]` pixels into a contiguous float32 `[N, 3, H, W]` in [0, 1]."""
    return torch.tensor(pixels, device=device).permute(0, 3, 1, 2).contiguous().float().div_(255)


def per_channel(values: Sequence[float], device: torch.device | None = None) -> Tensor:
    """Shape three values to broadcast over `[N, 3, H, W]`."""
    return torch.tensor(values, dtype=torch.float32, device=device).view(1, 3, 1, 1)


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Cut a sequence into pieces of `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))
