"""The changes that an attack may make: inside the budget, to valid pixels, by whole 8-bit levels."""

import torch
from torch import Tensor

_SLACK = 1e-4  # Levels of float error that must not cost a whole level in floor() or ceil().


class Box:
    """Bounds on the change to `images`, which are `[N, 3, H, W]` in [0, 1]. Changes and `epsilon` are in levels."""

    def __init__(self, images: Tensor, epsilon: Tensor, resampled: bool = False) -> None:
        """A `resampled` image lies between the levels. The UAE-RS scripts round its pixels, not their change."""
        pixels = 255 * images
        self.lowest, self.highest = torch.maximum(-epsilon, -pixels), torch.minimum(epsilon, 255 - pixels)
        self.offset = pixels - pixels.round() if resampled else None
        if not resampled:
            self.lowest, self.highest = (self.lowest - _SLACK).ceil(), (self.highest + _SLACK).floor()

    def clamp(self, change: Tensor) -> Tensor:
        return change.clamp(self.lowest, self.highest)

    def round(self, change: Tensor) -> Tensor:
        if self.offset is None:
            return self.clamp(change).round()
        return (self.clamp(change) + self.offset).round() - self.offset
