"""The table of a posterior, under a heading that says what ran."""

from html import escape
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from bayeslatent.inference.diagnostics import mixing
from bayeslatent.posterior.labelled import flat_draws


class Summary(pd.DataFrame):
    """A DataFrame that prints `attrs["heading"]` above itself. Slices of it are plain ones."""

    def __repr__(self) -> str:
        return f"{self.attrs.get('heading', '')}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.attrs.get('heading', ''))}</pre>{super()._repr_html_() or ''}"


def summarise(posterior: xr.Dataset, probability: float, *, chains: bool, heading: str) -> Summary:
    """A row for each scalar. R-hat and ESS need Markov `chains`, and a spread needs draws."""
    if not 0 < probability < 1:
        raise ValueError(f"probability must lie between 0 and 1, not {probability!r}.")
    tails = np.array([1 - probability, 1 + probability]) / 2
    columns = ["mean", "sd", *(f"{100 * tail:.4g}%" for tail in tails), "ess_bulk", "r_hat"]
    names, blocks = [], []
    for name, variable in posterior.items():
        labels = product(*(map(str, variable[axis].values) for axis in variable.dims[2:]))
        names += [f"{name}[{', '.join(label)}]" if label else str(name) for label in labels]
        draws = flat_draws(variable)
        draws = np.sort(draws.reshape(len(draws), -1).T.copy(), axis=1)
        block = np.full((len(columns), len(draws)), np.nan)
        block[0] = draws.mean(axis=1)
        if draws.shape[1] > 1 and len(draws):
            block[1], block[2:4] = draws.std(axis=1, ddof=1), np.quantile(draws, tails, axis=1)
        if chains and len(draws):
            block[5], block[4] = (figure.ravel() for figure in mixing(variable.values))
        blocks.append(block.T)
    table = Summary(np.concatenate(blocks), index=names, columns=columns)
    table.attrs["heading"] = heading
    return table
