"""What every estimator shares: it remembers the views that it was fitted to."""

import os
import zlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.tables import read_table
from bayeslatent.data.views import Views, read_like


class ViewEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer from views to components. One that has a single view ignores y."""

    n_components_: int
    _several_views = False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to one netCDF file, for `bayeslatent.load` or ArviZ."""
        from bayeslatent.storage import save

        save(self, path)

    def _groups(self) -> dict[str, Any]:
        """The datasets that a saved file holds under the names that ArviZ looks for."""
        return {}

    def _resolved(self) -> dict[str, Any]:
        """The arguments of the fit, with what was left open filled in, for the saved record."""
        return self.get_params(deep=False) | {"n_components": self.n_components_}

    def _remember(self, views: Views) -> None:
        for stale in ("feature_names_in_", "_fitted_with"):
            self.__dict__.pop(stale, None)
        self._data_hash = f"crc32:{zlib.crc32(views.values.data):08x}"
        self.schema_ = schema = views.schema
        self.n_features_in_ = schema.sizes[0] if self._several_views else sum(schema.sizes)
        if schema.columns[0] is not None and (self._several_views or len(schema.names) == 1):
            self.feature_names_in_ = np.array(schema.columns[0], dtype=object)

    def _read_new(self, X: Any, y: Any = None) -> Views:
        check_is_fitted(self)
        y = y if self._several_views else None
        return read_like(self.schema_, X, y, model=type(self).__name__)

    def _read_scores(self, scores: Any) -> np.ndarray:
        check_is_fitted(self)
        if self.n_components_ == 0 and np.shape(scores)[1:] == (0,):
            return np.asarray(scores, dtype=float)
        values = read_table(scores, "scores", allow_vector=False).values
        if values.shape[1] != self.n_components_ or np.isnan(values).any():
            raise ValueError(
                f"inverse_transform takes {self.n_components_} scores for each row, without NaN, "
                f"but got a table of shape {values.shape}."
            )
        return values

    def _label_scores(self, scores: np.ndarray, views: Views) -> Any:
        """Under `set_output`, with the matched rows' labels; scikit-learn would use X's."""
        library = self._output_library
        if library == "default":
            return scores
        columns = list(self.get_feature_names_out())
        if library == "pandas":
            return pd.DataFrame(scores, index=views.index, columns=columns)
        return nw.from_numpy(scores, columns, backend=library).to_native()

    def _label_view(self, values: np.ndarray, views: Views, name: str) -> Any:
        """Under `set_output`, a view's (row, feature) or (row,) values with their labels."""
        library = self._output_library
        if library == "default":
            return values
        columns = views.schema.columns[views.schema.names.index(name)]
        table = values.reshape(len(values), -1)
        if library == "pandas":
            frame = pd.DataFrame(table, index=views.index, columns=columns)
        else:
            frame = nw.from_numpy(table, columns, backend=library).to_native()
        return frame[frame.columns[0]] if values.ndim == 1 else frame

    @property
    def _output_library(self) -> Any:
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")
