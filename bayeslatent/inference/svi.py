"""Stochastic variational inference: natural-gradient ascent of a Gaussian guide's ELBO.

At the optimum, the potential's gradient averages zero under the guide and its curvature averages
the guide's precision (Opper and Archambeau 2009). Each step estimates both from mirrored draws in
the guide's own whitened space and moves as far toward them as their noise allows.
"""

from typing import NamedTuple

import numpy as np

from bayeslatent.inference import evidence
from bayeslatent.inference.guide import Guide, map_spectrum, mean_outer, times
from bayeslatent.inference.progress import progress_bar
from bayeslatent.inference.target import Target

_LARGEST_DENSE = 700  # coordinates; beyond it the guide is diagonal in the chart
_LARGEST_DENSE_IF_FITTED = 250
_SECONDS_A_STEP = 1.0
_SLOW_STEP = 0.05  # seconds


class Variational(NamedTuple):
    guide: Guide
    converged: bool
    elbo_trace: np.ndarray


class _Probe(NamedTuple):
    """What mirrored draws say of a guide."""

    guide: Guide
    elbo: float
    elbo_se: float
    noise: np.ndarray  # (pair, coordinate): the draws, whitened
    slopes: np.ndarray  # the even part of the whitened gradient at each pair
    excess: np.ndarray  # its odd part, less what a standard normal would give

    def is_below(self, other: _Probe) -> bool:
        """Whether this guide's ELBO is the lower by more than chance explains."""
        return other.elbo - self.elbo > 4 * float(np.hypot(self.elbo_se, other.elbo_se))


def fit_guide(
    target: Target,
    start: np.ndarray,
    max_iterations: int,
    generator: np.random.Generator,
    *,
    fitted: bool = False,
    progress: bool | None = None,
) -> Variational:
    """Start from the curvature at `start`, and stop when the ELBO has little left to gain.

    `fitted` says that a standard normal in the chart is a variational fit already.
    """
    size, largest = target.size, _LARGEST_DENSE_IF_FITTED if fitted else _LARGEST_DENSE
    dense = size <= largest and 2 * size * target.cost <= _SECONDS_A_STEP
    guide = _laplace(target, start) if dense else Guide(start, np.ones(size))
    pairs = max(size, 64) if dense else int(np.clip(0.05 / target.cost, 16, 64))
    tolerance = 0.02 + 2e-4 * size
    window = 10 if 2 * pairs * target.cost < _SLOW_STEP else 4
    trace: list[float] = []
    remaining: list[float] = []
    rate, accepted = 1.0, None
    with progress_bar("SVI", show=progress) as bar:
        for _ in range(max_iterations):
            bar.update()
            probe = _probe(target, guide, generator.standard_normal((pairs, size)))
            if probe is None:
                guide = Guide(guide.loc, guide.scale * 0.7)
                continue
            if accepted is not None and probe.is_below(accepted):
                # Coordinates that move together overshoot, which a diagonal guide cannot foresee.
                rate /= 2
                guide = _step(accepted, rate)[0]
                continue
            accepted = probe
            trace.append(probe.elbo)
            guide, left = _step(probe, rate)
            remaining.append(left)
            if _settled(remaining, trace, tolerance, window):
                return Variational(guide, True, np.array(trace))
    return Variational(guide, False, np.array(trace))


def judge_guide(
    target: Target, guide: Guide, noise: np.ndarray, fitted: bool = False
) -> tuple[np.ndarray, bool]:
    """The log ratios of the posterior to the guide at fresh draws, and whether they are close."""
    values, gradients = target.potentials(guide.points(noise))
    log_ratios = -values - guide.log_density(noise)
    overall = _divergence(log_ratios)
    if fitted:
        # Scales that are switched off are far from Gaussian, and nothing depends on them.
        return log_ratios, overall < 15 + target.size / 100
    # That can be small while one coordinate is in a funnel, where the guide is much too narrow.
    # There the gradient strays from a Gaussian's.
    worst = ((times(gradients, guide.scale) - noise) ** 2).mean(axis=0).max()
    return log_ratios, bool(overall < max(1.0, target.size / 200) and worst < 0.35)


def judge_chart(target: Target, guide: Guide, noise: np.ndarray) -> tuple[np.ndarray, bool]:
    """The same for a standard normal `guide` in a fitted chart, without any gradient."""
    log_ratios = target.heights(noise) - guide.log_density(noise)
    return log_ratios, _divergence(log_ratios) < target.size / 100


def _divergence(log_ratios: np.ndarray) -> float:
    """Half their variance estimates the guide's divergence from the posterior."""
    return float(log_ratios.var() / 2) if np.isfinite(log_ratios).all() else np.inf


def _laplace(target: Target, point: np.ndarray) -> Guide:
    """From finite differences of the gradient, which need no second compilation."""
    steps = 1e-3 * np.eye(target.size + 1, target.size)
    gradients = target.potentials(point + steps)[1]
    curvature = (gradients[:-1] - gradients[-1]) / 1e-3
    # A flat direction starts narrow: widening it is safe, and starting too wide is not.
    scale = map_spectrum(lambda h: np.maximum(h, 0.5) ** -0.5, (curvature + curvature.T) / 2)
    return Guide(point, scale)


def _probe(target: Target, guide: Guide, noise: np.ndarray) -> _Probe | None:
    """None if the density vanishes at one of the draws."""
    values, gradients = target.potentials(guide.points(np.concatenate([noise, -noise])))
    if not np.isfinite(values).all():
        return None
    log_ratios = -values.reshape(2, -1).mean(axis=0) - guide.log_density(noise)
    ahead, behind = np.split(times(gradients, guide.scale), 2)
    slopes, excess = (ahead + behind) / 2, (ahead - behind) / 2 - noise
    return _Probe(guide, *evidence.elbo(log_ratios), noise, slopes, excess)


def _step(probe: _Probe, rate: float) -> tuple[Guide, float]:
    """The next guide, and an estimate of the nats by which the probed one falls short of the best.

    By Stein's lemma, excess times noise averages the curvature's departure from the identity.
    `rate` shortens the step.
    """
    guide, _, _, noise, slopes, excess = probe
    halves = slice(0, None, 2), slice(1, None, 2)
    slope, slope_gain, slope_share = _denoise(*(slopes[half].mean(axis=0) for half in halves))
    bend, bend_gain, bend_share = _denoise(
        *(mean_outer(excess[half], noise[half], guide.scale) for half in halves)
    )
    bend *= rate * max(bend_share, 0.03)
    change = map_spectrum(lambda b: np.maximum(1 + b, 0.5) ** -0.5, bend)
    scale = times(guide.scale, change)
    move = times(slope, change) * max(slope_share, 0.1)
    move *= rate / max(1.0, np.abs(move).max())
    return Guide(guide.loc - times(move, scale.T), scale), slope_gain / 2 + bend_gain / 4


def _denoise(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Of two independent estimates: their mean, the truth's squared size, and a safe step."""
    mean, signal = (first + second) / 2, max(float((first * second).sum()), 0.0)
    return mean, signal, min(signal / max(float((mean * mean).sum()), 1e-300), 0.7)


def _settled(remaining: list[float], trace: list[float], tolerance: float, window: int) -> bool:
    if len(remaining) >= (3 if window > 4 else 2) and max(remaining[-2:]) < tolerance:
        return True
    # Far from a Gaussian the estimates stay noisy, so there a level ELBO has to do.
    if len(trace) < 3 * window:
        return False
    recent, earlier = np.array(trace[-window:]), np.array(trace[-2 * window : -window])
    return bool(recent.mean() - earlier.mean() < tolerance)
