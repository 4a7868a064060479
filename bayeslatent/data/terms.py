"""The regression terms of the mean, and their least-squares fit."""

from typing import NamedTuple

import numpy as np


class Terms(NamedTuple):
    """The columns of a design, and the regression on them that was taken out of the data."""

    centre: np.ndarray  # (term,)
    sd: np.ndarray  # (term,)
    slopes: np.ndarray  # (term, feature)
    total_variance: np.ndarray  # (feature,): before the regression
    n_fitted: np.ndarray  # (feature,): how many slopes it has

    @classmethod
    def none(cls, variance: np.ndarray) -> Terms:
        return cls(
            np.zeros(0), np.ones(0), np.zeros((0, len(variance))), variance, np.zeros(len(variance))
        )


def term_mask(n_terms: int, view_sizes: tuple[int, ...], own_terms: tuple[int, ...]) -> np.ndarray:
    """Which (term, feature) pairs have a coefficient. The views' own terms come last, in order."""
    views = np.arange(len(view_sizes))
    owners = np.repeat(views[: len(own_terms)], own_terms)
    own = owners[:, None] == np.repeat(views, view_sizes)
    return np.vstack([np.ones((n_terms - len(own), sum(view_sizes)), bool), own])


def least_squares(
    rows: np.ndarray,
    observed: np.ndarray,
    design: np.ndarray,
    applies: np.ndarray | None,
    variance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, Terms]:
    """The centred design, and each feature's intercept and slopes over its observed cells.

    `rows` are centred, with zero for a missing cell. What the cells leave open is set to zero.
    """
    d, t = rows.shape[1], design.shape[1]
    fitted = np.zeros((1 + t, d))
    if t == 0:
        return design, fitted[0], Terms.none(variance)
    known = np.maximum((~np.isnan(design)).sum(axis=0), 1)
    centre = np.nansum(design, axis=0) / known
    design = np.nan_to_num(design - centre)
    sd = np.sqrt(np.einsum("ij,ij->j", design, design) / known)
    sd = np.where(sd > 0, sd, 1.0)
    inputs = np.column_stack([np.ones(len(rows)), design / sd])
    used = np.vstack([np.ones(d, bool), np.ones((t, d), bool) if applies is None else applies])
    # Features with the same terms and the same observed rows share one solve.
    alike: dict[bytes, list[int]] = {}
    for j, key in enumerate(np.packbits(np.vstack([used, observed]).T, axis=1)):
        alike.setdefault(key.tobytes(), []).append(j)
    cross = inputs.T @ rows
    for features in alike.values():
        own = inputs[observed[:, features[0]]][:, used[:, features[0]]]
        cells = np.ix_(used[:, features[0]], features)
        fitted[cells] = np.linalg.pinv(own.T @ own, 1e-13, hermitian=True) @ cross[cells]
    return (
        design,
        fitted[0],
        Terms(centre, sd, fitted[1:] / sd[:, None], variance, used[1:].sum(axis=0, dtype=float)),
    )
