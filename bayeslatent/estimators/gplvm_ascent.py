"""L-BFGS with a diagonal preconditioner that follows the search.

The scales of a GP-LVM's coordinates change a thousandfold on the way up. SciPy's L-BFGS-B could
follow them only by restarting, and on so many coordinates its own step costs more than a gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

MEMORY = 20
SLACK = 2.0  # nats that a step may seem to lose to rounding
ROUND = 25  # steps between two looks at the preconditioner and at convergence


class Ascent:
    """Climbs `function`, which returns a value and its gradient.

    `spread` guesses the inverse curvature of each coordinate at a point. The guess is corrected by
    one factor for each of the `groups` of coordinates, which makes the remembered steps and the
    changes in the gradient equally large in all groups.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], tuple[Any, np.ndarray]],
        spread: Callable[[np.ndarray], np.ndarray],
        groups: np.ndarray,
        point: np.ndarray,
    ) -> None:
        self.function, self._spread, self._groups, self.point = function, spread, groups, point
        self.value, self._gradient = self._evaluate(point)
        self.heights, self.steps, self.stalled = [self.value], 0, not np.isfinite(self.value)
        self._moves, self._bends = np.zeros((2, MEMORY, len(point)))
        self._products = np.zeros((MEMORY, MEMORY))  # of each move with each later bend
        self._slots: list[int] = []  # oldest first
        self._factors = np.ones(len(point))

    def advance(self, steps: int) -> None:
        """Take up to `steps` steps, and add the value reached to `heights`."""
        for _ in range(steps):
            if self.stalled:
                break
            if self.steps % 5 == 0:
                self._precondition()
            if not self._search(self._direction()):
                # Not even the plain gradient leads higher: this is the top, to within rounding.
                self.stalled, self._slots = not self._slots, []
            self.steps += 1
        self.heights.append(self.value)

    def _evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.function(point)
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return float(value) if finite else -np.inf, gradient

    def _precondition(self) -> None:
        guess = self._spread(self.point)
        if len(self._slots) >= 5:
            moved = np.bincount(
                self._groups, np.einsum("ij,ij->j", self._moves, self._moves) / guess
            )
            bent = np.bincount(
                self._groups, np.einsum("ij,ij->j", self._bends, self._bends) * guess
            )
            typical = moved.sum() / bent.sum()
            ratios = np.divide(moved, typical * bent, out=np.ones(len(bent)), where=bent > 0)
            self._factors = np.clip(ratios, 1e-8, 1e8)[self._groups] ** 0.5
        self._diagonal = guess * self._factors

    def _direction(self) -> np.ndarray:
        """The two-loop recursion as two triangular solves (Byrd, Nocedal and Schnabel 1994)."""
        slots, gradient = self._slots, self._gradient
        if not slots:
            direction = self._diagonal * gradient
            return direction / max(np.abs(direction).max(), 1.0)
        upper, (first, second) = (
            np.triu(self._products[np.ix_(slots, slots)]),
            np.zeros((2, MEMORY)),
        )
        first[slots] = np.linalg.solve(upper, (self._moves @ gradient)[slots])
        latest = self._bends[slots[-1]]
        size = upper[-1, -1] / (latest @ (self._diagonal * latest))
        direction = size * self._diagonal * (gradient - first @ self._bends)
        excess = np.diag(upper) * first[slots] - (self._bends @ direction)[slots]
        second[slots] = np.linalg.solve(upper.T, excess)
        return direction + second @ self._moves

    def _search(self, direction: np.ndarray) -> bool:
        """Back off until the step gains enough, then remember its curvature."""
        slope = direction @ self._gradient
        if not 0 < slope < np.inf:
            return False
        length = min(1.0, 2 / np.abs(direction).max())
        for _ in range(12):
            value, gradient = self._evaluate(point := self.point + length * direction)
            if value > self.value + 1e-4 * length * slope:
                break
            # The gradient has more digits than the value, so near the top it decides.
            if value > self.value - SLACK and abs(direction @ gradient) < 0.9 * slope:
                break
            shortfall = self.value + length * slope - value
            length *= np.clip(length * slope / (2 * shortfall), 0.1, 0.5) if shortfall else 0.5
        else:
            return False
        move, bend = point - self.point, self._gradient - gradient
        self.point, self.value, self._gradient = point, value, gradient
        if move @ bend > 1e-8 * length * slope:
            slot = self._slots.pop(0) if len(self._slots) == MEMORY else len(self._slots)
            self._slots.append(slot)
            self._moves[slot], self._bends[slot] = move, bend
            self._products[:, slot] = self._moves @ bend
        return True
