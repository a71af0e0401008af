"""Training recipes by name. Their code is in `uaers_bench.training`."""

from dataclasses import dataclass

from pydantic import Field

from uaers_bench.core.catalogue.rows import Row
from uaers_bench.core.schema import Frozen


class TrainingSettings(Frozen):
    """Every setting that some recipe has."""

    c: float = Field(default=1, gt=0)  # Inverse strength of the probe's L2 penalty.
    epochs: int = Field(default=1, ge=1, le=10_000)
    lr: float = Field(default=1e-4, gt=0)
    batch_size: int = Field(default=64, ge=1)


@dataclass(frozen=True, kw_only=True)
class TrainingRow(Row[TrainingSettings]):
    """A recipe, and what one epoch of it costs per image, in forward passes."""

    passes: int = 3


_ROWS = (
    TrainingRow(
        name="probe",
        summary="Logistic regression on the frozen network's last features",
        defaults=TrainingSettings(c=1),
        passes=1,
    ),
    TrainingRow(
        name="paper",
        summary="Fine-tune every layer with Adam, as Xu & Ghamisi 2022 do",
        defaults=TrainingSettings(epochs=10, lr=1e-4, batch_size=64),
    ),
    TrainingRow(
        name="scratch",
        summary="One-cycle Adam with flips and turns, for small networks that start at random",
        defaults=TrainingSettings(epochs=12, lr=3e-3, batch_size=32),
    ),
)
RECIPES = {row.name: row for row in _ROWS}
