"""Running a chosen model on clean and adversarial images."""

from collections.abc import Sequence
from pathlib import Path

from uaers_bench.board.config import BoardDataset
from uaers_bench.core.dataset import Sample, SplitName, split_digest
from uaers_bench.core.hashing import digest
from uaers_bench.core.home import in_store
from uaers_bench.core.results import Result
from uaers_bench.data.set_reader import AdversarialSet
from uaers_bench.data.store import StoredDataset
from uaers_bench.models.predict import Predictions, Reader
from uaers_bench.models.weights import tensor_digest
from uaers_bench.runtime.device import describe, pick_batch_size
from uaers_bench.workflows.model_choice import ModelChoice
from uaers_bench.workflows.records import describe_set, make_result


class Predictor:
    """Predicts, and remembers the answers of our own networks. A user's code may depend on anything."""

    def __init__(self, choice: ModelChoice, data: StoredDataset, seed: int, batch_size: int | None) -> None:
        self.choice, self.data, self.seed = choice, data, seed
        self.batch_size = pick_batch_size(batch_size, choice.device, data.info.image_size)
        self.scorer = choice.scorer(data, batch_size)
        self.probabilities = False  # Whether its last answers looked like a softmax.
        self._key = None
        if choice.spec.ours:
            state = tensor_digest(choice.load(data).state_dict())
            self._key = [choice.spec.name, choice.spec.version, state, choice.device.type, self.batch_size]

    def result(
        self, split: SplitName, samples: Sequence[Sample], sets: Sequence[AdversarialSet], board: BoardDataset
    ) -> Result:
        """Predict every set. The clean images come last, so that a model cannot recall them under attack."""
        attacked = []
        for each in sets:
            record, some = describe_set(each, board), [sample for sample in samples if sample.id in each.files]
            attacked.append((record, self._predict(each.read, some, record.pixel_hash)))
        return make_result(
            self.choice.identity(self.data),
            self.data,
            split,
            self._predict(self.data.read, samples, split_digest(samples)),
            attacked,
            seed=self.seed,
            parameters=sum(parameter.numel() for parameter in self.choice.load(self.data).parameters()),
            randomised=self.choice.randomised,
            device=describe(self.choice.device),
        )

    def _predict(self, read: Reader, samples: Sequence[Sample], pixels: str) -> dict[str, int]:
        cached: Path | None = in_store("predictions", f"{digest([self._key, pixels])}.json") if self._key else None
        if cached and cached.exists():
            predictions = Predictions.read(cached)
        else:
            predictions = self.scorer.predict(read, samples, self.batch_size, self.seed, pixels)
            if cached:
                predictions.write(cached)
        self.probabilities = predictions.probabilities
        return predictions.classes
