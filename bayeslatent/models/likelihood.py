"""The likelihood of the linear models, with the scores and the missing cells integrated out."""

import numpy as np

from bayeslatent.data.blocks import JITTER, Observations
from bayeslatent.models.covariance import Covariance
from bayeslatent.models.linalg import Array

LOG_2PI = np.log(2 * np.pi)


def log_likelihood(data: Observations, mean: Array, covariance: Covariance) -> Array:
    """The log density of all observed cells under N(mean, covariance)."""
    deviance = LOG_2PI * data.n_observed.sum()
    for block in data.blocks:
        rows = block.values - block.weights * (mean - data.centre)
        if block.patterns is not None:
            rows = rows * block.patterns.observed[:, None]
        given = covariance.condition(rows, block.patterns)
        deviance += (block.n_rows * given.log_det).sum() + given.distance.sum()
    # What the jitter adds to the distances; for complete rows, as if added to the variances.
    deviance += JITTER * (data.n_observed * data.variance * covariance.precision_diagonal()).sum()
    return -0.5 * deviance
