"""Attacks as data: each row names parts of the one loop in `uaers_bench.attacks`."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from uaers_bench.core.budget import Size
from uaers_bench.core.catalogue.rows import Row
from uaers_bench.core.schema import Frozen

STANDARD_ATTACK = "mixcut"
UAE_RS = "Xu & Ghamisi 2022"


class AttackSettings(Frozen):
    """Every setting that some attack has. The defaults here switch a part off."""

    epsilon: Size
    alpha: Size | None = None  # The step size; None follows epsilon.
    steps: int = Field(default=1, ge=1, le=10_000)
    momentum: float = Field(default=0, ge=0, le=10)
    copies: int = Field(default=1, ge=1, le=16)
    beta: float = Field(default=0, ge=0)
    mix_loss: Literal["product", "kl"] = "product"
    n_mix: int = Field(default=10, ge=1, le=256)
    virtual: Literal["protocol", "built"] = "protocol"  # Whether to take the authors' image, where there is one.
    feature_layer: str | None = None  # None takes the surrogate's own.


@dataclass(frozen=True, kw_only=True)
class AttackRow(Row[AttackSettings]):
    """A loss to maximise, augmentations of its input, and a rule that turns the gradient into a step."""

    source: str
    loss: str
    augmentations: tuple[str, ...] = ()
    step: str = "linf"
    virtual: str | None = None  # How the virtual image is mixed, if the loss needs one.


def _mix_attack(name: str, beta: float, virtual_image: str) -> AttackRow:
    return AttackRow(
        name=name,
        summary=f"Feature attack guided by {virtual_image}",
        source=UAE_RS,
        loss="mix",
        augmentations=("fade",),
        virtual=name,
        defaults=AttackSettings(
            epsilon="1std",
            alpha=None,
            steps=5,
            momentum=1,
            copies=5,
            beta=beta,
            mix_loss="product",
            n_mix=10,
            virtual="protocol",
            feature_layer=None,
        ),
    )


_ROWS = (
    _mix_attack("mixup", 0.0005, "the mean of ten scenes"),
    _mix_attack("mixcut", 0.005, "bands cut from ten scenes"),
    AttackRow(
        name="fgsm-linf",
        summary="One cross-entropy step; the paper's FGSM",
        source=UAE_RS,
        loss="cross-entropy",
        defaults=AttackSettings(epsilon="1std", alpha=None),
    ),
    AttackRow(
        name="ifgsm-linf",
        summary="Five cross-entropy steps; the paper's I-FGSM",
        source=UAE_RS,
        loss="cross-entropy",
        defaults=AttackSettings(epsilon="1std", alpha=None, steps=5),
    ),
)
ATTACKS = {row.name: row for row in _ROWS}
