"""Running a model on stored images, and checking what comes back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uaers_bench.core.dataset import DatasetInfo, Sample
from uaers_bench.core.errors import UaersError
from uaers_bench.core.hashing import derive_seed
from uaers_bench.core.progress import progress
from uaers_bench.core.schema import Stored
from uaers_bench.data.images import Pixels
from uaers_bench.models.user_code import blaming
from uaers_bench.runtime.state import evaluating, seeded, true_float32
from uaers_bench.runtime.tensors import batches, resized, to_images

Reader = Callable[[Sequence[Sample]], Pixels]


class Predictions(Stored):
    """The predicted class of each image, by id."""

    classes: dict[str, int]
    probabilities: bool  # Whether every output looked like a softmax.


def checked_logits(output: object, count: int, num_classes: int | None, name: str, size: Sequence[int] = ()) -> Tensor:
    """Refuse anything but floats `[count, num_classes]`, or with a `size`, a map of them, which is resized to it."""
    expected = f"[{', '.join(map(str, [count, num_classes or 'classes', *size]))}]"
    if not isinstance(output, Tensor):
        raise UaersError(
            f"{name} returned a {type(output).__name__}. Make `forward` return only the logits, a tensor {expected}."
        )
    if output.ndim != 2 + len(size) or len(output) != count or num_classes not in (None, output.shape[1]):
        raise UaersError(
            f"{name} returned the shape {list(output.shape)} for {count} images, where logits are {expected}: "
            f"one {'map' if size else 'logit'} for each image and each class of the data set."
        )
    if not output.is_floating_point():
        raise UaersError(f"{name} returned {output.dtype}. Make `forward` return the logits, as floats.")
    return resized(output, size)


@dataclass(frozen=True)
class Scorer:
    """A model on its device, run in eval mode and true float32."""

    model: nn.Module
    name: str
    info: DatasetInfo
    device: torch.device

    @contextmanager
    def running(self, seed: int, *keys: str) -> Iterator[None]:
        # Not inference mode: a defence may take gradients inside `forward`.
        with evaluating(self.model), true_float32(self.device), torch.no_grad():  # noqa: SIM117
            with seeded(seed, *keys, device=self.device):
                yield

    def logits(self, pixels: Pixels) -> Tensor:
        """Map `[N, H, W, 3]` pixels to checked logits. Call it inside `running`."""
        with blaming(f"The model {self.name}"):
            output = self.model(to_images(pixels, self.device))
        logits = checked_logits(output, len(pixels), self.info.num_classes, self.name).detach().float().cpu()
        # A class may be ruled out by -inf, as long as one class is not.
        if not logits.amax(1).isfinite().all():
            raise UaersError(
                f"{self.name} returned NaN or infinity. Check its weights, and that it takes images in [0, 1]."
            )
        return logits

    def predict(self, read: Reader, samples: Sequence[Sample], batch_size: int, seed: int, key: str) -> Predictions:
        """Predict in an order shuffled by `seed` and `key`: the lists are sorted by class."""
        shuffled = sorted(samples, key=lambda sample: derive_seed(seed, key, sample.id))
        classes: dict[str, int] = {}
        probabilities = True
        with self.running(seed, key), progress(f"Scoring {self.name}", len(samples)) as bar:
            for batch in batches(shuffled, batch_size):
                logits = self.logits(read(batch))
                classes.update(zip((sample.id for sample in batch), logits.argmax(1).tolist(), strict=True))
                probabilities &= bool((logits >= 0).all() and ((logits.sum(1) - 1).abs() < 1e-3).all())
                bar.update(len(batch))
        return Predictions(classes=classes, probabilities=probabilities)
