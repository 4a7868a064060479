"""Pictures of fits. Each function draws on `ax`, or on a new figure, and returns the axes."""

from bayeslatent.plots.components import (
    canonical_correlations,
    loadings,
    relevance,
    variance_explained,
)
from bayeslatent.plots.evidence import comparison, convergence
from bayeslatent.plots.imputation import imputed
from bayeslatent.plots.latent import biplot, latent_map, scores
from bayeslatent.plots.noise import noise_covariance, noise_structures

__all__ = [
    "biplot",
    "canonical_correlations",
    "comparison",
    "convergence",
    "imputed",
    "latent_map",
    "loadings",
    "noise_covariance",
    "noise_structures",
    "relevance",
    "scores",
    "variance_explained",
]
