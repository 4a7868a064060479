"""A dataset in the form that a netCDF group holds, and that ArviZ can read back."""

import pandas as pd
import xarray as xr
from pandas.api.types import is_string_dtype

from bayeslatent.posterior.labelled import for_arviz


def as_group(dataset: xr.Dataset) -> xr.Dataset:
    """Labels that would not survive the file become plain text."""
    group = for_arviz(dataset)
    for axis, labels in group.indexes.items():
        if not _survive(labels):
            group = group.assign_coords({axis: [_escaped(str(label)) for label in labels.values]})
    return group


def _survive(labels: pd.Index) -> bool:
    if is_string_dtype(labels):
        text = "".join(labels.tolist())
        return text == _escaped(text)
    if isinstance(labels, pd.DatetimeIndex):
        # xarray reads dates as nanoseconds after the first one.
        try:
            dates = labels.as_unit("ns")
            dates.max() - dates.min()
        except pd.errors.OutOfBoundsDatetime, OverflowError:
            return False
    return True


def _escaped(text: str) -> str:
    """HDF5's strings are UTF-8, and end at a null character."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
