"""Refusing at once what cannot fit in memory."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from bayeslatent.settings import UnsuitableModelError


def require_memory(
    n_floats: float, request: str, alternative: str, error: type[Exception] = UnsuitableModelError
) -> None:
    """Refuse work on more float64 numbers than the machine, or the container, can hold."""
    limits = [np.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if 8 * n_floats > 0.8 * min(limits):
        raise error(
            f"{request} needs about {8e-9 * n_floats:,.0f} GB of memory, and this machine has "
            f"{1e-9 * min(limits):,.0f} GB in all. {alternative}"
        )
