"""Rank-normalised R-hat and bulk ESS (Vehtari et al. 2021), for many quantities at once."""

from math import prod
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from bayeslatent.inference.runtime import in_threads

MAX_R_HAT = 1.01
_WORST_R_HAT = 1.05
_MANY = 5000


class Mixing(NamedTuple):
    r_hat: np.ndarray
    ess_bulk: np.ndarray

    def within(self, r_hat: float, ess_bulk: float) -> bool:
        """Among thousands of quantities a few pass any limit by chance, so there 1% may."""
        spared = self.r_hat.size // 100 if self.r_hat.size > _MANY else 0
        high = (self.r_hat > r_hat).sum() > spared or (self.r_hat > _WORST_R_HAT).any()
        return not (high or (self.ess_bulk < ess_bulk).any())


def mixing(draws: np.ndarray) -> Mixing:
    """Of (chain, draw, ...) draws; NaN for a quantity that never varies."""
    n_chains, half, shape = len(draws), draws.shape[1] // 2, draws.shape[2:]
    flat = draws.reshape(n_chains, draws.shape[1], prod(shape))
    results = np.full((2, flat.shape[-1]), np.nan)
    varying = np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 0)

    def measure(start: int) -> None:
        some = np.moveaxis(flat[..., varying[start : start + 64]], -1, 0)
        split = np.concatenate([some[..., :half], some[..., -half:]], axis=1)
        bulk, median = _normal_scores(split)
        tails, _ = _normal_scores(np.abs(split - median))
        with np.errstate(divide="ignore", invalid="ignore"):
            found = np.maximum(_r_hat(bulk), _r_hat(tails)), effective_size(bulk)
        results[:, varying[start : start + 64]] = found

    in_threads(measure, range(0, len(varying), 64))
    return Mixing(*results.reshape(2, *shape))


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each quantity's draws replaced by the normal quantiles of their ranks, and its median."""
    flat = draws.reshape(len(draws), -1)
    size, order, scores = flat.shape[1], np.argsort(flat, axis=1), np.empty_like(flat)
    np.put_along_axis(scores, order, ndtri((np.arange(size) + 5 / 8) / (size + 1 / 4)), axis=1)
    median = np.take_along_axis(flat, order[:, [size // 2 - 1, size // 2]], axis=1).mean(axis=1)
    return scores.reshape(draws.shape), median[:, None, None]


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance within chains, and that of all the chains together."""
    within, n = draws.var(axis=-1, ddof=1).mean(axis=-1), draws.shape[-1]
    between = draws.mean(axis=-1).var(axis=-1, ddof=1) if draws.shape[-2] > 1 else 0.0
    return within, within * (n - 1) / n + between


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, total = _variances(draws)
    return np.sqrt(total / within)


def effective_size(draws: np.ndarray) -> np.ndarray:
    """Of (quantity, chain, draw) draws, by Geyer's initial monotone sequence."""
    n_chains, n = draws.shape[-2:]
    length = fft.next_fast_len(2 * n)
    spectrum = fft.rfft((draws - draws.mean(axis=-1, keepdims=True)).astype(np.float32), length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    within, total = _variances(draws)
    correlation = 1 - (within[:, None] - fft.irfft(power, length)[:, :n] / n) / total[:, None]
    correlation[:, 0] = 1
    pairs = correlation[:, : n - n % 2].reshape(len(draws), -1, 2).sum(axis=-1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=-1).sum(axis=-1) - 1
    # The even lag of the first negative pair still counts, which matters for antithetic chains.
    time += np.maximum(correlation[np.arange(len(draws)), 2 * np.argmax(pairs < 0, axis=-1)], 0) * (
        pairs < 0
    ).any(axis=-1)
    return n_chains * n / np.maximum(time, 1 / np.log10(n_chains * n))
