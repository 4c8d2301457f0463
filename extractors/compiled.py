"""Compiles the per-packet code with Numba, and keeps the result for the next run.

Compiled functions allocate nothing, so they run without reference counts and without the GIL.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any  # One element of a structured array. Compiled code reads its fields as attributes.

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached beside its source, or in the user's cache."""
    # Numba notices edits to the function's own file only, and names its cache after the function.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    try:
        compiled: Any = _compile(function, cache=True, nogil=True)
    except RuntimeError:  # No folder at all can be written.
        return _compile(function, nogil=True)
    # Before it loads, Numba imports its whole compiler, which takes longer than a million packets.
    load = compiled._cache._load_overload
    compiled._cache.load_overload = lambda *signature: load(*signature) or _announce()
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)` asks the processor for an element that will be needed soon."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(start, [context.cast(builder, arguments[1], index, numba.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # To be written, into every level of the cache, as data.
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (1, 3, 1))])
        return context.get_dummy_value()

    return numba.void(array, index), generate


prefetch = cast(Callable[[Any, int], None], intrinsic(_prefetch))


@cache
def _announce() -> None:
    if sys.stderr.isatty():
        print("Compiling for this machine, which only the first run has to do.", file=sys.stderr)


def _compile(function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(**(_OPTIONS | options))(function)
    # Otherwise a function is compiled once more for each constant that it is called with.
    resolve, plain = compiled.get_call_template, cast(Any, numba.types.unliteral)
    compiled.get_call_template = lambda types, named: resolve(tuple(map(plain, types)), named)
    return cast(Function, compiled)


@cache
def _fingerprint(module: str) -> str:
    """Hash a module's source and that of all it imports from this project."""
    source = Path(cast(Any, find_spec(module)).origin).read_bytes()
    digest = hashlib.sha256(source + str(cast(Any, numba).config.BOUNDSCHECK).encode())
    for imported in re.findall(rb"^from ((?:extractors|certifier)\.[\w.]+) import", source, re.MULTILINE):
        digest.update(_fingerprint(imported.decode()).encode())
    return digest.hexdigest()[:12]
