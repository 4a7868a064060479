"""Ranking models by their evidence."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from bayeslatent.data.tables import listing
from bayeslatent.estimators.base import ProbabilisticEstimator
from bayeslatent.posterior.summary import headed

TIE = 1.0  # nats: a smaller difference is no reason to prefer a model
DECISIVE = np.log(100)  # nats: a Bayes factor that Jeffreys (1961) calls decisive


class _Figures(NamedTuple):
    elbo: float
    elbo_se: float
    log_evidence: float
    log_evidence_se: float
    converged: bool


def compare(fits: Mapping[Any, ProbabilisticEstimator], *, loo: bool = False) -> pd.DataFrame:
    """Rank models that were fitted to the same data by SVI or NUTS, best ELBO first.

    Parameters
    ----------
    fits : mapping from a name to a fitted model
    loo : bool
        Add the leave-one-out estimate of predictive accuracy, `elpd_loo`, and its error.

    Returns
    -------
    DataFrame
        Indexed by name, in nats: `elbo` and `log_evidence` with their Monte Carlo errors, and
        `delta`, the ELBO less the best. `probability` is each model's posterior probability, if
        all were equally probable before. `decisive` says whether the best model clearly beats this
        row, or in the first row, all the others: both fits converged, and it leads in the ELBO and
        in the evidence by a factor of 100 (4.6 nats) and by twice the error. If the rows are
        serially correlated, nothing is decisive, and a column `note` names the cure. Fits of
        different `ar_order` are scored on the rows that all of them model.

    Examples
    --------
    >>> import bayeslatent as bl
    >>> X, y = bl.datasets.make_views("diagonal").views
    >>> fits = {noise: bl.PCCA(noise=noise).fit(X, y) for noise in ("isotropic", "diagonal")}
    >>> list(bl.compare(fits).index)
    ['diagonal', 'isotropic']
    """
    _check_comparable(fits)
    common = _common_cells(fits.values())
    reports = {name: _on_cells(fit, common) for name, fit in fits.items()}
    names = sorted(fits, key=lambda name: -reports[name].elbo)
    ranked, best = [reports[name] for name in names], fits[names[0]]
    correlation, note = best._serial()
    # A loose bound may lie far below its model's evidence, so it can win but not lose.
    beaten = [
        _beats(ranked[0], reports[name])
        and not (note or getattr(fits[name], "_loose_bound", False))
        for name in names[1:]
    ]
    table = pd.DataFrame(
        {
            "elbo": [report.elbo for report in ranked],
            "elbo_se": [report.elbo_se for report in ranked],
            "delta": [report.elbo - ranked[0].elbo for report in ranked],
            "log_evidence": [report.log_evidence for report in ranked],
            "log_evidence_se": [report.log_evidence_se for report in ranked],
            "probability": softmax([np.fmax(own.log_evidence, own.elbo) for own in ranked]),
            "decisive": [bool(beaten) and all(beaten), *beaten],
        },
        index=pd.Index(names, name="model", tupleize_cols=False),
    )
    if loo:
        table[["elpd_loo", "elpd_loo_se"]] = [_loo(fits[name], common) for name in names]
    if not note:
        return table
    table["note"] = f"serial correlation {correlation:.2f}: set ar_order"
    return headed(table, note)


def _common_cells(fits: Iterable[ProbabilisticEstimator]) -> np.ndarray | None:
    """The cells that all fits model, or None if each models all that was observed."""
    masks = [fit._modelled() for fit in fits if getattr(fit, "ar_order_", 0)]
    return np.logical_and.reduce(masks) if masks else None


def _on_cells(fit: ProbabilisticEstimator, cells: np.ndarray | None) -> _Figures:
    """The fit's figures without the cells that another fit cannot model.

    The draws stay as they are, so the ELBO is still a bound, if a slightly looser one.
    """
    report = _Figures(*(getattr(fit, f"{name}_") for name in _Figures._fields))
    if cells is None or np.array_equal(cells, fit._modelled()):
        return report
    extra = fit._log_likelihood_beyond(cells)
    error = extra.std() / np.sqrt(len(extra))
    return report._replace(
        elbo=report.elbo - extra.mean(),
        elbo_se=np.hypot(report.elbo_se, error),
        log_evidence=report.log_evidence - extra.mean() + extra.var() / 2,
        log_evidence_se=np.hypot(report.log_evidence_se, error * np.sqrt(1 + extra.var() / 2)),
    )


def _loo(fit: ProbabilisticEstimator, cells: np.ndarray | None) -> tuple[float, float]:
    found, own = fit.loo(), fit._modelled()
    if cells is None:
        return found.elpd, found.se
    whole = (cells == ~np.isnan(fit._varying_values)).all(axis=1)
    pointwise = found.elpd_i.values[whole[own.any(axis=1)]]
    return pointwise.sum(), pointwise.std() * np.sqrt(len(pointwise))


def _check_comparable(fits: Any) -> None:
    if not isinstance(fits, Mapping) or not fits:
        raise ValueError("compare takes a mapping of names to fits, such as {'full': fit, ...}.")
    for name, fit in fits.items():
        if not isinstance(fit, ProbabilisticEstimator):
            raise ValueError(f"{name!r} is not a probabilistic model, so it has no evidence.")
        check_is_fitted(fit)
    if points := [name for name, fit in fits.items() if fit.method_ == "map"]:
        raise ValueError(
            f"{listing(points)} was fitted by MAP, which gives no ELBO: the height of a mode "
            "always favours the larger model. Fit with method='svi' or 'nuts'."
        )
    (first, reference), *others = fits.items()
    for name, fit in others:
        same = not fit._unkept and np.array_equal(fit._values, reference._values, equal_nan=True)
        if fit._n_copied_rows != reference._n_copied_rows:
            raise ValueError(
                f"{name!r} and {first!r} count different rows, since a GP-LVM counts the copies of "
                "a row once. Drop the copies, and fit both again."
            )
        if fit._copies != reference._copies:
            raise ValueError(
                f"{name!r} and {first!r} have different lags. Each shifted copy counts as data, so "
                "their ELBOs cannot be compared. Offer all the lags to one fit, and read delays_."
            )
        if same and not np.array_equal(fit._constants.mask, reference._constants.mask):
            raise ValueError(
                f"{name!r} and {first!r} do not leave out the same constant columns, so their "
                "ELBOs are of different cells. Drop those columns, and fit both again."
            )
        in_order = any(getattr(own, "ar_order_", 0) for own in fits.values())
        if in_order and (fit._unkept or reference._unkept):
            raise ValueError(
                "Beside a fit with ar_order, the others are scored on some of their rows, and a "
                "fit to lazy views does not keep them. Fit all the models in memory."
            )
        if not same and (in_order or fit._fingerprint != reference._fingerprint):
            raise ValueError(
                f"{name!r} and {first!r} were fitted to different data, and an ELBO is a density "
                "of the data. Fit both to the same cells in the same units; standardize=True "
                "rescales the features without changing the data."
                + " With ar_order, the order of the rows and columns counts too."
                * in_order
            )


def _beats(best: _Figures, other: _Figures) -> bool:
    if not (best.converged and other.converged):
        return False
    leads = [(best.elbo - other.elbo, np.hypot(best.elbo_se, other.elbo_se))]
    evidence = np.fmax(best.log_evidence, best.elbo) - other.log_evidence
    leads.append((evidence, np.hypot(np.nan_to_num(best.log_evidence_se), other.log_evidence_se)))
    return all(lead > max(DECISIVE, 2 * error) for lead, error in leads)
