"""What a data set is: its classes, its images and its splits."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from uaers_bench.core.catalogue.datasets import SCENE_SIZE
from uaers_bench.core.errors import UaersError, unknown
from uaers_bench.core.hashing import digest
from uaers_bench.core.names import ImageId, portable
from uaers_bench.core.schema import Frozen

SplitName = Literal["test", "train", "val"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)
MAX_CLASSES = 1000
IGNORED = 255  # In a mask, a pixel without a label.


class DatasetInfo(Frozen):
    """All that a model's builder is told about the data."""

    name: str
    classes: tuple[str, ...]
    task: Literal["classification"] = "classification"
    image_size: int = SCENE_SIZE
    synthetic: bool = False

    @property
    def num_classes(self) -> int:
        return len(self.classes)


class Sample(Frozen):
    """One stored image."""

    id: ImageId
    label: int
    position: int  # Its place in the data set's pixel file.
    pixels: str  # Digest of its 8-bit RGB values.


def split_digest(samples: Sequence[Sample]) -> str:
    """Hash the ids, labels and pixels of a list of images."""
    return digest([(sample.id, sample.label, sample.pixels) for sample in samples])


def select(samples: Sequence[Sample], limit: int | None, only: Sequence[str] | None) -> list[Sample]:
    """Keep the images named in `only`, then `limit` of them, taken from each class in turn.

    A smaller limit selects part of what a larger one does, so a set can grow.
    """
    chosen = list(samples)
    if only is not None:
        known = {sample.id for sample in samples}
        wanted = {portable(image_id) for image_id in only}
        if strangers := sorted(wanted - known):
            raise unknown("image id", strangers[0], known, "An id is a file's stem, and must be in the split.")
        chosen = [sample for sample in chosen if sample.id in wanted]
    if limit is not None:
        seen: Counter[int] = Counter()
        turn = {}
        for sample in chosen:
            turn[sample.id] = (seen[sample.label], sample.label)
            seen[sample.label] += 1
        kept = set(sorted(turn, key=turn.__getitem__)[: max(limit, 0)])
        chosen = [sample for sample in chosen if sample.id in kept]
    if not chosen:
        raise UaersError("No image is selected. Give a --limit of 1 or more, and at least one id to --only.")
    return chosen
