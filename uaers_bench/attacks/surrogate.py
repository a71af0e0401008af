"""The model that an attack takes its gradients from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uaers_bench.attacks.views import Views
from uaers_bench.core.budget import IMAGENET_MEAN
from uaers_bench.core.errors import UaersError, unknown
from uaers_bench.models.classifier import Classifier, bare
from uaers_bench.models.placement import frozen_copy
from uaers_bench.models.predict import check_shape
from uaers_bench.runtime.rewrite import detach_stem
from uaers_bench.runtime.tensors import per_channel


@dataclass(frozen=True)
class Output:
    """Float32 logits and, if a layer is tapped, its features; one row per view."""

    logits: Tensor
    features: Tensor | None


class Surrogate:
    """Any model, run as it is. Below float32 it runs under autocast."""

    def __init__(self, model: nn.Module, tap: str | None, dtype: torch.dtype = torch.float32) -> None:
        layers = dict(bare(model).named_modules())
        if tap is not None and tap not in layers:
            raise unknown("feature layer", tap, layers, "It is a name from the model's named_modules().")
        self.model, self.tap, self.dtype = model, tap, dtype

    def __call__(self, views: Views) -> Output:
        with self._tapping() as features:
            output = self._forward(views)
        logits = check_shape(output, len(views.images) * len(views.scales), None, "The surrogate")
        if self.tap is not None and (len(features) != 1 or not isinstance(features[0], Tensor)):
            raise UaersError(f"The feature layer {self.tap!r} must run once in `forward` and return a tensor.")
        return Output(logits.float(), features[0] if features else None)

    def _forward(self, views: Views) -> object:
        # Weights cached by a pass without gradients would get none in the caller's own next pass.
        lowered = self.dtype != torch.float32
        with torch.autocast(views.images.device.type, self.dtype, enabled=lowered, cache_enabled=False):
            return self.model(views.stacked())

    @contextmanager
    def _tapping(self) -> Iterator[list[Tensor]]:
        features: list[Tensor] = []

        def keep(_layer: nn.Module, _inputs: object, output: Tensor) -> None:
            # A later layer may overwrite it in place.
            features.append(output.clone() if isinstance(output, Tensor) else output)

        if self.tap is None:
            yield features
        else:
            with bare(self.model).get_submodule(self.tap).register_forward_hook(keep):
                yield features


class FastSurrogate(Surrogate):
    """A rewritten copy of a network that we built, cast to `dtype`. The original is left alone."""

    model: Classifier

    def __init__(self, model: Classifier, tap: str | None, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(frozen_copy(model, tap), tap, dtype)
        # Fading scales the network's input only if that input is centred on the colour that copies fade to.
        centred = torch.equal(model.mean.cpu(), per_channel(IMAGENET_MEAN))
        self.stem = detach_stem(self.model.network, tap) if centred else None
        self.model.to(device).network.to(dtype)
        if self.stem:
            self.stem.to(device, dtype)

    def _forward(self, views: Views) -> object:
        images = views.images if self.stem else views.stacked()
        inputs = self.model.prepare(images).contiguous(memory_format=torch.channels_last)
        return self.model.network(self.stem(inputs, views.scales) if self.stem else inputs)
