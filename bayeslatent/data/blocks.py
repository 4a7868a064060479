"""Rows reduced to what a Gaussian likelihood needs of them, in arrays of a few fixed shapes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslatent.classical.solvers import compact_root

# Every cell counts as known to within this share of its column's variance. That bounds the
# likelihood of exactly collinear data and is far below any noise that can be estimated.
JITTER = 1e-10


class Patterns(NamedTuple):
    """Which features each group of rows has, as a mask and as a list of the gaps."""

    observed: np.ndarray  # (group, feature), 1 or 0
    gaps: np.ndarray  # (group, gap): missing features, padded with indices past the last feature
    slots: np.ndarray  # (group, feature): a missing feature's place in `gaps`, else past the end


class Block(NamedTuple):
    """Groups of centred rows, each group with one pattern of missing cells, which hold zero.

    A group may stand for more rows than it has. For any mean m, the scatter of the `n_rows`
    original rows about m equals the scatter of `values - weights * m` about zero.
    """

    values: np.ndarray  # (group, row, feature)
    weights: np.ndarray  # (group, row, 1)
    n_rows: np.ndarray  # (group,)
    patterns: Patterns | None  # None: one group, with nothing missing


class Observations(NamedTuple):
    """A data set as the likelihood sees it."""

    blocks: tuple[Block, ...]
    centre: np.ndarray  # (feature,): the column means, which were subtracted
    variance: np.ndarray  # (feature,)
    n_observed: np.ndarray  # (feature,)


def padded_size(size: int) -> int:
    """Round up by at most a quarter, so that data sets of similar size share compiled code."""
    step = 1 << max(size.bit_length() - 3, 1)
    return -(-size // step) * step


def describe_patterns(observed: np.ndarray) -> Patterns:
    """Index the gaps of a (group, feature) boolean mask."""
    n_features = observed.shape[1]
    n_gaps = (~observed).sum(axis=1, keepdims=True)
    width = padded_size(int(n_gaps.max()))
    order = np.pad(np.argsort(observed, axis=1, kind="stable"), ((0, 0), (0, width)))[:, :width]
    place = np.arange(width)
    return Patterns(
        observed=observed.astype(float),
        gaps=np.where(place < n_gaps, order, n_features + place).astype(np.int32),
        slots=np.where(observed, width, np.cumsum(~observed, axis=1) - 1).astype(np.int32),
    )


def group_rows(observed: np.ndarray, least: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each pattern that occurs at least `least` times, and all the other rows."""
    packed = np.ascontiguousarray(np.packbits(observed, axis=1))
    codes = pd.factorize(packed.view(f"S{packed.shape[1]}")[:, 0].astype(object))[0]
    counts = np.bincount(codes)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(counts)
    groups = [order[ends[c] - counts[c] : ends[c]] for c in np.flatnonzero(counts >= least)]
    return groups, np.flatnonzero(counts[codes] < least)


def reduce_rows(values: np.ndarray) -> Observations:
    """Reduce a (row, feature) array, with NaN for missing cells, to its sufficient statistics.

    Complete rows and frequent patterns become moments, whose size does not depend on the number
    of rows. The other rows stay as they are.
    """
    values = np.asarray(values, dtype=float)
    observed = ~np.isnan(values)
    complete = observed.all()
    count = np.full(values.shape[1], len(values)) if complete else observed.sum(axis=0)
    # Going by way of an observed cell makes a constant column exactly zero.
    origin = np.nan_to_num(values[0 if complete else observed.argmax(axis=0), range(len(count))])
    rows = values - origin if complete else np.where(observed, values - origin, 0.0)
    shift = np.ones(len(rows)) @ rows / np.maximum(count, 1)
    rows -= shift if complete else shift * observed
    variance = np.einsum("ij,ij->j", rows, rows) / np.maximum(count, 1)
    blocks = (_moments([rows], None),) if complete else _incomplete(rows, observed)
    return Observations(blocks, origin + shift, variance, count.astype(float))


def _incomplete(rows: np.ndarray, observed: np.ndarray) -> tuple[Block, ...]:
    if not (used := observed.any(axis=1)).all():
        rows, observed = rows[used], observed[used]
    groups, rest = group_rows(observed, least=min(rows.shape[1], 32) + 2)
    # Each further block costs compilation, so it has to take most of the rows off the other.
    if len(rest) > len(rows) / 2:
        groups, rest = [], np.arange(len(rows))
    blocks = []
    if groups:
        masks = observed[[group[0] for group in groups]]
        blocks.append(_moments([rows[group] for group in groups], masks))
    if len(rest):
        size = padded_size(max(len(rest), 16))
        real = _pad(np.ones(len(rest)), size)
        patterns = describe_patterns(_pad(observed[rest], size, True))
        blocks.append(Block(_pad(rows[rest], size)[:, None], real[:, None, None], real, patterns))
    return tuple(blocks)


def _moments(groups: list[np.ndarray], masks: np.ndarray | None) -> Block:
    n_features = groups[0].shape[1]
    depth = 1 + min(n_features, padded_size(max(64, *map(len, groups))))
    values = np.zeros((len(groups), depth, n_features))
    weights = np.zeros((len(groups), depth, 1))
    count = np.array([len(rows) for rows in groups], dtype=float)
    for g, rows in enumerate(groups):
        mean = np.ones(len(rows)) @ rows / len(rows)
        root = compact_root(rows - mean)
        weights[g, 0] = np.sqrt(len(rows))
        values[g, 0], values[g, 1 : 1 + len(root)] = weights[g, 0] * mean, root
    if masks is None or masks.all():
        return Block(values, weights, count, None)
    size = padded_size(len(groups))
    patterns = describe_patterns(_pad(masks, size, True))
    return Block(_pad(values, size), _pad(weights, size), _pad(count, size), patterns)


def _pad(array: np.ndarray, size: int, fill: bool = False) -> np.ndarray:
    widths = [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=fill)
