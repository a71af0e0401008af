"""The nine defences of the Admix paper, and `sieve`. Each one's code is a file in `uaers_bench.defenses`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from uaers_bench.catalogue.attacks import ATTACKS
from uaers_bench.catalogue.networks import NETWORKS
from uaers_bench.catalogue.rows import Row, Versioned, split_settings
from uaers_bench.catalogue.sizes import Budget
from uaers_bench.catalogue.training import TrainingSettings, bank_uses
from uaers_bench.core.schema import Frozen

WEIGHTS = "weights"  # Given like a setting, it names the file of a trained defence.


class DefenseSettings(Frozen):
    """Every setting that some defence has."""

    quality: int = Field(default=75, ge=1, le=100)
    levels: int = Field(default=4, ge=2, le=256)
    low_step: float = Field(default=25, gt=0)  # Of the 4x4 lowest frequencies.
    high_step: float = Field(default=30, gt=0)
    passes: int = Field(default=1, ge=1, le=100_000)
    sigma: float = Field(default=0, ge=0, le=10)
    side: int | None = Field(default=None, ge=16)  # Scenes are first shrunk to this.
    radius: float = Field(default=0, ge=0)  # Of the L2 attack in training.
    epsilon: Budget = "0"  # Of the attacks in training.
    width: int = Field(default=16, ge=2, le=256)
    extractor: str = "resnet18"
    layer: str = "layer2"  # Or several, with spaces between.
    epochs: int = Field(default=1, ge=1, le=10_000)
    lr: float = Field(default=1e-3, gt=0)
    batch_size: int = Field(default=16, ge=1)

    def for_training(self) -> TrainingSettings:
        """Give those that the training loop reads."""
        return TrainingSettings(epochs=self.epochs, lr=self.lr, batch_size=self.batch_size)


class SieveSettings(DefenseSettings):
    """The further settings of `sieve`."""

    bank: str = ""  # As in the recipe `bulwark`, but each image meets only one of the attacks.
    crop: int = Field(default=96, ge=32, le=4096)
    feature_weight: float = Field(default=0, ge=0)  # Of the error in the extractor's features, beside that in pixels.
    lean_weight: float = Field(default=0, ge=0)  # Of the part of that error which points the way that the attack did.

    def for_training(self) -> TrainingSettings:
        return super().for_training().model_copy(update={"bank": self.bank, "dealt": True, "crop": self.crop})


@dataclass(frozen=True, kw_only=True)
class DefenseRow(Row[DefenseSettings]):
    """A defence. One that learns has `epochs` among its settings."""

    source: str
    randomised: bool = False
    segments: bool = True  # False if it moves pixels.
    passes: int = 0  # What an epoch of its training costs per image, in forward passes of the model or the extractor.
    fine_tunes: bool = False  # Whether what it learns is a copy of the model.
    any_model: bool = False  # Whether it is trained without the model, and so once for all models.
    own: Callable[..., Any] | None = None  # A user's function or class.

    @property
    def learns(self) -> bool:
        return "epochs" in self.applicable


def split_defense(text: str) -> tuple[str | None, str | None, dict[str, str]]:
    """Split a `--defense` into its name, its weights file and its settings. A saved defence needs no name."""
    name, params = split_settings(text)
    return (None, name, params) if name.endswith(".safetensors") else (name, params.pop(WEIGHTS, None), params)


def _extractor(settings: DefenseSettings) -> list[Versioned]:
    return [row for row in NETWORKS.values() if row.name == settings.extractor]


_S = DefenseSettings
_ROWS = (
    DefenseRow(name="jpeg", summary="A JPEG round trip", source="Guo et al. 2018", defaults=_S(quality=75)),
    DefenseRow(
        name="bit-red",
        summary="Fewer levels in each channel; it floors, where the paper rounds",
        source="Xu et al. 2018",
        defaults=_S(levels=4),
    ),
    DefenseRow(
        name="fd",
        summary="Feature distillation: coarser DCT coefficients",
        source="Liu et al. 2019",
        defaults=_S(low_step=25, high_step=30),
    ),
    DefenseRow(
        name="rp",
        summary="Random flips, resizing and padding, averaged",
        source="Xie et al. 2018",
        defaults=_S(passes=30),
        randomised=True,
        segments=False,
    ),
    DefenseRow(
        name="nips-r3",
        summary="A distorted and a compressed image, averaged; one network for both",
        source="Third in the NIPS 2017 defence contest",
        defaults=_S(quality=50),
        randomised=True,
        segments=False,
    ),
    DefenseRow(
        name="rs",
        summary="Randomised smoothing: fine-tune with noise, then take a majority",
        source="Cohen et al. 2019",
        defaults=_S(sigma=0.25, passes=100, side=None, epochs=20, lr=5e-4, batch_size=32),
        randomised=True,
        passes=3,
        fine_tunes=True,
    ),
    DefenseRow(
        name="ars",
        summary="rs, fine-tuned against an attack on the smoothed model",
        source="Salman et al. 2019",
        defaults=_S(sigma=0.25, passes=100, side=None, radius=2, epochs=15, lr=5e-4, batch_size=32),
        randomised=True,
        passes=7,
        fine_tunes=True,
    ),
    DefenseRow(
        name="hgd",
        summary="A small U-Net denoiser, guided by the model's top features",
        source="Liao et al. 2018",
        defaults=_S(epsilon="16/255", width=16, epochs=12, lr=2e-3, batch_size=16),
        passes=10,
        uses=lambda settings: [ATTACKS["mifgsm"]],
    ),
    DefenseRow(
        name="nrp",
        summary="A purifier trained without labels; a small U-Net, and no critic",
        source="Naseer et al. 2020",
        defaults=_S(
            epsilon="16/255",
            sigma=0.05,
            width=16,
            extractor="resnet18",
            layer="layer2",
            epochs=12,
            lr=2e-3,
            batch_size=16,
        ),
        randomised=True,
        passes=8,
        uses=lambda settings: [ATTACKS["pgd"], *_extractor(settings)],
    ),
    DefenseRow(
        name="sieve",
        summary="A purifier that is trained once, on crops from a bank of attacks, for any model",
        source="uaers-bench",
        defaults=SieveSettings(
            bank="mixcut mixup:copies=2 ifgsm-linf mixcut breach:steps=8,views=1",
            crop=128,
            width=32,
            extractor="resnet18",
            layer="layer1 layer2 layer3 layer4",
            feature_weight=1,
            lean_weight=6,
            epochs=28,
            lr=3e-3,
            batch_size=8,
        ),
        passes=4,
        any_model=True,
        uses=lambda settings: [*bank_uses(settings.for_training(), "classification"), *_extractor(settings)],
    ),
)
DEFENSES = {row.name: row for row in _ROWS}
