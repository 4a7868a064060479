"""A short path through all points, to follow a curve that has gaps and whose turns lie close.

A graph of neighbours takes a short cut there. A path cannot branch, so it has to go round.
"""

import numpy as np


def short_path(distances: np.ndarray) -> np.ndarray:
    """The points in the order of a visit, from their (point, point) distances.

    >>> x = np.array([0.0, 3.0, 1.0, 7.0, 4.0])
    >>> x[short_path(abs(x[:, None] - x))]
    array([7., 4., 3., 1., 0.])
    """
    return _two_opt(distances, _greedy(distances))


def _greedy(distances: np.ndarray) -> list[int]:
    """Begin with each point as a piece, and keep joining the two nearest ends of pieces."""
    piece_ending_at = {point: [point] for point in range(len(distances))}
    pairs = np.column_stack(np.triu_indices(len(distances), 1))
    for i, j in pairs[np.argsort(distances[*pairs.T], kind="stable")].tolist():
        first, second = piece_ending_at.get(i), piece_ending_at.get(j)
        if first is None or second is None or first is second:
            continue
        del piece_ending_at[i], piece_ending_at[j]
        head = first if first[-1] == i else first[::-1]
        tail = second if second[0] == j else second[::-1]
        piece_ending_at[head[0]] = piece_ending_at[tail[-1]] = head + tail
    return piece_ending_at[min(piece_ending_at)]


def _two_opt(distances: np.ndarray, path: list[int]) -> np.ndarray:
    """Reverse whichever stretch shortens the path most, until none does."""
    # One more point, at no distance from any other, closes the path and leaves its ends free.
    free, padded = len(distances), np.pad(distances, (0, 1))
    tour = np.array([free, *path, free])
    while True:
        starts, ends = tour[:-1], tour[1:]
        present = padded[starts, ends]
        swapped = padded[np.ix_(starts, starts)] + padded[np.ix_(ends, ends)]
        gains = np.triu(present[:, None] + present - swapped, 2)
        i, j = np.unravel_index(gains.argmax(), gains.shape)
        if gains[i, j] <= 1e-9 * present.sum():
            return tour[1:-1]
        tour[i + 1 : j + 1] = tour[j:i:-1]
