"""Rows reduced to what a Gaussian likelihood needs of them, in arrays of a few fixed shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslatent.classical.solvers import compact_root
from bayeslatent.data.resolution import noise_floor
from bayeslatent.data.terms import Terms, least_squares

# Every cell counts as known to within this share of its column's variance. That bounds the
# likelihood of exactly collinear data and is far below any noise that can be estimated.
JITTER = 1e-10

_FEW_PATTERNS = 16
_WIDE = 256  # features
_CHUNK = 256  # groups; the padding makes this divide any block of eight times as many


class Patterns(NamedTuple):
    """Which features each group of rows has: a mask and, for full noise, a list of the gaps."""

    observed: np.ndarray  # (group, feature), 1 or 0
    gaps: Any = None  # (group, gap): missing features, padded with indices past the last feature
    slots: Any = None  # (group, feature): a missing feature's place in `gaps`, else past the end

    def with_gap_lists(self) -> Patterns:
        missing, n_features = self.observed == 0, self.observed.shape[1]
        n_gaps = missing.sum(axis=1)
        width = padded_size(int(n_gaps.max()))
        gaps = np.tile(n_features + np.arange(width, dtype=np.int32), (len(missing), 1))
        slots = np.full(missing.shape, width, dtype=np.int32)
        cells = np.flatnonzero(missing)
        groups, features = np.divmod(cells, n_features)
        places = np.arange(len(cells)) - (np.cumsum(n_gaps) - n_gaps)[groups]
        gaps[groups, places], slots.ravel()[cells] = features, places
        return Patterns(self.observed, gaps, slots)


class Block(NamedTuple):
    """Groups of residual rows, each group with one pattern of missing cells, which hold zero.

    A group may stand for more rows than it has. For any regression B on 1 and the terms, the
    scatter of the `n_rows` original rows about it equals that of `values - weights @ B`.
    """

    values: np.ndarray  # (group, row, feature)
    weights: np.ndarray  # (group, row, 1 + term)
    n_rows: np.ndarray  # (group,)
    patterns: Patterns | None  # None: one group, with nothing missing

    @property
    def observed(self) -> np.ndarray:
        """The (group, feature) mask, also where nothing is missing."""
        return self.patterns.observed if self.patterns else np.ones((1, self.values.shape[-1]))

    def with_gap_lists(self) -> Block:
        return self._replace(patterns=self.patterns and self.patterns.with_gap_lists())

    def in_chunks(self) -> Block | None:
        """With a leading axis of chunks that stay in the cache; None for a short block."""
        if len(self.values) < 8 * _CHUNK or self.patterns is None:
            return None

        def split(array: Any) -> Any:
            shape = len(self.values) // _CHUNK, _CHUNK
            return None if array is None else array.reshape(*shape, *array.shape[1:])

        values, weights, n_rows = map(split, self[:3])
        return Block(values, weights, n_rows, Patterns(*map(split, self.patterns)))


class Observations(NamedTuple):
    """A data set as the likelihood sees it."""

    blocks: tuple[Block, ...]
    centre: np.ndarray  # (feature,): the column means, which were subtracted
    variance: np.ndarray  # (feature,): what the terms leave
    n_observed: np.ndarray  # (feature,)
    terms: Terms
    noise_floor: np.ndarray  # (feature,): the variance that its resolution leaves unexplained
    # (feature,) sums of squares. Where they are given, diagonal noise takes a quicker likelihood,
    # which loses digits as the noise vanishes.
    squares: np.ndarray | None = None
    # Not None if each row stands as itself. Unlike a flag, an empty tuple is never traced.
    separate: tuple[()] | None = None

    @property
    def n_rows(self) -> float:
        return float(sum(block.n_rows.sum() for block in self.blocks))

    def residuals(self, values: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """What least squares on these (row, term) terms leaves of the rows."""
        return values - self.centre - np.nan_to_num(terms - self.terms.centre) @ self.terms.slopes


def padded_size(size: int) -> int:
    """Round up by at most a quarter, so that data sets of similar size share compiled code."""
    step = 1 << max(size.bit_length() - 3, 1)
    return -(-size // step) * step


def frequent_count(width: int) -> int:
    """The number of rows from which a pattern is worth moments of its own."""
    return min(width, 32) + 2


def group_rows(observed: np.ndarray, least: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each pattern that occurs at least `least` times, and all the other rows."""
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    codes = pd.factorize(packed.view(f"S{packed.shape[1]}")[:, 0].astype(object))[0]
    counts = np.bincount(codes)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(counts)
    groups = [order[ends[c] - counts[c] : ends[c]] for c in np.flatnonzero(counts >= least)]
    return groups, np.flatnonzero(counts[codes] < least)


def centre_columns(
    values: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's count and mean, and the rows less those means, with zero for a missing cell."""
    complete = observed.all()
    count = np.full(values.shape[1], len(values)) if complete else observed.sum(axis=0)
    # Going by way of an observed cell makes a constant column exactly zero.
    origin = np.nan_to_num(values[0 if complete else observed.argmax(axis=0), range(len(count))])
    rows = values - origin if complete else np.where(observed, values - origin, 0.0)
    shift = np.ones(len(rows)) @ rows / np.maximum(count, 1)
    rows -= shift if complete else shift * observed
    return count.astype(float), origin + shift, rows


def reduce_rows(
    values: np.ndarray,
    covariates: np.ndarray | None = None,
    *,
    applies: np.ndarray | None = None,
    separate: bool = False,
    list_gaps: bool = True,
) -> Observations:
    """Reduce a (row, feature) array, with NaN for missing cells, to its sufficient statistics.

    Complete rows and frequent patterns become moments, whose size does not depend on the number
    of rows. The other rows stay as they are, and so do all rows if `separate` is set, which the
    Student-t likelihood needs.

    `covariates` is (row, term), and the (term, feature) mask `applies` says where each term acts:
    by default everywhere. A term may be NaN in a row that has none of its features.

    Only full noise needs `list_gaps`.
    """
    values = np.asarray(values, dtype=float)
    design = np.empty((len(values), 0)) if covariates is None else np.asarray(covariates, float)
    observed = ~np.isnan(values)
    complete = observed.all()
    if not complete and (used := observed.any(axis=1)).any() and not used.all():
        values, design, observed = values[used], design[used], observed[used]
        complete = observed.all()
    count, centre, rows = centre_columns(values, observed)
    variance = np.einsum("ij,ij->j", rows, rows) / np.maximum(count, 1)
    design, offset, terms = least_squares(rows, observed, design, applies, variance)
    if design.size:
        rows -= (offset + design @ terms.slopes) * observed
        left = np.einsum("ij,ij->j", rows, rows) / np.maximum(count, 1)
        variance = np.where(left > 1e-20 * variance, left, 0.0)
    if not complete:
        blocks = _incomplete(rows, design, observed, separate)
        blocks = tuple(map(Block.with_gap_lists, blocks)) if list_gaps else blocks
    elif separate:
        size = padded_size(max(len(rows), 16))
        padded, weights = (_pad(part, size)[None] for part in (rows, _with_ones(design)))
        blocks = (Block(padded, weights, np.array([float(len(rows))]), None),)
    else:
        blocks = (_moments(rows, design, [slice(None)], None),)
    floor = noise_floor(values, variance)
    return Observations(
        blocks, centre + offset, variance, count, terms, floor, separate=() if separate else None
    )


def _incomplete(
    rows: np.ndarray, design: np.ndarray, observed: np.ndarray, separate: bool
) -> tuple[Block, ...]:
    if not separate and rows.shape[1] >= _WIDE:
        groups = sorted(group_rows(observed, least=1)[0], key=len)
        if len(groups) <= _FEW_PATTERNS:
            # Wide rows do not reduce, so the others are not padded to the commonest pattern.
            sets = (some for some in (groups[-1:], groups[:-1]) if some)
            return tuple(_moments(rows, design, some, observed) for some in sets)
    groups, rest = group_rows(observed, frequent_count(rows.shape[1] + design.shape[1]))
    # Each further block costs compilation, so it has to take most of the rows off the other.
    if separate or len(rest) > len(rows) / 2:
        return (row_block(rows, design, observed),)
    blocks = [_moments(rows, design, groups, observed)] if groups else []
    if len(rest):
        blocks.append(row_block(rows[rest], design[rest], observed[rest]))
    return tuple(blocks)


def row_block(
    rows: np.ndarray, design: np.ndarray, observed: np.ndarray, size: int | None = None
) -> Block:
    """Each row as a group of its own, padded to `size` groups."""
    size = size or padded_size(max(len(rows), 16))
    values, weights = (_pad(part, size) for part in (rows, _with_ones(design)))
    patterns = Patterns(_pad(observed, size, True).astype(float))
    return Block(values[:, None], weights[:, None], weights[:, 0], patterns)


def _moments(
    rows: np.ndarray, design: np.ndarray, groups: Sequence[Any], observed: np.ndarray | None
) -> Block:
    """Each group's mean and a root of its scatter, with the terms as further columns."""
    table, parts = np.hstack([design, rows]) if design.size else rows, []
    for part in (table[group] for group in groups):
        mean = np.ones(len(part)) @ part / len(part)
        parts.append((len(part), mean, compact_root(part - mean)))
    masks = None if observed is None else observed[[group[0] for group in groups]]
    return moment_block(parts, design.shape[1], masks)


def moment_block(
    parts: Sequence[tuple[int, np.ndarray, np.ndarray]], n_terms: int, masks: np.ndarray | None
) -> Block:
    """From each group's count, mean and root, whose first columns are the terms."""
    count, width = np.array([part[0] for part in parts], dtype=float), len(parts[0][1])
    depth = 1 + min(width, padded_size(max(64 if width < _WIDE else 16, int(count.max()))))
    reduced = np.zeros((len(parts), depth, 1 + width))
    for own, (n_rows, mean, root) in zip(reduced, parts, strict=True):
        own[0], own[1 : 1 + len(root), 1:] = np.sqrt(n_rows) * np.append(1, mean), root
    arrays = reduced[..., 1 + n_terms :].copy(), reduced[..., : 1 + n_terms].copy(), count
    if masks is None or masks.all():
        return Block(*arrays, None)
    size = padded_size(len(parts))
    values, weights, count = (_pad(array, size) for array in arrays)
    return Block(values, weights, count, Patterns(_pad(masks, size, True).astype(float)))


def _with_ones(design: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(design)), design])


def _pad(array: np.ndarray, size: int, fill: bool = False) -> np.ndarray:
    widths = [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=fill)
