"""Pre-images: a regression from the scores of the training rows back to the rows themselves."""

import numpy as np

from bayeslatent.classical.spectra import kernel_axes, project
from bayeslatent.data.copies import is_original, originals
from bayeslatent.kernels import RBF

_MOST_ROWS, _N_LANDMARKS = 20_000, 500


def preimages(scores: np.ndarray, x: np.ndarray, new: np.ndarray, *, linear: bool) -> np.ndarray:
    """Predict the rows that have the scores `new`, from centred `scores` of the rows `x`.

    Least squares gives the linear part. Unless that is all there is, kernel ridge regression fits
    what remains, with the ridge that generalised cross-validation prefers.
    """
    mean = x.mean(axis=0)
    slopes = np.linalg.lstsq(scores, x - mean, rcond=None)[0]
    trend = new @ slopes + mean
    if linear or not scores.any():
        return trend

    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    rows = rows[is_original(originals(x[rows]))]  # a copy would vouch for its original
    scores, residuals = scores[rows], x[rows] - mean - scores[rows] @ slopes
    kernel = RBF(lengthscale=np.sqrt(scores.var(axis=0).sum()))
    axes = kernel_axes(kernel, scores, None, _N_LANDMARKS, 0)
    moments = axes.scores.T @ residuals

    ridges = axes.eigenvalues[0] * np.geomspace(1e-9, 10, 41)
    kept = axes.eigenvalues / (axes.eigenvalues + ridges[:, None])
    explained = (moments**2).sum(axis=1) / axes.eigenvalues
    errors = np.maximum((residuals**2).sum() - (kept * (2 - kept)) @ explained, 0.0)
    ridge = ridges[np.argmin(errors / (len(rows) - kept.sum(axis=1)) ** 2)]

    coefficients = moments / (axes.eigenvalues + ridge)[:, None]
    features = project(kernel, new, axes.landmarks, axes.weights) - axes.offset
    return trend + features @ coefficients
