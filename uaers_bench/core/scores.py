"""From a record of predictions to every reported score. Scores are in percent, intervals at 95%."""

import numpy as np
from pydantic import Field

from uaers_bench.core import metrics
from uaers_bench.core.dataset import SplitName
from uaers_bench.core.metrics import Interval, Labels, Tally
from uaers_bench.core.recipes import Precision
from uaers_bench.core.results import ABSENT, Result, SetRecord, Track
from uaers_bench.core.schema import Frozen


class ClassScore(Frozen):
    """The scores of one class, which has `n` images."""

    name: str
    n: int
    precision: float
    recall: float
    f1: float
    f1_ci: Interval


class Scores(Frozen):
    """Overall accuracy and mean F1 on `n` images."""

    n: int
    oa: float
    oa_ci: Interval
    mf1: float
    mf1_ci: Interval
    per_class: tuple[ClassScore, ...]


class GapScores(Scores):
    """Adversarial scores. A gap is adversarial minus clean, on the same images."""

    sr: float
    sr_ci: Interval
    oa_gap: float
    oa_gap_ci: Interval
    mf1_gap: float
    mf1_gap_ci: Interval


class SetScores(GapScores):
    """The scores on one adversarial set."""

    name: str
    track: Track
    complete: bool
    recipe: str | None
    recipe_hash: str | None
    precision: Precision | None
    pixel_hash: str


class Evaluation(Frozen):
    """What `evaluate` returns, and `evaluate --json` prints."""

    model: str
    dataset: str
    synthetic: bool
    split: SplitName
    clean: Scores
    sets: tuple[SetScores, ...]
    worst_case: GapScores | None  # Over the images that every set has; None if they share none.
    warnings: tuple[str, ...] = ()
    saved_to: str | None = None
    record: Result = Field(exclude=True, repr=False)


def score(record: Result) -> Evaluation:
    """Compute every score of a record."""
    labels = np.array(record.labels)
    clean = Tally.of_scenes(labels, np.array(record.clean), record.dataset.num_classes)
    # Which wrong answer counts affects mF1, so it must not depend on the order in which sets were named.
    attacked = [np.array(each.predictions) for each in sorted(record.sets, key=lambda each: each.pixel_hash)]
    shared = np.all([each != ABSENT for each in attacked], axis=0) if attacked else np.False_
    worst = np.where(shared, metrics.worst_case(labels, attacked), ABSENT) if shared.any() else None
    return Evaluation(
        model=record.model.name,
        dataset=record.dataset.name,
        synthetic=record.dataset.synthetic,
        split=record.split,
        clean=_scores(clean, record.dataset.classes),
        sets=tuple(_set_scores(record, each) for each in record.sets),
        worst_case=None if worst is None else _gap_scores(record, worst),
        record=record,
    )


def _scores(tally: Tally, classes: tuple[str, ...]) -> Scores:
    hits, sizes, _ = tally.pooled
    mf1 = float(metrics.mean_f1(tally.pooled))
    precision, recall, f1 = (each(tally.pooled) for each in (metrics.precision, metrics.recall, metrics.f1))
    resampled_f1 = metrics.f1(tally.resampled)
    return Scores(
        n=int(sizes.sum()),
        oa=float(metrics.overall_accuracy(tally.pooled)),
        oa_ci=metrics.wilson(hits.sum(), sizes.sum()),
        mf1=mf1,
        mf1_ci=metrics.central(metrics.mean_f1(tally.resampled), mf1),
        per_class=tuple(
            ClassScore(
                name=name,
                n=int(sizes[index]),
                precision=precision[index],
                recall=recall[index],
                f1=f1[index],
                f1_ci=metrics.central(resampled_f1[:, index], f1[index]),
            )
            for index, name in enumerate(classes)
        ),
    )


def _gap_scores(record: Result, predictions: Labels) -> GapScores:
    present = predictions != ABSENT
    labels = np.array(record.labels)[present]
    clean, attacked = (
        Tally.of_scenes(labels, each[present], record.dataset.num_classes)
        for each in (np.array(record.clean), predictions)
    )
    gaps: dict[str, float | Interval] = {}
    for name, metric in (("oa_gap", metrics.overall_accuracy), ("mf1_gap", metrics.mean_f1)):
        gaps[name] = gap = float(metric(attacked.pooled) - metric(clean.pooled))
        gaps[f"{name}_ci"] = metrics.central(metric(attacked.resampled) - metric(clean.resampled), gap)
    scores = _scores(attacked, record.dataset.classes)
    low, high = scores.oa_ci
    return GapScores(**dict(scores), **gaps, sr=100 - scores.oa, sr_ci=(100 - high, 100 - low))


def _set_scores(record: Result, attacked: SetRecord) -> SetScores:
    scores = _gap_scores(record, np.array(attacked.predictions))
    complete = scores.n == record.split_size
    return SetScores(
        **dict(scores),
        name=attacked.name,
        track=attacked.track if complete else "partial",
        complete=complete,
        recipe=str(attacked.recipe) if attacked.recipe else None,
        recipe_hash=attacked.recipe.hash if attacked.recipe else None,
        precision=attacked.precision,
        pixel_hash=attacked.pixel_hash,
    )
