"""Kernels, each written once for NumPy and JAX. Importing them does not import JAX."""

from bayeslatent.kernels.base import Kernel, Product, Sum
from bayeslatent.kernels.custom import Custom
from bayeslatent.kernels.names import make_kernel
from bayeslatent.kernels.products import Linear, Polynomial, Spline, Tanh
from bayeslatent.kernels.stationary import ANOVA, RBF, Bessel, Laplace, Matern32, Matern52

__all__ = [
    "ANOVA",
    "RBF",
    "Bessel",
    "Custom",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern32",
    "Matern52",
    "Polynomial",
    "Product",
    "Spline",
    "Sum",
    "Tanh",
    "make_kernel",
]
