"""An adversarial set as a command asks for it, and the making of the images that it lacks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from uaers_bench.attacks.loop import Attack, feature_layer
from uaers_bench.attacks.surrogate import FastSurrogate, Surrogate
from uaers_bench.core.catalogue.attacks import ATTACKS
from uaers_bench.core.catalogue.datasets import standard_surrogate
from uaers_bench.core.dataset import Sample, SplitName, split_digest
from uaers_bench.core.errors import look_up
from uaers_bench.core.home import in_store
from uaers_bench.core.progress import progress
from uaers_bench.core.recipes import Manifest, SetImage, SetRecipe
from uaers_bench.data.images import Pixels, pixel_digest
from uaers_bench.data.manifest import empty_manifest, measure, present, stored_sets
from uaers_bench.data.set_writer import check_folder, writing
from uaers_bench.data.store import StoredDataset
from uaers_bench.data.virtual import virtual_pixels
from uaers_bench.models.classifier import Classifier
from uaers_bench.models.predict import Scorer
from uaers_bench.models.resolve import ModelRef
from uaers_bench.models.user_code import blaming
from uaers_bench.runtime.device import DTYPES, PrecisionChoice, pick_batch_size, pick_precision
from uaers_bench.runtime.state import evaluating, seeded, true_float32
from uaers_bench.runtime.tensors import batches, to_images
from uaers_bench.workflows.datasets import PathLike
from uaers_bench.workflows.model_choice import ModelChoice


class SetRequest:
    """An attack, its surrogate and a split. With the defaults, the set that an attack's name stands for."""

    def __init__(
        self,
        attack: str,
        dataset: str,
        split: SplitName,
        device: torch.device,
        *,
        surrogate: ModelRef | None = None,
        weights: PathLike | None = None,
        recipe: str | None = None,
        epsilon: str | None = None,
        params: Mapping[str, object] | None = None,
        seed: int = 0,
        precision: PrecisionChoice = "auto",
        out: PathLike | None = None,
    ) -> None:
        self.row = look_up("attack", attack, ATTACKS)
        self.settings = self.row.configure(params or {}, epsilon=epsilon)
        model = standard_surrogate(dataset.lower()) if surrogate is None else surrogate
        self.surrogate = ModelChoice(
            model, dataset, device, weights=weights, recipe=recipe, hold_out_val=split == "val"
        )
        spec = self.surrogate.spec
        self.tap = feature_layer(self.row, self.settings, spec.feature_layer, spec.name)
        # Nothing says that a user's model still works below float32, so only they can ask for that.
        self.precision = pick_precision("fp32" if precision == "auto" and not spec.ours else precision, device)
        self.split, self.seed, self.device = split, seed, device
        self.out = Path(out).expanduser() if out else None
        self._recipe: SetRecipe | None = None

    def recipe(self, data: StoredDataset) -> SetRecipe:
        """Worked out once, as it hashes the whole split and may mix a virtual image."""
        if self._recipe is None:
            virtual = self._virtual(data)
            self._recipe = SetRecipe(
                attack=self.row.choice(self.settings),
                surrogates=(self.surrogate.identity(data),),
                seed=self.seed,
                split=self.split,
                images=split_digest(data.split(self.split)),
                virtual=None if virtual is None else pixel_digest(virtual),
            )
        return self._recipe

    def folder(self, data: StoredDataset) -> Path:
        return self.out or in_store("sets", data.info.name, self._empty_manifest(data).name)

    def missing(self, data: StoredDataset, samples: Sequence[Sample]) -> int:
        """Count the images that are still to be made."""
        folder = self.folder(data)
        done = present(folder, check_folder(folder, self._empty_manifest(data)))
        return sum(sample.id not in done for sample in samples)

    def adopt(self, data: StoredDataset, samples: Sequence[Sample]) -> None:
        """Any copy of a recipe attacks as strongly, so take the stored one that has the most of `samples`."""
        recipe, wanted = self.recipe(data), {sample.id for sample in samples}
        copies = [
            (
                len(wanted & present(folder, m).keys()),
                bool(m.source),
                m.precision == self.precision,
                folder,
                m.precision,
            )
            for folder, m in stored_sets(data.info.name).items()
            if m.recipe == recipe and m.precision
        ]
        if copies and (best := max(copies))[0]:
            *_, self.out, self.precision = best

    def fill(self, data: StoredDataset, samples: Sequence[Sample], batch_size: int | None) -> int:
        """Make whichever of `samples` the set lacks, and count them."""
        side, copies = data.info.image_size, self.settings.copies
        size = pick_batch_size(batch_size, self.device, side, copies, self.precision)
        with writing(self.folder(data), self._empty_manifest(data)) as writer:
            todo = [sample for sample in samples if sample.id not in writer.images]
            if not todo:
                return 0
            scorer = self.surrogate.scorer(data, batch_size)
            with evaluating(scorer.model), true_float32(self.device):
                attack = self._attack(data, scorer)
                with progress(f"Generating {self.row.name}", len(todo)) as bar:
                    for batch in batches(todo, size):
                        for record, pixels in self._perturb(attack, scorer, batch, data.read(batch)):
                            writer.add(record, pixels)
                        bar.update(len(batch))
        return len(todo)

    def _virtual(self, data: StoredDataset) -> Pixels | None:
        kind = self.row.virtual
        return virtual_pixels(data, kind, self.settings, self.seed) if kind else None

    def _empty_manifest(self, data: StoredDataset) -> Manifest:
        return empty_manifest(data, self.recipe(data), self.precision)

    def _attack(self, data: StoredDataset, scorer: Scorer) -> Attack:
        model, dtype, virtual = self.surrogate.load(data), DTYPES[self.precision], self._virtual(data)
        if self.surrogate.spec.ours and isinstance(model, Classifier):
            surrogate: Surrogate = FastSurrogate(model, self.tap, dtype, self.device)
        else:
            surrogate = Surrogate(scorer.model, self.tap, dtype)
        with blaming(f"The surrogate {scorer.name}"), seeded(self.seed, "virtual", device=self.device):
            image = None if virtual is None else to_images(virtual[None], self.device)
            return Attack(self.row, self.settings, surrogate, image, self.device)

    def _perturb(
        self, attack: Attack, scorer: Scorer, batch: Sequence[Sample], clean: Pixels
    ) -> list[tuple[SetImage, Pixels]]:
        labels = torch.tensor([sample.label for sample in batch], device=self.device)
        with blaming(f"The surrogate {scorer.name}"), seeded(self.seed, batch[0].id, device=self.device):
            perturbation = attack(to_images(clean, self.device), labels)
        perturbation.check()
        pixels = (clean + perturbation.levels.permute(0, 2, 3, 1).to("cpu", torch.int16).numpy()).astype(np.uint8)
        with scorer.running(self.seed, batch[0].id):
            predicted = scorer.logits(pixels).argmax(1).tolist()
        outcomes = [
            {"fooled": answer != sample.label, "zero_gradient": steepest == 0}
            for sample, answer, steepest in zip(batch, predicted, perturbation.steepest.tolist(), strict=True)
        ]
        return [
            (measure(sample.id, pixels[at], clean[at]).model_copy(update=outcomes[at]), pixels[at])
            for at, sample in enumerate(batch)
        ]
