"""`demo`: the whole job on drawn images, with nothing to download."""

from pathlib import Path

import numpy as np

from uaers_bench.board.page import Example, Picture, check_destination, write_page
from uaers_bench.core.catalogue.datasets import SYNTHETIC
from uaers_bench.core.dataset import select
from uaers_bench.core.progress import say
from uaers_bench.core.schema import Frozen
from uaers_bench.core.scores import Evaluation
from uaers_bench.data.images import Pixels, write_png
from uaers_bench.data.set_reader import open_set
from uaers_bench.workflows.datasets import PathLike, ensure_dataset
from uaers_bench.workflows.evaluate import evaluate
from uaers_bench.workflows.generate import SetSummary, generate

_ATTACKS = ("mixcut", "mixup")
_MODELS = (SYNTHETIC.surrogate, "small_deep_cnn")
_AMPLIFIED = 3


class DemoSummary(Frozen):
    """What `demo` returns."""

    page: str
    synthetic: bool = True
    sets: tuple[SetSummary, ...]
    evaluations: tuple[Evaluation, ...]


def demo(*, out: PathLike = "uaers-demo", device: str = "auto") -> DemoSummary:
    """Draw a data set, train two small networks, attack one, score both, and write a page in the folder `out`."""
    folder = Path(out).expanduser()
    check_destination(folder)
    say("This demo uses synthetic images. Its scores say nothing about real ones.")
    sets = tuple(generate(attack, dataset=SYNTHETIC.name, device=device) for attack in _ATTACKS)
    paths = [each.folder for each in sets]
    evaluations = tuple(evaluate(model, sets=paths, dataset=SYNTHETIC.name, device=device) for model in _MODELS)
    examples = _examples(folder, sets, evaluations[-1])
    page = write_page(folder, [(each.model, each) for each in evaluations], examples)
    return DemoSummary(page=str(page), sets=sets, evaluations=evaluations)


def _examples(folder: Path, sets: tuple[SetSummary, ...], victim: Evaluation) -> list[Example]:
    """Picture the first test image of each class, whether or not the attacks work on it."""
    data = ensure_dataset(SYNTHETIC.name)
    test, classes = data.split("test"), data.info.classes
    samples = select(test, len(classes), None)
    opened = [open_set(Path(each.folder), data, "test", samples) for each in sets]

    def picture(image_id: str, title: str, pixels: Pixels, predicted: int | None = None) -> Picture:
        file = f"pictures/{image_id}_{title.replace(' ', '_')}.png"
        write_png(folder / file, pixels)
        return Picture(file, title, None if predicted is None else classes[predicted])

    examples = []
    for sample in samples:
        at, clean = test.index(sample), data.read([sample])[0]
        pictures = [picture(sample.id, "clean", clean, victim.record.clean[at])]
        for attack, attacked, record in zip(_ATTACKS, opened, victim.record.sets, strict=True):
            pixels = attacked.read([sample])[0]
            change = (128 + _AMPLIFIED * (pixels.astype(int) - clean)).clip(0, 255).astype(np.uint8)
            pictures.append(picture(sample.id, attack, pixels, record.predictions[at]))
            pictures.append(picture(sample.id, f"{attack} change x{_AMPLIFIED}", change))
        examples.append(Example(classes[sample.label], victim.model, pictures))
    return examples
