"""Results on disk: `submissions/<name>/results/<dataset>.json`."""

import shutil
from pathlib import Path

from uaers_bench.core.files import atomic, locked
from uaers_bench.core.hashing import file_digest
from uaers_bench.core.home import in_store
from uaers_bench.core.progress import say
from uaers_bench.core.registry import SUBMISSIONS
from uaers_bench.core.results import Result, SetRecord


def save_result(name: str, result: Result) -> Path:
    """Add a result's sets to those saved for the same model. A changed model's old file is set aside."""
    path = SUBMISSIONS / name / "results" / f"{result.dataset.name}.json"
    with locked(path):
        old = Result.read(path) if path.exists() else None
        if old and _subject(old) != _subject(result):
            kept = in_store("replaced", f"{name}-{result.dataset.name}-{file_digest(path)[:12]}.json")
            with atomic(kept) as scratch:
                shutil.copyfile(path, scratch)
            say(f"{path} was of another model, seed or copy of the data. It is now at {kept}")
            old = None
        sets: dict[str, SetRecord] = {}
        for each in (*result.sets, *(old.sets if old else ())):
            sets.setdefault(each.recipe.hash if each.recipe else each.pixel_hash, each)
        result.model_copy(update={"sets": tuple(sets[key] for key in sorted(sets))}).write(path)
    return path


def _subject(result: Result) -> object:
    """What must be equal for two results' predictions to belong together."""
    return result.model, result.split_digest, result.seed


def saved_results() -> list[tuple[str, Result]]:
    """Read every saved result, with its entry's name."""
    paths = sorted(SUBMISSIONS.glob("[!.]*/results/[!.]*.json"))
    return [(path.parents[1].name, Result.read(path)) for path in paths]
