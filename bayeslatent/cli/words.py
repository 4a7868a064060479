"""A fit in plain words."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from bayeslatent.cli import in_options
from bayeslatent.posterior.activity import describe_components

_VALUES = {
    "noise": "{} noise",
    "n_components": "{} components",
    "loading_prior": "{} loadings",
    "likelihood": "{} rows",
    "ar_order": "autoregressive order {}",
    "kernel": "{} kernel",
}
_SPELLED = {
    "1 components": "1 component",
    "ard loadings": "ARD loadings",
    "gaussian rows": "Gaussian rows",
    "student_t rows": "Student-t rows",
}
_SHOWN = {
    "elbo": "ELBO",
    "elbo_se": "error",
    "delta": "less the best",
    "log_evidence": "log evidence",
    "probability": "probability",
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
            return ", ".join(_SPELLED.get(part, part).replace("_", " ") for part in parts)

        names = pd.Index([name(row) for _, row in found.table.iterrows()], name="model")
        return cls(pd.DataFrame(found.table).set_axis(names), name(found.best_params), True)

    @property
    def shown(self) -> pd.DataFrame:
        table = self.table.assign(decisive=self.table["decisive"].map({True: "yes", False: "no"}))
        return (
            table[list(_SHOWN)].dropna(axis=1, how="all").rename(columns=_SHOWN).rename_axis(None)
        )


def findings(fit: Any, ranking: Ranking | None) -> list[str]:
    """Which model won and by how much, whether it converged, and what to beware of."""
    serial = in_options(fit._serial()[1])
    verdict = _verdict(ranking) if ranking else ""
    return [own for own in (verdict, _convergence(fit), components_in_use(fit), serial) if own]


def components_in_use(fit: Any) -> str:
    """Empty unless the loadings' prior can switch components off."""
    if getattr(fit, "loading_prior", "normal") == "normal" or not fit.n_components_:
        return ""
    return describe_components(fit.component_kinds_, len(fit.schema_.names) > 1)


def model_name(fit: Any) -> str:
    if not hasattr(fit, "noise"):
        return "Gaussian-process latent-variable modelling"
    if fit.noise == "full":
        return "probabilistic canonical correlation analysis"
    if len(fit.schema_.names) > 1:
        return "multi-view factor analysis"
    return "factor analysis" if fit.noise == "diagonal" else "probabilistic PCA"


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
    if "note" in table:
        return (
            f"The first model ({best}) {lead} That takes the rows to be independent, and they "
            f"are not, so it is not decisive.{kept}"
        )
    return f"No model wins clearly. The first ({best}) {lead} Not ruled out: {rivals}.{kept}"


def _convergence(fit: Any) -> str:
    report = fit.report_
    figures = f"{report.method.upper()}, {progress(report)}"
    if not report.converged:
        cure = "fewer components" if report.method == "nuts" else "--method nuts"
        return (
            f"The fit did not converge ({figures}), so do not rely on its numbers. "
            f"{in_options(report.fault)} Try {cure} or a simpler model."
        ).replace("  ", " ")
    text = f"The fit converged ({figures})."
    if report.doubt:
        text += f" Its intervals may be too narrow, as {report.doubt}: use --method nuts."
    return text + " It is a point estimate, without intervals." * (report.method == "map")


def progress(report: Any) -> str:
    """The figures by which a fit's convergence is judged."""
    if report.method != "nuts":
        return count(report.iterations, "step")
    return (
        f"largest R-hat {report.r_hat:.3f}, smallest bulk effective sample size "
        f"{report.ess_bulk:,.0f}, {count(report.divergences, 'divergence')}"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
