"""What a MuData holds beside its modalities: an order of their features, and annotations."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd


def variable_order(data: Any, pairs: list[tuple[str, str]]) -> tuple[int, ...] | None:
    """For each of the MuData's `var_names`, its position among the (modality, name) `pairs`.

    None if the orders agree, or if `var_names` does not list each feature once, as when it was
    not updated after a modality changed.
    """
    owners = np.full(data.n_vars, "", dtype=object)
    for name, places in data.varmap.items():
        owners[np.ravel(places) > 0] = name
    listed = pd.MultiIndex.from_arrays([owners, data.var_names])
    order = pd.MultiIndex.from_tuples(pairs).get_indexer(listed).tolist()
    stacked = list(range(len(pairs)))
    return tuple(order) if order != stacked and sorted(order) == stacked else None


def with_modalities(data: Any, modalities: dict[str, Any]) -> Any:
    """A copy in memory around other modalities. A backed MuData's own `copy` needs a new file."""
    parts = ("obs", "var", "obsm", "varm", "obsp", "varp", "obsmap", "varmap")
    annotations = {part: getattr(data, part).copy() for part in parts}
    return type(data)(modalities, uns=deepcopy(data.uns), axis=data.axis, **annotations)
