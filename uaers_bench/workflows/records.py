"""Putting predictions into a result, whether a model made them here or elsewhere."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from uaers_bench.board.config import BoardDataset
from uaers_bench.core.dataset import Sample, SplitName, split_digest
from uaers_bench.core.recipes import ModelIdentity, pixel_hash
from uaers_bench.core.results import ABSENT, Result, SetRecord
from uaers_bench.data.set_reader import AdversarialSet
from uaers_bench.data.store import StoredDataset

_NEAR_CHANCE = 0.2  # As a share of the way from guessing to a perfect score.


def describe_set(attacked: AdversarialSet, board: BoardDataset) -> SetRecord:
    """Start a set's record, which has no predictions yet."""
    manifest = attacked.manifest
    return SetRecord(
        name=attacked.name,
        track=board.track_of(manifest),
        recipe=manifest.recipe if manifest else None,
        precision=manifest.precision if manifest else None,
        pixel_hash=pixel_hash(attacked.pixels),
        predictions=(),
    )


def make_result(
    model: ModelIdentity,
    data: StoredDataset,
    split: SplitName,
    clean: Mapping[str, int],
    sets: Sequence[tuple[SetRecord, Mapping[str, int]]],
    *,
    seed: int = 0,
    parameters: int | None = None,
    randomised: bool = False,
    device: str | None = None,
) -> Result:
    """Line up predictions by image id. Without a `device`, they were made elsewhere."""
    samples: list[Sample] = [sample for sample in data.split(split) if sample.id in clean]
    environment = {"uaers-bench": version("uaers-bench")}
    if device:
        environment |= {name: version(name) for name in ("torch", "torchvision", "timm")}
        environment |= {"python": platform.python_version(), "device": device}
    return Result(
        model=model,
        parameters=parameters,
        randomised=randomised,
        dataset=data.info,
        split=split,
        split_size=len(data.split(split)),
        split_digest=split_digest(data.split(split)),
        seed=seed,
        environment=environment,
        labels=tuple(sample.label for sample in samples),
        clean=tuple(clean[sample.id] for sample in samples),
        sets=tuple(
            record.model_copy(update={"predictions": tuple(classes.get(each.id, ABSENT) for each in samples)})
            for record, classes in sets
        ),
    )


def chance_warnings(result: Result) -> list[str]:
    """Hint at the usual causes of a clean accuracy near chance."""
    chance = 1 / result.dataset.num_classes
    accuracy = sum(map(int.__eq__, result.labels, result.clean)) / len(result.labels)
    if accuracy >= chance + _NEAR_CHANCE * (1 - chance):
        return []
    first = ", ".join(result.dataset.classes[:3])
    return [
        f"Clean accuracy is near chance ({chance:.1%}). Check that the model is trained, that it does its own "
        f"normalisation of RGB images in [0, 1], and that its class order is {first}, ..."
    ]
