"""A fit as the DataTree that ArviZ reads."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslatent import __version__
from bayeslatent.data.views import Schema
from bayeslatent.memory import require_memory
from bayeslatent.posterior.labelled import SAMPLE, for_arviz, labelled
from bayeslatent.posterior.predictive import Predictive

_REPLICATED_CELLS = 10**7
_LOO_CELLS = 10**8


def row_labels(index: pd.Index | None) -> np.ndarray | None:
    """Unique labels that xarray and netCDF can hold: whole numbers, plain dates, or text."""
    if index is None:
        return None
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM" and index.is_unique:
        return index.to_numpy()
    text = [str(label) for label in index]
    if len(set(text)) < len(text):
        text = [f"{label} ({position})" for position, label in enumerate(text)]
    return np.array(text)


class Export(NamedTuple):
    posterior: xr.Dataset
    stats: xr.Dataset
    method: str
    predictive: Callable[[slice | np.ndarray], Predictive]
    values: np.ndarray  # without rows after a fit to lazy views
    modelled: Callable[[], np.ndarray]  # the cells that the likelihood covers
    schema: Schema
    rows: np.ndarray | None

    def groups(self) -> dict[str, xr.Dataset]:
        groups = {"posterior": self.posterior}
        if len(self.values):
            groups["observed_data"] = self._label(self.values, ("row", "feature"), leading=())
        return groups | ({"sample_stats": self.stats} if self.stats else {})

    def tree(
        self, generator: np.random.Generator, log_likelihood: bool, replicates: bool, scores: bool
    ) -> xr.DataTree:
        shape = self.posterior.sizes["chain"], self.posterior.sizes["draw"]
        if log_likelihood or replicates or scores:
            self._require_rows("to_arviz with log_likelihood, predictive or scores")
        # Copies, so that working on the export cannot change the fit.
        groups = {name: group.copy(deep=True) for name, group in self.groups().items()}
        if log_likelihood:
            groups["log_likelihood"] = self._log_likelihood(np.arange(prod(shape)).reshape(shape))
        if replicates:
            groups["posterior_predictive"] = self._replicates(generator, *shape)
        if scores and self.posterior.sizes["component"]:
            self._require(prod(shape) * self.posterior.sizes["component"], "scores")
            draws = self.predictive(slice(None)).draw_scores(self.values, generator)
            named = self._label(draws.reshape(*shape, *draws.shape[1:]), ("row", "component"))
            groups["posterior"] = groups["posterior"].assign(scores=named["x"])
        attributes = {
            "inference_library": "bayeslatent",
            "inference_library_version": __version__,
            "method": self.method,
        }
        return xr.DataTree.from_dict(
            {name: for_arviz(group).assign_attrs(attributes) for name, group in groups.items()}
        )

    def loo(self) -> Any:
        from arviz_stats import loo, loo_approximate_posterior

        self._require_rows("LOO")
        if self.method == "map":
            raise ValueError("LOO needs a posterior, and MAP gives a point. Fit by SVI or NUTS.")
        n_chains, n_draws = self.posterior.sizes["chain"], self.posterior.sizes["draw"]
        draws = np.arange(n_chains * n_draws).reshape(n_chains, n_draws)
        if self.method == "svi":
            draws = draws[~np.isnan(self.stats["log_ratio"].values)].reshape(n_chains, -1)
        draws = draws[:, : max(_LOO_CELLS // (n_chains * len(self.values)), 100)]
        # An empty row has likelihood 1 under every draw, which PSIS cannot smooth.
        log_likelihood = self._log_likelihood(draws).isel(row=self.modelled().any(axis=1))
        posterior = log_likelihood.sum("row")
        tree = xr.DataTree.from_dict({"posterior": posterior, "log_likelihood": log_likelihood})
        if self.method == "nuts":
            return loo(tree, pointwise=True)
        log_ratios = self.stats["log_ratio"].values.ravel()[draws]
        log_p = xr.DataArray(log_ratios, posterior.coords, SAMPLE)
        return loo_approximate_posterior(tree, log_p, xr.zeros_like(log_p), pointwise=True)

    def _log_likelihood(self, draws: np.ndarray) -> xr.Dataset:
        self._require(draws.size, "log likelihood")
        pointwise = np.empty((draws.size, len(self.values)))
        for rows, densities in self.predictive(draws.ravel()).log_densities(self.values):
            pointwise[:, rows] = densities
        return self._label(pointwise.reshape(*draws.shape, -1), ("row",))

    def _replicates(
        self, generator: np.random.Generator, n_chains: int, n_draws: int
    ) -> xr.Dataset:
        wanted = max(_REPLICATED_CELLS // self.values.size, 100)
        kept = np.arange(0, n_draws, max(n_chains * n_draws // wanted, 1))
        draws = (n_draws * np.arange(n_chains)[:, None] + kept).ravel()
        self._require(2 * len(draws) * self.values.shape[1], "replicated data")
        each = np.repeat(np.arange(len(draws)), len(self.values))
        cells = self.predictive(draws).generate(each, generator)
        cells = cells.reshape(n_chains, len(kept), *self.values.shape)
        # Missing where the data is, so that the two can be compared.
        cells[..., np.isnan(self.values)] = np.nan
        return self._label(cells, ("row", "feature")).assign_coords(draw=kept)

    def _label(
        self, array: np.ndarray, axes: tuple[str, ...], leading: tuple[str, ...] = SAMPLE
    ) -> xr.Dataset:
        return labelled({"x": array}, {"x": axes}, self.schema, self.rows, leading)

    def _require_rows(self, request: str) -> None:
        if not len(self.values):
            raise ValueError(
                f"{request} needs the training rows, and a fit to lazy views does not keep them. "
                "Use score_samples or transform on the rows of interest, or compare by the ELBO."
            )

    def _require(self, numbers_a_row: float, what: str) -> None:
        request = f"The {what} of {len(self.values):,} rows"
        require_memory(numbers_a_row * len(self.values), request, "Fit with fewer draws.")
