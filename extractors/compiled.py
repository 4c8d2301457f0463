"""Compiles the per-packet code with Numba, and keeps the result for the next run.

Compiled functions allocate nothing, so they run without reference counts and without the GIL.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # One element of a structured array. Compiled code reads its fields as attributes.

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parent.parent


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached beside its source, or in the user's cache."""
    # Numba notices edits to the function's own file only, and names its cache after the function.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    try:
        compiled: Any = _compile(function, cache=True, nogil=True)
    except RuntimeError:  # No folder at all can be written.
        return _compile(function, nogil=True)
    # Before it loads, Numba imports its whole compiler, which takes longer than a million packets.
    compiled._cache.load_overload = compiled._cache._load_overload
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(**(_OPTIONS | options))(function)
    # Otherwise a function is compiled once more for each constant that it is called with.
    resolve, plain = compiled.get_call_template, cast(Any, numba.types.unliteral)
    compiled.get_call_template = lambda types, named: resolve(tuple(map(plain, types)), named)
    return cast(Function, compiled)


@cache
def _fingerprint(module: str) -> str:
    """Hash a module's source and that of all it imports from this project."""
    source = (_ROOT / f"{module.replace('.', '/')}.py").read_bytes()
    digest = hashlib.sha256(source + str(cast(Any, numba).config.BOUNDSCHECK).encode())
    for imported in re.findall(rb"^from ((?:extractors|certifier)\.[\w.]+) import", source, re.MULTILINE):
        digest.update(_fingerprint(imported.decode()).encode())
    return digest.hexdigest()[:12]
