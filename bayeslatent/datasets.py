"""Simulated data with known truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayeslatent.settings import check_count, noise_structure

__all__ = ["EEG", "Simulation", "make_autocorrelated", "make_eeg", "make_views"]


@dataclass(frozen=True)
class Simulation:
    """Views drawn from the linear model, and the truth behind them."""

    views: tuple[np.ndarray, ...]  # each (row, feature), with NaN for hidden cells
    complete: np.ndarray  # (row, feature): the views side by side, before any cell was hidden
    scores: np.ndarray  # (row, component)
    loadings: np.ndarray  # (feature, component)
    noise_covariance: np.ndarray  # (feature, feature)

    @property
    def covariance(self) -> np.ndarray:
        return self.loadings @ self.loadings.T + self.noise_covariance


@dataclass(frozen=True)
class EEG:
    """Two subjects' channels, and the signal that they share."""

    views: tuple[pd.DataFrame, pd.DataFrame]
    signal: np.ndarray


def make_views(
    noise: str = "full",
    *,
    n_samples: int = 300,
    view_sizes: tuple[int, ...] = (10, 8),
    n_components: int = 2,
    missing: float = 0.0,
    random_state: Any = 0,
) -> Simulation:
    """Simulate the linear model with standard normal loadings and mean zero.

    Parameters
    ----------
    noise : one of `bayeslatent.NOISE_STRUCTURES`
        The noise variance is 0.5 for "identical_isotropic"; runs from 0.3 in the first view to 0.9
        in the last for "isotropic"; and is uniform on (0.3, 1.5) for "diagonal". For "full", a
        view of d features has covariance A A' / 2d, with A a d x 2d standard normal matrix.
    missing : float
        The probability that a cell is hidden.

    Examples
    --------
    >>> X, y = make_views("diagonal", n_samples=100).views
    >>> X.shape, y.shape
    ((100, 10), (100, 8))
    """
    check_count("n_samples", n_samples, 1)
    check_count("n_components", n_components, 0)
    if not 0 <= missing < 1:
        raise ValueError(f"missing must be a probability below 1, not {missing!r}.")
    generator, n_features = np.random.default_rng(random_state), sum(view_sizes)
    loadings = generator.standard_normal((n_features, n_components))
    covariance = _noise_covariance(noise_structure(noise), view_sizes, generator)
    scores = generator.standard_normal((n_samples, n_components))
    errors = generator.standard_normal((n_samples, n_features))
    if noise == "full":
        errors = errors @ np.linalg.cholesky(covariance).T
    else:
        errors *= np.sqrt(np.diag(covariance))
    complete = scores @ loadings.T + errors
    shown = np.where(generator.random(complete.shape) < missing, np.nan, complete)
    views = tuple(np.split(shown, np.cumsum(view_sizes)[:-1], axis=1))
    return Simulation(views, complete, scores, loadings, covariance)


def _noise_covariance(
    noise: str, sizes: tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    if noise == "identical_isotropic":
        return 0.5 * np.eye(sum(sizes))
    if noise == "isotropic":
        return np.diag(np.repeat(np.linspace(0.3, 0.9, len(sizes)), sizes))
    if noise == "diagonal":
        return np.diag(generator.uniform(0.3, 1.5, sum(sizes)))
    roots = (generator.standard_normal((d, 2 * d)) / np.sqrt(2 * d) for d in sizes)
    return block_diag(*(root @ root.T for root in roots))


def make_eeg(sensor_noise: float = 0.0, *, delay: int = 0, random_state: Any = 0) -> EEG:
    """Two subjects' EEG, in which a weak shared signal lies under strong private noise.

    The signal s is a staircase of 400 samples: -1, 0, 1, 0 for 50 samples each, twice. Subject 1
    has the channels s + a, s - a, s - c and d, and subject 2 has s + b, s - b and e, where a to e
    are independent and uniform on (-10, 10). Only a combination of channels reveals s, which is
    what full noise is for.

    Parameters
    ----------
    sensor_noise : float
        The standard deviation of normal noise added to every channel.
    delay : int
        Subject 2 gets the staircase, which is periodic, this many samples later than subject 1.
        `signal` is subject 1's.
    """
    check_count("delay", delay, 0)
    generator = np.random.default_rng(random_state)
    s = np.tile(np.repeat([-1.0, 0.0, 1.0, 0.0], 50), 2)
    a, b, c, d, e = generator.uniform(-10, 10, (5, len(s)))

    def subject(*channels: np.ndarray) -> pd.DataFrame:
        values = np.column_stack(channels)
        values += sensor_noise * generator.standard_normal(values.shape)
        return _recording(values)

    late = np.roll(s, delay)
    return EEG((subject(s + a, s - a, s - c, d), subject(late + b, late - b, e)), s)


def make_autocorrelated(
    shared: float = 0.0,
    *,
    n_samples: int = 2000,
    view_sizes: tuple[int, int] = (8, 8),
    coefficient: float = 0.95,
    random_state: Any = 0,
) -> EEG:
    """Two subjects whose channels drift slowly, so that they look coupled even when they are not.

    Each channel's own activity, and the signal, are independent stationary AR(1) series of unit
    variance.

    Parameters
    ----------
    shared : float
        Every channel gets the signal times this, with a random sign. At 0 the subjects are
        independent.
    coefficient : float
        The correlation of each sample with the one before.
    """
    check_count("n_samples", n_samples, 1)
    if not -1 < coefficient < 1:
        raise ValueError(f"coefficient must lie between -1 and 1, not {coefficient!r}.")
    generator, n_channels = np.random.default_rng(random_state), sum(view_sizes)
    series = generator.standard_normal((n_samples, 1 + n_channels))
    series[1:] *= np.sqrt(1 - coefficient**2)
    for t in range(1, n_samples):
        series[t] += coefficient * series[t - 1]
    signal = series[:, 0]
    values = series[:, 1:] + shared * np.outer(signal, generator.choice([-1, 1], n_channels))
    first, second = map(_recording, np.split(values, view_sizes[:1], axis=1))
    return EEG((first, second), signal)


def _recording(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"channel_{j + 1}" for j in range(values.shape[1])])
