"""Losses to maximise. Each gives one value per view, so no image's gradient depends on another."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from uaers_bench.attacks.surrogate import Output
from uaers_bench.core.catalogue.attacks import AttackSettings


@dataclass(frozen=True)
class Goal:
    """What a loss compares the surrogate's output with."""

    labels: Tensor  # One per view.
    virtual_features: Tensor | None  # `[1, ...]`


def _mean_per_view(values: Tensor) -> Tensor:
    return values.mean(tuple(range(1, values.ndim))) if values.ndim > 1 else values


def cross_entropy(output: Output, goal: Goal, settings: AttackSettings) -> Tensor:
    """Move away from the true class."""
    return _mean_per_view(F.cross_entropy(output.logits, goal.labels, reduction="none"))


def mix(output: Output, goal: Goal, settings: AttackSettings) -> Tensor:
    """The loss of Mixup and Mixcut: a feature term, plus beta times cross-entropy."""
    features, virtual = output.features, goal.virtual_features
    assert features is not None
    assert virtual is not None
    if settings.mix_loss == "product":
        # What the authors' call of KL divergence on raw features reduces to. It made the released set.
        term = features * virtual
    else:
        # Their paper's Eq. 11.
        features = features.float()
        term = -features * ((features + 1e-6) / (virtual.float() + 1e-6)).log()
    return _mean_per_view(term).float() + settings.beta * cross_entropy(output, goal, settings)


LOSSES: dict[str, Callable[[Output, Goal, AttackSettings], Tensor]] = {"cross-entropy": cross_entropy, "mix": mix}
