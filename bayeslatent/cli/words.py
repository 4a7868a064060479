"""A fit in plain words, and as the methods paragraph of a paper."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

import pandas as pd

import bayeslatent as bl
from bayeslatent.cli import in_options

_NOISE = {
    "identical_isotropic": "one noise variance for all features",
    "isotropic": "one noise variance for each view",
    "diagonal": "a noise variance for each feature",
    "full": "a full noise covariance matrix for each view",
}
_VALUES = {
    "noise": "{} noise",
    "n_components": "{} component(s)",
    "loading_prior": "{} loadings",
    "likelihood": "{} rows",
    "ar_order": "autoregressive order {}",
    "kernel": "{} kernel",
}
_METHODS = {
    "map": "maximum a posteriori estimation",
    "svi": "stochastic variational inference with a Gaussian approximation",
    "nuts": "the no-U-turn sampler",
}
_PACKAGES = {"numpyro": "NumPyro", "jax": "JAX"}
_SHOWN = {
    "elbo": "ELBO",
    "elbo_se": "error",
    "delta": "less the best",
    "log_evidence": "log evidence",
    "decisive": "decisive",
}


@dataclass(frozen=True)
class Ranking:
    """`compare`'s table, and the row of the model that is reported."""

    table: pd.DataFrame
    chosen: str
    searched: bool = False  # whether `select` chose it

    @classmethod
    def of(cls, found: Any) -> Self:
        def name(values: Any) -> str:
            parts = (_VALUES[key].format(values[key]) for key in found.best_params)
            return ", ".join(parts).replace("_", " ")

        names = pd.Index([name(row) for _, row in found.table.iterrows()], name="model")
        return cls(pd.DataFrame(found.table).set_axis(names), name(found.best_params), True)

    @property
    def shown(self) -> pd.DataFrame:
        table = self.table.assign(decisive=self.table["decisive"].map({True: "yes", False: "no"}))
        return table[list(_SHOWN)].rename(columns=_SHOWN).rename_axis(None)


def findings(fit: Any, ranking: Ranking | None) -> list[str]:
    """Which model won and by how much, whether it converged, and what to beware of."""
    serial = in_options(fit._serial()[1])
    return [own for own in (_verdict(ranking) if ranking else "", _convergence(fit), serial) if own]


def model_name(fit: Any) -> str:
    if not hasattr(fit, "noise"):
        return "Gaussian-process latent-variable modelling"
    if fit.noise == "full":
        return "probabilistic canonical correlation analysis"
    if len(fit.schema_.names) > 1:
        return "multi-view factor analysis"
    return "factor analysis" if fit.noise == "diagonal" else "probabilistic PCA"


def methods(fit: Any, ranking: Ranking | None) -> str:
    """The data, the model, the priors, the inference and the versions."""
    views = zip(fit.schema_.names, fit.schema_.sizes, strict=True)
    first, *prior_and_notes = fit._description.splitlines()
    parts = first.partition(" ")[2].replace("(s)", "s" * (fit.n_components_ != 1), 1)
    data = " and ".join(f"{view} ({size:,} features)" for view, size in views)
    sentences = [f"We analysed {data} by {model_name(fit)} {parts}"]
    if noise := _NOISE.get(getattr(fit, "noise", "").replace(" ", "_")):
        sentences.append(
            f"Each view was a linear function of shared standard normal scores plus noise, with "
            f"{noise}; the scores and any missing cells were integrated out."
        )
    sentences += ["Features were scaled to unit variance."] * bool(fit.standardize)
    sentences += [*prior_and_notes, _inference(fit)]
    if ranking:
        simplest = ", as the simplest within 1 nat of the best" * ranking.searched
        sentences.append(
            f"The model was chosen from {len(ranking.table)} candidates "
            f"({'; '.join(ranking.table.index)}) by the evidence lower bound (ELBO){simplest}."
        )
    own = {"bayeslatent": bl.__version__, "python": platform.python_version()}
    used = getattr(fit, "_fitted_with", None) or own | {key: version(key) for key in _PACKAGES}
    packages = ", ".join(f"{name} {used[key]}" for key, name in _PACKAGES.items())
    seed = f", with random seed {fit.random_state}" * isinstance(fit.random_state, int)
    software = f"bayeslatent {used['bayeslatent']} ({packages}, Python {used['python']})"
    return " ".join([*sentences, f"The analysis used {software}{seed}."])


def _verdict(ranking: Ranking) -> str:
    table, best = ranking.table, ranking.table.index[0]
    if len(table) == 1:
        return f"Only one of the models could be fitted: {best}."
    lead = (
        f"leads the next ({table.index[1]}) by {-table['delta'].iloc[1]:,.1f} nats, with a Monte "
        f"Carlo error of {(table['elbo_se'].iloc[:2] ** 2).sum() ** 0.5:.2f}."
    )
    if table["decisive"].iloc[0]:
        return f"The best model: {best}. It {lead} That is decisive."
    rivals = "; ".join(table.index[1:][~table["decisive"].iloc[1:]])
    kept = f" The results are for {ranking.chosen}"
    kept += ", which is simpler and within 1 nat." if ranking.chosen != best else "."
    return f"No model wins clearly. The first ({best}) {lead} Not ruled out: {rivals}.{kept}"


def _convergence(fit: Any) -> str:
    report = fit.report_
    if not report.converged:
        cure = "fewer components" if report.method == "nuts" else "--method nuts"
        return (
            f"The fit did not converge ({_diagnostics(fit)}), so do not rely on its numbers. "
            f"{in_options(report.fault)} Try {cure} or a simpler model."
        ).replace("  ", " ")
    text = f"The fit converged ({_diagnostics(fit)})."
    if report.doubt:
        text += f" Its intervals may be too narrow, as {report.doubt}: use --method nuts."
    return text + " It is a point estimate, without intervals." * (report.method == "map")


def _diagnostics(fit: Any) -> str:
    report = fit.report_
    if report.method != "nuts":
        return f"{report.method.upper()}, {report.iterations:,} steps"
    return (
        f"NUTS, largest R-hat {report.r_hat:.3f}, smallest bulk effective sample size "
        f"{report.ess_bulk:,.0f}, {report.divergences} divergences"
    )


def _inference(fit: Any) -> str:
    chains, draws = (fit.posterior_.sizes[axis] for axis in ("chain", "draw"))
    kept = {
        "map": "",
        "svi": f", summarised by {chains * draws:,} draws",
        "nuts": f", with {chains} chains of {draws:,} draws",
    }
    return (
        f"Inference was by {_METHODS[fit.method_]}{kept[fit.method_]}; it "
        f"{'converged' if fit.converged_ else 'did not converge'} ({_diagnostics(fit)})."
        + " Intervals are central 90% posterior intervals."
        * (fit.method_ != "map")
    )
