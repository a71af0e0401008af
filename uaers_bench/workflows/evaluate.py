"""`evaluate`: score a model on clean against adversarial images."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from uaers_bench.board.saved import save_result
from uaers_bench.core.catalogue.attacks import STANDARD_ATTACK
from uaers_bench.core.dataset import Sample, SplitName, split_digest
from uaers_bench.core.errors import UaersError
from uaers_bench.core.hashing import digest
from uaers_bench.core.home import in_store
from uaers_bench.core.recipes import pixel_hash
from uaers_bench.core.results import ABSENT, Result, SetRecord
from uaers_bench.core.scores import Evaluation, score
from uaers_bench.data.set_reader import AdversarialSet, open_set
from uaers_bench.data.store import StoredDataset
from uaers_bench.models.predict import Predictions, Reader
from uaers_bench.models.resolve import ModelRef
from uaers_bench.models.weights import tensor_digest
from uaers_bench.runtime.device import describe, pick_batch_size, pick_device
from uaers_bench.workflows.datasets import PathLike
from uaers_bench.workflows.generate import track_of
from uaers_bench.workflows.model_choice import ModelChoice
from uaers_bench.workflows.plan import prepare
from uaers_bench.workflows.set_choice import choose_set, complete_sets
from uaers_bench.workflows.set_request import SetRequest

_NEAR_CHANCE = 0.2  # As a share of the way from guessing to a perfect score.


def evaluate(
    model: ModelRef,
    *,
    weights: PathLike | None = None,
    recipe: str | None = None,
    sets: PathLike | Sequence[PathLike] = (),
    save: bool = False,
    dataset: str = "ucm",
    split: SplitName = "test",
    limit: int | None = None,
    only: Sequence[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    batch_size: int | None = None,
) -> Evaluation:
    """Score a model, in eval mode and true float32, making first whatever is missing.

    Args:
        model: A name from `list_models`, `timm/<id>`, a `.py` file, or a live module, which is left as it is.
        weights: Its weights. Without them, a model that has a recipe is trained on first use.
        recipe: How to train it.
        sets: Folders, stored sets, attack names or `"standard"`. By default the standard set, and every
            other complete set of the split in the store.
        save: Write the predictions under `./submissions`, for the leaderboard.
        dataset: The data set, fetched if it is missing.
        split: Its split. For `val`, models are trained without that fold.
        limit: Score this many images, spread evenly over the classes.
        only: Score the images with these ids.
        seed: Of the order of the images, and of the model's own random draws.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        batch_size: Images per batch.
    """
    if save and (split != "test" or limit is not None or only is not None):
        raise UaersError("Only the whole test split is ranked. Use --save without --split, --limit and --only.")
    on = pick_device(device)
    choice = ModelChoice(model, on, weights=weights, recipe=recipe, hold_out_val=split == "val")
    names = sets if isinstance(sets, Sequence) and not isinstance(sets, str) else [sets]
    wanted = [choose_set(name, dataset, split, on) for name in names]
    wanted = wanted or [SetRequest(STANDARD_ATTACK, dataset, split, on)]
    requests = [each for each in wanted if isinstance(each, SetRequest)]
    data, samples = prepare(dataset, split, limit, only, [choice], requests, any_precision=True)

    # Whatever can fail comes before generating, which is the slow part.
    folders = [each.folder(data) if isinstance(each, SetRequest) else each for each in wanted]
    folders = list({path.resolve(): path for path in folders + ([] if names else complete_sets(data, split))}.values())
    to_make = {request.folder(data).resolve() for request in requests}
    opened = {path: open_set(path, data, split, samples) for path in folders if path.resolve() not in to_make}
    predictor = _Predictor(choice, data, seed, batch_size)
    for request in requests:
        request.fill(data, samples, batch_size)
    attacked = [opened.get(path) or open_set(path, data, split, samples) for path in folders]
    if save and (unranked := [a.name for a in attacked if not a.manifest or len(a.files) < len(samples)]):
        raise UaersError(f"--save takes complete sets with a manifest, which leaves out {', '.join(unranked)}.")

    # The clean images come last, so a model cannot recall them when it meets their adversarial copies.
    records = tuple(_set_record(each, predictor, data, samples) for each in attacked)
    clean = predictor.predict(data.read, samples, split_digest(samples))
    evaluation = score(
        Result(
            model=choice.identity(data),
            parameters=sum(parameter.numel() for parameter in choice.load(data).parameters()),
            dataset=data.info,
            split=split,
            split_size=len(data.split(split)),
            split_digest=split_digest(data.split(split)),
            seed=seed,
            environment={
                "python": platform.python_version(),
                **{name: version(name) for name in ("uaers-bench", "torch", "torchvision", "timm")},
                "device": describe(on),
            },
            labels=tuple(sample.label for sample in samples),
            clean=tuple(clean.classes[sample.id] for sample in samples),
            sets=records,
        )
    )
    warnings = [note for each in attacked for note in each.notes] + _model_warnings(evaluation, clean)
    saved = str(save_result(choice.entry_name, evaluation.record)) if save else None
    return evaluation.model_copy(update={"warnings": tuple(warnings), "saved_to": saved})


class _Predictor:
    """Predicts, and remembers the answers of our own networks. A user's code may depend on anything."""

    def __init__(self, choice: ModelChoice, data: StoredDataset, seed: int, batch_size: int | None) -> None:
        self.batch_size = pick_batch_size(batch_size, choice.device, data.info.image_size)
        self.scorer, self.seed = choice.scorer(data, batch_size), seed
        self.key = None
        if choice.spec.ours:
            state = tensor_digest(choice.load(data).state_dict())
            self.key = [choice.spec.name, choice.spec.version, state, choice.device.type, self.batch_size]

    def predict(self, read: Reader, samples: Sequence[Sample], pixels: str) -> Predictions:
        cached: Path | None = in_store("predictions", f"{digest([self.key, pixels])}.json") if self.key else None
        if cached and cached.exists():
            return Predictions.read(cached)
        predictions = self.scorer.predict(read, samples, self.batch_size, self.seed, pixels)
        if cached:
            predictions.write(cached)
        return predictions


def _set_record(
    attacked: AdversarialSet, predictor: _Predictor, data: StoredDataset, samples: Sequence[Sample]
) -> SetRecord:
    pixels, manifest = pixel_hash(attacked.pixels), attacked.manifest
    classes = predictor.predict(attacked.read, [s for s in samples if s.id in attacked.files], pixels).classes
    return SetRecord(
        name=attacked.name,
        track=track_of(manifest.recipe if manifest else None, data),
        recipe=manifest.recipe if manifest else None,
        precision=manifest.precision if manifest else None,
        pixel_hash=pixels,
        predictions=tuple(classes.get(sample.id, ABSENT) for sample in samples),
    )


def _model_warnings(evaluation: Evaluation, clean: Predictions) -> list[str]:
    warnings = []
    if clean.probabilities:
        warnings.append(
            f"{evaluation.model} returns probabilities, not logits. These scores are unaffected, but a softmax "
            "weakens attacks and training. Remove it."
        )
    chance = 100 / evaluation.record.dataset.num_classes
    if evaluation.clean.oa < chance + _NEAR_CHANCE * (100 - chance):
        first = ", ".join(evaluation.record.dataset.classes[:3])
        warnings.append(
            f"Clean accuracy is near chance ({chance:.1f}%). Check that the model is trained, that it does its own "
            f"normalisation of RGB images in [0, 1], and that its class order is {first}, ..."
        )
    return warnings
