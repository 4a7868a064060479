"""What the estimators and the export ask of a model's draws."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np


class Moments(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray


class Predictive(Protocol):
    """Some draws of a posterior. `values` are (row, feature), with NaN for a missing cell."""

    def __len__(self) -> int:
        """The number of draws."""

    def scores(self, values: np.ndarray) -> Moments:
        """Of the latent scores, given each row's observed cells."""

    def cells(self, values: np.ndarray) -> Moments:
        """Of each missing cell, noise included. An observed cell keeps its value, with sd 0."""

    def from_scores(self, scores: np.ndarray, with_sd: bool) -> Moments:
        """Of the rows that have these scores, noise included."""

    def draw_scores(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(draw, row, component) scores of the training rows."""

    def log_densities(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows' positions and their (draw, row) log densities, until all rows are done."""

    def generate(self, draws: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A new row from each of the given draws."""
