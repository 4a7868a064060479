"""Which components matter in which views, judged from (draw, feature, component) loadings."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

ACTIVE_SHARE = 0.01  # of a view's variance


def active_components(
    loadings: np.ndarray, noise: np.ndarray, sizes: tuple[int, ...], unit: np.ndarray
) -> np.ndarray:
    """By view and component. Draws that scatter about zero do not make a component active.

    `noise` is (draw, feature), and variances are added up in each feature's `unit`.
    """
    sums = _view_sums(sizes) / unit**2
    total = np.einsum("sdk,sdk->d", loadings, loadings) / len(loadings) + noise.mean(axis=0)
    return sums @ loadings.mean(axis=0) ** 2 > ACTIVE_SHARE * (sums @ total)[:, None]


def component_kinds(
    loadings: np.ndarray, active: np.ndarray, sizes: tuple[int, ...]
) -> tuple[str, ...]:
    """For each component: "shared" or "private" ("active" with one view), "weak" or "pruned".

    A component that is active nowhere is weak if its loadings differ from zero beyond chance.
    """
    mean, variance = loadings.mean(axis=0), loadings.var(axis=0)
    if len(loadings) == 1:
        present = mean.any(axis=0)
    else:
        squares = np.divide(mean**2, variance, out=np.zeros_like(mean), where=variance > 0)
        present = (_view_sums(sizes) @ squares > chance_level(np.array(sizes))[:, None]).any(axis=0)
    n_views = active.sum(axis=0)
    in_one = "private" if len(sizes) > 1 else "active"
    kinds = np.select([n_views > 1, n_views == 1, present], ["shared", in_one, "weak"], "pruned")
    return tuple(kinds.tolist())


def chance_level(n_features: np.ndarray) -> np.ndarray:
    """What a sum of so many squared errors seldom gains by chance: it moves by about sqrt(2 d)."""
    return 3 + 3 * np.sqrt(2 * n_features)


def describe_components(kinds: Sequence[str], several_views: bool) -> str:
    counts = Counter(kinds)
    strong = ("shared", "private") if several_views else ("active",)
    listed = ", ".join(f"{counts[kind]} {kind}" for kind in (*strong, "weak", "pruned"))
    sentences = [f"Components: {listed}."]
    if counts["weak"]:
        sentences.append(
            f"A weak one holds under {ACTIVE_SHARE:.0%} of each view's variance, but can be real, "
            "as when it marks a small group."
        )
    if not counts["pruned"]:
        sentences.append("None was pruned, so the data may hold more: ask for more components.")
    return " ".join(sentences)


def _view_sums(sizes: tuple[int, ...]) -> np.ndarray:
    """The (view, feature) matrix that adds up each view's features."""
    return np.repeat(np.eye(len(sizes)), sizes, axis=1)
