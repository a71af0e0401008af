"""The built-in classifiers and segmenters, each with any pinned ImageNet weights."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from uaers_bench.catalogue.sizes import IMAGENET_MEAN, IMAGENET_STD
from uaers_bench.catalogue.tasks import TaskName

_HALF = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class HubWeights:
    """`timm/<tag>` on the Hugging Face Hub, at one commit."""

    tag: str
    revision: str

    def __str__(self) -> str:
        return f"timm/{self.tag}@{self.revision[:8]}"


@dataclass(frozen=True)
class TorchvisionWeights:
    """One of torchvision's IMAGENET1K_V1 files, whose name ends in the start of its SHA-256."""

    file: str

    def __str__(self) -> str:
        return f"torchvision {self.file}"


@dataclass(frozen=True)
class NetworkRow:
    """A built-in network. Raise `version` with any change that alters its output."""

    name: str
    gmacs: float  # Multiply-adds of a forward pass at 256 px, in billions; for time estimates.
    weights: HubWeights | TorchvisionWeights | None
    architecture: str = ""  # Its name in the library, where that differs from ours.
    library: Literal["torchvision", "timm", "own"] = "torchvision"
    feature_layer: str | None = None
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    recipe: str = "probe"
    version: int = 1
    middle_layer: str | None = None  # At a stride of 16, where `breach` reads textures and parts.
    side: int | None = None  # What its input is resized to.
    task: TaskName = "classification"

    @property
    def is_transformer(self) -> bool:
        return self.architecture.startswith("vit_")


_Hub, _Tv = HubWeights, TorchvisionWeights
_DINOV2 = _Hub("vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454")
_RESNET18 = _Hub("resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807")
_CONVNEXT = _Hub("convnext_tiny.fb_in1k", "b43a6303c9fcf176d2d707478a128c2c91e93528")
_ROWS = (
    NetworkRow("alexnet", 0.9, _Tv("alexnet-owt-7be5be79.pth"), feature_layer="features.2"),
    NetworkRow("vgg11", 9.9, _Tv("vgg11-8a719046.pth")),
    NetworkRow("vgg16", 20.2, _Hub("vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")),
    NetworkRow("vgg19", 25.6, _Tv("vgg19-dcbb9e9d.pth")),
    NetworkRow(
        "inception_v3",
        3.9,
        _Hub("inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c"),
        mean=_HALF,  # What torchvision's `transform_input` amounts to.
        std=_HALF,
    ),
    NetworkRow("resnet18", 2.4, _RESNET18, feature_layer="maxpool"),
    NetworkRow("resnet50", 5.3, _Hub("resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa")),
    NetworkRow("resnet101", 10.2, _Tv("resnet101-63fe2227.pth")),
    NetworkRow("resnext50", 5.5, _Tv("resnext50_32x4d-7cdf4587.pth"), "resnext50_32x4d"),
    NetworkRow("resnext101", 21.4, _Tv("resnext101_32x8d-8ba56ff5.pth"), "resnext101_32x8d"),
    NetworkRow(
        "densenet121",
        3.7,
        _Hub("densenet121.tv_in1k", "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b"),
        feature_layer="features.pool0",
    ),
    NetworkRow("densenet169", 4.4, _Tv("densenet169-b2777c0a.pth")),
    NetworkRow("densenet201", 5.6, _Hub("densenet201.tv_in1k", "8d2e0f14ef7363343a1a15d6535db01e161ab3a9")),
    NetworkRow(
        "regnetx_400mf",
        0.5,
        _Tv("regnet_x_400mf-adf1edd5.pth"),
        "regnet_x_400mf",
        feature_layer="trunk_output",  # The last stage, unlike the other surrogates' taps.
    ),
    NetworkRow("regnetx_8gf", 10.4, _Tv("regnet_x_8gf-03ceed89.pth"), "regnet_x_8gf"),
    NetworkRow("regnetx_16gf", 20.8, _Tv("regnet_x_16gf-2007eb11.pth"), "regnet_x_16gf"),
    NetworkRow(
        "inception_v4",
        8.3,
        _Hub("inception_v4.tf_in1k", "ad5d294cda312745a9afa433e45d9ccd956a1548"),
        library="timm",
        mean=_HALF,
        std=_HALF,
    ),
    NetworkRow(
        "inception_resnet_v2",
        8.8,
        _Hub("inception_resnet_v2.tf_in1k", "836b07d7d599da247de92f148c7a07fda18afced"),
        library="timm",
        mean=_HALF,
        std=_HALF,
    ),
    NetworkRow("bulwark", 2.8, _DINOV2, "vit_small_patch14_dinov2", library="timm", recipe="bulwark", side=154),
    NetworkRow("citadel", 0.6, _RESNET18, "resnet18", feature_layer="maxpool", recipe="citadel", side=128),
    NetworkRow("small_cnn", 0.2, None, library="own", feature_layer="pool", recipe="scratch"),
    NetworkRow("small_deep_cnn", 0.3, None, library="own", feature_layer="pool", recipe="scratch"),
)
_MIDDLE_LAYERS = {
    r"res(net|next)\d": "layer3",
    r"densenet\d": "features.denseblock3",
    "inception_v3": "Mixed_6e",
    "convnext": "stages.2",
    r"(vit|deit3?)_(tiny|small|base)_patch": "blocks.8",
    "small_": "body.1",
}


def middle_layer(architecture: str) -> str | None:
    """Name the layer where `breach` reads textures and parts, if the architecture is of a family that we know."""
    return next((layer for family, layer in _MIDDLE_LAYERS.items() if re.match(family, architecture)), None)


NETWORKS = {row.name: replace(row, middle_layer=middle_layer(row.architecture or row.name)) for row in _ROWS}


def _segmenter(
    name: str, gmacs: float, encoder: str | HubWeights | None = None, tap: str | None = None, recipe: str = "quick"
) -> NetworkRow:
    """`encoder` is the weights that it starts from, or the classifier that has them."""
    weights = NETWORKS[encoder].weights if isinstance(encoder, str) else encoder
    return NetworkRow(name, gmacs, weights, library="own", feature_layer=tap, recipe=recipe, task="segmentation")


_SWIN = _Hub("swin_tiny_patch4_window7_224.ms_in1k", "4cc3a7275b50b53a7bec45f32c236ebe64227cff")
_SEGMENTERS = (
    _segmenter("fcn32s", 73, "vgg16"),
    _segmenter("fcn16s", 73, "vgg16"),
    _segmenter("fcn8s", 73, "vgg16", "features.9"),
    _segmenter("deeplabv2", 40, "vgg16"),
    _segmenter("deeplabv3plus", 18, "resnet101"),
    _segmenter("segnet", 40, "vgg16"),
    _segmenter("icnet", 1),
    _segmenter("contextnet", 0.2),
    _segmenter("sqnet", 18),
    _segmenter("pspnet", 48, tap="encoder.model.act1"),
    _segmenter("unet", 30, tap="encoder.model.features_5"),
    _segmenter("linknet", 3, tap="encoder.model.maxpool"),
    _segmenter("frrnet_a", 24),
    _segmenter("frrnet_b", 25),
    _segmenter("fpn_resnet18", 4.4, "resnet18", "encoder.maxpool", "finetune"),
    _segmenter("deeplabv3plus_resnet50", 9.1, "resnet50", "encoder.maxpool", "finetune"),
    _segmenter("segformer_swin", 8.6, _SWIN, "encoder.model.patch_embed.proj", "finetune"),
    _segmenter("dinov2_segmenter", 9.4, _DINOV2, "encoder.blocks.5", "finetune"),
    _segmenter("citadel_segmenter", 6.2, _CONVNEXT, "encoder.model.stem_0", "citadel"),
    # These are only for making sets, and are no entries of the board.
    _segmenter("surrogate_dinov2", 4.9, _DINOV2, "encoder.blocks.5"),
    _segmenter("surrogate_resnet", 4.3, "resnet18", "encoder.model.maxpool", "finetune"),
    _segmenter("surrogate_scratch", 1.4, tap="encoder.model.maxpool"),
)
NETWORKS |= {row.name: row for row in _SEGMENTERS}
