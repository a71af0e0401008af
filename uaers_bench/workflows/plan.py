"""Saying, before anything slow starts, what is missing and roughly how long it will take."""

from collections.abc import Sequence

from uaers_bench.core.catalogue.datasets import DatasetRow
from uaers_bench.core.dataset import Sample, SplitName, select
from uaers_bench.core.errors import listing
from uaers_bench.core.progress import say
from uaers_bench.data.store import StoredDataset, find_dataset
from uaers_bench.runtime.estimate import rough_time
from uaers_bench.workflows.datasets import catalogued, ensure_dataset
from uaers_bench.workflows.model_choice import ModelChoice
from uaers_bench.workflows.set_request import SetRequest

_DOWNLOAD_MEGABYTES_PER_SECOND = 5


def prepare(
    dataset: str,
    split: SplitName,
    limit: int | None,
    only: Sequence[str] | None,
    models: Sequence[ModelChoice] = (),
    sets: Sequence[SetRequest] = (),
    any_precision: bool = False,
) -> tuple[StoredDataset, list[Sample]]:
    """Announce the work that `models` and `sets` need, then open the data set and select its images."""
    data = find_dataset(dataset)
    if data is None:
        _announce(_from_nothing(catalogued(dataset), split, len(only) if only else limit, models, sets))
        data = ensure_dataset(dataset)
        return data, select(data.split(split), limit, only)

    samples, side = select(data.split(split), limit, only), data.info.image_size
    for request in sets if any_precision else ():
        request.adopt_stored_precision(data, samples)
    todo = {request: count for request in sets if (count := request.missing(data, samples))}
    steps = [
        _training(model, len(model.samples(data)), side)
        for model in [*models, *(request.surrogate for request in todo)]
        if model.recipe and not model.trained_file(data).exists()
    ]
    _announce(steps + [_generating(request, count, side) for request, count in todo.items()])
    return data, samples


def _from_nothing(
    row: DatasetRow, split: SplitName, most: int | None, models: Sequence[ModelChoice], sets: Sequence[SetRequest]
) -> list[str]:
    if row.archive:
        minutes = row.archive.gigabytes * 1000 / _DOWNLOAD_MEGABYTES_PER_SECOND / 60
        fetch = (
            f"download {row.name}, about {row.archive.gigabytes} GB, and import it: "
            f"about {minutes:.0f} min at {_DOWNLOAD_MEGABYTES_PER_SECOND} MB/s"
        )
    else:
        fetch = f"draw the {row.name} data set: a few seconds"
    size = {"train": row.train_size, "val": row.train_size // 5}.get(split, row.test_size)
    trained = [model for model in [*models, *(request.surrogate for request in sets)] if model.recipe]
    return [
        fetch,
        *(_training(model, min(model.limit or row.train_size, row.train_size), row.image_size) for model in trained),
        *(_generating(request, min(most or size, size), row.image_size) for request in sets),
    ]


def _training(model: ModelChoice, count: int, side: int) -> str:
    assert model.recipe
    assert model.settings
    work = count * model.settings.epochs * model.recipe.passes * model.gmacs(side)
    return f"train {model.spec.name} by the {model.recipe.name} recipe: {rough_time(work, model.device)}"


def _generating(request: SetRequest, count: int, side: int) -> str:
    passes = 2 * request.settings.steps * request.settings.copies + 1  # Forward and back, and one to score.
    time = rough_time(count * passes * request.surrogate.gmacs(side), request.device, request.precision)
    return (
        f"generate {count:,} {request.row.name} images from {request.surrogate.spec.name}, "
        f"on {request.device} in {request.precision}: {time}"
    )


def _announce(steps: list[str]) -> None:
    if steps:
        say(f"To do (each is kept, so it is done only once):{listing([f'- {s}' for s in dict.fromkeys(steps)])}")
