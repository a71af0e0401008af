"""The Square attack (Andriushchenko et al. 2020): a random search that reads only the model's scores."""

from collections.abc import Callable

import torch
from torch import Tensor

from uaers_bench.attacks.draws import Draws
from uaers_bench.attacks.geometry import patch
from uaers_bench.attacks.threat import Threat

_FIRST_SHARE, _LAST_SHARE = 0.3, 0.003  # Of the image's area, for one square.


def square_attack(
    margin: Callable[[Tensor], Tensor], clean: Tensor, threat: Threat, draws: Draws, queries: int
) -> Tensor:
    """Return a change, in levels, that lowers `margin`. It stops once every margin is zero.

    Every value moves by the same amount, also under L2, and the search is for the signs.
    """
    (count, _, height, width), bounds = clean.shape, threat.bounds(clean)

    def change(signs: Tensor) -> Tensor:
        return threat.project(threat.epsilon * threat.direction(torch.where(signs < 0.5, -1.0, 1.0)), bounds)

    best = draws.uniform(count, 3, 1, width).expand_as(clean)  # Vertical stripes are a strong start.
    lowest = margin(clean + change(best) / 255)
    for query in range(1, queries):
        if query % 10 == 1 and not lowest.any():
            break
        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** (query / queries)
        chosen = draws.uniform(count, 5)
        trial = torch.where(patch(chosen[:, 3:], height, width, share), chosen[:, :3, None, None], best)
        reached = margin(clean + change(trial) / 255)
        best, lowest = torch.where((reached < lowest).view(-1, 1, 1, 1), trial, best), lowest.minimum(reached)
    return threat.round(change(best), bounds)
