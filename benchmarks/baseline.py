"""The plain ways of doing each job, as the UAE-RS authors' scripts and most users' own do them.

They are written from the protocol, share no code with `uaers_bench`, and run an unmodified model in float32.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import to_pil_image, to_tensor

MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
Labelled = Sequence[tuple[Path, Tensor]]


def read(path: Path) -> Tensor:
    """Read an image into [0, 1]."""
    image: Tensor = to_tensor(Image.open(path).convert("RGB"))
    return image


def mix_attack(network: nn.Module, layer: str, beta: float, virtual: Path, images: Labelled, out: Path) -> None:
    """Mixup or Mixcut, one image at a time. A label that is a mask makes it the attack on segmentation."""
    device, features = next(network.parameters()).device, list[Tensor]()
    mean, std = MEAN.to(device), STD.to(device)
    with network.get_submodule(layer).register_forward_hook(lambda _layer, _inputs, output: features.append(output)):
        with torch.no_grad():
            network((read(virtual)[None].to(device) - mean) / std)
        guide = features.pop()
        for path, label in images:
            full, target, dense = (read(path)[None].to(device) - mean) / std, label[None].to(device), label.ndim > 0
            z = clean = (
                F.interpolate(full, [int(0.9 * side) for side in label.shape], mode="bilinear") if dense else full
            )
            target = F.interpolate(target[None].float(), z.shape[2:])[0].long() if dense else target
            momentum = torch.zeros_like(z)
            for step in range(5):
                z, loss = z.detach().requires_grad_(), torch.zeros((), device=device)
                for k in range(1 if dense else 5):
                    logits, seen = network(z / 2**k), features.pop()
                    aim = F.interpolate(guide, seen.shape[2:], mode="bilinear") if dense else guide
                    loss = loss + (seen * aim).mean() + beta * F.cross_entropy(logits, target, ignore_index=255)
                network.zero_grad()
                loss.backward()
                assert z.grad is not None
                momentum += z.grad / z.grad.abs().sum()
                z = z.detach() + momentum / momentum.abs().max()
                if dense and step == 4:
                    z, clean = F.interpolate(z, full.shape[2:], mode="bilinear"), full
                pixels = (((clean + (z - clean).clamp(-1, 1)) * std + mean).clamp(0, 1) * 255).round()
                z = (pixels / 255 - mean) / std
            to_pil_image(pixels[0].byte().cpu()).save(out / f"{path.stem}_adv.png")


def library_attack(
    attack: Callable[[Tensor, Tensor], Tensor], model: nn.Module, images: Labelled, out: Path, batch_size: int
) -> int:
    """Do what `generate` does with another library's attack: read, attack, count the successes, and write."""
    device, fooled = next(model.parameters()).device, 0
    for start in range(0, len(images), batch_size):
        paths, labels = zip(*images[start : start + batch_size], strict=True)
        truth = torch.stack(labels).to(device)
        pixels = (255 * attack(torch.stack(list(map(read, paths))).to(device), truth).detach()).round()
        with torch.no_grad():
            fooled += int((model(pixels / 255).argmax(1) != truth).sum())
        for path, image in zip(paths, pixels.byte().cpu(), strict=True):
            to_pil_image(image).save(out / f"{path.stem}_adv.png", compress_level=1)
    return fooled


class _Files(Dataset[Tensor]):
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return (read(self.paths[index]) - MEAN) / STD


@torch.no_grad()
def classify(network: nn.Module, paths: Sequence[Path], batch_size: int, workers: int) -> list[int]:
    """Predict with a DataLoader."""
    device = next(network.parameters()).device
    loader = DataLoader(_Files(paths), batch_size, num_workers=workers)
    return [each for batch in loader for each in network(batch.to(device)).argmax(1).tolist()]


@torch.no_grad()
def segment(model: nn.Module, path: Path) -> Tensor:
    """Predict a mask, one 512 px window at a time. The model normalises for itself."""
    device, image = next(model.parameters()).device, read(path)
    mask = torch.zeros(image.shape[1:], dtype=torch.long)
    tops, lefts = (
        np.linspace(0, max(side - 512, 0), math.ceil(max(side - 512, 0) / 412) + 1).astype(int) for side in mask.shape
    )
    for top in tops:
        for left in lefts:
            labels = model(image[None, :, top : top + 512, left : left + 512].to(device)).argmax(1)[0].cpu()
            down, right = 50 * bool(top), 50 * bool(left)
            mask[top + down : top + 512, left + right : left + 512] = labels[down:, right:]
    return mask
