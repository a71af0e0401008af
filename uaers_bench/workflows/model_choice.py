"""A model as a command asks for it: built, then given its weights or trained on first use."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from uaers_bench.core.catalogue.datasets import SCENE_SIZE
from uaers_bench.core.catalogue.training import RECIPES
from uaers_bench.core.dataset import Sample, select, split_digest
from uaers_bench.core.errors import UaersError, look_up
from uaers_bench.core.files import locked
from uaers_bench.core.hashing import file_digest
from uaers_bench.core.home import in_store
from uaers_bench.core.names import slug
from uaers_bench.core.recipes import ModelIdentity, Training
from uaers_bench.data.store import StoredDataset
from uaers_bench.models.classifier import Reordered
from uaers_bench.models.pinned import pinned_file
from uaers_bench.models.placement import in_float32
from uaers_bench.models.predict import Scorer
from uaers_bench.models.resolve import ModelRef, resolve
from uaers_bench.models.weights import SUFFIX, Provenance, load_file_into, save_weights, tensor_digest
from uaers_bench.runtime.device import pick_batch_size
from uaers_bench.runtime.state import seeded
from uaers_bench.training.job import Job
from uaers_bench.training.trainers import TRAINERS
from uaers_bench.workflows.datasets import PathLike

_CPU = torch.device("cpu")


class ModelChoice:
    """One model, for one data set on one device. It is built and trained at most once."""

    def __init__(
        self,
        model: ModelRef,
        dataset: str,
        device: torch.device,
        *,
        weights: PathLike | None = None,
        recipe: str | None = None,
        params: Mapping[str, object] | None = None,
        seed: int = 0,
        hold_out_val: bool = False,
        limit: int | None = None,
    ) -> None:
        """`params`, `seed`, `hold_out_val` and `limit` concern its training."""
        if weights and recipe:
            raise UaersError("--weights gives a trained model, and --recipe trains one. Give only one of them.")
        self.weights = Path(weights).expanduser() if weights else None
        if self.weights and not self.weights.is_file():
            raise UaersError(f"The weights file {self.weights} does not exist.")
        self.spec = resolve(model, will_change=bool(weights or recipe))
        self.params, self.class_order = dict(params or {}), None
        if submission := self.spec.submission:
            meta, dataset = submission.meta, dataset.lower()
            self.class_order = None if recipe else meta.class_order.get(dataset)
            if recipe in (None, meta.recipe):
                self.params = {**meta.recipe_params, **self.params}
            if meta.network and not (weights or recipe) and (dataset in meta.weights or self.class_order):
                self.weights = pinned_file(submission, dataset)
        recipe = None if self.weights else recipe or self.spec.recipe
        self.recipe = look_up("recipe", recipe, RECIPES) if recipe else None
        self.settings = self.recipe.configure(self.params) if self.recipe else None
        self.randomised = False  # Known once the identity is.
        self.device, self.seed, self.hold_out_val, self.limit = device, seed, hold_out_val, limit
        self._module: nn.Module | None = None
        self._identity: ModelIdentity | None = None
        self._trained = False

    @property
    def entry_name(self) -> str:
        """Its name on the board, which sets it apart from the same network trained otherwise."""
        if self.spec.submission:
            return self.spec.submission.id
        if self.weights and self.spec.ours:
            return slug(f"{self.spec.name}-{self.weights.stem}")
        other = self.recipe and self.recipe.name != self.spec.recipe
        return slug(f"{self.spec.name}-{self.recipe.name}" if self.recipe and other else self.spec.name)

    def gmacs(self, side: int) -> float:
        """The cost of a forward pass, roughly."""
        return self.spec.gmacs * (side / SCENE_SIZE) ** 2

    def identity(self, data: StoredDataset) -> ModelIdentity:
        """Say what this model is. A user's model is built, and run once on noise, to find out."""
        if self._identity is None:
            state = behaviour = training = None
            if not self.spec.ours:
                behaviour = self._behaviour(data)
                state = tensor_digest(self._built(data).state_dict())
            if self.recipe and self.settings:
                training = Training(
                    recipe=self.recipe.choice(self.settings),
                    seed=self.seed,
                    images=split_digest(self.samples(data)),
                    held_out=self.hold_out_val,
                )
            self._identity = ModelIdentity(
                name=self.spec.name,
                version=self.spec.version,
                code=self.spec.code,
                state=state,
                behaviour=behaviour,
                weights=file_digest(self.weights) if self.weights else None,
                training=training,
                class_order=self.class_order,
            )
        return self._identity

    def samples(self, data: StoredDataset) -> Sequence[Sample]:
        """The images that it is trained on."""
        return select(data.training_samples(self.hold_out_val), self.limit, None)

    def trained_file(self, data: StoredDataset) -> Path:
        """Where the store keeps its trained weights."""
        name = f"{slug(self.spec.name)}-{self.identity(data).hash[:12]}{SUFFIX}"
        return in_store("weights", data.info.name, name)

    def load(self, data: StoredDataset, batch_size: int | None = None) -> nn.Module:
        """Return the finished model, training it first if the store does not have it."""
        if self.recipe and self.settings and not self._trained:
            path = self.trained_file(data)
            with locked(path):
                if path.exists():
                    load_file_into(self._built(data, pretrained=False), path, data.info)
                else:
                    job = Job(
                        model=self._built(data),
                        name=self.spec.name,
                        ours=self.spec.ours,
                        data=data,
                        samples=self.samples(data),
                        settings=self.settings,
                        seed=self.seed,
                        device=self.device,
                        batch_size=pick_batch_size(batch_size, self.device, data.info.image_size),
                        checkpoint=path.with_suffix(".unfinished"),
                    )
                    TRAINERS[self.recipe.name](job)
                    save_weights(job.model, path, Provenance(model=self.identity(data), dataset=data.info))
                    job.checkpoint.unlink(missing_ok=True)
            self._trained = True
        return self._built(data)

    def scorer(self, data: StoredDataset, batch_size: int | None = None) -> Scorer:
        """Return the finished model, ready to score."""
        self.identity(data)  # Taken before scoring can change a model's state.
        module = in_float32(self.load(data, batch_size), self.device, rewrite=self.spec.ours)
        return Scorer(module, self.spec.name, data.info, self.device)

    def _built(self, data: StoredDataset, pretrained: bool = True) -> nn.Module:
        if self._module is None:
            with seeded(self.seed, "build", device=_CPU):
                self._module = self.spec.build(data.info, pretrained and not self.weights)
            if self.weights:
                load_file_into(self._module, self.weights, data.info)
            if self.class_order:
                self._module = Reordered(self._module, self.class_order, data.info)
        return self._module

    def _behaviour(self, data: StoredDataset) -> str:
        """Also the first check of its output, ahead of any long job."""
        scorer = Scorer(in_float32(self._built(data), self.device), self.spec.name, data.info, self.device)
        side = data.info.image_size
        runs = []
        for seed in (0, 1):
            with scorer.running(seed, "noise"):
                runs.append(scorer.logits(np.random.RandomState(0).randint(0, 256, (2, side, side, 3), np.uint8)))
        self.randomised = not torch.allclose(runs[0], runs[1], rtol=1e-3, atol=1e-5)
        return tensor_digest({"logits": runs[0].bfloat16()})  # Coarse, to outlast float rounding.
