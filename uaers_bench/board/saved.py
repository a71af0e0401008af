"""Results on disk: `submissions/<name>/results/<dataset>.json`."""

import shutil
from pathlib import Path

from uaers_bench.board.submission import RESULTS, Submission
from uaers_bench.core.errors import UaersError
from uaers_bench.core.files import atomic, locked
from uaers_bench.core.hashing import digest, file_digest
from uaers_bench.core.home import in_store
from uaers_bench.core.progress import say
from uaers_bench.core.results import Result
from uaers_bench.core.scores import headlines


class SavedResult(Result):
    """A result whose sets have the board's names, with its scores spelled out for readers."""

    submission_hash: str
    scores: dict[str, dict[str, float]]

    @property
    def hash(self) -> str:
        """What a rerun is bound to. Fields at their default are left out, so a new field keeps it."""
        return digest(self.model_dump(mode="json", exclude_defaults=True))


def save_result(submission: Submission, result: Result) -> Path:
    """Add a result's sets to those saved for the same model. Whatever that replaces is set aside."""
    path = submission.folder / RESULTS / f"{result.dataset.name}.json"
    with locked(path):
        try:
            old = SavedResult.read(path) if path.exists() else None
        except UaersError:
            old = None
        if old and (old.submission_hash, _subject(old)) != (submission.hash, _subject(result)):
            old = None
        sets = {each.name: each for each in (*(old.sets if old else ()), *result.sets)}
        if path.exists() and (old is None or any(sets[each.name] != each for each in old.sets)):
            kept = in_store("replaced", f"{submission.id}-{path.stem}-{file_digest(path)[:12]}.json")
            with atomic(kept) as scratch:
                shutil.copyfile(path, scratch)
            say(f"{path} held scores of another model or other pixels. A copy of it is at {kept}")
        merged = result.model_copy(update={"sets": tuple(sets[name] for name in sorted(sets))})
        SavedResult(**dict(merged), submission_hash=submission.hash, scores=headlines(merged)).write(path)
    return path


def _subject(result: Result) -> object:
    """What must be equal for two results' predictions to belong together. Float rounding need not be."""
    return result.model.model_copy(update={"behaviour": None}), result.split_digest, result.seed
