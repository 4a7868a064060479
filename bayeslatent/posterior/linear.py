"""From raw draws of the linear model to aligned loadings and what follows from them."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayeslatent.data.blocks import JITTER
from bayeslatent.data.views import view_slices
from bayeslatent.models.starts import Estimate
from bayeslatent.posterior.alignment import column_signs, principal_rotation, procrustes

Draws = dict[str, np.ndarray]

_MOST_MONITORED = 1000  # entries of the covariance matrix


def noise_of(draws: Any) -> Any:
    """Phi in the form that the structure has it: matrices, or else their diagonals."""
    return draws["noise_covariance" if "noise_covariance" in draws else "noise_variance"]


class Describer:
    """Aligns draws to the axes of one estimate, which does not depend on the seed."""

    def __init__(self, estimate: Estimate, view_sizes: tuple[int, ...], scale: np.ndarray) -> None:
        self._views, (_, loadings, noise) = view_slices(view_sizes), estimate
        self._null = _null_projection(estimate, self._views, scale)
        if noise.ndim == 1:
            whitened, metric = loadings / np.sqrt(noise)[:, None], loadings / scale[:, None] ** 2
        else:
            whitened = solve_triangular(np.linalg.cholesky(noise), loadings, lower=True)
            metric = np.concatenate(
                [_regress(loadings[None], noise[None], v)[0] for v in self._views]
            )
        # Distances are measured after whitening each block of the noise by its total covariance,
        # so that no feature or view counts for more because of its units.
        rotation = principal_rotation(loadings / scale[:, None], whitened)
        self._target = metric @ rotation
        if len(view_sizes) == 2:
            weights = self._canonical(loadings[None], noise[None])[1][0]
            pattern = loadings @ (loadings.T @ weights)
            self._sign_target = pattern * column_signs(pattern / scale[:, None])

    def __call__(self, raw: Draws) -> Draws:
        """`raw` holds the model's sites, with a leading axis of draws."""
        if self._null is not None:
            # Where a view never varies, only the jitter bounds what is regressed on it. Left in,
            # that would swamp the weights and amplify any rounding in new rows.
            null, rest = self._null, np.eye(len(self._null)) - self._null
            noise = rest @ noise_of(raw) @ rest.T + null @ noise_of(raw) @ null.T
            raw = raw | {"loadings": rest @ raw["loadings"], "noise_covariance": noise}
        noise = noise_of(raw)
        loadings = procrustes(raw["loadings"], self._target)
        draws = raw | {"loadings": loadings}
        if len(self._views) == 2:
            correlations, weights = self._canonical(loadings, noise)
            agreement = (weights * self._sign_target).sum(axis=1, keepdims=True)
            draws["canonical_correlation"] = correlations
            draws["canonical_weights"] = np.where(agreement < 0, -weights, weights)
        return draws

    def _canonical(self, loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The canonical correlations of each draw, and weights that give variates of variance 1.

        Each view's best linear prediction of z holds all that it shares with the other, so this
        is the CCA of the two predictions, whose covariances are only k x k.
        """
        n_pairs = min(loadings.shape[-1], *(view.stop - view.start for view in self._views))
        bases, shares = [], []
        for view in self._views:
            gain = _regress(loadings, noise, view)
            variances, axes = np.linalg.eigh(loadings[:, view].mT @ gain)
            sd = np.sqrt(np.maximum(variances, 0))[:, None]
            real = sd > 1e-7 * sd[..., -1:]
            bases.append(gain @ np.divide(axes, sd, out=np.zeros_like(axes), where=real))
            shares.append(axes * sd)
        left, correlations, right = np.linalg.svd(shares[0].mT @ shares[1])
        weights = np.concatenate([bases[0] @ left, bases[1] @ right.mT], axis=1)
        return np.minimum(correlations[:, :n_pairs], 1.0), weights[..., :n_pairs]


def _null_projection(
    estimate: Estimate, views: list[slice], scale: np.ndarray
) -> np.ndarray | None:
    """Under full noise, the projection on any directions in which a view does not vary."""
    if estimate.noise.ndim == 1:
        return None
    total = (estimate.noise + estimate.loadings @ estimate.loadings.T) / np.outer(scale, scale)
    spectra = (np.linalg.eigh(total[view, view]) for view in views)
    axes = block_diag(*(vectors[:, values < 10 * JITTER] for values, vectors in spectra))
    return scale[:, None] * (axes @ axes.T) / scale if axes.size else None


def _regress(loadings: np.ndarray, noise: np.ndarray, view: slice) -> np.ndarray:
    """The coefficients of z on one view: (W W' + Phi)^-1 W, both restricted to the view."""
    loadings = loadings[:, view]
    if noise.ndim == 3:
        return np.linalg.solve(noise[:, view, view] + loadings @ loadings.mT, loadings)
    weighted = loadings / noise[:, view, None]
    return weighted @ np.linalg.inv(loadings.mT @ weighted + np.eye(loadings.shape[-1]))


def monitored(draws: Draws) -> list[np.ndarray]:
    """What has to converge. Alignment can hide disagreement, so W W' + Phi is included."""
    loadings = draws["loadings"]
    if (d := loadings.shape[-2]) ** 2 <= 2 * _MOST_MONITORED:
        rows, columns = np.triu_indices(d)
    else:
        rows, columns = np.random.default_rng(0).integers(d, size=(2, _MOST_MONITORED))
    covariance = np.einsum("...k,...k->...", loadings[..., rows, :], loadings[..., columns, :])
    if "noise_covariance" in draws:
        covariance += draws["noise_covariance"][..., rows, columns]
    else:
        covariance += draws["noise_variance"][..., rows] * (rows == columns)
    names = ("loadings", "intercept", "noise_variance", "canonical_correlation")
    return [covariance, *(draws[name] for name in names if name in draws)]
