"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks only a kernel's own file for changes, and kernels call each other across files.
# Naming each cache entry after all their sources makes any edit invalidate them all.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]

# No `fastmath=True`: infinities and NaNs carry meaning here.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _announce() -> None:
    print("marketsim: compiling its numerical kernels. Later runs reuse them.", file=sys.stderr)


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce()

    def on_end(self, _: event.Event) -> None:
        pass


def inner(function: Function) -> Function:
    """A kernel that only other kernels call. It may not allocate, so it counts no references."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "fastmath": False, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """An inner kernel so small or so hot that a call would cost more than its work."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "fastmath": False, **_OPTIONS}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


def fused(function: Function) -> Function:
    """An inlined kernel whose multiply-adds may round once instead of twice."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "fastmath": {"contract"}, **_OPTIONS}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


def entry(signature: str, *, reorder_sums: bool = False) -> Callable[[Function], Function]:
    """A kernel that Python calls, compiled at import and cached.

    One signature each: processes that compile different ones at once can corrupt the cache.
    """

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_DIGEST}"
        options = {"fastmath": {"reassoc", "contract"} if reorder_sums else False, **_OPTIONS}
        with event.install_listener("numba:compile", _Announcer()):
            try:
                return cast(Function, numba.njit(signature, cache=True, **options)(function))
            except (RuntimeError, OSError):  # nowhere to write a cache
                return cast(Function, numba.njit(signature, **options)(function))

    return compile_now
