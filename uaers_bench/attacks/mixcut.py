"""Mixcut and Mixup (Xu & Ghamisi 2022), as the authors' released scripts run them.

Five steps of one standard deviation, with momentum, raise `mix` summed over five faded copies of the image. Mixcut's
virtual image is bands cut from ten scenes, and its beta is 0.005. Mixup's is their mean, and its beta is 0.0005.

    uaers-bench generate --attack mixcut --surrogate resnet18
"""

from dataclasses import replace

from torch import Tensor

from uaers_bench.attacks.ascent import Ascent
from uaers_bench.attacks.augmentations import scale
from uaers_bench.attacks.context import Context, Output
from uaers_bench.attacks.losses import cross_entropy
from uaers_bench.attacks.views import Views
from uaers_bench.catalogue.sizes import IMAGENET_MEAN, IMAGENET_STD
from uaers_bench.core.errors import UaersError
from uaers_bench.runtime.tensors import constant, resized


def fade(views: Views, context: Context) -> Views:
    """Copies z / 2^k of z = (x - mean) / std, which fade to ImageNet's mean colour."""
    return replace(scale(views, context), centre=IMAGENET_MEAN)


def mix(output: Output, labels: Tensor, context: Context) -> Tensor:
    """The likeness of each tapped feature to the virtual image's, plus beta times cross-entropy."""
    total = context.settings.beta * cross_entropy(output, labels, context)
    for pair in zip(output.features, context.virtual_features, strict=True):
        features, virtual = (_inside(each, context.settings.border) for each in pair)
        virtual = resized(virtual, features.shape[2:])
        if context.settings.mix_loss == "product":  # What the scripts' KL divergence of raw features reduces to.
            term = features * virtual
        else:  # The paper's Eq. 11.
            term = -features.float() * ((features.float() + 1e-6) / (virtual.float() + 1e-6)).log()
        total = total + term.mean(tuple(range(1, term.ndim))).float() / len(output.features)
    return total


def _inside(features: Tensor, border: int) -> Tensor:
    if not border:
        return features
    if features.ndim != 4 or min(features.shape[2:]) <= 2 * border:
        raise UaersError(
            f"border={border} leaves no map of a feature of {list(features.shape[1:])}. Give a smaller one."
        )
    return features[..., border:-border, border:-border]


class UaeRsAscent(Ascent):
    """The scripts' steps, which all seven of their attacks take: along the gradient in z, rounding after each."""

    def gradient(self, change: Tensor) -> Tensor:
        return super().gradient(change) * constant(IMAGENET_STD, change.device)

    def between_steps(self, change: Tensor) -> Tensor:
        return self.threat.round(change, self.context.bounds)
