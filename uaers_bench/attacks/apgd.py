"""Auto-PGD (Croce & Hein 2020), measured on 8-bit pixels. It leaves an image as soon as nothing in it is right."""

from dataclasses import dataclass, fields
from itertools import count

import torch
from torch import Tensor

from uaers_bench.attacks.ascent import Ascent
from uaers_bench.attacks.objective import LossAndGradient

_NEW_SHARE = 0.75  # Of a step. The rest repeats the previous one.
_RISING_SHARE = 0.75  # The step size is halved unless this share of the steps raised the loss.
_ROUNDINGS = 4  # In a lower precision, a wrong class must lead by so many rounding errors to count.


def checkpoints(steps: int) -> dict[int, int]:
    """Map each step at which the step size may be halved to the number of steps since the one before."""
    found, at, period = {}, 0, max(1, int(0.22 * steps))
    while (at := at + period) < steps:
        found[at] = period
        period = max(period - max(1, int(0.03 * steps)), int(0.06 * steps), 1)
    return found


@dataclass
class _State:
    """One row for each image that is still attacked. Single numbers are `[N, 1, 1, 1]`."""

    places: Tensor  # In the batch.
    change: Tensor
    previous: Tensor
    size: Tensor  # Of a step, in budgets.
    loss: Tensor
    rises: Tensor  # Since the last checkpoint.
    best_change: Tensor
    best_gradient: Tensor
    best_loss: Tensor
    loss_to_beat: Tensor  # The best at the last checkpoint, or minus infinity if the step size was halved there.

    def rows(self, kept: Tensor) -> "_State":
        return _State(*(getattr(self, each.name)[kept] for each in fields(self)))


class AutoPgd(Ascent):
    """Starts with steps of twice the budget. When the loss stalls, it halves them and goes back to its best point."""

    def run(self) -> Tensor:
        """Return each image's first change that leaves nothing right, or else that with the highest loss."""
        start, periods = self.project(self.start()), checkpoints(self.settings.steps)
        zero, result = torch.zeros_like(start[:, :1, :1, :1]), start.clone()
        places, lowest = torch.arange(len(start), device=start.device), zero - torch.inf
        state = _State(places, start, start, zero + 2, lowest, zero, start, torch.zeros_like(start), lowest, lowest)
        for number in count():
            levels = self.threat.round(state.change, self.context.bounds)
            measured = self.objective(self.context.clean + levels / 255, self.context)
            gradient, done = measured.gradient.nan_to_num(0, 0, 0), self._fooled(measured)
            self.steepest[state.places] = self.steepest[state.places].maximum(gradient.abs().amax((1, 2, 3)))
            _keep_best(state, measured.loss.view(-1, 1, 1, 1), gradient, counts_as_rise=number > 0)
            result[state.places] = torch.where(done.view(-1, 1, 1, 1), state.change, state.best_change)
            if number == self.settings.steps or done.all():
                break
            if done.any():
                (kept,) = torch.where(~done)
                state, gradient, self.context = state.rows(kept), gradient[kept], self.context.subset(kept)
            if number in periods:
                gradient = _halve_if_stalled(state, gradient, periods[number])
            self._advance(state, gradient, _NEW_SHARE if number else 1)
        return result

    def _advance(self, state: _State, gradient: Tensor, new_share: float) -> None:
        aim = self.project(state.change + state.size * self.threat.epsilon * self.threat.direction(gradient))
        step = torch.lerp(state.change - state.previous, aim - state.change, new_share)
        state.previous, state.change = state.change, self.project(state.change + step)

    def _fooled(self, measured: LossAndGradient) -> Tensor:
        """Mark the images in which nothing is right."""
        logits, labels = measured.logits, self.context.labels
        rounding = _ROUNDINGS * torch.finfo(self.objective.surrogates.dtype).eps * logits.amax(1).abs()
        true = logits.gather(1, labels.clamp_max(logits.shape[1] - 1)[:, None])[:, 0]
        right = (true >= logits.amax(1) - rounding) & (labels < logits.shape[1])
        return ~right.reshape(len(right), -1).any(1)


def _keep_best(state: _State, loss: Tensor, gradient: Tensor, counts_as_rise: bool) -> None:
    best = loss >= state.best_loss  # On a flat loss, moving on is better than going back.
    state.rises, state.loss = state.rises + (loss > state.loss) * counts_as_rise, loss
    state.best_loss = torch.where(best, loss, state.best_loss)
    state.best_change = torch.where(best, state.change, state.best_change)
    state.best_gradient = torch.where(best, gradient, state.best_gradient)


def _halve_if_stalled(state: _State, gradient: Tensor, period: int) -> Tensor:
    """Return the gradient at the point from which each image goes on."""
    stalled = (state.rises <= _RISING_SHARE * period) | (state.best_loss <= state.loss_to_beat)
    state.size, state.rises = torch.where(stalled, state.size / 2, state.size), torch.zeros_like(state.rises)
    state.loss_to_beat = torch.where(stalled, -torch.inf, state.best_loss)
    state.change = torch.where(stalled, state.best_change, state.change)
    return torch.where(stalled, state.best_gradient, gradient)
