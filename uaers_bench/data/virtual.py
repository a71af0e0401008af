"""The virtual image of Mixup and Mixcut (Xu & Ghamisi 2022, Eqs. 9 and 10)."""

import numpy as np

from uaers_bench.core.catalogue.attacks import AttackSettings
from uaers_bench.core.dataset import Sample
from uaers_bench.core.hashing import derive_seed
from uaers_bench.data.images import Pixels
from uaers_bench.data.store import StoredDataset

_FIXED_N_MIX = AttackSettings.model_fields["n_mix"].default


def virtual_pixels(data: StoredDataset, kind: str, settings: AttackSettings, seed: int) -> Pixels:
    """Return the protocol's fixed image, or else mix one from training images of different classes."""
    fixed = [sample for sample in data.index.virtual if sample.id == kind]
    if fixed and settings.virtual == "protocol" and settings.n_mix == _FIXED_N_MIX:
        return np.asarray(data.read(fixed)[0])

    one_per_class: dict[int, Sample] = {}
    for sample in sorted(data.training_samples(hold_out_val=True), key=lambda s: derive_seed(seed, s.id)):
        one_per_class.setdefault(sample.label, sample)
    scenes = data.read(list(one_per_class.values())[: settings.n_mix])
    if kind == "mixup":
        return np.asarray(scenes.mean(0).round(), np.uint8)
    rows = np.arange(scenes.shape[1])
    return np.asarray(scenes[rows * len(scenes) // len(rows), rows])
