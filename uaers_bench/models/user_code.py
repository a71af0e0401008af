"""Running users' model files, and reporting their faults in a line."""

import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch

from uaers_bench.core.errors import UaersError
from uaers_bench.core.hashing import digest
from uaers_bench.core.registry import MODEL_FILE, Registration, collecting

_PACKAGE = "uaers_model_"  # A model file runs as a package of its own, so relative imports work too.
_LIBRARIES = (Path(__file__).parents[1], Path(torch.__file__).parents[1], Path(sysconfig.get_path("stdlib")))


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn an exception into a message that points at the last line of the user's own code."""
    try:
        yield
    except UaersError:
        raise
    except torch.OutOfMemoryError as error:
        raise UaersError(f"{what} ran out of memory. Give a smaller --batch-size.") from error
    except (Exception, SystemExit) as error:  # A script's `exit(0)` must not pass for our success.
        own = [
            f" at {frame.filename}, line {frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith("<") and not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
        ]
        raise UaersError(
            f"{what} failed{''.join(own[-1:])}: {type(error).__name__}: {error}\nSet UAERS_DEBUG=1 for the traceback."
        ) from error


@contextmanager
def neighbours(folder: Path) -> Iterator[list[Path]]:
    """Let code import the files in `folder`, and list afterwards those that it did.

    They are then forgotten, so that two submissions can each have a `utils.py`.
    """
    before, used = set(sys.modules), list[Path]()
    no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    try:
        yield used
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = no_bytecode
        for name in set(sys.modules) - before:
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            top = name.partition(".")[0]
            absolute = top not in before and (file == folder / f"{top}.py" or file.is_relative_to(folder / top))
            if absolute or (top.startswith(_PACKAGE) and file.is_relative_to(folder)):
                used.append(file)
                del sys.modules[name]


def run_model_file(path: Path) -> tuple[dict[str, Registration], dict[str, Path]]:
    """Run a model file. Return its models, and its source files as a submission's folder would name them."""
    path = path.resolve()
    module = ModuleType(_PACKAGE + digest(str(path))[:12])
    module.__file__, module.__package__, module.__path__ = str(path), module.__name__, [str(path.parent)]
    sys.modules[module.__name__] = module  # Dataclasses and pickling look a class's module up here.
    with blaming(f"Loading {path.name}"), neighbours(path.parent) as used, collecting() as found:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return found, {MODEL_FILE: path} | {file.relative_to(path.parent).as_posix(): file for file in used}
