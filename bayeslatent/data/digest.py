"""What one pass learns of any number of rows, in bounded memory and in a form that merges."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayeslatent.classical.solvers import compact_root
from bayeslatent.data.blocks import (
    Block,
    Observations,
    centre_columns,
    frequent_count,
    group_rows,
    moment_block,
    row_block,
)
from bayeslatent.data.hashing import hash_sums
from bayeslatent.data.resolution import noise_floor
from bayeslatent.data.terms import Terms
from bayeslatent.posterior.serial import SERIAL_ROWS

_EXACT_CELLS = 2**22  # that may be held beside the moments of
_FREE_PATTERNS = 8  # so many patterns
_SAMPLE_CELLS = 2**18
_LEAST_SAMPLE = 2000  # rows


class Moments(NamedTuple):
    """Of rows with one pattern of missing cells, over the features that they have."""

    n_rows: int
    mean: np.ndarray
    root: np.ndarray  # of the scatter about the mean

    @classmethod
    def of(cls, rows: np.ndarray) -> Moments:
        # Going by way of a row keeps the digits of data that lies far from zero.
        near = rows - rows[0]
        shift = np.ones(len(near)) @ near / len(near)
        # Reflecting the mean into the first row leaves a root of n - 1 rows, so that merged roots
        # never have more rows than they stand for.
        near -= shift * (1 + 1 / (np.sqrt(len(near)) - 1)) if len(near) > 1 else 0.0
        return cls(len(rows), rows[0] + shift, compact_root(near[1:]))

    def merge(self, other: Moments) -> Moments:
        """The scatter of both is their own plus that of their means, so nothing is subtracted."""
        share, step = other.n_rows / (self.n_rows + other.n_rows), other.mean - self.mean
        root = np.vstack([self.root, other.root, np.sqrt(self.n_rows * share) * step])
        return Moments(self.n_rows + other.n_rows, self.mean + share * step, compact_root(root))


class Columns(NamedTuple):
    """Of each feature's observed cells."""

    n_observed: np.ndarray
    mean: np.ndarray  # 0 without cells
    squares: np.ndarray  # about the mean

    @classmethod
    def of(cls, values: np.ndarray, observed: np.ndarray) -> Columns:
        count, mean, rows = centre_columns(values, observed)
        return cls(count, mean, np.einsum("ij,ij->j", rows, rows))

    def merge(self, other: Columns) -> Columns:
        count, step = self.n_observed + other.n_observed, other.mean - self.mean
        share = other.n_observed / np.maximum(count, 1)
        squares = self.squares + other.squares + self.n_observed * share * step * step
        return Columns(count, self.mean + share * step, squares)


class Exact(NamedTuple):
    """Sufficient statistics: moments for frequent patterns, and the other rows as they are."""

    groups: dict[bytes, Moments]  # by the bytes of the pattern's mask
    loose: np.ndarray

    @property
    def masks(self) -> np.ndarray:
        return np.frombuffer(b"".join(self.groups), bool).reshape(-1, self.loose.shape[1])

    def with_rows(self, rows: np.ndarray) -> Exact | None:
        """None once it no longer fits in its bound."""
        d, least = rows.shape[1], frequent_count(rows.shape[1])
        rows = np.vstack([self.loose, rows]) if len(self.loose) else rows
        if (observed := ~np.isnan(rows)).all():
            found = [(np.ones(d, bool), rows)] if len(rows) else []
            loose = np.empty((0, d))
        else:
            # Copies of the patterns that have moments make them count as frequent.
            seeds = np.repeat(np.vstack([np.ones(d, bool), self.masks]), least, axis=0)
            sets, rest = group_rows(np.vstack([observed, seeds]), least)
            sets = [own[own < len(rows)] for own in sets if own[0] < len(rows)]
            found = [(observed[own[0]], rows[own][:, observed[own[0]]]) for own in sets]
            loose = rows[rest]
        groups = _joined(self.groups, ((m.tobytes(), Moments.of(own)) for m, own in found))
        # In a block, every pattern is padded to the longest root.
        depth = 1 + min(d, max((own.n_rows for own in groups.values()), default=d))
        held = len(loose) + (len(groups) - _FREE_PATTERNS) * depth
        return Exact(groups, loose) if held * d <= _EXACT_CELLS else None

    def merge(self, other: Exact) -> Exact | None:
        return Exact(_joined(self.groups, other.groups.items()), self.loose).with_rows(other.loose)

    def of_columns(self, kept: np.ndarray) -> Exact:
        groups: dict[bytes, Moments] = {}
        for mask, own in zip(self.masks, self.groups.values(), strict=True):
            if (at := kept[mask]).any():
                narrow = Moments(own.n_rows, own.mean[at], compact_root(own.root[:, at]))
                groups = _joined(groups, [(mask[kept].tobytes(), narrow)])
        loose = self.loose[:, kept]
        return Exact(groups, loose[~np.isnan(loose).all(axis=1)])

    def blocks(self, centre: np.ndarray) -> tuple[Block, ...]:
        parts, blocks = [], []
        for mask, own in zip(self.masks, self.groups.values(), strict=True):
            table = np.zeros((1 + len(own.root), len(centre)))
            table[:, mask] = np.vstack([own.mean - centre[mask], own.root])
            parts.append((own.n_rows, table[0], table[1:]))
        if parts:
            blocks.append(moment_block(parts, 0, self.masks))
        if len(self.loose):
            blocks.append(centred_block(self.loose, centre))
        return tuple(blocks)


class Digest(NamedTuple):
    n_rows: int  # that have an observed cell
    columns: Columns
    exact: Exact | None  # None where too many rows have rare patterns
    sample: np.ndarray  # the rows that drew the lowest `tickets`
    tickets: np.ndarray
    head: np.ndarray  # the first rows, for the serial correlation
    hashes: np.ndarray

    @classmethod
    def of(cls, pieces: Iterable[np.ndarray], width: int, seed: int) -> Digest:
        """Of (row, feature) arrays in order. Digests that will merge need different seeds."""
        none, generator = np.empty((0, width)), np.random.default_rng(seed)
        columns = Columns(*np.zeros((3, width)))
        total = cls(0, columns, Exact({}, none), none, np.empty(0), none, hash_sums(none))
        for rows in pieces:
            observed = ~np.isnan(rows)
            if not observed.all():
                used = observed.any(axis=1)
                rows, observed = rows[used], observed[used]
            if len(rows):
                columns, tickets = Columns.of(rows, observed), generator.random(len(rows))
                own = cls(len(rows), columns, None, rows, tickets, rows, hash_sums(rows))
                total = total._join(own, total.exact and total.exact.with_rows(rows))
        return total

    def merge(self, later: Digest) -> Digest:
        return self._join(later, self.exact and later.exact and self.exact.merge(later.exact))

    def _join(self, later: Digest, exact: Exact | None) -> Digest:
        tickets, n_own = np.concatenate([self.tickets, later.tickets]), len(self.tickets)
        size = max(_SAMPLE_CELLS // self.head.shape[1], _LEAST_SAMPLE)
        kept = np.sort(np.argsort(tickets)[:size])
        return Digest(
            self.n_rows + later.n_rows,
            self.columns.merge(later.columns),
            exact,
            np.vstack([self.sample[kept[kept < n_own]], later.sample[kept[kept >= n_own] - n_own]]),
            tickets[kept],
            np.vstack([self.head, later.head[: SERIAL_ROWS - len(self.head)]]),
            self.hashes + later.hashes,
        )

    def of_columns(self, kept: np.ndarray) -> Digest:
        """Of the features in a mask. The count of rows and the hashes stay those of all."""
        return self._replace(
            columns=Columns(*(part[kept] for part in self.columns)),
            exact=self.exact and self.exact.of_columns(kept),
            sample=self.sample[:, kept],
            head=self.head[:, kept],
        )

    def observations(self) -> Observations:
        """For the likelihood if the digest is exact, and otherwise only for starts and charts."""
        count, centre, squares = self.columns
        blocks = self.exact.blocks(centre) if self.exact else (self._inflated_sample(),)
        variance = squares / np.maximum(count, 1)
        floor = noise_floor(self.sample, variance)
        return Observations(blocks, centre, variance, count, Terms.none(variance), floor)

    def outline(self) -> np.ndarray:
        """Rows with NaN where the data has it. A pattern stops at more rows than features."""
        if self.exact is None:
            return self.sample
        counts = [min(own.n_rows, self.head.shape[1] + 2) for own in self.exact.groups.values()]
        patterns = np.where(self.exact.masks, np.float32(0), np.float32(np.nan))
        return np.vstack([np.repeat(patterns, counts, axis=0), self.exact.loose])

    def _inflated_sample(self) -> Block:
        """The sample, weighted to have the count and the variances of all the rows."""
        block, factor = (
            centred_block(self.sample, self.columns.mean),
            self.n_rows / len(self.sample),
        )
        squares = (block.values**2).sum(axis=(0, 1))
        values = block.values * np.sqrt(self.columns.squares / np.where(squares > 0, squares, 1))
        return Block(values, block.weights * factor**0.5, block.n_rows * factor, block.patterns)


def centred_block(values: np.ndarray, centre: np.ndarray, size: int | None = None) -> Block:
    """Rows with NaN for missing cells, each a group of its own."""
    observed = ~np.isnan(values)
    return row_block(np.where(observed, values - centre, 0.0), values[:, :0], observed, size)


def _joined(
    groups: dict[bytes, Moments], others: Iterable[tuple[bytes, Moments]]
) -> dict[bytes, Moments]:
    return groups | {key: groups[key].merge(own) if key in groups else own for key, own in others}
