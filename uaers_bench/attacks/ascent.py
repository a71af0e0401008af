"""Gradient ascent on one batch. An attack that keeps more between its steps is a subclass."""

import torch
from torch import Tensor

from uaers_bench.attacks.context import Context
from uaers_bench.attacks.objective import Objective
from uaers_bench.attacks.steps import STEP_RULES, smooth, unit_mean
from uaers_bench.catalogue.attacks import AttackRow
from uaers_bench.catalogue.sizes import IMAGENET_STD, levels
from uaers_bench.runtime.tensors import constant, per_channel, to_device

_NUDGE = 0.001  # In standard deviations. Without it, the gradient of `tpgd` is zero at the start.


class Ascent:
    """Steps with optional momentum. One is made for each batch, and changes are `[N, 3, H, W]` in 8-bit levels."""

    def __init__(self, row: AttackRow, objective: Objective, context: Context) -> None:
        self.row, self.objective, self.context = row, objective, context
        self.settings, self.threat, clean = context.settings, context.threat, context.clean
        share, alpha = row.step_share or 1 / self.settings.steps, self.settings.alpha
        self.alpha = to_device(per_channel(levels(alpha)), clean.device) if alpha else share * self.threat.epsilon
        self.velocity = torch.zeros_like(clean)
        self.steepest = clean.new_zeros(len(clean))  # The largest gradient that each image has met.

    def run(self) -> Tensor:
        """Return the change after the last step. The caller projects and rounds it."""
        change = self.step(self.project(self.start()), 0)
        for number in range(1, self.settings.steps):
            change = self.step(self.between_steps(change), number)
        return change

    def start(self) -> Tensor:
        """Make the change from which the first step is taken."""
        clean, draws = self.context.clean, self.context.draws
        if self.row.start == "uniform":
            return self.threat.start(draws, clean)
        if self.row.start == "nudged":
            return draws.normal(*clean.shape) * (255 * _NUDGE * constant(IMAGENET_STD, clean.device))
        return torch.zeros_like(clean)

    def project(self, change: Tensor) -> Tensor:
        return self.threat.project(change, self.context.bounds)

    def between_steps(self, change: Tensor) -> Tensor:
        """Bring one step's result back inside the budget, for the next to start from."""
        return self.project(change)

    def step(self, change: Tensor, number: int) -> Tensor:
        """Take one step from `change`. Its result may lie outside the budget."""
        settings = self.settings
        ahead = change + settings.momentum * self.alpha * self.velocity if self.row.look_ahead else change
        gradient = self.gradient(ahead)
        if settings.kernel > 1:
            gradient = smooth(gradient, settings.kernel, settings.sigma)
        if settings.momentum:
            gradient = self.velocity = settings.momentum * self.velocity + unit_mean(gradient)
        alpha = self.alpha * (1 - number / settings.steps) if settings.anneal else self.alpha
        return change + alpha * self.direction(gradient)

    def gradient(self, change: Tensor) -> Tensor:
        """The gradient of the objective at the clean images plus `change`."""
        return self.gradient_of(self.objective, change, self.context)

    def gradient_of(self, objective: Objective, change: Tensor, context: Context) -> Tensor:
        """As `gradient`, for an attack that has several objectives."""
        gradient = objective(context.clean + change / 255, context).gradient
        self.steepest = torch.maximum(self.steepest, gradient.abs().amax((1, 2, 3)))
        return gradient

    def near(self, change: Tensor) -> Tensor:
        """Draw a point within `neighbourhood` budgets of `change`."""
        return change + self.settings.neighbourhood * self.threat.start(self.context.draws, self.context.clean)

    def direction(self, gradient: Tensor) -> Tensor:
        """Apply the step rule. Under L2, where ours all follow the gradient, a direction has the length 1."""
        rule = self.row.step
        if self.threat.norm == "l2":
            return self.threat.direction(gradient if isinstance(rule, str) else rule(gradient))
        return (STEP_RULES[rule] if isinstance(rule, str) else rule)(gradient)
