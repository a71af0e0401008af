"""A digest of users' functions, so that a change to one never reuses what it made before."""

import hashlib
import inspect
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from uaers_bench.core.hashing import code_digest, digest


def callable_digest(parts: Iterable[object]) -> str:
    """Hash functions or classes by their source, and by the values that they hold or read as globals."""
    return digest([_describe(part, set()) for part in parts])


def _describe(part: Any, seen: set[int], home: object = None) -> object:
    """`home` is the module that is being described. What it imports from others counts by name."""
    if part is None or isinstance(part, bool | int | float | str | bytes | Path):
        return repr(part)
    if id(part) in seen or inspect.ismodule(part):
        return None
    seen = seen | {id(part)}

    def each(values: Iterable[object], module: object = home) -> list[object]:
        return [_describe(value, seen, module) for value in values]

    if inspect.isclass(part) or isinstance(part, FunctionType):
        if home not in (None, part.__module__):
            return part.__qualname__
        inside = vars(part).values() if inspect.isclass(part) else _held(inspect.unwrap(part))
        return [part.__qualname__, each(inside, part.__module__)]
    if isinstance(part, CodeType):
        path = Path(part.co_filename)  # Code that was typed at a prompt or in a notebook has no file.
        return code_digest({"": path}) if path.is_file() else [part.co_code.hex(), part.co_names, each(part.co_consts)]
    if isinstance(part, partial):
        return each([part.func, part.args, part.keywords])
    if inspect.ismethod(part):
        return each([part.__func__, part.__self__])
    if isinstance(part, Mapping | list | tuple):
        return each([*part.keys(), *part.values()] if isinstance(part, Mapping) else part)
    if hasattr(part, "detach"):  # A tensor; this layer does not import torch.
        part = part.detach().cpu().double().numpy()
    if hasattr(part, "tobytes"):
        return hashlib.sha256(part.tobytes()).hexdigest()
    state = part.state_dict() if hasattr(part, "state_dict") else None
    public = {key: value for key, value in getattr(part, "__dict__", {}).items() if not key.startswith("_")}
    return each([type(part), state, public if callable(part) else None])


def _held(function: FunctionType) -> list[object]:
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    read = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *cells, *read]
