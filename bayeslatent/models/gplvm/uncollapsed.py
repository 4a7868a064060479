"""The variational bound with the inducing values kept, which makes it a sum over rows.

Each column is a linear model on the whitened basis and a constant, with standard normal weights
(Hensman, Fusi and Lawrence 2013). Everything here takes NumPy or JAX arrays.
"""

from typing import NamedTuple

import numpy as np

from bayeslatent.arrays import Array, namespace
from bayeslatent.models.gplvm.expectations import Psi, psi_statistics
from bayeslatent.models.gplvm.likelihood import whiten, whitened_basis
from bayeslatent.models.gplvm.model import INTERCEPT_SCALE
from bayeslatent.models.gplvm.objective import Objective, State, divergence
from bayeslatent.models.likelihood import LOG_2PI
from bayeslatent.models.linalg import diagonal


class Sums(NamedTuple):
    """A block's sums over rows. Below, k is the basis at z, followed by the constant."""

    cross: Array  # (group, width, basis): of each column times E k
    square: Array  # (group, basis, basis): of E k k'
    rest: Array  # of the squared cells, and of the variance that the basis leaves each
    count: Array  # of cells


class Weights(NamedTuple):
    """A Gaussian for the weights of each column of a block."""

    mean: Array  # (group, width, basis)
    covariance: Array  # (group, basis, basis)
    divergence: Array  # from their prior


def row_sums(objective: Objective, state: State, factor: float) -> list[Sums]:
    """For the blocks of all views in turn, with each row counted `factor` times."""
    found = []
    for process, blocks in zip(objective.processes(state), objective.data.views, strict=True):
        basis, tables = whitened_basis(process, objective.hasty), [b.values for b in blocks]
        each = map(
            _sums, psi_statistics(basis, objective.inputs(state), tables), tables, strict=True
        )
        found += [Sums(*(factor * part for part in sums)) for sums in each]
    return found


def best_weights(objective: Objective, state: State, sums: list[Sums]) -> list[Weights]:
    """Those that maximise the bound of the rows behind `sums`, and so collapse it."""
    return list(map(_best, sums, _noises(objective, state), strict=True))


def uncollapsed_bound(
    objective: Objective, state: State, sums: list[Sums], weights: list[Weights], factor: float
) -> Array:
    """An unbiased estimate from a random share 1 / `factor` of the rows, and their `sums`.

    On all rows and at the best weights it is `Objective.terms(state).objective`.
    """
    blocks = sum(map(_block_bound, sums, weights, _noises(objective, state), strict=True))
    return objective.data.log_jacobian + blocks - factor * divergence(state)


def _noises(objective: Objective, state: State) -> list[Array]:
    views = zip(objective.processes(state), objective.data.views, strict=True)
    return [process.noise for process, blocks in views for _ in blocks]


def _sums(psi: Psi, values: Array) -> Sums:
    xp, width = namespace(psi.cross, values), values.shape[-1] - 1
    totals = values.sum(axis=0)
    cross = xp.concatenate([psi.cross, INTERCEPT_SCALE * totals[..., None]], axis=-1)
    edge = INTERCEPT_SCALE * cross[:, -1:]
    square = xp.block([[(psi.square + psi.square.mT) / 2, edge[..., :-1].mT], [edge]])
    unexplained = psi.trace.sum() - diagonal(psi.square).sum()
    rest = (values[..., :-1] ** 2).sum() + width * unexplained
    return Sums(cross[:, :-1], square, rest, width * totals[:, -1].sum())


def _best(sums: Sums, noise: Array) -> Weights:
    xp, (_, width, size) = namespace(sums.square), sums.cross.shape
    identity = xp.broadcast_to(np.eye(size), sums.square.shape)
    sides = xp.concatenate([sums.cross / noise, identity], axis=1)
    whitened, log_det = whiten(identity + sums.square / noise, sides)
    solved = whitened @ whitened[:, width:].mT
    mean, covariance = solved[:, :width], solved[:, width:]
    spread = (diagonal(covariance) - 1).sum() + log_det.sum()
    return Weights(mean, covariance, ((mean**2).sum() + width * spread) / 2)


def _block_bound(sums: Sums, weights: Weights, noise: Array) -> Array:
    mean, width = weights.mean, weights.mean.shape[1]
    errors = sums.rest + (mean * (mean @ sums.square - 2 * sums.cross)).sum()
    errors = errors + width * (sums.square * weights.covariance).sum()
    log_noise = namespace(noise).log(noise)
    return -(sums.count * (LOG_2PI + log_noise) + errors / noise) / 2 - weights.divergence
