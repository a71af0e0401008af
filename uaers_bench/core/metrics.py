"""Scores and their 95% intervals, in percent.

Everything is computed from per-image counts, so a task only has to say how an image is counted.
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
Interval = tuple[float, float]

RESAMPLES = 1000
_CHUNK = 2048
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Tally:
    """Counts `[..., 3, classes]` of hits, true labels and predictions, pooled and resampled."""

    pooled: Floats
    resampled: Floats

    @classmethod
    def of_scenes(cls, labels: Labels, predictions: Labels, num_classes: int) -> Self:
        """Count one label per image. Tallies of equal length share their resampling, so gaps are paired."""
        total = np.zeros((1 + RESAMPLES, 3 * num_classes))
        for start in range(0, len(labels), _CHUNK):
            truth, predicted = (
                each[start : start + _CHUNK, None] == np.arange(num_classes) for each in (labels, predictions)
            )
            counts = np.hstack([truth & predicted, truth, predicted]).astype(np.float64)
            total += _weights(start)[: len(counts)].T @ counts
        by_class = total.reshape(-1, 3, num_classes)
        return cls(by_class[0], by_class[1:])


@lru_cache(maxsize=4)
def _weights(start: int) -> Floats:
    """Weigh each image by 1, then by each draw of a Bayesian bootstrap.

    Unlike drawing with replacement, that never loses a small class, whose F1 would then count as 0.
    RandomState's stream is frozen, so intervals are the same under every NumPy.
    """
    draws = np.random.RandomState(start).standard_exponential((_CHUNK, RESAMPLES))
    return np.hstack([np.ones((_CHUNK, 1)), draws])


def _percent(part: Floats, whole: Floats) -> Floats:
    return 100 * (part / np.where(whole > 0, whole, 1))


def overall_accuracy(counts: Floats) -> Floats:
    """Correct over total."""
    return _percent(counts[..., 0, :].sum(-1), counts[..., 1, :].sum(-1))


def recall(counts: Floats) -> Floats:
    """Accuracy within each true class."""
    return _percent(counts[..., 0, :], counts[..., 1, :])


def precision(counts: Floats) -> Floats:
    """Accuracy within each predicted class."""
    return _percent(counts[..., 0, :], counts[..., 2, :])


def f1(counts: Floats) -> Floats:
    """F1 of each class. An empty class scores 0."""
    return _percent(2 * counts[..., 0, :], counts[..., 1, :] + counts[..., 2, :])


def mean_f1(counts: Floats) -> Floats:
    """The plain mean of F1 over all classes."""
    return np.asarray(f1(counts).mean(-1))


def wilson(hits: float, total: float) -> Interval:
    """Wilson's interval of a proportion, which keeps its width at 0% and 100%."""
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z / (total + _Z**2) * (hits * (total - hits) / total + _Z**2 / 4) ** 0.5
    return (100 * (centre - half) if hits else 0.0, 100 * (centre + half) if hits < total else 100.0)


def central(resampled: Floats, value: float) -> Interval:
    """The central 95% of resampled scores, widened if need be to hold the score itself."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return (min(float(low), value), max(float(high), value))


def worst_case(labels: Labels, predictions: list[Labels]) -> Labels:
    """Take for each image its first wrong prediction, if it has one."""
    stacked = np.stack(predictions)
    first_wrong = (stacked != labels).argmax(0)
    return np.asarray(stacked[first_wrong, np.arange(len(labels))])
