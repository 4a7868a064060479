"""Compiling once, and running on every core without changing the user's settings."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from functools import lru_cache
from math import prod
from typing import Any

import jax
import numpy as np
from jax.stages import Traced

from bayeslatent.inference.user_code import compile_if_new, is_ours

N_CORES = os.process_cpu_count() or 1

# NumPyro keeps its effect handlers on one global stack, so only one thread may run a model.
TRACING = threading.RLock()

_STOPS: ContextVar[tuple[threading.Event, ...]] = ContextVar("stops", default=())


class Compiled:
    """`function(fixed, *arguments)` in float64, compiled on first use.

    The arrays in the pytree `fixed` go to the device once and the rest of it is compiled in, so
    new data of the same shapes runs the same code. Results are NumPy arrays.

    A user's function or object in `fixed` may read a global or have changed since last time. So it
    is traced again for each instance, and compiled again only if that gives other code.
    """

    def __init__(self, function: Callable[..., Any], fixed: Any) -> None:
        leaves, tree = jax.tree.flatten(fixed)
        is_array = [isinstance(leaf, np.ndarray | np.generic | jax.Array) for leaf in leaves]
        static = tuple(None if flag else leaf for flag, leaf in zip(is_array, leaves, strict=True))
        arrays = [np.asarray(leaf) for flag, leaf in zip(is_array, leaves, strict=True) if flag]
        shapes = tuple((array.shape, array.dtype) for array in arrays)
        # Each array that is moved or passed has a cost of its own, so the small ones go as one.
        small = [array.ravel() for array in arrays if _is_small(array.shape, array.dtype)]
        large = [array for array in arrays if not _is_small(array.shape, array.dtype)]
        with jax.enable_x64(True):
            self._arrays = jax.device_put([np.concatenate([np.zeros(0), *small]), *large])
        if is_ours(fixed):
            self._program = _our_program(function, tree, static, shapes)
        else:
            self._program = _Program(function, tree, static, shapes, compile_if_new)

    @property
    def is_ready(self) -> bool:
        """Whether it has been compiled for some arguments."""
        return bool(self._program.executables)

    def __call__(self, *arguments: Any) -> Any:
        if any(stop.is_set() for stop in _STOPS.get()):
            raise CancelledError
        with jax.enable_x64(True):
            result = self._program.executable(self._arrays, *arguments)(self._arrays, *arguments)
            return jax.tree.map(np.asarray, result)


def on_device(tree: Any) -> Any:
    """The same NumPy arrays, laid out so that `Compiled` need not copy them each time."""
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.device_put(tree))


def _is_small(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    return dtype == np.float64 and prod(shape) <= 4096


class _Program:
    def __init__(
        self,
        function: Callable[..., Any],
        tree: Any,
        static: Any,
        shapes: Any,
        compiler: Callable[[Traced], Any],
    ) -> None:
        def unpack(small: jax.Array, *large: jax.Array) -> Iterator[jax.Array]:
            used, rest = 0, iter(large)
            for shape, dtype in shapes:
                if _is_small(shape, dtype):
                    yield small[used : (used := used + prod(shape))].reshape(shape)
                else:
                    yield next(rest)

        def run(arrays: list[jax.Array], *arguments: Any) -> Any:
            rest = unpack(*arrays)
            leaves = [next(rest) if leaf is None else leaf for leaf in static]
            return function(tree.unflatten(leaves), *arguments)

        # With unused arrays dropped, code that reads one array can equal code that reads another.
        self._jitted = jax.jit(run, keep_unused=True)
        self._compiler, self._lock = compiler, threading.Lock()
        self.executables: dict[Any, Any] = {}

    def executable(self, arrays: list[jax.Array], *arguments: Any) -> Any:
        shapes = tuple(np.shape(leaf) for leaf in jax.tree.leaves(arguments))
        with self._lock:
            if shapes not in self.executables:
                with TRACING:
                    traced = self._jitted.trace(arrays, *arguments)
                self.executables[shapes] = self._compiler(traced)
            return self.executables[shapes]


@lru_cache(maxsize=128)
def _our_program(function: Callable[..., Any], tree: Any, static: Any, shapes: Any) -> _Program:
    return _Program(function, tree, static, shapes, lambda traced: traced.lower().compile())


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`map` on all cores. After an error or Ctrl-C, threads stop at their next compiled call."""
    items = list(items)
    if len(items) <= 1 or N_CORES == 1:
        return [function(item) for item in items]
    stop = threading.Event()
    stops = (*_STOPS.get(), stop)
    with ThreadPoolExecutor(min(N_CORES, len(items)), "bayeslatent", _STOPS.set, (stops,)) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            stop.set()
