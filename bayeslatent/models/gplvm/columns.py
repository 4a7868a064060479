"""A table as the GP-LVM sees it: standardised columns, grouped by the rows that they have."""

from typing import NamedTuple

import numpy as np

from bayeslatent.data.blocks import group_rows
from bayeslatent.data.resolution import noise_floor
from bayeslatent.data.views import view_slices

LEAST_NOISE = 1e-8  # keeps the likelihood of data without noise finite

type Units = tuple[np.ndarray, np.ndarray]  # each feature's centre and scale


class Block(NamedTuple):
    """Groups of columns of one view. Those in a group lack the same rows, which hold zero.

    After its columns each group has one more that is 1 in its rows. It serves as the mask, and it
    carries the intercept through every linear solve.
    """

    values: np.ndarray  # (row, group, width + 1)
    features: np.ndarray  # (group, width): each column's place among the stacked features


class Columns(NamedTuple):
    """The cells of (x - centre) / scale, in one or two blocks for each view."""

    views: tuple[tuple[Block, ...], ...]
    centre: np.ndarray  # (feature,)
    scale: np.ndarray  # (feature,)
    log_jacobian: np.ndarray  # turns a density of these cells into one of the data as given
    noise_floor: np.ndarray  # (view,): the least noise variance of these cells

    @property
    def n_rows(self) -> int:
        return len(self.views[0][0].values)

    @property
    def units(self) -> Units:
        return self.centre, self.scale

    @property
    def n_cells(self) -> float:
        blocks = (block for view in self.views for block in view)
        return sum(block.values[..., -1].sum() * block.features.shape[1] for block in blocks)

    def batch(self, rows: np.ndarray) -> Columns:
        """Some rows that stand for all. They keep the whole table's centre and Jacobian."""
        views = (tuple(Block(b.values[rows], b.features) for b in view) for view in self.views)
        return self._replace(views=tuple(views))

    def subset(self, rows: np.ndarray) -> Columns:
        """Some rows as a table of their own: centred again, and on the same scale."""
        views, centre, counts = (
            self.batch(rows).views,
            self.centre.copy(),
            np.empty_like(self.scale),
        )
        for values, features in (block for view in views for block in view):
            counts[features] = values[..., -1:].sum(axis=0)
            mean = values[..., :-1].sum(axis=0) / np.maximum(counts[features], 1)
            values[..., :-1] -= mean * values[..., -1:]
            centre[features] += self.scale[features] * mean
        log_jacobian = -np.asarray(counts @ np.log(self.scale))
        return self._replace(views=views, centre=centre, log_jacobian=log_jacobian)


def group_columns(
    values: np.ndarray, view_sizes: tuple[int, ...], standardize: bool = False
) -> Columns:
    """Centre each column, and scale it by its view's pooled spread, or by its own."""
    values = np.asarray(values, dtype=float)
    if values.ndim != 2 or values.shape[1] != sum(view_sizes):
        raise ValueError(f"Views of sizes {view_sizes} cannot make data of shape {values.shape}.")
    observed, spans = ~np.isnan(values), view_slices(view_sizes)
    centre, variance = np.nanmean(values, axis=0), np.nanvar(values, axis=0)
    # From h^2 / 12 to h^2 / (2 pi), where a Gaussian's peak times the step h is 1. With less noise,
    # a map that gave each pattern of answers a point of its own would beat the data's true law.
    rounding = noise_floor(values, variance) * 12 / (2 * np.pi)
    if not standardize:
        variance = np.repeat([variance[span].mean() for span in spans], view_sizes)
    scale = np.sqrt(variance)
    cells = np.where(observed, (values - centre) / scale, 0.0)

    def block(features: np.ndarray) -> Block:
        return Block(np.dstack([cells[:, features], observed[:, features[:, 0]]]), features)

    def blocks(span: slice) -> tuple[Block, ...]:
        # The columns with the commonest pattern share a factorisation, and the rest get one each.
        common = max(group_rows(observed[:, span].T, 1)[0], key=len) + span.start
        features = np.arange(span.start, span.stop)
        rest = np.setdiff1d(features, common)
        if len(common) == 1 or not len(rest):
            return (block(features[:, None] if len(rest) else common[None]),)
        return block(common[None]), block(rest[:, None])

    log_jacobian = -np.asarray(observed.sum(axis=0) @ np.log(scale))
    # A view has one noise variance, so a few coarse columns must not set it for the rest.
    floors = np.array([np.median(rounding[span] / variance[span]) for span in spans])
    return Columns(tuple(map(blocks, spans)), centre, scale, log_jacobian, floors + LEAST_NOISE)
