"""Training recipes by task and name. Their code is in `uaers_bench.training`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import Field

from uaers_bench.catalogue.attacks import ATTACKS
from uaers_bench.catalogue.networks import NETWORKS
from uaers_bench.catalogue.rows import Row, Versioned, split_settings
from uaers_bench.catalogue.sizes import Budget
from uaers_bench.catalogue.tasks import TASKS, TaskName
from uaers_bench.core.errors import UaersError, look_up
from uaers_bench.core.schema import Frozen


class TrainingSettings(Frozen):
    """Every setting that some recipe has."""

    c: float = Field(default=1, gt=0)  # Inverse strength of the probe's L2 penalty.
    epochs: int = Field(default=1, ge=1, le=10_000)
    steps: int | None = Field(default=None, ge=1, le=10**7)  # In place of epochs. None lets the recipe count them.
    lr: float = Field(default=1e-4, gt=0)
    batch_size: int = Field(default=64, ge=1)
    crop: int = Field(default=256, ge=16, le=4096)  # The side of a segmentation image's random crops.
    epsilon: Budget = "0"
    attack_steps: int = Field(default=1, ge=1, le=100)
    rank: int = Field(default=0, ge=0, le=1024)  # Of the change to a wide linear layer. 0 trains all its weights.
    sources: str = ""  # Built-in networks, with commas between.
    bank: str = ""  # Attacks, each with any settings of its own, with spaces between.
    dealt: bool = False  # Whether each image meets only one of the bank's attacks.

    @property
    def source_names(self) -> list[str]:
        return self.sources.replace(",", " ").split()


@dataclass(frozen=True, kw_only=True)
class TrainingRow(Row[TrainingSettings]):
    """A recipe, and what one epoch of it costs per image, in forward passes."""

    passes: int = 3
    work: float = 1  # Where it counts its own steps: its arithmetic, in multiples of that of `quick`.


def _built_ins(attacks: Iterable[str], networks: Iterable[str] = ()) -> list[Versioned]:
    """Look up attacks, and networks with their recipes. Training refuses a name that is unknown."""
    rows = [NETWORKS[name] for name in networks if name in NETWORKS]
    recipes = [RECIPES[row.task][row.recipe] for row in rows]
    return [*(ATTACKS[name] for name in attacks if name in ATTACKS), *rows, *recipes]


def bank_uses(settings: TrainingSettings, task: TaskName) -> list[Versioned]:
    """Look up the built-ins that make a bank of perturbations."""
    return _built_ins((split_settings(each)[0] for each in settings.bank.split()), [TASKS[task].surrogate])


_SCRATCH = "One-cycle Adam with flips and turns, for small networks that start at random"
_PGD = "Train on PGD examples of the model itself (Madry et al. 2018)"
_BULWARK = "Train on images that carry perturbations from a bank of cheap attacks"
_CITADEL = "Train a pretrained network on PGD examples of varied views, its wide linear layers by low ranks"
_SCENE_BANK = "mixcut:copies=2 mixup:copies=2 ifgsm-linf breach:steps=12,views=1 breach:steps=12,views=1,epsilon=28/255"
_FOR_SCENES = (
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
    TrainingRow(name="scratch", summary=_SCRATCH, defaults=TrainingSettings(epochs=12, lr=3e-3, batch_size=32)),
    TrainingRow(
        name="pgd-adv",
        summary=_PGD,
        defaults=TrainingSettings(epochs=20, lr=5e-4, batch_size=32, epsilon="8/255", attack_steps=5),
        passes=13,
        uses=lambda settings: _built_ins(["pgd"]),
    ),
    TrainingRow(
        name="ens-adv",
        summary="Train on one-step examples of the model and of other, frozen ones (Tramèr et al. 2018)",
        defaults=TrainingSettings(epochs=20, lr=5e-4, batch_size=32, epsilon="16/255", sources="densenet121,resnet50"),
        passes=5,
        uses=lambda settings: _built_ins(["fgsm"], settings.source_names),
    ),
    TrainingRow(
        name="bulwark",
        summary=_BULWARK,
        defaults=TrainingSettings(steps=1650, lr=3e-5, batch_size=32, bank=_SCENE_BANK),
        uses=lambda settings: bank_uses(settings, "classification"),
    ),
    TrainingRow(
        name="citadel",
        summary=_CITADEL,
        defaults=TrainingSettings(steps=2300, lr=4e-4, batch_size=32, epsilon="8/255", attack_steps=2, rank=32, c=0.02),
        passes=5,
        uses=lambda settings: [*_built_ins(["pgd"]), RECIPES["classification"]["probe"]],
    ),
)
FINETUNE = TrainingRow(
    name="finetune",
    summary="Every layer learns, a pretrained encoder more slowly, on crops of varied scale and colour",
    defaults=TrainingSettings(steps=None, lr=2e-3, batch_size=8, crop=224),
    work=2.25,
)
_FOR_SEGMENTATION = (
    FINETUNE,
    TrainingRow(
        name="quick",
        summary="About ten minutes on two cores, with any pretrained encoder frozen",
        defaults=TrainingSettings(steps=None, lr=2e-3, batch_size=6, crop=192),
    ),
    TrainingRow(
        name="paper",
        summary="Train every layer with Adam on random crops, as Xu & Ghamisi 2022 do",
        defaults=TrainingSettings(steps=5000, lr=1e-3, batch_size=32, crop=256),
    ),
    TrainingRow(
        name="pgd-adv",
        summary=_PGD,
        defaults=TrainingSettings(steps=1000, lr=1e-3, batch_size=8, crop=192, epsilon="8/255", attack_steps=5),
        passes=13,
        uses=lambda settings: _built_ins(["pgd"]),
    ),
    TrainingRow(
        name="bulwark",
        summary=_BULWARK,
        defaults=TrainingSettings(steps=None, lr=2e-3, batch_size=6, crop=192, bank="mixup mixcut ifgsm-linf"),
        uses=lambda settings: bank_uses(settings, "segmentation"),
    ),
    TrainingRow(
        name="citadel",
        summary=_CITADEL,
        defaults=TrainingSettings(
            steps=4000, lr=2e-4, batch_size=8, crop=224, epsilon="8/255", attack_steps=2, rank=32
        ),
        passes=7,
        uses=lambda settings: _built_ins(["pgd"]),
    ),
)
RECIPES: dict[TaskName, dict[str, TrainingRow]] = {
    "classification": {row.name: row for row in _FOR_SCENES},
    "segmentation": {row.name: row for row in _FOR_SEGMENTATION},
}


def find_recipe(name: str, task: TaskName) -> TrainingRow:
    """Look a recipe up, or say which ones the task has."""
    return look_up(f"{task} recipe", name, RECIPES[task])


def check_recipe(name: str, params: Mapping[str, object]) -> None:
    """Refuse a recipe, or settings, that no task has."""
    look_up("recipe", name, RECIPES["segmentation"] | RECIPES["classification"])
    *others, last = (rows[name] for rows in RECIPES.values() if name in rows)
    for row in others:
        try:
            row.configure(params)
        except UaersError:
            continue
        return
    last.configure(params)
