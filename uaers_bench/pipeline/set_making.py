"""Making the images that a requested set lacks."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from uaers_bench.attacks.context import AddIns
from uaers_bench.attacks.loop import Attack, Perturbation
from uaers_bench.attacks.surrogate import Ensemble, surrogate_for
from uaers_bench.attacks.threat import Threat
from uaers_bench.core.background import ahead, batches, behind
from uaers_bench.core.hashing import derive_seed
from uaers_bench.core.progress import progress, say
from uaers_bench.data.sets.manifest import measure
from uaers_bench.data.sets.writer import SetWriter, flush, holding
from uaers_bench.data.store import StoredDataset
from uaers_bench.models.user_code import OutOfMemoryError, reported_as
from uaers_bench.pipeline.set_request import SetRequest
from uaers_bench.results.provenance import Precision
from uaers_bench.runtime.device import DTYPES, pick_batch_size, views_per_pass
from uaers_bench.runtime.memory import reusing_memory
from uaers_bench.runtime.sharding import processes
from uaers_bench.runtime.state import evaluating, seeded, true_float32
from uaers_bench.runtime.tensors import to_device, to_images, to_pixels
from uaers_bench.tasks.dataset import Pixels, Sample
from uaers_bench.tasks.segmentation.windows import ATTACK_WINDOW, attack_windows

Remarks = dict[str, object]
"""Fields of a `SetImage` that its pixels do not tell."""
_MOST_PIXELS_TO_REUSE = 2**20  # The blocks of a larger image leave gaps in the heap that double its size.


def fill(request: SetRequest, data: StoredDataset, samples: Sequence[Sample], batch_size: int | None) -> int:
    """Make whichever of `samples` the set lacks, and count them. Under torchrun, each process makes its share."""
    us, folder, empty = processes(), request.folder(data), request.empty_manifest(data)
    with ExitStack() as lock:
        have = us.gather(set(lock.enter_context(holding(folder, empty)) if us.leads else ()))[0]
        todo = [sample for sample in samples if sample.id not in have]
        if todo:
            with ExitStack() as stack:
                maker = SetMaker(request, data, batch_size, stack)
                if us.leads:
                    flush(folder, empty)
                us.wait()
                maker.write(us.share(todo), SetWriter(folder, us.rank))
            us.wait()
    us.wait()
    return len(todo)


def attack_images(
    request: SetRequest, data: StoredDataset, samples: Sequence[Sample], clean: Pixels, precision: Precision
) -> Pixels:
    """Attack the `[N, H, W, 3]` pixels of some images as `fill` would in that precision, and keep nothing."""
    request = copy.copy(request)
    request.precision = precision
    with ExitStack() as stack:
        return np.stack([pixels for pixels, _ in SetMaker(request, data, None, stack).in_parts(samples, clean)])


class SetMaker:
    """An attack that is ready to run, for as long as `stack` is open."""

    def __init__(self, request: SetRequest, data: StoredDataset, batch_size: int | None, stack: ExitStack) -> None:
        self.request, self.data, self.device = request, data, request.device
        task, dtype, choices = data.task, DTYPES[request.precision], request.surrogates
        self.subject = f"The attack {request.row.name} on {' + '.join(each.spec.name for each in choices)}"
        # Scoring a large image in windows would take as long as attacking it.
        self.scorers = [] if task.large_images else [each.scorer(data, batch_size) for each in choices]
        members = [
            surrogate_for(each.load(data, batch_size), each.ours, taps, dtype, self.device)
            for each, taps in zip(choices, request.taps, strict=True)
        ]
        for context in (*(evaluating(each.model) for each in members), true_float32(self.device)):
            stack.enter_context(context)
        if all(math.prod(data.size(sample)) <= _MOST_PIXELS_TO_REUSE for sample in data.split(request.split)):
            stack.enter_context(reusing_memory())

        side, virtual = data.info.image_size, request.virtual(data)
        most = task.at_once(max(1, views_per_pass(self.device, side, request.precision) // len(members)))
        settings = request.settings
        self.size = task.at_once(
            pick_batch_size(batch_size, self.device, side, request.precision, settings.views_per_step)
        )
        threat = Threat.of(settings.epsilon, self.device, settings.threat.norm, settings.threat.goal(data.info.classes))
        with reported_as(self.subject), seeded(request.seed, "virtual", device=self.device):
            self.attack = Attack(
                request.row,
                settings,
                Ensemble(members, task),
                threat,
                virtual=None if virtual is None else to_images(virtual[None], self.device),
                add_ins=self._add_ins(),
                most_views=most,
            )

    def _add_ins(self) -> AddIns | None:
        if not (pool := self.request.add_ins(self.data)):
            return None
        images = torch.from_numpy(self.data.read(pool)).to(self.device).permute(0, 3, 1, 2)
        return AddIns(images, torch.tensor([sample.label for sample in pool], device=self.device))

    def write(self, samples: Sequence[Sample], writer: SetWriter) -> None:
        """Attack and save. Reading, measuring and PNG encoding run on threads meanwhile."""

        def save(image_id: str, pixels: Pixels, clean: Pixels, outcome: Remarks) -> None:
            writer.add(measure(image_id, pixels, clean).model_copy(update=outcome), pixels)

        with behind(2 * self.size) as start, progress(f"Generating {self.request.row.name}", len(samples)) as bar:
            for batch, clean in ahead(self.data.read, batches(samples, self.size)):
                for at, (pixels, outcome) in enumerate(self.in_parts(batch, clean)):
                    start(partial(save, batch[at].id, pixels, clean[at], outcome))
                bar.update(len(batch))

    def in_parts(self, batch: Sequence[Sample], clean: Pixels) -> Iterator[tuple[Pixels, Remarks]]:
        """Attack a batch, halving the work of a pass whenever the device runs out of memory."""
        while batch:
            try:
                made = self._perturb(batch[: self.size], clean[: self.size])
            except OutOfMemoryError:
                objective = self.attack.objective
                if self.size == objective.most_views == 1:
                    raise
                self.size, objective.most_views = max(1, self.size // 2), max(1, objective.most_views // 2)
                say(f"Out of memory. Going on with batches of {self.size}.")
                continue
            yield from made
            batch, clean = batch[len(made) :], clean[len(made) :]

    def _perturb(self, batch: Sequence[Sample], clean: Pixels) -> list[tuple[Pixels, Remarks]]:
        labels, pixels, parts = torch.from_numpy(self.data.truth(batch)), np.empty_like(clean), []
        key = (self.request.seed, batch[0].id)
        with reported_as(self.subject), seeded(*key, device=self.device):
            for place, attack, seeds in self._windows(batch):
                images = to_images(clean[:, *place], self.device)
                truth = to_device(self.data.task.moved(labels, itemgetter((..., *place))), self.device).long()
                made = attack(images, truth, seeds)
                made.check()
                pixels[:, *place] = to_pixels(images + made.levels / 255)
                parts.append(self._measured(attack, images, pixels[:, *place], truth, made, key))
        remarks = self._remarks({name: torch.stack([part[name] for part in parts], 1) for name in parts[0]})
        return [(each, {field: values[at] for field, values in remarks.items()}) for at, each in enumerate(pixels)]

    def _windows(self, batch: Sequence[Sample]) -> Iterator[tuple[tuple[slice, ...], Attack, list[int]]]:
        """Yield the rows and columns of each part of a batch, with that part's attack and seeds."""
        seeds, sample = [derive_seed(self.request.seed, "attack", each.id) for each in batch], batch[0]
        if not self.request.in_windows(self.data, sample):
            yield np.s_[:, :], self.attack, seeds
            return
        (height, width), threat, attack = self.data.size(sample), self.attack.threat, copy.copy(self.attack)
        if threat.target is not None:  # All windows aim at one class, chosen by the commonest in the whole mask.
            commonest = torch.tensor([np.argmax(sample.truth)], device=self.device)
            threat = replace(threat, target=threat.targets(commonest, seeds, self.data.info.num_classes))
        for number, (rows, columns) in enumerate(attack_windows(height, width, ATTACK_WINDOW)):
            attack.threat = threat.for_part((rows.stop - rows.start) * (columns.stop - columns.start) / height / width)
            yield (rows, columns), attack, [derive_seed(seed, number) for seed in seeds]

    def _measured(
        self, attack: Attack, images: Tensor, pixels: Pixels, labels: Tensor, made: Perturbation, key: tuple[int, str]
    ) -> dict[str, Tensor]:
        """Measure what became of one part of each image, in values `[N]`."""
        found, logits = {"steepest": made.steepest}, []
        for scorer in self.scorers:
            with scorer.running(*key):
                logits.append(scorer.logits(pixels).to(self.device))
        if logits:
            found["fooled"] = torch.stack(logits).sum(0).argmax(1) != labels
        if made.targets is not None:
            logits = logits or [attack.output(to_images(pixels, self.device)).logits]
            answers, labels = (each.reshape(len(images), -1) for each in (torch.stack(logits).sum(0).argmax(1), labels))
            others = (labels != made.targets[:, None]) & (labels != self.data.task.unlabelled)
            hits = others & (answers == made.targets[:, None])
            found |= {"target": made.targets, "hits": hits.sum(1), "others": others.sum(1)}
        if self.request.row.code:  # What a user's attack asked for among valid pixels, and what the budget took of it.
            threat, asked = attack.threat, made.proposed.clamp(-255 * images, 255 - 255 * images)
            allowed = threat.project(asked, threat.bounds(images))
            found |= {"asked": threat.length(asked), "cut": threat.length(asked - allowed)}
        return found

    def _remarks(self, found: dict[str, Tensor]) -> dict[str, Sequence[object]]:
        """Join the measurements `[N, parts]` into each image's remarks."""
        remarks: dict[str, Sequence[object]] = {"zero_gradient": (found["steepest"] == 0).all(1).tolist()}
        if "fooled" in found:
            remarks["fooled"] = found["fooled"][:, 0].tolist()
        if "target" in found:
            remarks["target"] = found["target"][:, 0].tolist()
            remarks["on_target"] = list(
                zip(found["hits"].sum(1).tolist(), found["others"].sum(1).tolist(), strict=True)
            )
        if "cut" in found:
            asked, cut = (self.attack.threat.length(found[name][..., None, None]).tolist() for name in ("asked", "cut"))
            # Less than half a level is lost in rounding anyway.
            remarks["cut_from"] = [
                round(size, 2) if lost > 0.5 else None for size, lost in zip(asked, cut, strict=True)
            ]
        return remarks
