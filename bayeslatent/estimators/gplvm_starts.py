"""Where a GP-LVM's search begins. A fold in the start stays, so there are several to try."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.utils.extmath import randomized_svd

from bayeslatent.classical.kernel_cca import KernelCCA
from bayeslatent.estimators.gplvm_path import short_path
from bayeslatent.kernels import Kernel
from bayeslatent.kernels.base import is_lengthscale
from bayeslatent.models.gplvm.model import hyperparameters
from bayeslatent.models.gplvm.objective import State, pack

_LEAST_GRAPH_ROWS, _GRAPH_ROWS = 12, 1000
_GRAPH_COLUMNS = 30
_LANDMARKS = 100
_DONORS = 10  # rows that are asked in turn for a missing cell
_NOISE = 0.03  # the share of the variance that starts out as noise


class Start(NamedTuple):
    scores: np.ndarray  # (row, any number of components), each as wide as it is important
    relevance: float = 0.5  # the inverse lengthscale of the widest


def automatic_starts(
    cells: np.ndarray, views: dict[str, slice], n_components: int
) -> Iterator[Start]:
    """From standardised (row, feature) cells with NaN: PCA, then maps that unroll a manifold."""
    cells = _fill(cells)
    scores = _principal_scores(cells, max(n_components, _GRAPH_COLUMNS))
    yield Start(scores[:, :n_components])
    if len(scores) < _LEAST_GRAPH_ROWS:
        return
    if len(views) > 1:
        with suppress(ValueError):  # views that kernel CCA refuses only lose this start
            yield Start(_shared(cells, views, scores[:, :n_components]), 1.5)
    chosen = scores[_evenly(len(scores), _GRAPH_ROWS)]
    distances, nearest = cdist(chosen, chosen), _nearest(scores, chosen)
    for unroll, n_neighbours in ((_geodesic, 8), (_spectral, 10), (_geodesic, 3), (_spectral, 4)):
        yield Start(unroll(_graph(distances, n_neighbours), n_components)[nearest], 1.5)


def is_torn(fitted: np.ndarray, positions: np.ndarray) -> bool:
    """Whether the tree that spans the `fitted` rows joins two that lie over a lengthscale apart.

    `positions` are the rows' scores in units of the lengthscales.
    """
    rows = _evenly(len(fitted), _GRAPH_ROWS)
    first, second = csgraph.minimum_spanning_tree(euclidean_distances(fitted[rows])).nonzero()
    return bool(
        (np.linalg.norm(positions[rows[first]] - positions[rows[second]], axis=1) > 1).any()
    )


def rejoined_starts(
    cells: np.ndarray, guesses: np.ndarray, trusted: np.ndarray, n_components: int
) -> Iterator[Start]:
    """Maps that unroll the `trusted` rows, with a fit's `guesses` in place of missing cells.

    A fit that has cut a manifold into pieces still follows each piece closely. So its guesses make
    few false neighbours, and the pieces meet again at their true ends.
    """
    completed = np.where(np.isnan(cells), guesses, cells)[trusted]
    chosen = completed[_evenly(len(completed), _GRAPH_ROWS // 2)]
    if len(chosen) < _LEAST_GRAPH_ROWS:
        return
    distances = euclidean_distances(chosen)
    nearest = pairwise_distances_argmin(cells, chosen, metric="nan_euclidean")
    yield Start(_geodesic(_graph(distances, 3), n_components)[nearest], 1.5)
    yield Start(short_path(distances).argsort()[nearest, None], 1.5)


def initial_state(
    start: Start,
    kernels: tuple[Kernel, ...],
    n_components: int,
    n_inducing: int | None,
    generator: np.random.Generator,
) -> State:
    """Dimensions that the start lacks are filled with noise of little relevance."""
    centred = start.scores - start.scores.mean(axis=0)
    mean = generator.standard_normal((len(centred), n_components))
    widths = np.pad(centred.std(axis=0), (0, n_components - centred.shape[1]))
    real = np.flatnonzero(widths > 1e-8 * widths.max())
    mean[:, real] = centred[:, real] / widths[real]
    strength = np.maximum(widths / (widths.max() or 1.0), 0.02)
    relevance = start.relevance * strength

    def initial(name: str, value: np.ndarray) -> np.ndarray:
        if is_lengthscale(name):
            return value / relevance
        return value * _NOISE if name == "noise" else value

    views = [{n: initial(n, v) for n, v in hyperparameters(kernel).items()} for kernel in kernels]
    # What each dimension's posterior variance would be if the map were linear.
    log_variance = np.tile(-np.log1p(4 * strength**2 / _NOISE), (len(mean), 1))
    if n_inducing is None:
        return State(mean, log_variance, None, pack(views))
    inducing = mean[_spread_out(mean * relevance, n_inducing, generator)]
    return State(mean, log_variance, np.stack([inducing] * len(kernels)), pack(views))


def _spread_out(points: np.ndarray, count: int, generator: np.random.Generator) -> list[int]:
    """The seeding of k-means++."""
    chosen, squares = [int(generator.integers(len(points)))], np.full(len(points), np.inf)
    for _ in range(count - 1):
        squares = np.minimum(squares, ((points - points[chosen[-1]]) ** 2).sum(axis=1) + 1e-12)
        chosen.append(int(generator.choice(len(points), p=squares / squares.sum())))
    return chosen


def _fill(cells: np.ndarray) -> np.ndarray:
    """From the nearest of the most complete rows: column means can lie far from a manifold."""
    seen, filled = ~np.isnan(cells), np.nan_to_num(cells)
    complete = seen.all(axis=1)
    enough = complete.sum() >= np.clip(len(cells) / 5, 10, 200)
    count = min(complete.sum() if enough else 1 + len(cells) // 4, _GRAPH_ROWS)
    chosen = np.argsort(-seen.sum(axis=1), kind="stable")[:count]
    donors, has = filled[chosen], seen[chosen].astype(float)
    for rows in np.array_split(np.flatnonzero(~complete), 1 + (~complete).sum() // 1000):
        own, lacking = filled[rows], ~seen[rows]
        squares = own**2 @ has.T + ~lacking @ (donors**2).T - 2 * own @ donors.T
        # One imagined cell at the distance of strangers keeps a small overlap from winning.
        misfit = (squares + 2) / (~lacking @ has.T + 1)
        for _ in range(1 if enough else _DONORS):
            best = misfit.argmin(axis=1)
            filled[rows] += lacking * donors[best]
            lacking &= has[best] == 0
            misfit[np.arange(len(rows)), best] = np.inf
    return filled


def _principal_scores(cells: np.ndarray, most: int) -> np.ndarray:
    left, sizes, _ = randomized_svd(cells - cells.mean(axis=0), most, random_state=0)
    return left * sizes


def _shared(cells: np.ndarray, views: dict[str, slice], principal: np.ndarray) -> np.ndarray:
    """The first variate of kernel CCA, then what it leaves of the principal scores."""
    rows = _evenly(len(cells), _GRAPH_ROWS // 2)
    fit = KernelCCA(1).fit({name: cells[rows, span] for name, span in views.items()})
    variates = fit.transform({name: cells[:, span] for name, span in views.items()})
    ranks = np.sum([np.asarray(own)[:, 0] for own in variates.values()], axis=0).argsort().argsort()
    shared = np.linspace(-1, 1, len(cells))[ranks]
    trend = np.polynomial.legendre.legvander(shared, 5)
    rest = _principal_scores(
        principal - trend @ np.linalg.lstsq(trend, principal)[0], principal.shape[1]
    )
    return np.column_stack([shared / shared.std() * principal[:, 0].std(), rest[:, :-1]])


def _evenly(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).astype(int)


def _nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    if len(points) == len(among):
        return np.arange(len(points))
    parts = np.array_split(points, 1 + len(points) // 1000)
    return np.concatenate([cdist(part, among).argmin(axis=1) for part in parts])


def _graph(distances: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Edge lengths to the nearest neighbours, and along a spanning tree to connect them all."""
    lengths = distances + 1e-6 * distances.max()
    edges = csgraph.minimum_spanning_tree(lengths).toarray() > 0
    near = np.argpartition(lengths, n_neighbours, axis=1)[:, : n_neighbours + 1]
    np.put_along_axis(edges, near, True, axis=1)
    return lengths * (edges | edges.T)


def _geodesic(graph: np.ndarray, n_components: int) -> np.ndarray:
    """Isomap with landmarks (de Silva and Tenenbaum 2003)."""
    landmarks = _evenly(len(graph), _LANDMARKS)
    squares = csgraph.dijkstra(graph, indices=landmarks).T ** 2
    squares -= squares.mean(axis=1, keepdims=True)
    squares -= squares[landmarks].mean(axis=0)
    sizes, axes = (part[..., ::-1][..., :n_components] for part in eigh(-squares[landmarks]))
    clear = sizes > 1e-9 * sizes[0]
    return -squares @ axes[:, clear] / np.sqrt(sizes[clear])


def _spectral(graph: np.ndarray, n_components: int) -> np.ndarray:
    """Laplacian eigenmaps (Belkin and Niyogi 2003), which a few false edges do not fold."""
    laplacian, roots = csgraph.laplacian((graph > 0) * 1.0, normed=True, return_diag=True)
    sizes, vectors = eigh(laplacian, subset_by_index=(1, min(n_components, len(graph) - 1)))
    ranks = (vectors / roots[:, None]).argsort(axis=0).argsort(axis=0)
    return ranks / sizes
