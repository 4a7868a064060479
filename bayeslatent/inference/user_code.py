"""Reusing compiled code when a user's function, which may read anything, traces as before."""

import hashlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs
from jax.stages import Compiled, Lowered, Traced


def is_ours(value: object) -> bool:
    """Whether it holds only plain data and this library's code, so equal values trace alike."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array | float | int | str | slice | None):
        return True
    if isinstance(value, FunctionType):
        # A user's wrapper can copy `__module__` from the function that it wraps.
        return value.__globals__.get("__name__", "").startswith("bayeslatent.")
    if kind not in (tuple, list, dict) and not kind.__module__.startswith("bayeslatent."):
        return False
    if isinstance(value, tuple | list | dict):
        return all(map(is_ours, value.values() if isinstance(value, dict) else value))
    return is_dataclass(value) and all(is_ours(getattr(value, f.name)) for f in fields(value))


def compile_if_new(traced: Traced) -> Compiled:
    """The executable of an earlier trace with the same operations and constants, or a new one."""
    lowered = traced.lower()
    text = lowered.as_text()
    if "callback" in text:  # the Python function that it calls back is no part of the text
        return lowered.compile()
    constants = list(_constants(traced.jaxpr))
    key = _digest(text), _digest(constants), lowered.in_tree, lowered.out_tree
    earlier, executable = _compile(_Code(key, constants, lowered))
    # An executable can share memory with its constants, which the user may have written to since.
    return executable if _digest(earlier) == _digest(constants) else lowered.compile()


@dataclass(frozen=True)
class _Code:
    key: tuple[Any, ...]
    constants: list[Any] = field(compare=False)
    lowered: Lowered = field(compare=False)


@lru_cache(maxsize=32)
def _compile(code: _Code) -> tuple[list[Any], Compiled]:
    return code.constants, code.lowered.compile()


def _constants(jaxpr: Jaxpr) -> Iterator[Any]:
    """The arrays that the code closes over. The text leaves out the large ones."""
    yield from jaxpr.consts
    for inner in subjaxprs(jaxpr):
        yield from _constants(inner)


def _digest(value: object) -> bytes:
    return hashlib.sha256(pickle.dumps(value)).digest()
