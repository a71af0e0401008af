"""`defend`: put a model behind defences, from a user's own code."""

from collections.abc import Sequence

from torch import nn

from uaers_bench.core.errors import UaersError
from uaers_bench.data.datasets import built_in
from uaers_bench.data.store import find_dataset
from uaers_bench.defenses.resolve import DefenseSpec
from uaers_bench.defenses.wrapping import wrap
from uaers_bench.models.placement import in_float32
from uaers_bench.models.shipped import apply_changes
from uaers_bench.pipeline.datasets import ensure_dataset
from uaers_bench.pipeline.model_choice import ModelChoice
from uaers_bench.pipeline.plan import prepare
from uaers_bench.runtime.device import pick_device
from uaers_bench.tasks.dataset import DatasetInfo


def defend(model: nn.Module, *defenses: str, dataset: DatasetInfo | str | None = None) -> nn.Module:
    """Wrap a model in defences, such as `"jpeg:quality=50"`. An image meets them in the order given.

    Args:
        model: Maps float `[N, 3, H, W]` in [0, 1] to logits. It must be trained already if a defence learns.
        defenses: Names from `list_defenses`, each with any settings, or files that `train` saved.
        dataset: Needed for segmentation, and for a defence that learns, which is trained on first use.
    """
    specs = [DefenseSpec.parse(each) for each in defenses]
    if learning := [each.row.name for each in specs if each.needs_training]:
        if dataset is None:
            raise UaersError(f"{learning[0]} is trained on a data set. Name one: defend(..., dataset=dataset).")
        name = dataset if isinstance(dataset, str) else dataset.name
        defended = None if find_dataset(name) else _behind_shipped(model, defenses, built_in(name).info)
        if defended is None:
            choice = ModelChoice(model, name, "auto", defenses=defenses)
            defended = choice.load(prepare(name, "train", None, None, [choice])[0])
        home = next((each.device for each in model.parameters()), pick_device("cpu"))
        return in_float32(defended, home).eval()
    info = ensure_dataset(dataset).info if isinstance(dataset, str) else dataset
    for each in reversed(defenses):
        model = wrap(DefenseSpec.parse(each, info.task if info else "classification"), model, info)
    return model


def _behind_shipped(model: nn.Module, defenses: Sequence[str], info: DatasetInfo) -> nn.Module | None:
    """Wrap a model without any data, if the package has the weights of every defence that learns."""
    for text in reversed(defenses):
        spec = DefenseSpec.parse(text, info.task)
        model = defense = wrap(spec, model, info)
        if spec.needs_training:
            file = spec.row.any_model and ModelChoice(None, info.name, "cpu", defenses=[text]).shipped_file(None, 1)
            if not file:
                return None
            apply_changes(defense.learner(), file)
    return model
