"""From raw draws of the linear model to aligned loadings and what follows from them."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import block_diag, solve_triangular

from bayeslatent.classical.solvers import varimax
from bayeslatent.data.blocks import JITTER
from bayeslatent.data.constants import Constants
from bayeslatent.data.design import Design
from bayeslatent.data.views import view_slices
from bayeslatent.models.starts import Estimate
from bayeslatent.models.structures import Structure
from bayeslatent.posterior.activity import active_components
from bayeslatent.posterior.alignment import column_signs, matching, principal_rotation, procrustes
from bayeslatent.posterior.constants import narrow_draws
from bayeslatent.posterior.labelled import flat_draws
from bayeslatent.posterior.linear_predictive import LinearPredictive
from bayeslatent.posterior.series import ar_matrices

type Draws = dict[str, np.ndarray]

DIMENSIONS = {
    "canonical_correlation": ("canonical_pair",),
    "degrees_of_freedom": (),
    "relevance": ("source", "component"),
    "loadings": ("feature", "component"),
    "intercept": ("feature",),
    "coefficients": ("feature", "covariate"),
    "ar_coefficients": ("lag", "feature", "other_feature"),
    "noise_variance": ("feature",),
    "noise_covariance": ("feature", "other_feature"),
    "canonical_weights": ("feature", "canonical_pair"),
}

_MOST_MONITORED = 1000  # entries of the covariance matrix


def noise_of(draws: Any) -> Any:
    """Phi in the form that the structure has it: matrices, or else their diagonals."""
    return draws["noise_covariance" if "noise_covariance" in draws else "noise_variance"]


def split_coefficients(draws: Draws, design: Design) -> Draws:
    """The model's (term, feature) coefficients as those of the covariates and of the past."""
    draws, n_common = dict(draws), len(design.covariates.terms)
    if (coefficients := draws.pop("coefficients", None)) is not None:
        if n_common:
            draws["coefficients"] = coefficients[..., :n_common, :].mT.copy()
        if design.ar_order:
            draws["ar_coefficients"] = ar_matrices(coefficients, design)
    return draws


def predictive_of(
    posterior: xr.Dataset, design: Design, draws: slice | np.ndarray, constants: Constants
) -> LinearPredictive:
    """The mixture of some draws over the design's features, with the coefficients joined again."""
    some = {str(name): flat_draws(part)[draws] for name, part in posterior.items()}
    some = narrow_draws(some, DIMENSIONS, constants)
    n_draws, d = some["intercept"].shape
    terms = [some.get("coefficients", np.empty((n_draws, d, 0))).mT]
    for view in view_slices(design.schema.sizes) if design.ar_order else ():
        terms.append(some["ar_coefficients"][..., view].mT.reshape(n_draws, -1, d))
    parts = some["intercept"], some["loadings"], noise_of(some), np.concatenate(terms, axis=1)
    return LinearPredictive(*parts, some.get("degrees_of_freedom"))


class Describer:
    """Aligns draws to the axes of one estimate, which does not depend on the seed."""

    def __init__(
        self,
        estimate: Estimate,
        structure: Structure,
        scale: np.ndarray,
        unit: np.ndarray,
        rotate: bool = False,
    ) -> None:
        """Variances are added up in `unit`. `rotate` asks for varimax axes, not principal ones."""
        self._sizes, self._scale, self._unit = structure.view_sizes, scale, unit
        self._views, (_, loadings, noise) = view_slices(structure.view_sizes), estimate[:3]
        self._symmetry, standard = structure.loadings.symmetry, loadings / scale[:, None]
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
        axes = np.eye(loadings.shape[1])
        if self._symmetry == "rotation":
            axes = principal_rotation(standard, whitened)
        if rotate:
            axes = axes @ varimax(standard @ axes)
        if rotate or self._symmetry != "rotation":
            axes = axes[:, np.argsort(-((standard @ axes) ** 2).sum(axis=0), kind="stable")]
            axes = axes * column_signs(standard @ axes)
        self._target = metric @ axes
        self._loadings, self._noise = loadings @ axes, noise

    def __call__(self, raw: Draws) -> Draws:
        """`raw` holds the model's sites, with a leading axis of draws."""
        if self._null is not None:
            # Where a view never varies, only the jitter bounds what is regressed on it. Left in,
            # that would swamp the weights and amplify any rounding in new rows.
            null, rest = self._null, np.eye(len(self._null)) - self._null
            noise = rest @ noise_of(raw) @ rest.T + null @ noise_of(raw) @ null.T
            raw = raw | {"loadings": rest @ raw["loadings"], "noise_covariance": noise}
        noise = noise_of(raw)
        if self._symmetry == "rotation":
            draws = raw | {"loadings": procrustes(raw["loadings"], self._target)}
        else:
            turns = matching(raw["loadings"], self._target, self._symmetry != "permutation")
            # In place, since fresh memory for wide draws costs more than the products.
            draws = raw | {"loadings": np.require(raw["loadings"], requirements="W")}
            for draw, turn in zip(draws["loadings"], turns, strict=True):
                draw[:] = draw @ turn
            if "relevance" in raw:
                draws["relevance"] = raw["relevance"] @ np.abs(turns)
        return draws | self._canonical_pairs(draws) if len(self._views) == 2 else draws

    def _canonical_pairs(self, draws: Draws) -> Draws:
        """With the weights' signs as in the estimate."""
        loadings, noise, reference = draws["loadings"], noise_of(draws), self._loadings
        n_pairs = min(loadings.shape[-1], *self._sizes)
        if "relevance" in draws:
            # Where a component is off, its loadings scatter about zero. Summed over a wide view,
            # that scatter would make a high correlation in every draw.
            active = active_components(loadings, noise, self._sizes, self._unit)
            kept = np.repeat(active, self._sizes, axis=0)
            loadings, reference = loadings * kept, reference * kept
            n_pairs = min(n_pairs, int(active.all(axis=0).sum()))
        correlations, weights = self._canonical(loadings, noise, n_pairs)
        pattern = reference.T @ self._canonical(reference[None], self._noise[None], n_pairs)[1][0]
        pattern = reference @ pattern
        pattern *= column_signs(pattern / self._scale[:, None])
        agreement = (weights * pattern).sum(axis=1, keepdims=True)
        weights = np.where(agreement < 0, -weights, weights)
        return {"canonical_correlation": correlations, "canonical_weights": weights}

    def _canonical(
        self, loadings: np.ndarray, noise: np.ndarray, n_pairs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The canonical correlations of each draw, and weights that give variates of variance 1.

        Each view's best linear prediction of z holds all that it shares with the other, so this
        is the CCA of the two predictions, whose covariances are only k x k.
        """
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


def monitored(draws: Draws, axes_are_loose: bool = False) -> list[np.ndarray]:
    """What has to converge. Alignment can hide disagreement, so W W' + Phi is included.

    Under ARD, components that are about equally relevant turn slowly into each other.
    """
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
    names = ["intercept", "coefficients", "noise_variance", "degrees_of_freedom"]
    names += [] if axes_are_loose else ["loadings", "canonical_correlation"]
    return [covariance, *(draws[name] for name in names if name in draws)]
