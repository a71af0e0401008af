"""A worked example: shrinking the image averages much of a fine-grained perturbation away.

It is no defence against an attacker who knows about the shrinking.
"""

import torch
from torchvision.transforms import Resize

from uaers_bench import DatasetInfo, backbone, register_model


@register_model("my_defense", recipe="probe")  # The harness fits the last layer on first use.
def build(dataset: DatasetInfo) -> torch.nn.Module:
    """Return a model from float `[N, 3, H, W]` in [0, 1] to logits `[N, classes]`."""
    return torch.nn.Sequential(Resize(96, antialias=True), backbone("resnet18", dataset))
