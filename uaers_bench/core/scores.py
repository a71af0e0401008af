"""From a record of predictions to every reported score. Scores are in percent, intervals at 95%."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from uaers_bench.core import metrics
from uaers_bench.core.dataset import SplitName
from uaers_bench.core.metrics import Interval, Labels, Tally
from uaers_bench.core.recipes import Precision
from uaers_bench.core.results import ABSENT, Result, SetRecord, Track
from uaers_bench.core.schema import Frozen

_METRICS = {"oa": metrics.overall_accuracy, "mf1": metrics.mean_f1}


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
    scoring = Scoring(record)
    worst = scoring.worst_case(record.sets) if record.sets else np.array([ABSENT])
    return Evaluation(
        model=record.model.name,
        dataset=record.dataset.name,
        synthetic=record.dataset.synthetic,
        split=record.split,
        clean=scoring.clean,
        sets=tuple(map(scoring.of_set, record.sets)),
        worst_case=scoring.of_predictions(worst) if (worst != ABSENT).any() else None,
        record=record,
    )


def headlines(record: Result) -> dict[str, dict[str, float]]:
    """The scores without their intervals, by set name, as a saved result states them."""
    labels, classes = np.array(record.labels), record.dataset.num_classes

    def of(predictions: Sequence[int]) -> dict[str, float]:
        counts = metrics.count_scenes(labels, np.array(predictions), classes)
        return {name: float(metric(counts)) for name, metric in _METRICS.items()}

    table = {"clean": (clean := of(record.clean))}
    for each in record.sets:
        scores = of(each.predictions)
        gaps = {f"{name}_gap": scores[name] - clean[name] for name in _METRICS}
        table[each.name] = {**scores, "sr": 100 - scores["oa"], **gaps}
    return {name: {key: round(value, 4) for key, value in row.items()} for name, row in table.items()}


class Scoring:
    """Scores sets of one record against its clean predictions."""

    def __init__(self, record: Result) -> None:
        self.record, self.labels, self._clean = record, np.array(record.labels), np.array(record.clean)
        self._clean_tally = Tally.of_scenes(self.labels, self._clean, record.dataset.num_classes)
        self.clean = _scores(self._clean_tally, record.dataset.classes)

    def worst_case(self, sets: Sequence[SetRecord]) -> Labels:
        """Take each image's worst prediction, on the images that all of `sets` have."""
        # Which wrong answer counts affects mF1, so it must not depend on the order in which sets were named.
        attacked = [np.array(each.predictions) for each in sorted(sets, key=lambda each: each.pixel_hash)]
        shared = np.all([each != ABSENT for each in attacked], axis=0)
        return np.where(shared, metrics.worst_case(self.labels, attacked), ABSENT)

    def of_predictions(self, predictions: Labels) -> GapScores:
        present, classes = predictions != ABSENT, self.record.dataset.classes
        labels, clean = self.labels[present], self._clean_tally
        if not present.all():
            clean = Tally.of_scenes(labels, self._clean[present], len(classes))
        attacked = Tally.of_scenes(labels, predictions[present], len(classes))
        gaps: dict[str, float | Interval] = {}
        for name, metric in _METRICS.items():
            gaps[f"{name}_gap"] = gap = float(metric(attacked.pooled) - metric(clean.pooled))
            gaps[f"{name}_gap_ci"] = metrics.central(attacked.draws[name] - clean.draws[name], gap)
        scores = _scores(attacked, classes)
        low, high = scores.oa_ci
        return GapScores(**dict(scores), **gaps, sr=100 - scores.oa, sr_ci=(100 - high, 100 - low))

    def of_set(self, attacked: SetRecord) -> SetScores:
        scores = self.of_predictions(np.array(attacked.predictions))
        complete = scores.n == self.record.split_size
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


def _scores(tally: Tally, classes: tuple[str, ...]) -> Scores:
    hits, sizes, _ = tally.pooled
    mf1 = float(metrics.mean_f1(tally.pooled))
    precision, recall, f1 = (each(tally.pooled).tolist() for each in (metrics.precision, metrics.recall, metrics.f1))
    return Scores(
        n=int(sizes.sum()),
        oa=float(metrics.overall_accuracy(tally.pooled)),
        oa_ci=metrics.wilson(hits.sum(), sizes.sum()),
        mf1=mf1,
        mf1_ci=metrics.central(tally.draws["mf1"], mf1),
        per_class=tuple(
            ClassScore(
                name=name,
                n=int(sizes[index]),
                precision=precision[index],
                recall=recall[index],
                f1=f1[index],
                f1_ci=tally.f1_intervals[index],
            )
            for index, name in enumerate(classes)
        ),
    )
