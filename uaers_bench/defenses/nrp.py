"""The neural representation purifier (Naseer et al. 2020), as a small U-Net and without their critic."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from uaers_bench.attacks.context import Context, Output
from uaers_bench.attacks.loop import Attack
from uaers_bench.attacks.surrogate import Ensemble, Surrogate
from uaers_bench.attacks.threat import Threat
from uaers_bench.catalogue.attacks import ATTACKS
from uaers_bench.catalogue.sizes import levels
from uaers_bench.defenses.denoiser import Denoising
from uaers_bench.runtime.device import DTYPES, pick_precision
from uaers_bench.training.job import Job
from uaers_bench.training.loop import optimise

_PIXEL_WEIGHT = 10


def _distortion(output: Output, labels: Tensor, context: Context) -> Tensor:
    """The extractor's "logits" are its features."""
    return (output.logits - context.clean_output().logits).square().mean(1)


class Purifier(Denoising):
    """Trained, without labels or the model, to undo attacks that distort an ImageNet network's features."""

    def purify(self, images: Tensor) -> Tensor:
        bound = min(levels(self.settings.epsilon)) / 255
        noise = (self.settings.sigma * torch.randn_like(images)).clamp(-bound, bound)
        return super().purify((images + noise).clamp(0, 1))

    def fit(self, job: Job) -> None:
        features, row = self.extractor(job), replace(ATTACKS["pgd"], loss=_distortion, step_share=0.5)
        features.register_forward_hook(lambda _, __, taps: torch.cat([each.flatten(1) for each in taps], 1))
        surrogate = Ensemble([Surrogate(features, dtype=DTYPES[pick_precision("auto", job.device)])])
        distort = Attack(row, row.configure({"steps": 3}), surrogate, Threat.of(self.settings.epsilon, job.device))

        def objective(images: Tensor, labels: Tensor, done: float) -> Tensor:
            unused, seeds = labels.new_zeros(len(images)), torch.randint(2**31, (len(images),)).tolist()
            change = distort(images, unused, seeds).levels * torch.rand(len(images), 1, 1, 1, device=job.device)
            purified = self.purify(images + change / 255)
            feature_loss = F.l1_loss(features(purified).float(), features(images).float())
            return feature_loss + _PIXEL_WEIGHT * F.mse_loss(purified, images)

        optimise(job, objective)
