"""The likelihood of the linear models, with the scores and the missing cells integrated out."""

import jax
import numpy as np

from bayeslatent.data.blocks import JITTER, Block, Observations
from bayeslatent.models.covariance import Covariance
from bayeslatent.models.linalg import Array

LOG_2PI = np.log(2 * np.pi)

_CHUNK = 256  # groups; the padding makes this divide any block of eight times as many


def log_likelihood(data: Observations, mean: Array, covariance: Covariance) -> Array:
    """The log density of all observed cells under N(mean, covariance)."""

    def deviance_of(block: Block) -> Array:
        rows = block.values - block.weights * (mean - data.centre)
        if block.patterns is not None:
            rows = rows * block.patterns.observed[:, None]
        given = covariance.condition(rows, block.patterns)
        return (block.n_rows * given.log_det).sum() + given.distance.sum()

    deviance = LOG_2PI * data.n_observed.sum()
    for block in data.blocks:
        if len(block.values) < 8 * _CHUNK:
            deviance += deviance_of(block)
        else:
            # In chunks that stay in the cache, and whose intermediates the gradient does not keep.
            chunks = jax.tree.map(lambda part: part.reshape(-1, _CHUNK, *part.shape[1:]), block)
            deviance += jax.lax.map(jax.checkpoint(deviance_of), chunks).sum()
    # What the jitter adds to the distances; for complete rows, as if added to the variances.
    deviance += JITTER * (data.n_observed * data.variance * covariance.precision_diagonal()).sum()
    return -0.5 * deviance
