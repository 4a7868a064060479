"""A test of canonical correlations against those of shuffled rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayeslatent.blas import serial_blas
from bayeslatent.classical.base import centre
from bayeslatent.classical.cca import CCA, reduce_views
from bayeslatent.classical.partial import partial_out
from bayeslatent.classical.variates import per_view
from bayeslatent.data.copies import originals
from bayeslatent.data.series import read_groups, time_order
from bayeslatent.data.times import date_order
from bayeslatent.data.views import Views, read_views
from bayeslatent.estimators.checks import check_dated_rows
from bayeslatent.posterior.serial import SERIAL_ROWS
from bayeslatent.settings import check_choice, check_count

SHUFFLES = ("rows", "within", "between", "circular")
_BATCH_CELLS = 500_000
_TIE = 1e-9


@serial_blas()
def permutation_test(
    X: Any,
    y: Any = None,
    *,
    shuffle: str = "rows",
    groups: Any = None,
    covariates: Any = None,
    n_components: int | None = None,
    ridge: Any = 0.0,
    n_permutations: int = 999,
    random_state: Any = 0,
) -> pd.DataFrame:
    """For each canonical pair of two views, test that it and all later ones are uncorrelated.

    A pair is compared with the largest correlation of shuffled data from which the earlier pairs
    have been removed, and its p-value is at least theirs.

    Parameters
    ----------
    shuffle : "rows", "within", "between" or "circular"
        How the second view's rows are moved: freely; within their group; as whole groups, among
        those of equal size; or, for time series, by a circular shift of each group, which must
        be many times longer than the series' memory. Swap short trials whole instead. Under
        "rows" and "within", a row moves together with its copies. A date index gives the order.
    groups : vector, optional
        Each row's batch, subject or trial.
    covariates : table or vector, optional
        Regressed out of both views, whose residuals are then shuffled.
    n_components : int, optional
        The number of pairs to test. By default all.
    ridge : float, or one for each view
        As for `CCA`.

    Returns
    -------
    DataFrame
        `correlation` and `p_value` for each pair. No p-value is below 1 / (n_permutations + 1).

    Examples
    --------
    >>> from bayeslatent.datasets import make_views
    >>> permutation_test(*make_views(n_components=2).views)["p_value"].lt(0.05).sum().item()
    2
    """
    check_choice("shuffle", shuffle, SHUFFLES)
    check_count("n_permutations", n_permutations, 1)
    views = read_views(X, y)
    if len(views.tables) != 2:
        raise ValueError(f"permutation_test takes two views, but got {len(views.tables)}.")
    if groups is None and shuffle in ("within", "between"):
        raise ValueError(f"shuffle={shuffle!r} needs groups, with a label for each row.")
    if groups is not None and shuffle == "rows":
        raise ValueError(
            "Say how the groups restrict the shuffles: shuffle='within', 'between' or 'circular'."
        )
    generator = np.random.default_rng(random_state)
    in_time = date_order(views.index)
    codes, original = read_groups(groups, views), originals(views.values)
    draw = _shuffler(shuffle, codes, original, generator, in_time)
    fit = CCA(n_components, ridge=ridge).fit(X, y, covariates=covariates)
    design = fit.covariates_.encode(covariates, views)
    first, second = _canonical_bases(views, design, ridge)
    if in_time is not None and shuffle == "rows":
        cure = "For a time series use shuffle='circular'. If the rows are independent, pass arrays."
        check_dated_rows(views.values[in_time[:SERIAL_ROWS]], cure)
    nuisance, correlations = np.linalg.qr(design).Q, fit.canonical_correlations_

    n_pairs, batch = len(correlations), max(1, _BATCH_CELLS // (second.size + nuisance.size))
    reached = np.ones(n_pairs)
    for done in range(0, n_permutations, batch):
        orders = np.array([draw() for _ in range(min(batch, n_permutations - done))])
        cross = _cross_products(first, second, nuisance, orders)
        reached += (_largest_correlations(cross, n_pairs) >= correlations - _TIE).sum(axis=0)
    p_values = np.maximum.accumulate(reached / (n_permutations + 1))
    table = pd.DataFrame({"correlation": correlations, "p_value": p_values})
    return table.rename_axis("canonical_pair")


def _canonical_bases(views: Views, design: np.ndarray, ridge: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each view's whitened residuals: its variates in order, then the directions left unpaired.

    Centres `design` in place.
    """
    mean = centre(views.values)
    _, bases = reduce_views(views, mean, design, partial_out(views.values, design)[0])
    whitened = []
    for view, penalty in zip(bases, per_view(ridge, "ridge", views.schema), strict=True):
        scores = views.view(view) @ bases[view]
        whitened.append(scores / np.sqrt((scores**2).sum(axis=0) + penalty * (len(scores) - 1)))
    left, _, right = np.linalg.svd(whitened[0].T @ whitened[1])
    return whitened[0] @ left, whitened[1] @ right.T


def _cross_products(
    first: np.ndarray, second: np.ndarray, nuisance: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """The bases' cross-product for each order of the second one's rows.

    Shuffled residuals are orthogonal to the shuffled covariates, not to the real ones. Reflections
    that swap the two spans make them residuals again, with their covariance intact. Regressing the
    covariates out once more would shrink them, and under a ridge make any correlation significant.
    """
    shuffled = second[orders]
    cross = first.T @ shuffled
    if nuisance.size:
        moved = nuisance[orders]
        left, cosines, right = np.linalg.svd(nuisance.T @ moved)
        reflection = (right.mT / (1 + cosines[:, None])) @ left.mT
        cross -= (first.T @ moved) @ reflection @ (nuisance.T @ shuffled)
    return cross


def _largest_correlations(cross: np.ndarray, n_pairs: int) -> np.ndarray:
    """(shuffle, pair): the largest canonical correlation once the earlier pairs are left out."""
    cross = cross.mT if cross.shape[1] > cross.shape[2] else cross
    squares = np.empty((len(cross), n_pairs))
    for k in range(n_pairs):
        rest = cross[:, k:, k:]
        squares[:, k] = np.linalg.eigvalsh(rest @ rest.mT)[:, -1]
    return np.sqrt(squares)


def _shuffler(
    shuffle: str,
    groups: np.ndarray,
    original: np.ndarray,
    generator: np.random.Generator,
    in_time: np.ndarray | None = None,
) -> Callable[[], np.ndarray]:
    """A function that draws, for each row, the row that takes its place.

    `in_time` lists the rows in time order, if they are not in it.
    """
    sizes = np.bincount(groups)
    if shuffle == "between" and len(set(sizes)) == len(sizes):
        raise ValueError(
            "shuffle='between' swaps groups of equal size, and no two have the same number of "
            "rows. Trim the groups to one length, or test their means with shuffle='rows'."
        )
    if shuffle != "between" and sizes.max() == 1:
        raise ValueError("Every group has one row, so none can move. Use shuffle='rows'.")

    # What moves as a whole: a group, or a row with its copies. Blocks of one kind swap places.
    if shuffle in ("between", "circular"):
        blocks, kinds = groups, sizes
    else:
        pairs, blocks = np.unique(np.column_stack([original, groups]), axis=0, return_inverse=True)
        sizes = np.bincount(blocks)
        kinds = pairs[:, 1] * sizes.max() + sizes
    ranks = None if in_time is None else np.argsort(in_time)
    by_block, by_kind = time_order(blocks, ranks), np.argsort(kinds, kind="stable")
    starts = np.cumsum(sizes) - sizes
    position = np.argsort(by_block) - starts[blocks]

    def shift() -> np.ndarray:
        moved = (position + generator.integers(sizes)[blocks]) % sizes[blocks]
        return by_block[starts[blocks] + moved]

    def swap() -> np.ndarray:
        partner = np.empty(len(kinds), dtype=np.intp)
        partner[by_kind] = np.argsort(kinds + generator.random(len(kinds)))
        return by_block[starts[partner[blocks]] + position]

    return shift if shuffle == "circular" else swap
