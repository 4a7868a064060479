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
    """In a form that ArviZ summarises: no `view` coordinate, no empty variable, one axis order.

    ArviZ 1.3's summary lists a variable's numbers with the axes in the order in which the dataset
    first mentions them, and its labels in the variable's own order. So the two must agree.
    """
    empty = [axis for axis, size in dataset.sizes.items() if size == 0]
    dataset = dataset.drop_dims(empty).reset_coords(drop=True)

    # In this order nearly every variable agrees as it stands, and keeps its axes.
    def place(name: Hashable) -> tuple[bool, bool, int, bool]:
        axes = dataset[name].dims
        return "lag" not in axes, axes[-1] != "feature", -len(axes), "row" not in axes

    dataset = dataset[sorted(dataset.data_vars, key=place)]
    mentioned = dict.fromkeys(axis for variable in dataset.values() for axis in variable.dims)
    return dataset.transpose(*mentioned)


def flat_draws(variable: xr.DataArray, most: int | None = None) -> np.ndarray:
    """The chains end to end, evenly thinned to at most `most` draws."""
    values = variable.values.reshape(variable.shape[0] * variable.shape[1], *variable.shape[2:])
    return values[:: -(-len(values) // (most or len(values)))]
