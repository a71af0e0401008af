"""Mixup and Mixcut done the UAE-RS authors' way: one image at a time, in float32, on an unmodified model.

Written from the protocol, and independent of `uaers_bench`. Usage:

    python -m benchmarks.baseline FOLDER OUT ARCHITECTURE FEATURE_LAYER BETA DEVICE [--frozen]

FOLDER holds `weights.safetensors`, `virtual.png`, and images listed in `list.txt` as `<file> <class>`.
"""

import sys
from pathlib import Path

import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.functional import to_pil_image, to_tensor


def main(folder: Path, out: Path, architecture: str, layer: str, beta: float, device: str, frozen: bool) -> None:
    """Attack every listed image. `frozen` spares the weights' gradients, which the authors do not."""
    weights = load_file(folder / "weights.safetensors")
    num_classes = len(
        next(weights[key] for key in ("fc.bias", "classifier.bias", "classifier.6.bias") if key in weights)
    )
    model = torchvision.models.get_model(architecture, num_classes=num_classes)
    model.load_state_dict(weights)
    model.to(device).eval().requires_grad_(not frozen)
    features: list[Tensor] = []
    model.get_submodule(layer).register_forward_hook(lambda _layer, _inputs, output: features.append(output))
    mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
    std = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)

    def read(name: str) -> Tensor:
        image: Tensor = to_tensor(Image.open(folder / name).convert("RGB"))
        return (image[None].to(device) - mean) / std

    with torch.no_grad():
        model(read("virtual.png"))
    virtual = features.pop()

    out.mkdir()
    for name, label in map(str.split, (folder / "list.txt").read_text().splitlines()):
        z = clean = read(name)
        target, momentum = torch.tensor([int(label)], device=device), torch.zeros_like(z)
        for _ in range(5):
            z = z.detach().requires_grad_()
            loss = torch.zeros((), device=device)
            for k in range(5):
                logits = model(z / 2**k)
                loss = loss + (features.pop() * virtual).mean() + beta * F.cross_entropy(logits, target)
            model.zero_grad()
            loss.backward()
            assert z.grad is not None
            momentum += z.grad / z.grad.abs().sum()
            z = clean + (z.detach() + momentum / momentum.abs().max() - clean).clamp(-1, 1)
            pixels = ((z * std + mean).clamp(0, 1) * 255).round()
            z = (pixels / 255 - mean) / std
        to_pil_image(pixels[0].byte().cpu()).save(out / name.replace(".png", "_adv.png"))


if __name__ == "__main__":
    folder, out, architecture, layer, beta, device, *flags = sys.argv[1:]
    main(Path(folder), Path(out), architecture, layer, float(beta), device, "--frozen" in flags)
