"""What the loop hands to every part of an attack."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from uaers_bench.attacks.draws import Draws
from uaers_bench.attacks.threat import Bounds, Threat
from uaers_bench.catalogue.attack_settings import AttackSettings


class AddIns:
    """The clean images that Admix draws from: `[P, 3, H, W]`, 8-bit or in [0, 1], with at least two classes."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images = images
        self.labels, self.order = labels.long().sort(stable=True)

    def pick(self, labels: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Turn uniform draws into images in [0, 1] of other classes than `labels`, and their own classes."""
        first, end = (torch.searchsorted(self.labels, labels, right=right) for right in (False, True))
        others = len(self.labels) - (end - first)
        place = torch.minimum((draws * others).long(), others - 1)
        place = torch.where(place < first, place, place + end - first)
        images = self.images[self.order[place]]
        return images.float() if images.is_floating_point() else images / 255, self.labels[place]


@dataclass(frozen=True)
class Output:
    """What the surrogate made of some views: float32 logits and any tapped features, one row per view."""

    images: Tensor  # The views, before any scaling.
    logits: Tensor
    features: tuple[Tensor, ...]  # One for each tapped layer of each surrogate.


@dataclass(frozen=True)
class Context:
    """One batch under attack."""

    settings: AttackSettings
    clean: Tensor  # `[N, 3, H, W]` in [0, 1].
    labels: Tensor  # `[N]`, or `[N, H, W]` with 255 for a pixel without a label.
    targets: Tensor | None  # For a targeted attack, the wanted answers, shaped like `labels`.
    threat: Threat
    draws: Draws
    clean_output: Callable[[], Output]  # Worked out once, if a part asks.
    virtual_features: tuple[Tensor, ...] = ()
    add_ins: AddIns | None = None

    @property
    def epsilon(self) -> Tensor:
        """The budget as `[1, 3, 1, 1]`, in the images' unit."""
        return self.threat.epsilon / 255

    @cached_property
    def bounds(self) -> Bounds:
        return self.threat.bounds(self.clean)

    @property
    def aimed_at(self) -> Tensor:
        """The labels that the loss is given: the targets, if there are any."""
        return self.labels if self.targets is None else self.targets

    def subset(self, places: Tensor) -> Self:
        """The context of the images at these places of the batch, for an attack that is done with the others."""

        def clean_output() -> Output:
            whole = self.clean_output()
            return Output(whole.images[places], whole.logits[places], tuple(each[places] for each in whole.features))

        return replace(
            self,
            clean=self.clean[places],
            labels=self.labels[places],
            targets=None if self.targets is None else self.targets[places],
            draws=self.draws.subset(places.tolist()),
            clean_output=clean_output,
        )


def tile(values: Tensor, rows: int) -> Tensor:
    """Repeat a batch until it has `rows` rows, as views do."""
    return values if len(values) == rows else torch.cat([values] * (rows // len(values)))
