"""An estimator's attributes as JSON, with the bulk of their numbers set aside as datasets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

import bayeslatent
from bayeslatent.base import ViewEstimator
from bayeslatent.storage.groups import as_group

# A file names a class without its module, and loading builds no class from outside these.
_RECORD_MODULES = (
    "settings",
    "data.covariates",
    "data.design",
    "data.views",
    "kernels",
    "inference.report",
)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Encoder:
    """Each value becomes a JSON scalar, or an object whose one key says what it was."""

    def __init__(self, groups: Mapping[str, xr.Dataset]) -> None:
        """`groups` are written anyway, so what they hold is only referred to."""
        self.groups, self.arrays = dict(groups), dict[str, np.ndarray]()
        self.functions: list[Callable[..., Any]] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self(value.item())
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return {"float": repr(value)}
        if isinstance(value, ViewEstimator):
            return {"estimator": [_library_name(value), self._attributes(value)]}
        if isinstance(value, xr.Dataset):
            return self._dataset(value)
        if _is_record(type(value)):
            names = [f.name for f in fields(value)] if is_dataclass(value) else value._fields
            return {"record": [type(value).__name__, {n: self(getattr(value, n)) for n in names}]}
        if isinstance(value, Mapping):
            return {"dict": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple | range):
            return {"list" if isinstance(value, list) else "tuple": [self(item) for item in value]}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self(value.get_state(legacy=False))}
        if isinstance(value, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence):
            return {"generator": self(np.random.default_rng(value).bit_generator.state)}
        if callable(value):
            if value not in self.functions:
                self.functions.append(value)
            return {"function": self.functions.index(value)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        raise TypeError(f"A {type(value).__name__} cannot be saved: {value!r}.")

    def _attributes(self, estimator: ViewEstimator) -> dict[str, Any]:
        attributes = dict(vars(estimator))
        # Another library's estimator only chose the start, and could not be stored safely.
        if not isinstance(attributes.get("init", ""), str | ViewEstimator):
            attributes["init"] = "auto"
        return {name: self(value) for name, value in attributes.items()}

    def _dataset(self, dataset: xr.Dataset) -> dict[str, Any]:
        """A group, and what `as_group` takes out of it or changes."""
        known = (name for name, group in self.groups.items() if group is dataset)
        self.groups[name := next(known, f"dataset_{len(self.groups)}")] = dataset
        written = as_group(dataset).variables
        kept = {key for key, part in written.items() if part.equals(dataset.variables[key])}
        rest = (
            {key: (part.dims, part.values.copy()) for key, part in parts.items() if key not in kept}
            for parts in (dataset.coords, dataset.data_vars)
        )
        return {"dataset": [name, *map(self, rest)]}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        for name, group in self.groups.items():
            for variable, data in group.data_vars.items():
                if data.values is array:
                    return {"variable": [name, variable]}
        # The memory order decides how sums are rounded, so it is kept too.
        order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        flat, layout = array.ravel(order), [array.dtype.str, array.shape, order]
        if array.dtype.kind in "OU" or array.size == 0:
            return {"array": [[self(item) for item in flat.tolist()], *layout]}
        self.arrays[name := f"array_{len(self.arrays)}"] = (
            flat.view(np.int64) if array.dtype.kind == "M" else flat
        )
        return {"array": [name, *layout]}


class Decoder:
    """The inverse of `Encoder`."""

    def __init__(
        self,
        groups: Mapping[str, xr.Dataset],
        arrays: Mapping[str, np.ndarray],
        functions: Sequence[Callable[..., Any]],
    ) -> None:
        self._groups, self._arrays, self._functions = groups, arrays, functions

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "float":
                return float(content)
            case "estimator":
                estimator = object.__new__(_estimator_class(content[0]))
                vars(estimator).update({name: self(item) for name, item in content[1].items()})
                return estimator
            case "dataset":
                coordinates, variables = map(self, content[1:])
                return self._groups[content[0]].assign_coords(coordinates).assign(variables)
            case "variable":
                return self._groups[content[0]][content[1]].values
            case "record":
                return _record_class(content[0])(**{n: self(v) for n, v in content[1].items()})
            case "dict":
                return {self(key): self(item) for key, item in content}
            case "list":
                return [self(item) for item in content]
            case "tuple":
                return tuple(self(item) for item in content)
            case "random_state":
                return np.random.RandomState(_bit_generator(self(content)))
            case "generator":
                return np.random.Generator(_bit_generator(self(content)))
            case "function":
                return self._functions[content]
            case "array":
                source, dtype, shape, order = content
                flat = self._arrays[source] if isinstance(source, str) else list(map(self, source))
                return np.asarray(flat, dtype=dtype).reshape(shape, order=order)
        raise ValueError(f"unknown kind of value {kind!r}")


def _is_record(kind: Any) -> bool:
    plain = isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields"))
    return plain and kind.__module__.startswith(tuple(f"bayeslatent.{m}" for m in _RECORD_MODULES))


def _record_class(name: str) -> Any:
    for module in _RECORD_MODULES:
        if _is_record(found := getattr(import_module(f"bayeslatent.{module}"), name, None)):
            return found
    raise ValueError(f"unknown record {name!r}")


def _library_name(estimator: ViewEstimator) -> str:
    """The name of its class, or for a user's subclass, of the class that it extends."""
    return next(
        c.__name__ for c in type(estimator).__mro__ if c.__module__.startswith("bayeslatent.")
    )


def _estimator_class(name: str) -> Any:
    found = getattr(bayeslatent, name, None)
    if not (isinstance(found, type) and issubclass(found, ViewEstimator)):
        raise ValueError(f"unknown estimator {name!r}")
    return found


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown generator {state['bit_generator']!r}")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator
