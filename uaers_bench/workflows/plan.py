"""Saying, before anything slow starts, what is missing and roughly how long it will take."""

from collections.abc import Sequence

from uaers_bench.core.catalogue.datasets import DatasetRow
from uaers_bench.core.dataset import Sample, SplitName, select
from uaers_bench.core.errors import UnavailableError, listing
from uaers_bench.core.progress import say
from uaers_bench.data.store import StoredDataset, find_dataset
from uaers_bench.runtime.estimate import roughly, seconds_for
from uaers_bench.workflows.datasets import catalogued, ensure_dataset
from uaers_bench.workflows.model_choice import ModelChoice
from uaers_bench.workflows.set_request import SetRequest

Steps = dict[str, float]  # Seconds for each thing to do.
_DOWNLOAD_MEGABYTES_PER_SECOND = 5


def prepare(
    dataset: str,
    split: SplitName,
    limit: int | None,
    only: Sequence[str] | None,
    models: Sequence[ModelChoice] = (),
    sets: Sequence[SetRequest] = (),
    max_minutes: float | None = None,
) -> tuple[StoredDataset, list[Sample]]:
    """Announce the work that `models` and `sets` need, then open the data set and select its images."""
    data = find_dataset(dataset)
    if data is None:
        _announce(_from_nothing(catalogued(dataset), split, len(only) if only else limit, models, sets), max_minutes)
        data = ensure_dataset(dataset)
        return data, select(data.split(split), limit, only)

    samples, side, steps = select(data.split(split), limit, only), data.info.image_size, Steps()
    todo = {request: count for request in sets if (count := request.missing(data, samples))}
    for model in [*models, *(each for request in todo for each in request.surrogates)]:
        if model.recipe and not model.trained_file(data).exists():
            steps |= _training(model, len(model.samples(data)), side)
    for request, count in todo.items():
        steps |= _generating(request, count, side)
    _announce(steps, max_minutes)
    return data, samples


def _from_nothing(
    row: DatasetRow, split: SplitName, most: int | None, models: Sequence[ModelChoice], sets: Sequence[SetRequest]
) -> Steps:
    steps = {f"draw the {row.name} data set": 0.0}
    if row.archive:
        what = f"download {row.name} (about {row.archive.gigabytes} GB), at {_DOWNLOAD_MEGABYTES_PER_SECOND} MB/s"
        steps = {what: row.archive.gigabytes * 1000 / _DOWNLOAD_MEGABYTES_PER_SECOND}
    for model in [*models, *(each for request in sets for each in request.surrogates)]:
        steps |= _training(model, min(model.limit or row.train_size, row.train_size), row.image_size)
    size = {"train": row.train_size, "val": row.train_size // 5}.get(split, row.test_size)
    for request in sets:
        steps |= _generating(request, min(most or size, size), row.image_size)
    return steps


def _training(model: ModelChoice, count: int, side: int) -> Steps:
    if not model.recipe or not model.settings:
        return {}
    work = count * model.settings.epochs * model.recipe.passes * model.gmacs(side)
    return {f"train {model.spec.name} by the {model.recipe.name} recipe": seconds_for(work, model.device)}


def _generating(request: SetRequest, count: int, side: int) -> Steps:
    passes = 2 * request.settings.passes + 1  # Forward and back, and one to score.
    what = (
        f"generate {count:,} {request.row.choice(request.settings)} images from "
        f"{' + '.join(each.spec.name for each in request.surrogates)}, "
        f"on {request.device} in {request.precision}"
    )
    gmacs = sum(each.gmacs(side) for each in request.surrogates)
    return {what: seconds_for(count * passes * gmacs, request.device, request.precision)}


def _announce(steps: Steps, max_minutes: float | None) -> None:
    lines = listing([f"- {what}: {roughly(seconds)}" for what, seconds in steps.items()])
    if max_minutes is not None and sum(steps.values()) > 60 * max_minutes:
        raise UnavailableError(f"This would take more than {max_minutes:g} minutes:{lines}")
    if steps:
        say(f"To do (each is kept, so it is done only once):{lines}")
