"""`sets export`, and the way back: scoring a model that runs in another framework or environment."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from uaers_bench.board.config import read_board
from uaers_bench.core.dataset import SplitName, split_digest
from uaers_bench.core.errors import UaersError
from uaers_bench.core.names import check_name, slug
from uaers_bench.core.progress import say
from uaers_bench.core.recipes import ModelIdentity
from uaers_bench.core.results import Result
from uaers_bench.core.schema import Frozen
from uaers_bench.data.export import MASKS, TEMPLATE, check_empty, write_export
from uaers_bench.data.predicted_masks import MaskFiles, read_masks
from uaers_bench.data.predictions_csv import read_answers
from uaers_bench.data.store import StoredDataset
from uaers_bench.runtime.device import pick_device
from uaers_bench.workflows.datasets import PathLike, ensure_dataset
from uaers_bench.workflows.mask_scoring import count_masks, worst_case_groups
from uaers_bench.workflows.records import Answered, describe_set, make_result
from uaers_bench.workflows.set_choice import ChosenSets
from uaers_bench.workflows.set_request import as_list


class Export(Frozen):
    """What `sets_export` returns."""

    folder: str
    images: int
    template: str


def sets_export(
    sets: PathLike | Sequence[PathLike],
    *,
    out: PathLike = "uaers-export",
    dataset: str = "ucm",
    split: SplitName = "test",
    limit: int | None = None,
    only: Sequence[str] | None = None,
) -> Export:
    """Write sets and their clean images under shuffled, opaque names, with a CSV or a folder to fill in.

    Args:
        sets: As in `evaluate`.
        out: A new or empty folder.
        dataset: The data set.
        split: Its split.
        limit: Take this many images of each set, spread evenly over the classes.
        only: Take the images with these ids.
    """
    folder = Path(out).expanduser()
    check_empty(folder)
    chosen = ChosenSets(as_list(sets), dataset, split, pick_device("auto"))
    data, samples = chosen.prepare(limit, only)
    attacked = chosen.open(data, samples)
    for note in (note for each in attacked for note in each.notes):
        say(note)
    count = write_export(folder, data, split, samples, [(each, describe_set(each, chosen.board)) for each in attacked])
    return Export(folder=str(folder), images=count, template=str(folder / (MASKS if data.info.dense else TEMPLATE)))


def result_from_export(path: Path, name: str | None) -> tuple[StoredDataset, Result]:
    """Match a CSV's classes, or a folder's masks, with the images that were exported."""
    if not path.exists():
        raise UaersError(f"The predictions {path} do not exist.")
    answers = read_masks(path) if path.is_dir() else read_answers(path)
    key = answers.key
    data = ensure_dataset(key.dataset)
    if split_digest(data.split(key.split)) != key.split_digest:
        raise UaersError(f"The store's {key.dataset} has changed since this export. Export it again.")
    if data.info.dense != path.is_dir():
        raise UaersError(f"The predictions of {key.dataset} are {'a folder of masks' if data.info.dense else 'a CSV'}.")
    model = ModelIdentity(name=check_name("model", name) if name else slug(path.resolve().stem))
    if isinstance(answers, MaskFiles):
        samples = [sample for sample in data.split(key.split) if sample.id in key.clean]
        unattacked, *masks = (partial(answers.read, data, names) for names in (key.clean, *key.attacked))
        groups = worst_case_groups(key.sets, read_board().dataset(key.dataset), key.dataset)
        answered = count_masks(data, samples, unattacked, list(zip(key.sets, masks, strict=True)), groups, model.name)
    else:
        classes = answers.classes(data.info.classes)
        clean, *attacked = ({i: classes[file] for i, file in names.items()} for names in (key.clean, *key.attacked))
        answered = Answered(clean, attacked)
    return data, make_result(model, data, key.split, key.sets, [answered])
