"""Lazy views as a fit sees them: read once, and afterwards known by their digest."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeslatent.blas import serial_blas
from bayeslatent.data.chunks import Chunks, Piece
from bayeslatent.data.digest import Digest
from bayeslatent.data.views import Schema, Views, read_like, read_views


class PieceReader(NamedTuple):
    """Reads pieces as (row, feature) arrays. Dask does not check that they have their columns."""

    schema: Schema
    columns: np.ndarray | slice = slice(None)

    def __call__(self, pieces: Iterator[Piece]) -> Iterator[np.ndarray]:
        for X, y, _ in pieces:
            yield read_like(self.schema, X, y, model="Dask's metadata").values[:, self.columns]


@dataclass(frozen=True)
class LazyViews(Views):
    """`values` holds only the first rows."""

    chunks: Chunks
    digest: Digest
    reader: PieceReader

    def of_columns(self, kept: np.ndarray) -> LazyViews:
        """With only the features in a mask. The schema is the caller's to change."""
        digest, reader = self.digest.of_columns(kept), self.reader._replace(columns=kept)
        return replace(self, values=digest.head, digest=digest, reader=reader)


class LazyData:
    """Stands for X and y in `fit`. All the fits that are given it share one pass."""

    def __init__(self, chunks: Chunks) -> None:
        X, y, _ = chunks.template
        self.chunks, self.template = chunks, read_views(X, y)
        self._lock = threading.Lock()
        self._digest: Digest | None = None

    def read(self) -> LazyViews:
        blank = self.template
        with self._lock, serial_blas():
            if self._digest is None:
                self._digest = self.chunks.fold(partial(_digest, blank.schema), Digest.merge)
        if self._digest.n_rows < 2:
            raise ValueError(
                f"A fit needs at least 2 rows with a value, but got {self._digest.n_rows}."
            )
        head, spans = self._digest.head, blank.schema.slices
        tables = {n: replace(own, values=head[:, spans[n]]) for n, own in blank.tables.items()}
        reader = PieceReader(blank.schema)
        return LazyViews(head, blank.schema, None, tables, {}, self.chunks, self._digest, reader)


def _digest(schema: Schema, pieces: Iterator[Piece], number: int) -> Digest:
    return Digest.of(PieceReader(schema)(pieces), sum(schema.sizes), number)
