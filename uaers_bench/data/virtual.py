"""The virtual image of Mixup and Mixcut (Xu & Ghamisi 2022, Eqs. 9 and 10)."""

from pathlib import Path

import numpy as np

from uaers_bench.core.catalogue.attack_settings import BUILT, PROTOCOL, AttackSettings
from uaers_bench.core.dataset import Sample
from uaers_bench.core.errors import UaersError
from uaers_bench.core.hashing import derive_seed
from uaers_bench.data.images import Pixels, read_scene
from uaers_bench.data.store import StoredDataset

_FIXED_N_MIX = AttackSettings.model_fields["n_mix"].default


def virtual_pixels(data: StoredDataset, kind: str, settings: AttackSettings, seed: int) -> Pixels:
    """Return a user's file or the protocol's fixed image, or else mix training images of different classes."""
    if settings.virtual not in (PROTOCOL, BUILT):
        return _from_file(data, settings)
    fixed = [sample for sample in data.index.virtual if sample.id == kind]
    if fixed and settings.virtual == PROTOCOL and settings.n_mix == _FIXED_N_MIX:
        return np.asarray(data.read(fixed)[0])

    one_per_class: dict[int, Sample] = {}
    for sample in sorted(data.training_samples(hold_out_val=True), key=lambda s: derive_seed(seed, s.id)):
        one_per_class.setdefault(sample.label, sample)
    scenes = data.read(list(one_per_class.values())[: settings.n_mix])
    if kind == "mixup":
        return np.asarray(scenes.mean(0).round(), np.uint8)
    rows = np.arange(scenes.shape[1])
    return np.asarray(scenes[rows * len(scenes) // len(rows), rows])


def _from_file(data: StoredDataset, settings: AttackSettings) -> Pixels:
    path = Path(settings.virtual).expanduser()
    if not path.is_file():
        raise UaersError(f"virtual is {PROTOCOL}, {BUILT} or an image file, and {path} is none of these.")
    if settings.n_mix != _FIXED_N_MIX:
        raise UaersError("n_mix shapes a built virtual image. Leave it out when you give a file.")
    try:
        return read_scene(path.read_bytes(), data.info.image_size)
    except UaersError as error:
        raise UaersError(f"The virtual image {path} {error}.") from error
