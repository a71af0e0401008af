"""The record of an evaluation: predictions, with where they came from. No image names, no pixels."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from uaers_bench.core.dataset import MAX_CLASSES, DatasetInfo, SplitName
from uaers_bench.core.recipes import ModelIdentity, Precision, SetRecipe
from uaers_bench.core.schema import Frozen, Stored

ABSENT = -1  # Stands for the prediction on an image that a set lacks.

Track = Literal["released", "unconfirmed", "standard", "regenerated", "external", "partial"]
TRACKS: dict[Track, str] = {
    "released": "The images that the UAE-RS authors released.",
    "unconfirmed": "Imported as the released UAE-RS, but the board does not pin these pixels. It is not ranked.",
    "standard": "Regenerated with the recipe of UAE-RS. It is not the released set.",
    "regenerated": "Generated with another recipe. It is not the released set.",
    "external": "Images of unknown origin. It is never ranked.",
    "partial": "Only part of the split. It is never ranked.",
}

Classes = Annotated[
    tuple[int, ...],
    BeforeValidator(lambda value: value.split() if isinstance(value, str) else value),
    PlainSerializer(lambda value: " ".join(map(str, value)), when_used="json"),
]
"""One class index per image, stored as a single line of text."""


class SetRecord(Frozen):
    """A model's predictions on one adversarial set."""

    name: str
    track: Track
    recipe: SetRecipe | None
    precision: Precision | None
    pixel_hash: str
    predictions: Classes


class Result(Stored):
    """One model on one split."""

    model: ModelIdentity
    parameters: int | None = Field(ge=0)  # Unknown for predictions made elsewhere.
    randomised: bool = False  # Whether its output was seen to depend on the seed.
    dataset: DatasetInfo
    split: SplitName
    split_size: int
    split_digest: str
    seed: int
    environment: dict[str, str]
    labels: Classes = Field(min_length=1)
    clean: Classes
    sets: tuple[SetRecord, ...]

    @model_validator(mode="after")
    def _lines_up(self) -> Self:
        rows = {"labels": (self.labels, 0), "clean": (self.clean, 0)}
        rows |= {f"set {each.name}": (each.predictions, ABSENT) for each in self.sets}
        for name, (values, lowest) in rows.items():
            if len(values) != len(self.labels):
                raise ValueError(f"{name} has {len(values)} values for {len(self.labels)} images")
            if min(values) < lowest or not 0 <= max(values) < self.dataset.num_classes:
                raise ValueError(f"{name} holds a class that {self.dataset.name} does not have")
        if self.dataset.num_classes > MAX_CLASSES:
            raise ValueError(f"a data set has at most {MAX_CLASSES} classes")
        return self
