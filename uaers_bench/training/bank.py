"""A bank of perturbations of the training images, made once, and added to them at random in training."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
import torch
from numpy.typing import NDArray

from uaers_bench.attacks.loop import Attack
from uaers_bench.attacks.resolve import feature_layers
from uaers_bench.attacks.surrogate import Ensemble, surrogate_for
from uaers_bench.attacks.threat import Threat
from uaers_bench.catalogue.attack_settings import BUILT, AttackSettings
from uaers_bench.catalogue.attacks import ATTACKS, AttackRow
from uaers_bench.catalogue.datasets import standard_surrogate
from uaers_bench.catalogue.networks import NETWORKS
from uaers_bench.catalogue.rows import split_settings
from uaers_bench.core.background import batches
from uaers_bench.core.errors import UaersError, look_up
from uaers_bench.core.files import atomic
from uaers_bench.core.hashing import derive_seed
from uaers_bench.core.progress import progress
from uaers_bench.data.virtual import virtual_pixels
from uaers_bench.runtime.device import DTYPES, pick_batch_size, pick_precision, views_per_pass
from uaers_bench.runtime.memory import reusing_memory
from uaers_bench.runtime.tensors import to_images
from uaers_bench.tasks.dataset import Pixels, Sample, select
from uaers_bench.tasks.segmentation.windows import attack_windows
from uaers_bench.training.job import Job

Change = NDArray[np.int8]

MOST_PIXELS = 1100 * 256**2  # For each attack. It bounds the time and the memory, whatever the data set.
_PARTS = 8  # Each has a virtual image of its own, and is kept on disk once it is made.
_WINDOW = 768  # Larger images are attacked in windows.
_CLEAN, _OWN = 0.15, 0.8  # The chance of leaving an image clean, and of taking one of its own perturbations.
_STRENGTH = (0.3, 1.5)  # The range of the factor on a perturbation.


class Bank:
    """Each of the job's `bank` attacks on some training images, or on its share, from the standard surrogate."""

    def __init__(self, job: Job) -> None:
        self.job, info = job, job.data.info
        self.network = NETWORKS[standard_surrogate(info.name, info.task)]
        attacks = []
        for name, params in map(split_settings, job.settings.bank.split()):
            row = look_up("attack", name, ATTACKS).for_task(info.task)
            # Never the protocol's virtual image: the test sets are made with it.
            attacks.append((row, row.configure(params, virtual=BUILT if row.virtual else None)))
            if attacks[-1][1].add_ins:
                raise UaersError(f"The bank takes no attack that needs add-ins, as {name} does.")
        self.attacks = attacks
        area = sum(math.prod(job.data.size(sample)) for sample in job.samples) / len(job.samples)
        samples = select(job.samples, max(1, int(MOST_PIXELS / area)), None)
        self.changes: dict[str, list[Change]] = {sample.id: [] for sample in samples}
        if attacks:
            self._fill(samples)
        self.ids = list(self.changes)

    def _fill(self, samples: Sequence[Sample]) -> None:
        job, network = self.job, self.network
        model, dtype = job.other_model(network.name), DTYPES[pick_precision("auto", job.device)]
        count = len(self.attacks)
        hands = [samples[number::count] if job.settings.dealt else samples for number in range(count)]
        with progress("Attacking training images", sum(map(len, hands))) as bar, reusing_memory():
            for number, ((row, settings), hand) in enumerate(zip(self.attacks, hands, strict=True)):
                taps = feature_layers(row, settings, network, network.name)
                surrogate = Ensemble([surrogate_for(model, True, taps, dtype, job.device)], job.data.task)
                for part in range(min(_PARTS, len(hand))):
                    some, seed = hand[part::_PARTS], derive_seed(job.seed, "bank", number, part)
                    path = job.checkpoint.with_name(f"{job.checkpoint.name}-bank-{number}-{part}")
                    if not path.exists():
                        attack = self._attack(row, settings, surrogate, seed)
                        with atomic(path) as scratch, scratch.open("wb") as file:
                            np.savez(file, *self._attacked(attack, some, seed))
                    with np.load(path) as made:
                        for sample, change in zip(some, made.values(), strict=True):
                            self.changes[sample.id].append(change)
                    bar.update(len(some))

    def _attack(self, row: AttackRow, settings: AttackSettings, surrogate: Ensemble, seed: int) -> Attack:
        data, device = self.job.data, self.job.device
        threat = Threat.of(settings.epsilon, device, settings.threat.norm, settings.threat.goal(data.info.classes))
        virtual = to_images(virtual_pixels(data, row.virtual, settings, seed)[None], device) if row.virtual else None
        most = views_per_pass(device, data.info.image_size, "bf16")
        return Attack(row, settings, surrogate, threat, virtual=virtual, most_views=most)

    def _attacked(self, attack: Attack, samples: Sequence[Sample], seed: int) -> Iterator[Change]:
        data, device = self.job.data, self.job.device
        size = pick_batch_size(None, device, data.info.image_size, "bf16", attack.settings.views_per_step)
        for batch in batches(samples, data.task.at_once(size)):
            pixels, truth = data.read(batch), torch.from_numpy(data.truth(batch)).to(device, torch.long)
            changes, seeds = np.zeros(pixels.shape, np.int8), [derive_seed(seed, sample.id) for sample in batch]
            for rows, columns in attack_windows(pixels.shape[1], pixels.shape[2], _WINDOW):
                labels = data.task.moved(truth, itemgetter((..., rows, columns)))
                made = attack(to_images(pixels[:, rows, columns], device), labels, seeds)
                made.check()
                changes[:, rows, columns] = (
                    made.levels.clamp(-127, 127).to(torch.int8).permute(0, 2, 3, 1).cpu().numpy()
                )
            yield from changes

    def perturb(self, pixels: Pixels, sample: Sample, corner: tuple[int, int], draws: np.random.Generator) -> Pixels:
        """Add a perturbation, at a random strength, to `[H, W, 3]` pixels that start at `corner` of an image.

        Mostly it is one of that image's own. The others teach that a pattern says nothing about the class.
        """
        if not self.attacks or draws.random() < _CLEAN:
            return pixels
        own = sample.id in self.changes and draws.random() < _OWN
        change = self.changes[sample.id if own else self.ids[draws.integers(len(self.ids))]]
        whole = change[draws.integers(len(change))]
        if any(start + side > length for start, side, length in zip(corner, pixels.shape, whole.shape, strict=False)):
            whole, corner = np.pad(whole, [(0, pixels.shape[0]), (0, pixels.shape[1]), (0, 0)], "wrap"), (0, 0)
        part = whole[corner[0] :, corner[1] :][: pixels.shape[0], : pixels.shape[1]]
        return np.asarray((pixels + part * np.float32(draws.uniform(*_STRENGTH)) + 0.5).clip(0, 255), np.uint8)
