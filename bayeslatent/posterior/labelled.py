"""Draws as a labelled xarray Dataset."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from bayeslatent.data.views import Schema

SAMPLE = ("chain", "draw")


def labelled(
    arrays: Mapping[str, np.ndarray],
    dimensions: Mapping[str, tuple[str, ...]],
    schema: Schema,
    rows: np.ndarray | None = None,
    leading: tuple[str, ...] = SAMPLE,
) -> xr.Dataset:
    """`dimensions` names each array's axes after the leading ones, and orders the variables."""
    dataset = xr.Dataset(
        {n: (leading + d, arrays[n]) for n, d in dimensions.items() if n in arrays}
    )
    labels = {"feature": schema.features, "other_feature": schema.features, "row": rows}
    coordinates = {
        dimension: np.arange(size) if labels.get(str(dimension)) is None else labels[str(dimension)]
        for dimension, size in dataset.sizes.items()
    }
    dataset = dataset.assign_coords(coordinates)
    if len(schema.names) > 1 and "feature" in dataset.dims:
        dataset = dataset.assign_coords(view=("feature", np.repeat(schema.names, schema.sizes)))
    return dataset


def for_arviz(dataset: xr.Dataset) -> xr.Dataset:
    """Without what ArviZ cannot summarise: the `view` coordinate, and variables with no entries."""
    empty = [axis for axis, size in dataset.sizes.items() if size == 0]
    dataset = dataset.drop_dims(empty).reset_coords(drop=True)

    # ArviZ's summary puts numbers under the wrong labels unless the dimensions of each variable
    # come in the order in which the dataset first mentions them.
    def place(name: Hashable) -> tuple[bool, int, bool]:
        axes = dataset[name].dims
        return axes[-1] != "feature", -len(axes), "row" not in axes

    return dataset[sorted(dataset.data_vars, key=place)]


def flat_draws(variable: xr.DataArray, most: int | None = None) -> np.ndarray:
    """The chains end to end, evenly thinned to at most `most` draws."""
    values = variable.values.reshape(variable.shape[0] * variable.shape[1], *variable.shape[2:])
    return values[:: -(-len(values) // (most or len(values)))]
