"""What every kernel offers, and sums and products of kernels."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from bayeslatent.arrays import Array, namespace


def is_lengthscale(name: str) -> bool:
    """Of a hyperparameter's name, which in a sum or product starts with its term's."""
    return name.rpartition(".")[2] == "lengthscale"


def plain(value: Any) -> Any:
    """Numbers as a float or a tuple of floats, which hash and compare. JAX arrays pass through."""
    if namespace(value) is not np:
        return value
    array = np.asarray(value, dtype=float)
    return float(array) if array.ndim == 0 else tuple(array.tolist())


class Kernel(ABC):
    """An immutable similarity between rows. Combine kernels with `+` and `*`.

    Results are JAX arrays if an input or a hyperparameter is one, and NumPy arrays otherwise.
    """

    @abstractmethod
    def __call__(self, x: Array, y: Array = None) -> Array:
        """The (n, m) matrix between the rows of `x`, (n, d), and of `y`, (m, d), or `x` itself."""

    @abstractmethod
    def diagonal(self, x: Array) -> Array:
        """The (n,) diagonal of `self(x)`, without forming the matrix."""

    @abstractmethod
    def hyperparameters(self) -> dict[str, Array]:
        """The positive numbers that a Gaussian process can learn, by name."""

    @abstractmethod
    def _replace(self, values: Mapping[str, Array]) -> Self: ...

    @abstractmethod
    def check_covariance(self, n_dimensions: int) -> None:
        """Raise a ValueError with the reason unless this is a covariance on `n_dimensions`."""

    def with_hyperparameters(self, values: Mapping[str, Array]) -> Self:
        """A copy with some or all hyperparameters replaced, by traced JAX arrays if need be."""
        known = self.hyperparameters()
        if unknown := sorted(set(values) - set(known)):
            raise ValueError(
                f"{type(self).__name__} has no hyperparameter {unknown}: it has {list(known)}."
            )
        return self._replace(values)

    def structure(self) -> Self:
        """The kernel with every hyperparameter at 1, to be passed to `jax.jit` as static.

        It is hashable, and equal for kernels that differ only in their hyperparameters' values.
        """
        values = self.hyperparameters()
        return self._replace({name: np.ones(np.shape(value)) for name, value in values.items()})

    def per_dimension(self, n_dimensions: int) -> Self:
        """A copy in which every lengthscale has one entry for each dimension."""
        return self._replace(
            {
                name: _checked_lengthscale(value, n_dimensions) * np.ones(n_dimensions)
                for name, value in self.hyperparameters().items()
                if is_lengthscale(name)
            }
        )

    def __add__(self, other: Kernel) -> Sum:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel) -> Product:
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented


@dataclass(frozen=True, kw_only=True)
class Elementary(Kernel):
    """`variance` times a formula in the inputs divided by `lengthscale`.

    The lengthscale is one number, or one for each dimension.
    """

    lengthscale: Array = 1.0
    variance: Array = 1.0

    # Whether shifting both inputs alike leaves the kernel as it was.
    stationary: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("lengthscale", "variance"):
            object.__setattr__(self, name, plain(getattr(self, name)))
        kind = type(self).__name__
        for name, value in self.hyperparameters().items():
            if namespace(value) is np and not np.all((value > 0) & np.isfinite(value)):
                raise ValueError(f"{kind}'s {name} must be positive and finite, not {value}.")
        if np.ndim(self.lengthscale) > 1 or np.ndim(self.variance):
            raise ValueError(f"{kind} takes one variance, and one lengthscale or a list of them.")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is float and not (isinstance(value, Real) and np.isfinite(float(value))):
                raise ValueError(f"{kind}'s {field.name} must be a finite number, not {value!r}.")

    @abstractmethod
    def _matrix(self, xp: Any, x: Array, y: Array) -> Array: ...

    @abstractmethod
    def _diagonal(self, xp: Any, x: Array) -> Array: ...

    def _covariance_fault(self, n_dimensions: int) -> str | None:
        return None

    def __call__(self, x: Array, y: Array = None) -> Array:
        xp, lengthscale, (x, y) = self._read(x, x if y is None else y)
        if self.stationary:
            centre = y.mean(axis=0)
            x, y = x - centre, y - centre
        return self.variance * self._matrix(xp, x / lengthscale, y / lengthscale)

    def diagonal(self, x: Array) -> Array:
        xp, lengthscale, (x,) = self._read(x)
        return self.variance * self._diagonal(xp, x / lengthscale)

    def hyperparameters(self) -> dict[str, Array]:
        return {name: namespace(value).asarray(value) for name, value in self._positive().items()}

    def check_covariance(self, n_dimensions: int) -> None:
        _checked_lengthscale(self.hyperparameters()["lengthscale"], n_dimensions)
        if fault := self._covariance_fault(n_dimensions):
            raise ValueError(
                f"The {type(self).__name__} kernel cannot be the covariance of a Gaussian process "
                f"in {n_dimensions} dimensions: {fault}."
            )

    def _positive(self) -> dict[str, Any]:
        return {"lengthscale": self.lengthscale, "variance": self.variance}

    def _replace(self, values: Mapping[str, Array]) -> Self:
        return replace(self, **values)

    def _read(self, *inputs: Array) -> tuple[Any, Array, list[Array]]:
        values = self.hyperparameters()
        xp = namespace(*inputs, *values.values())
        arrays = [xp.asarray(a, dtype=float) for a in inputs]
        if any(a.ndim != 2 or a.shape[1:] != arrays[0].shape[1:] for a in arrays):
            raise ValueError(
                "A kernel takes tables of rows by dimensions, all equally wide, but the shapes are "
                f"{[a.shape for a in arrays]}."
            )
        return xp, _checked_lengthscale(values["lengthscale"], arrays[0].shape[1]), arrays


@dataclass(frozen=True)
class _Pair(Kernel):
    """Two kernels, whose hyperparameters are named "left.variance", "right.variance" and so on."""

    left: Kernel
    right: Kernel

    _combine: ClassVar[Callable[..., Array]]

    def __call__(self, x: Array, y: Array = None) -> Array:
        return self._combine(self.left(x, y), self.right(x, y))

    def diagonal(self, x: Array) -> Array:
        return self._combine(self.left.diagonal(x), self.right.diagonal(x))

    def hyperparameters(self) -> dict[str, Array]:
        return {
            f"{side}.{name}": value
            for side in ("left", "right")
            for name, value in getattr(self, side).hyperparameters().items()
        }

    def check_covariance(self, n_dimensions: int) -> None:
        self.left.check_covariance(n_dimensions)
        self.right.check_covariance(n_dimensions)

    def _replace(self, values: Mapping[str, Array]) -> Self:
        sides: dict[str, dict[str, Array]] = {"left": {}, "right": {}}
        for path, value in values.items():
            side, _, name = path.partition(".")
            sides[side][name] = value
        return type(self)(self.left._replace(sides["left"]), self.right._replace(sides["right"]))


class Sum(_Pair):
    """`left + right`."""

    _combine = staticmethod(operator.add)


class Product(_Pair):
    """`left * right`, entry by entry."""

    _combine = staticmethod(operator.mul)


def degree_fault(degree: float) -> str | None:
    """Why a covariance raised to this power may not be one."""
    if degree >= 0 and float(degree).is_integer():
        return None
    return f"its degree is {degree}, and only whole powers stay positive semi-definite"


def _checked_lengthscale(lengthscale: Array, n_dimensions: int) -> Array:
    if lengthscale.shape not in ((), (n_dimensions,)):
        raise ValueError(
            f"The kernel has {len(lengthscale)} lengthscales, but its inputs have {n_dimensions} "
            "dimensions. Give one lengthscale, or one for each dimension."
        )
    return lengthscale
