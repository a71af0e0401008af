"""How long training and generating will take: the passes that they make, at the speed of the very networks here."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from uaers_bench.catalogue.attack_settings import AttackSettings
from uaers_bench.catalogue.attacks import ATTACKS
from uaers_bench.catalogue.datasets import SCENE_SIZE, standard_surrogate
from uaers_bench.catalogue.rows import split_settings
from uaers_bench.catalogue.training import TrainingSettings
from uaers_bench.core.errors import look_up
from uaers_bench.data.store import StoredDataset
from uaers_bench.defenses.wrapping import wrap
from uaers_bench.models.placement import in_float32
from uaers_bench.models.user_code import reported_as
from uaers_bench.pipeline.model_choice import ModelChoice
from uaers_bench.pipeline.model_loading import without_weights
from uaers_bench.pipeline.set_request import SetRequest
from uaers_bench.results.provenance import Precision
from uaers_bench.runtime.device import pick_precision
from uaers_bench.runtime.estimate import seconds_per_pixel
from uaers_bench.runtime.state import evaluating, seeded, true_float32
from uaers_bench.tasks.dataset import DatasetInfo
from uaers_bench.training.bank import MOST_PIXELS
from uaers_bench.training.work import step_count

_NOT_WORTH_TIMING, _GMACS_PER_SECOND = 150, 30  # Less work than the first is taken to run at the second.
_TRAINING_PASSES = 3  # A step costs about so many forward passes.


@dataclass
class Durations:
    """Estimates in seconds for one data set. Without `data`, it is not in the store yet."""

    info: DatasetInfo
    data: StoredDataset | None
    _timed: dict[object, float] = field(default_factory=dict)

    def generating(self, request: SetRequest, pixels: float) -> float:
        return sum(self._attacking(each, request.settings, pixels, request.precision) for each in request.surrogates)

    def training(self, model: ModelChoice, pixels: float) -> float:
        """Of a model by its recipe, on training images of so many pixels in all."""
        assert model.recipe
        assert model.settings
        recipe, settings = model.recipe, model.settings
        side = min(settings.crop, self.info.image_size)
        step: float = settings.batch_size * side**2
        if settings.steps:
            seen = settings.steps * step * recipe.passes
        elif "steps" in recipe.applicable:
            seen = step * self._counted_passes(model, settings, side, recipe.work)
        else:
            seen = settings.epochs * pixels * recipe.passes
        exact = recipe.name in ("probe", "paper") or not model.spec.ours
        precision = pick_precision("fp32" if exact else "auto", model.device)
        return self._forward(model, seen, precision, recipe.name == "probe") + self._bank(model, settings, pixels)

    def fitting(self, model: ModelChoice, depth: int, count: int, pixels: float) -> float:
        """Of a built-in defence: the passes through the network that guides it, and through its own."""
        defense = model.defenses[-depth]
        row, settings = defense.row, defense.settings
        side = getattr(settings, "crop", settings.side)
        seen = settings.epochs * (min(pixels, count * side**2) if side else pixels)
        guide = model
        if "extractor" in row.applicable:  # It is a classifier, whatever the data set's task.
            guide = ModelChoice(settings.extractor, model.dataset, model.device, task="classification")
        precision = pick_precision("auto" if guide.spec.ours else "fp32", model.device)
        seconds = self._forward(guide, row.passes * seen, precision) + self._bank(
            model, settings.for_training(), pixels
        )
        if guide.gmacs(row.passes * seen) < _NOT_WORTH_TIMING:
            return seconds
        with seeded(0, device=model.device):
            own = wrap(defense, nn.Identity(), self.info).to(model.device)
        return seconds + _TRAINING_PASSES * seen * self._time(own, own.purify, model, precision)

    def _attacking(self, model: ModelChoice, settings: AttackSettings, pixels: float, precision: Precision) -> float:
        passes = 2 * settings.passes + 1  # Forward and back, and one to score.
        return self._forward(model, passes * pixels, precision, frozen=True)

    def _bank(self, model: ModelChoice, settings: TrainingSettings, pixels: float) -> float:
        """Of the attacks that make a bank of perturbations, if the training has one."""
        seconds, precision = 0.0, pick_precision("auto", model.device)
        attacks = settings.bank.split()
        for name, params in map(split_settings, attacks):
            surrogate = ModelChoice(standard_surrogate(model.dataset, model.task), model.dataset, model.device)
            attack = look_up("attack", name, ATTACKS).for_task(model.task).configure(params)
            share = 1 / len(attacks) if settings.dealt else 1
            seconds += self._attacking(surrogate, attack, share * min(pixels, MOST_PIXELS), precision)
        return seconds

    def _counted_passes(self, model: ModelChoice, settings: TrainingSettings, side: int, work: float) -> float:
        """Count the forward passes that a recipe of so much `work` makes of each batch's pixels, over all its steps."""
        module = self._module(model, frozen=False)
        with reported_as(f"The model {model.spec.name}"), evaluating(module), seeded(0, device=model.device):  # noqa: SIM117
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                module(torch.zeros(1, 3, side, side, device=model.device))
        return _TRAINING_PASSES * step_count(settings, _TRAINING_PASSES * counter.get_total_flops() / 2e9, work)

    def _forward(self, model: ModelChoice, pixels: float, precision: Precision, frozen: bool = False) -> float:
        """Of forward passes on so many pixels."""
        if (gmacs := model.gmacs(pixels)) < _NOT_WORTH_TIMING:
            return gmacs / _GMACS_PER_SECOND
        key = (model.spec.name, model.spec.code, model.preprocessing, precision, frozen)
        if key not in self._timed:
            module = self._module(model, frozen)
            self._timed[key] = self._time(module, module, model, precision)
        return pixels * self._timed[key]

    def _module(self, model: ModelChoice, frozen: bool) -> nn.Module:
        """Make a stand-in that runs as the model will. A network of ours needs no weights for that."""
        if not model.spec.ours:
            built = model.loader(self.data).built() if self.data else without_weights(model, self.info)
            return in_float32(built, model.device)
        info = self.info.model_copy(update={"task": model.task})
        module = in_float32(without_weights(model, info), model.device, rewrite=frozen)
        return module.requires_grad_().to(memory_format=torch.channels_last)  # Autocast then casts its weights once.

    def _time(
        self, module: nn.Module, run: Callable[[Tensor], object], model: ModelChoice, precision: Precision
    ) -> float:
        side, device = self.info.image_size, model.device
        side = min(side, SCENE_SIZE) if model.spec.ours else side  # A user's model may take only one size.
        with (
            reported_as(f"The model {model.spec.name}"),
            evaluating(module),
            true_float32(device),
            seeded(0, device=device),
        ):
            return seconds_per_pixel(run, side, device, precision)
