"""What a fitted probabilistic model says about new rows, and the rows that it makes."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayeslatent.blas import serial_blas
from bayeslatent.data.tables import listing
from bayeslatent.data.views import Views, is_mapping
from bayeslatent.estimators.by_chunks import by_chunks
from bayeslatent.estimators.training_rows import TrainingRows
from bayeslatent.posterior.predictive import Predictive
from bayeslatent.settings import check_count


class NewRows(TrainingRows):
    """Each method asks the predictive distribution that `_thinned` gives."""

    def _thinned(self) -> Predictive:
        raise NotImplementedError

    @by_chunks
    @serial_blas()
    def transform(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """The (row, component) latent scores, given whatever is observed of each row.

        `transform(None, y)` uses the second view alone. With `return_std` the result is (mean,
        sd), and the sd includes the uncertainty of the parameters.
        """
        views = self._read_new(X, y)
        scores = self._given(views, covariates, groups).scores(views.values)
        mean, sd = (self._label_scores(part, views) for part in scores)
        return (mean, sd) if return_std else mean

    def fit_transform(self, X: Any, y: Any = None, **design: Any) -> Any:
        """Fit, then return `transform(X)`: y is left out, so that a pipeline does not leak it."""
        return self.fit(X, y, **design).transform(X, **design)

    @available_if(lambda self: self._several_views)
    @by_chunks
    @serial_blas()
    def predict(
        self,
        X: Any,
        *,
        target: str | None = None,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """One view from the others: by default the second, else the one named by `target`.

        X is one view or a mapping of views; any values of the target in it are ignored. With
        `return_std` the result is (mean, sd), and the sd includes the noise. Under `set_output`
        it has the rows' labels and the target's column names.
        """
        views = self._read_new(X)
        names = views.schema.names
        if len(names) < 2:
            raise ValueError("predict needs a model of several views. Use impute for one.")
        absent = [name for name in names if name not in views.tables]
        default = absent[0] if len(absent) == 1 else names[1]
        target = default if target is None else str(target)
        if target not in names:
            raise ValueError(f"target must be one of the views {listing(names)}, not {target!r}.")
        if list(views.tables) == [target]:
            raise ValueError(
                f"Only view {target!r} was given, and it is the target. Pass the other views as "
                f"a mapping, such as {{{absent[0]!r}: table}}."
            )
        span = views.schema.slices[target]
        views.values[:, span] = np.nan
        cells = self._given(views, covariates, groups).cells(views.values)
        mean, sd = (part[:, span] for part in cells)
        if target in self._vector_views:
            mean, sd = mean[:, 0], sd[:, 0]
        mean, sd = (self._label_view(part, views, target) for part in (mean, sd))
        return (mean, sd) if return_std else mean

    @by_chunks
    @serial_blas()
    def impute(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        groups: Any = None,
        return_std: bool = False,
    ) -> Any:
        """The input, in its own type and under its labels, with the missing cells filled in.

        A pair gives a pair, and a mapping a mapping. With `return_std` the result is (mean, sd),
        each of that form; the sd includes the noise and is 0 for an observed cell. A column that
        the fit did not have comes back unchanged, with NaN for its sd.
        """
        views = self._read_new(X, y)

        def as_given(values: np.ndarray, keep_unused: bool) -> Any:
            if is_mapping(X):
                return views.as_container(X, values, keep_unused=keep_unused)
            names = views.tables if y is None else views.schema.names[:2]
            tables = tuple(views.as_given(name, values, keep_unused=keep_unused) for name in names)
            return tables if len(tables) > 1 else tables[0]

        mean, sd = self._given(views, covariates, groups).cells(views.values)
        filled = as_given(mean, keep_unused=True)
        return (filled, as_given(sd, keep_unused=False)) if return_std else filled

    @by_chunks
    @serial_blas()
    def score_samples(
        self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None
    ) -> np.ndarray:
        """The log predictive density of each row's observed cells."""
        views = self._read_new(X, y)
        scores = np.empty(len(views.values))
        for rows, densities in self._given(views, covariates, groups).log_densities(views.values):
            scores[rows] = logsumexp(densities, axis=0) - np.log(len(densities))
        return scores

    def score(self, X: Any, y: Any = None, *, covariates: Any = None, groups: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X, y, covariates=covariates, groups=groups).mean())

    @serial_blas()
    def inverse_transform(self, X: Any, *, return_std: bool = False) -> Any:
        """The data expected at the (row, component) scores X, as views like those given to fit.

        With `return_std` the result is (mean, sd), and the sd includes the noise.
        """
        scores = self._read_scores(X)
        mean, sd = self._thinned().from_scores(scores, return_std)
        return (self._split(mean), self._split(sd)) if return_std else self._split(mean)

    @serial_blas()
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """New rows from the posterior predictive distribution, as views like those given to fit.

        Without a `random_state`, every call gives other rows.
        """
        check_is_fitted(self)
        check_count("n_samples", n_samples, 1)
        generator, predictive = as_generator(random_state), self._thinned()
        draws = generator.integers(len(predictive), size=n_samples)
        return self._split(predictive.generate(draws, generator))

    def _given(self, views: Views, covariates: Any, groups: Any) -> Predictive:
        """For new rows, with what else is known of them."""
        if covariates is not None or groups is not None:
            raise ValueError(f"{type(self).__name__} takes neither covariates nor groups.")
        return self._thinned()

    def _split(self, values: np.ndarray) -> Any:
        views = {name: values[:, span] for name, span in self.schema_.slices.items()}
        views |= {name: views[name][:, 0] for name in self._vector_views}
        if self._named_views:
            return views
        return tuple(views.values()) if len(views) > 1 else values


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if isinstance(random_state, Real | str):
        check_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)
