"""Code that serves NumPy and JAX alike, without importing JAX."""

from typing import Any

import numpy as np

type Array = Any  # of NumPy or of JAX, traced or not


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any argument is a JAX array, and otherwise NumPy."""
    spaces = (a.__array_namespace__() for a in arrays if hasattr(a, "__array_namespace__"))
    return next((space for space in spaces if space is not np), np)
