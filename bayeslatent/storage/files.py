"""Writing and reading the file."""

import json
import os
import platform
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayeslatent import __version__
from bayeslatent.base import ViewEstimator
from bayeslatent.data.tables import listing
from bayeslatent.storage.codec import Decoder, Encoder
from bayeslatent.storage.groups import as_group

# Renaming a fitted attribute changes the format: raise this, and convert older files in `load`.
FORMAT_VERSION = 1

_ARRAYS = "fitted_arrays"
_PACKAGES = ("numpy", "scipy", "scikit-learn", "jax", "numpyro", "xarray")


def save(estimator: ViewEstimator, path: str | os.PathLike[str]) -> None:
    """Write the estimator to `path`. A failure leaves both as they were."""
    check_is_fitted(estimator)
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {path.parent} does not exist.")
    encode = Encoder(estimator._groups())
    state = encode(estimator)
    arrays = xr.Dataset({name: (f"{name}_index", flat) for name, flat in encode.arrays.items()})
    versions = {"bayeslatent": __version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in _PACKAGES}
    groups = {name: as_group(group) for name, group in encode.groups.items()}
    tree = xr.DataTree.from_dict(groups | {_ARRAYS: arrays})
    tree.attrs = {
        "format": "bayeslatent",
        "format_version": FORMAT_VERSION,
        "estimator": type(estimator).__name__,
        "settings": json.dumps(estimator._resolved(), default=repr),
        "versions": json.dumps(getattr(estimator, "_fitted_with", versions)),
        "data_hash": estimator._data_hash,
        "functions": json.dumps([_name(function) for function in encode.functions]),
        "state": json.dumps(state),
    }
    # HDF5 cannot close a file after a failed write, and then crashes, so it works in memory.
    content = tree.to_netcdf(engine="h5netcdf")
    try:
        _replace(path, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _replace(path: Path, content: memoryview) -> None:
    """Write a new file beside `path` and rename it, so that `path` is never half written."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if path.is_file():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, kernel: Any = None) -> Any:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
    kernel : function or list of functions, optional
        The kernel functions of your own that the model was fitted with, since a file holds no code.
    """
    path = Path(path).expanduser()
    # As coarse as the file allows, since nanoseconds reach only from 1677 to 2262.
    dates = xr.coders.CFDatetimeCoder(time_unit="s")
    with path.open("rb") as stream:
        try:
            with xr.open_datatree(stream, engine="h5netcdf", decode_times=dates) as opened:
                tree = opened.load()
        except Exception as error:
            raise ValueError(
                f"{path} is not a saved bayeslatent model, or it is truncated or damaged: {error}"
            ) from error
    found = tree.attrs.get("format_version")
    if tree.attrs.get("format") != "bayeslatent" or found is None:
        raise ValueError(f"{path} is a netCDF file, but not one that bayeslatent's save wrote.")
    if found != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {found}, from a newer bayeslatent. This one "
            f"({__version__}) reads up to version {FORMAT_VERSION}: upgrade it."
        )
    functions = _match_functions(json.loads(tree.attrs.get("functions", "[]")), kernel)
    try:
        groups = {name: node.to_dataset() for name, node in tree.children.items()}
        arrays = {str(name): data.values for name, data in groups[_ARRAYS].items()}
        estimator = Decoder(groups, arrays, functions)(json.loads(tree.attrs["state"]))
        estimator._fitted_with = json.loads(tree.attrs["versions"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    return estimator


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _match_functions(names: list[str], kernel: Any) -> list[Callable[..., Any]]:
    """The user's functions in the file's order: by name where that settles it, else as given."""
    finder = Encoder({})
    finder(kernel)
    given = finder.functions
    if len(given) != len(names):
        raise ValueError(
            f"The model was fitted with your own kernel function {listing(names)}, and a file "
            "holds no code. Pass it again: load(path, kernel=function), or a list for several."
            if names
            else "The model was fitted with no kernel function of your own, so leave `kernel` out."
        )
    by_name = {_name(function): function for function in given}
    return [by_name[name] for name in names] if sorted(by_name) == sorted(names) else given
