"""The true values that a fit's quantities stand for, computed in the slow and obvious way."""

import numpy as np
from scipy.linalg import block_diag, orthogonal_procrustes, sqrtm

from bayeslatent.datasets import Simulation


def canonical_split(covariance, dx, k):
    """A two-view covariance's canonical correlations, and the loadings that split it evenly."""
    root_x, root_y = sqrtm(covariance[:dx, :dx]), sqrtm(covariance[dx:, dx:])
    whitened = np.linalg.solve(root_x, covariance[:dx, dx:]) @ np.linalg.inv(root_y)
    left, correlations, right = np.linalg.svd(whitened)
    directions = np.vstack([root_x @ left[:, :k], root_y @ right[:k].T])
    return correlations[:k], directions * np.sqrt(correlations[:k])


def on_axes_of(fit, truth, generator):
    """The true loadings and scores in the fit's convention."""
    loadings, scores, covariance = truth.loadings, truth.scores, truth.covariance
    if fit.noise == "full":
        # Only the covariance is identified, so the scores are drawn anew for the even split.
        loadings = canonical_split(covariance, fit.n_features_in_, fit.n_components)[1]
        gain = np.linalg.solve(covariance, loadings)
        left_over = np.eye(fit.n_components) - loadings.T @ gain
        errors = generator.multivariate_normal(np.zeros(fit.n_components), left_over, len(scores))
        scores = truth.complete @ gain + errors
    sd = np.sqrt(np.diag(covariance))[:, None]
    rotation = orthogonal_procrustes(loadings / sd, fit.loadings_ / sd)[0]
    return loadings @ rotation, scores @ rotation


def with_correlations(correlations, n_samples, seed, sizes=(10, 8)):
    """Two views with these canonical correlations, and random covariances of their own."""
    generator, k = np.random.default_rng(seed), len(correlations)
    mixing = block_diag(*(generator.standard_normal((d, 2 * d)) / np.sqrt(2 * d) for d in sizes))
    within = block_diag(*(np.ones((d, d)) for d in sizes))
    roots = np.linalg.cholesky(mixing @ mixing.T)
    frames = np.vstack([np.linalg.qr(generator.standard_normal((d, k)))[0] for d in sizes])
    loadings = roots @ frames * np.sqrt(correlations)
    noise = within * (roots @ roots.T - loadings @ loadings.T)
    scores = generator.standard_normal((n_samples, k))
    rows = scores @ loadings.T + generator.multivariate_normal(
        np.zeros(sum(sizes)), noise, n_samples
    )
    return Simulation(tuple(np.split(rows, [sizes[0]], axis=1)), rows, scores, loadings, noise)


def covariance_draws(posterior):
    """(chain, draw, feature, feature) draws of W W' + Phi."""
    loadings = posterior["loadings"].values
    if "noise_covariance" in posterior:
        return loadings @ loadings.mT + posterior["noise_covariance"].values
    variances = posterior["noise_variance"].values
    return loadings @ loadings.mT + variances[..., None] * np.eye(variances.shape[-1])
