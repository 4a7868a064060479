"""MAP, SVI and NUTS as one sequence, in which each starts the next, with one kind of result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayeslatent.blas import serial_blas
from bayeslatent.inference import evidence, nuts
from bayeslatent.inference.diagnostics import Mixing, mixing
from bayeslatent.inference.guide import Guide
from bayeslatent.inference.map import find_mode
from bayeslatent.inference.report import Report
from bayeslatent.inference.svi import fit_guide, judge_chart, judge_guide
from bayeslatent.inference.target import Chart, Density, Problem, SiteChart, Target
from bayeslatent.settings import MAP, NUTS, SVI, Method, method_settings, planned_draws

type Draws = dict[str, np.ndarray]

_SVI_CHAINS = 4
_NUTS_SECONDS = 120.0  # the most that "auto" plans to spend on sampling
_NUTS_GRADIENTS = 60_000  # what a usual run takes on each of two cores


class Result(NamedTuple):
    """Draws and statistics, both shaped (chain, draw, ...), and a report. MAP has one draw."""

    draws: Draws
    stats: Draws
    report: Report


def fit(
    model: Callable[..., Any],
    *,
    method: str | Method = "auto",
    start: dict[str, Any] | None = None,
    chart: Chart | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | None = None,
    **arguments: Any,
) -> Result:
    """Fit any NumPyro model with continuous latent sites, called as `model(**arguments)`.

    Parameters
    ----------
    method : "auto", "map", "svi", "nuts", or settings such as `NUTS(chains=2)`
    start : dict, optional
        Starting values of sites. The others start at their prior medians.
    chart : Chart, optional
        Coordinates to work in, in place of NumPyro's unconstrained space and `start`.
    random_state, progress : as for the estimators
    **arguments
        The model's. Each call traces the model again, and compiles it only if its code or constants
        have changed. Arrays that are arguments may change without a new compilation.

    Examples
    --------
    >>> import numpy as np, numpyro, numpyro.distributions as dist
    >>> def model(x):
    ...     numpyro.sample("x", dist.Normal(numpyro.sample("mean", dist.Normal(0, 10)), 1), obs=x)
    >>> fit(model, x=np.array([1.9, 2.1]), method="svi").draws["mean"].shape
    (4, 250)
    """
    chart = SiteChart.of(model, arguments, start or {}) if chart is None else chart
    target = Target(Problem(model, arguments, chart))
    with serial_blas():
        generator = np.random.default_rng(random_state)
        return infer(target, method_settings(method), generator, progress=progress)


def infer(
    target: Target,
    settings: Method | None,
    generator: np.random.Generator,
    *,
    describe: Callable[[np.ndarray], Draws] | None = None,
    monitor: Callable[[Draws], list[np.ndarray]] = lambda draws: list(draws.values()),
    mode_density: Density = "mode",
    fitted: bool = False,
    may_stand: bool = False,
    doubt: str = "",
    may_sample: bool = True,
    progress: bool | None = None,
) -> Result:
    """Run a method from the origin of the target's chart; `settings` of None is "auto".

    `describe` turns rows of coordinates into the quantities to keep, by default the model's sites.
    `monitor` picks from those, shaped (chain, draw, ...), the ones that have to converge. `doubt`
    is any reason known beforehand why a Gaussian will not do, and `may_sample` says whether "auto"
    may go on to NUTS. `fitted` says that the chart comes from a variational fit, so that the
    guide starts at its origin and not at the nearest mode, and `may_stand` that the guide stays
    there if it is close enough.
    """

    def keep(points: np.ndarray) -> Draws:
        flat = (describe or target.values)(points.reshape(-1, target.size))
        return {name: v.reshape(*points.shape[:2], *v.shape[1:]) for name, v in flat.items()}

    if isinstance(settings, MAP):
        mode = find_mode(target, mode_density, settings.max_iterations, progress=progress)
        report = Report("map", mode.converged, iterations=mode.iterations)
        return Result(keep(mode.point[None, None]), {}, report)

    svi = settings if isinstance(settings, SVI) else SVI()
    n_draws = -(-planned_draws(svi, target.size) // _SVI_CHAINS) * _SVI_CHAINS
    scored = max(int(0.5 / target.cost), 100) // _SVI_CHAINS * _SVI_CHAINS
    guide, converged, close = Guide(np.zeros(target.size), np.ones(target.size)), True, False
    if may_stand:
        noise = generator.standard_normal((n_draws, target.size))
        log_ratios, close = judge_chart(target, guide, noise[:scored])
        trace = log_ratios.mean(keepdims=True)
    if not close:
        start = guide.loc
        if not fitted:
            start = find_mode(target, "posterior", 500, tolerance=1e-5, progress=progress).point
        guide, converged, trace = fit_guide(
            target, start, svi.max_iterations, generator, fitted=fitted, progress=progress
        )
        noise = generator.standard_normal((n_draws, target.size))
        log_ratios, close = judge_guide(target, guide, noise[:scored], fitted)
    if not doubt and not (converged and close):
        doubt = "the posterior is not close enough to a Gaussian"
    report = Report(
        "svi",
        converged and bool(np.isfinite(log_ratios).all()),
        *evidence.elbo(log_ratios),
        *evidence.importance_sampling(log_ratios),
        iterations=len(trace),
        doubt=doubt,
        nuts_advised=bool(doubt and may_sample and target.cost * _NUTS_GRADIENTS < _NUTS_SECONDS),
        trace=tuple(trace.tolist()),
    )
    if settings is None and report.nuts_advised:
        settings = NUTS()
    if not isinstance(settings, NUTS):
        padded = np.pad(log_ratios, (0, len(noise) - len(log_ratios)), constant_values=np.nan)
        stats = {"log_ratio": padded.reshape(_SVI_CHAINS, -1)}
        points = guide.points(noise, overwrite=True).reshape(_SVI_CHAINS, -1, target.size)
        return Result(keep(points), stats, report)

    del noise
    draws: Draws = {}

    def diagnose(points: np.ndarray) -> Mixing:
        draws.update(keep(points))
        parts = (mixing(part) for part in monitor(draws))
        return Mixing(*(np.concatenate(own, axis=None) for own in zip(*parts, strict=True)))

    chains = nuts.sample(
        target, guide, settings, generator, diagnose, rough=bool(doubt), progress=progress
    )
    log_guide = [guide.log_density(guide.noise(chain)) for chain in chains.points]
    posterior_ratios = chains.stats["lp"] - log_guide
    report = Report(
        "nuts",
        chains.converged,
        report.elbo,
        report.elbo_se,
        *evidence.bridge_sampling(log_ratios, posterior_ratios),
        r_hat=float(np.nanmax(chains.mixing.r_hat, initial=1.0)),
        ess_bulk=float(np.nanmin(chains.mixing.ess_bulk, initial=np.inf)),
        divergences=int(chains.stats["diverging"].sum()),
    )
    return Result(draws, chains.stats, report)
