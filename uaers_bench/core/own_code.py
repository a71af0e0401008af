"""A digest of users' functions, so that an edit to one never reuses what its old code made."""

import inspect
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType

from uaers_bench.core.hashing import code_digest, digest

_PLAIN = (bool, int, float, str, tuple, list, dict, type(None))


def callable_digest(parts: Iterable[object]) -> str:
    """Hash names as they are, and functions or classes by their source file and the values that they hold."""
    return digest([_describe(part, set()) for part in parts])


def _describe(part: object, seen: set[int]) -> object:
    if isinstance(part, _PLAIN):
        return repr(part)
    if isinstance(part, CodeType):
        return [part.co_code.hex(), part.co_names, [_describe(each, seen) for each in part.co_consts]]
    if id(part) in seen or inspect.ismodule(part):
        return None
    seen.add(id(part))
    if isinstance(part, partial):
        return [_describe(each, seen) for each in (part.func, *part.args, *part.keywords.values())]
    if inspect.isclass(part):
        methods = [each for each in vars(part).values() if isinstance(each, FunctionType)]
        return [part.__name__, [_describe(each, seen) for each in methods]]
    if not isinstance(function := inspect.unwrap(part) if callable(part) else part, FunctionType):
        state = [each for each in getattr(part, "__dict__", {}).values() if isinstance(each, _PLAIN)]
        return [_describe(type(part), seen), repr(state)] if callable(part) else type(part).__name__
    code = function.__code__
    held = [*(cell.cell_contents for cell in function.__closure__ or ()), function.__defaults__]
    if (path := Path(code.co_filename)).is_file():
        source: object = [function.__qualname__, code_digest({"source": path})]
    else:  # Typed at a prompt or in a notebook, where the globals that it reads are part of it.
        source = _describe(code, seen)
        held += [function.__globals__[name] for name in code.co_names if name in function.__globals__]
    return [source, [_describe(each, seen) for each in held]]
