"""Holding BLAS to one thread for the length of a call."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is found)
from threadpoolctl import ThreadpoolController


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, and restores it when the last one ends.

    On small matrices its threads only spin against the threads that run the chains, and on a busy
    machine they slow a fit many times over.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


_thread_pools = cache(ThreadpoolController)
serial_blas = _SerialBlas()
