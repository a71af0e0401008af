"""Building the built-in classifiers, and any of timm's."""

import os
from pathlib import Path
from typing import Any

from torch import nn

from uaers_bench.core.catalogue.networks import NETWORKS, HubWeights, NetworkRow, TorchvisionWeights
from uaers_bench.core.dataset import DatasetInfo
from uaers_bench.core.errors import UaersError, UnavailableError, first_line, look_up, unknown
from uaers_bench.data.download import download
from uaers_bench.models.classifier import Classifier
from uaers_bench.models.small import small_network
from uaers_bench.models.weights import load_state, read_state

TIMM = "timm/"
TORCHVISION_URL = "https://download.pytorch.org/models"
_LARGEST_FIXED_SIDE, _USUAL_SIDE = 256, 224


def backbone(name: str, dataset: DatasetInfo, *, pretrained: bool = True) -> Classifier:
    """Build a built-in or `timm/<id>` network with ImageNet weights and a new, untrained last layer.

    The result takes float `[N, 3, H, W]` in [0, 1]. Its library's own module is `.network`.
    """
    if name.startswith(TIMM):
        return _timm_classifier(timm_name(name), dataset, pretrained)
    row = look_up("network", name, NETWORKS)
    model = Classifier(_network(row, dataset.num_classes), row.mean, row.std, row.feature_layer)
    if pretrained and row.weights:
        *_, head = (name for name, layer in model.network.named_modules() if isinstance(layer, nn.Linear))
        load_state(model, read_state(_fetch(row.weights)), row.weights, skip=head)
    return model


def _network(row: NetworkRow, num_classes: int) -> nn.Module:
    architecture = row.architecture or row.name
    network: nn.Module
    # Each library takes seconds to import, so only the one that is needed is.
    if row.library == "own":
        network = small_network(architecture, num_classes)
    elif row.library == "timm":
        import timm

        network = timm.create_model(architecture, num_classes=num_classes)
    else:
        from torchvision.models import get_model

        options = {"aux_logits": False, "init_weights": False} if row.name == "inception_v3" else {}
        network = get_model(architecture, num_classes=num_classes, **options)
    return network


def _fetch(weights: HubWeights | TorchvisionWeights) -> Path:
    try:
        if isinstance(weights, HubWeights):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache

            # Look first: even for a cached commit, the download call may make a request of its own.
            repo, file = TIMM + weights.tag, "model.safetensors"
            cached = try_to_load_from_cache(repo, file, revision=weights.revision)
            return Path(cached if isinstance(cached, str) else hf_hub_download(repo, file, revision=weights.revision))
        source = (os.environ.get("UAERS_TORCHVISION_URL") or TORCHVISION_URL).rstrip("/")
        return download(f"{source}/{weights.file}", weights.file, Path(weights.file).stem.rpartition("-")[2])
    except Exception as error:  # The Hub client raises its HTTP library's errors, which vary by release.
        raise _no_weights(weights, error) from error


def _no_weights(weights: object, error: Exception) -> UaersError:
    return UnavailableError(
        f"Could not get the ImageNet weights {weights}: {first_line(error)}\n"
        "Try again when online, or give trained weights with --weights."
    )


def timm_name(name: str) -> str:
    """Complete `timm/<id>[@revision]` with its weight tag, so that a new default in timm is a new name."""
    import timm

    model_id, at, revision = name.removeprefix(TIMM).partition("@")
    tagged = timm.list_pretrained()
    if timm.is_model(model_id) and "." not in model_id:
        model_id += f".{getattr(timm.get_pretrained_cfg(model_id), 'tag', None)}"
    if model_id not in tagged:
        raise unknown("model", name, (TIMM + each for each in tagged), "timm.list_pretrained() has the ids.")
    return f"{TIMM}{model_id}{at}{revision}"


def _timm_classifier(name: str, dataset: DatasetInfo, pretrained: bool) -> Classifier:
    import timm

    model_id, _, revision = name.removeprefix(TIMM).partition("@")
    config: Any = timm.get_pretrained_cfg(model_id)
    options: dict[str, Any] = {"num_classes": dataset.num_classes}
    if revision:
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{config.hf_hub_id}@{revision}"}
    side = config.input_size[-1] if config.fixed_input_size else None
    if side and side > _LARGEST_FIXED_SIDE:  # Enlarging a 256 px scene adds only cost.
        side = options["img_size"] = _USUAL_SIDE
    try:
        network = timm.create_model(model_id, pretrained=pretrained, **options)
    except Exception as error:
        raise _no_weights(name, error) from error
    return Classifier(network, config.mean, config.std, side=side)
