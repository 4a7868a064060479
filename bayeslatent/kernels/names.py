"""Kernels by name, with the spellings and parameters of scikit-learn and of R's kernlab."""

from dataclasses import fields
from numbers import Real
from typing import Any

import numpy as np

from bayeslatent.kernels.base import Elementary, Kernel
from bayeslatent.kernels.custom import Custom
from bayeslatent.kernels.products import Linear, Polynomial, Spline, Tanh
from bayeslatent.kernels.stationary import ANOVA, RBF, Bessel, Laplace, Matern32, Matern52

_NAMES: dict[str, type[Elementary]] = {
    "rbf": RBF,
    "laplace": Laplace,
    "matern32": Matern32,
    "matern52": Matern52,
    "bessel": Bessel,
    "anova": ANOVA,
    "linear": Linear,
    "poly": Polynomial,
    "polynomial": Polynomial,
    "tanh": Tanh,
    "sigmoid": Tanh,
    "spline": Spline,
}
# With kernlab's names come its defaults.
_KERNLAB: dict[str, tuple[type[Elementary], dict[str, float]]] = {
    "rbfdot": (RBF, {"lengthscale": 0.5**0.5}),
    "laplacedot": (Laplace, {}),
    "besseldot": (Bessel, {}),
    "anovadot": (ANOVA, {"lengthscale": 0.5**0.5}),
    "vanilladot": (Linear, {}),
    "polydot": (Polynomial, {"degree": 1}),
    "tanhdot": (Tanh, {}),
    "splinedot": (Spline, {}),
}
_WIDTHS = ("lengthscale", "gamma", "sigma", "scale")


def make_kernel(
    kernel: Any, /, *, default_width: dict[str, float] | None = None, **parameters: Any
) -> Kernel:
    """Build a kernel from its name or from a function. A `Kernel` is returned as it is.

    Parameters
    ----------
    kernel : str, callable or Kernel
    default_width : dict, optional
        Such as {"gamma": 0.25}. It applies when `parameters` set no width, except to the linear and
        spline kernels and under kernlab's names.
    **parameters
        The kernel's fields; those that are None are ignored. `coef0` stands for `offset`. In place
        of `lengthscale`, `gamma`, `sigma` or `scale` gives the factor on the squared distance
        (RBF, ANOVA), the distance (Laplace, Matern, Bessel) or the dot product.

    Examples
    --------
    >>> make_kernel("rbfdot", sigma=0.125)
    RBF(lengthscale=2.0, variance=1.0)
    """
    given = {name: value for name, value in parameters.items() if value is not None}
    if isinstance(kernel, Kernel):
        if given:
            raise ValueError(f"The kernel object holds its own parameters, so drop {list(given)}.")
        return kernel
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        named = (name for name, kind in _NAMES.items() if kind is kernel)
        return make_kernel(name, **given) if (name := next(named, None)) else kernel(**given)
    if callable(kernel):
        return Custom(kernel, given)
    if not isinstance(kernel, str) or kernel not in _NAMES | _KERNLAB:
        raise ValueError(
            f"There is no kernel {kernel!r}. Give a Kernel, a function, or one of "
            f"{', '.join([*_NAMES, *_KERNLAB])}."
        )
    kind, defaults = _KERNLAB.get(kernel) or (_NAMES[kernel], {})

    if kernel in _NAMES and kind not in (Linear, Spline) and given.keys().isdisjoint(_WIDTHS):
        given |= default_width or {}
    widths = [name for name in _WIDTHS if name in given]
    for synonyms in (widths, sorted(given.keys() & {"coef0", "offset"})):
        if len(synonyms) > 1:
            raise ValueError(f"{' and '.join(synonyms)} set the same thing. Give only one.")
    if widths and widths != ["lengthscale"]:
        given["lengthscale"] = _lengthscale(kind, widths[0], given.pop(widths[0]))
    if "coef0" in given:
        given["offset"] = given.pop("coef0")

    known = [field.name for field in fields(kind)]
    if unknown := sorted(given.keys() - known):
        raise ValueError(f"The kernel {kernel!r} has no parameter {unknown}: it takes {known}.")
    return kind(**defaults | given)


def _lengthscale(kind: type[Elementary], name: str, rate: Any) -> np.ndarray:
    if not all(isinstance(one, Real) and 0 < float(one) < np.inf for one in np.ravel(rate)):
        raise ValueError(f"{name} must be positive and finite, not {rate!r}.")
    rate = np.asarray(rate, dtype=float)
    if kind in (RBF, ANOVA):
        return (2 * rate) ** -0.5
    return 1 / rate if kind.stationary else rate**-0.5
