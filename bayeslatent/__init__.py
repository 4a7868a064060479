"""Bayesian latent-variable models behind scikit-learn estimators.

Names are imported on first use, so the classical solvers never load JAX.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "CCA": "classical.cca",
    "KernelCCA": "classical.kernel_cca",
    "KernelPCA": "classical.kernel_pca",
    "PCA": "classical.pca",
    "PCCA": "estimators.linear",
    "PPCA": "estimators.linear",
    "FactorAnalysis": "estimators.linear",
    "GPLVM": "estimators.gplvm",
    "DataWarning": "settings",
    "MAP": "settings",
    "NOISE_STRUCTURES": "settings",
    "NUTS": "settings",
    "Prior": "settings",
    "SVI": "settings",
    "compare": "comparison",
    "cross_validate": "validation",
    "from_epochs": "data.series",
    "load": "storage",
    "permutation_test": "permutation",
    "select": "selection",
}
_SUBPACKAGES = ("datasets", "inference", "kernels", "models", "plots")

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
