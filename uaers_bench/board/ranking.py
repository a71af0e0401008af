"""Grouping scores that can be compared, and ranking each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from uaers_bench.core.scores import Evaluation, SetScores


@dataclass(frozen=True)
class Row:
    """One model on one board."""

    rank: int
    name: str
    evaluation: Evaluation
    attacked: SetScores
    white_box: bool  # Whether it is the very model that the set was made from.


def rank(entries: Sequence[tuple[str, Evaluation]]) -> list[list[Row]]:
    """Make a board for each recipe on the same clean images, with each data set's standard one first.

    The order is by adversarial accuracy: a gap alone would reward a model that is always wrong.
    """
    candidates = [
        (name, evaluation, scores, evaluation.record.model in record.recipe.surrogates)
        for name, evaluation in entries
        for scores, record in zip(evaluation.sets, evaluation.record.sets, strict=True)
        if scores.complete and record.recipe and evaluation.split == "test"
    ]
    board = ["dataset", "other", "recipe", "hash", "images"]
    table = pd.DataFrame(
        [
            (e.dataset, s.track != "standard", s.recipe, s.recipe_hash, e.record.split_digest, s.oa, name)
            for name, e, s, _ in candidates
        ],
        columns=[*board, "oa", "name"],
    )
    table["rank"] = table.groupby(board)["oa"].rank(method="min", ascending=False)
    return [
        [Row(int(place), *candidates[at]) for at, place in zip(group.index, group["rank"], strict=True)]
        for _, group in table.sort_values(["rank", "name"]).groupby(board)
    ]
