"""One spelling for the names that timm and torchvision give to the same tensor."""

import re

_RENAMES = (
    # VGG
    (r"^pre_logits\.fc1\.", "classifier.0."),
    (r"^pre_logits\.fc2\.", "classifier.3."),
    (r"^(classifier\.6|head\.fc)\.", "fc."),
    # torchvision's published DenseNet files
    (r"(denselayer\d+\.(?:norm|conv))\.(\d)\.", r"\1\2."),
    # RegNet
    (r"^stem\.0\.", "stem.conv."),
    (r"^stem\.1\.", "stem.bn."),
)
_REGNET_BLOCK = re.compile(r"^trunk_output\.block(\d)\.block\d-(\d+)\.(proj|f\.a|f\.b|f\.c)\.([01])\.")
_REGNET_PARTS = {"proj": "downsample", "f.a": "conv1", "f.b": "conv2", "f.c": "conv3"}

FLATTENED = ("classifier.0.weight", "classifier.3.weight")
"""VGG's hidden layers, which are convolutions in timm and linear layers in torchvision."""


def common_name(key: str) -> str:
    """Spell a state dict's key so that both libraries' names for a tensor are equal."""
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return _REGNET_BLOCK.sub(
        lambda m: f"s{m[1]}.b{int(m[2]) + 1}.{_REGNET_PARTS[m[3]]}.{('conv', 'bn')[int(m[4])]}.", key
    )
