"""NUTS on a thread a chain: warm up, then draw until the chains have mixed."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayeslatent.inference.diagnostics import MAX_R_HAT, Mixing
from bayeslatent.inference.guide import Guide, identity, map_spectrum, mean_outer, times
from bayeslatent.inference.progress import progress_bar
from bayeslatent.inference.runtime import Compiled, in_threads
from bayeslatent.inference.target import Target
from bayeslatent.inference.trajectory import LONGEST_STEP, STEP_JITTER, transitions, turning
from bayeslatent.settings import NUTS, NUTS_DRAWS

_MOST_DRAWS = 16_000  # a chain,
_MOST_STEPS = 2e6  # leapfrog steps and
_MOST_NUMBERS = 5e7  # in all the draws, beyond which a run is not extended
_ACCEPT_RATES = (0.8, 0.95, 0.99, 0.997)
_CHUNK = 100  # the most transitions in one call of the compiled function
_BATCH = 5  # transitions between two changes of the step size


class Chains(NamedTuple):
    points: np.ndarray  # (chain, draw, coordinate)
    stats: dict[str, np.ndarray]  # (chain, draw), under ArviZ's names
    mixing: Mixing
    converged: bool


def sample(
    target: Target,
    guide: Guide,
    settings: NUTS,
    generator: np.random.Generator,
    diagnose: Callable[[np.ndarray], Mixing],
    *,
    rough: bool,
    progress: bool | None = None,
) -> Chains:
    """Draw until `diagnose` of the points passes, unless the settings fix the effort.

    `rough` says that the guide fits badly, so that the warm-up has to learn a better metric.
    """
    rates = _ACCEPT_RATES[rough:] if settings.target_accept is None else (settings.target_accept,)
    draws, warmup = settings.draws or NUTS_DRAWS, settings.warmup or (500 if rough else 100)
    with progress_bar("NUTS", settings.chains * (warmup + draws), show=progress) as bar:
        sampler = _Sampler(target, guide, settings, generator, bar)
        for rate in rates[:-1]:
            sampler.warm_up(warmup, rate)
            if chains := _draw(sampler, settings, diagnose, stop_at_divergence=True):
                return chains
            warmup = settings.warmup or 300
            bar.total = bar.n + settings.chains * (warmup + draws)
        sampler.warm_up(warmup, rates[-1])
        chains = _draw(sampler, settings, diagnose, stop_at_divergence=False)
    assert chains is not None
    return chains


def _draw(
    sampler: _Sampler,
    settings: NUTS,
    diagnose: Callable[[np.ndarray], Mixing],
    stop_at_divergence: bool,
) -> Chains | None:
    """Double the draws until the chains have mixed well. None if stopped by a divergence."""
    kept = sampler.keep(settings.draws or NUTS_DRAWS, stop_at_divergence)
    while not (stop_at_divergence and kept["diverging"].any()):
        points = kept["point"]
        mixing, length = diagnose(points), points.shape[1]
        # Aim past the threshold, since other programs break ties between draws differently.
        good = mixing.within(MAX_R_HAT - 5e-4, 250 * settings.chains)
        spent = length >= _MOST_DRAWS or kept["n_steps"].sum() > _MOST_STEPS
        if good or settings.draws or spent or points.size > _MOST_NUMBERS:
            stats = {name: v for name, v in kept.items() if name != "point"}
            passed = mixing.within(MAX_R_HAT, 100 * settings.chains)
            return Chains(points, stats, mixing, passed and not kept["diverging"].any())
        sampler.bar.total += settings.chains * length
        kept = _join([kept, sampler.keep(length, stop_at_divergence)], axis=1)
    return None


class _Sampler:
    """Chains that share one step size and one metric."""

    def __init__(
        self, target: Target, guide: Guide, settings: NUTS, generator: np.random.Generator, bar: Any
    ) -> None:
        self.guide, self._target, self._generator, self.bar = guide, target, generator, bar
        self._advance = Compiled(transitions, (target.problem, settings.max_tree_depth))
        self._step_size = LONGEST_STEP
        self._steps_a_draw, self._chunk = 16.0, int(np.clip(2**17 // target.size, _BATCH, _CHUNK))
        self._place(guide.points(generator.standard_normal((settings.chains, target.size))))

    def _place(self, points: np.ndarray) -> None:
        potentials, gradients = self._target.potentials(points)
        if not np.isfinite(potentials).all():
            points = np.where(np.isfinite(potentials)[:, None], points, self.guide.loc)
            potentials, gradients = self._target.potentials(points)
        self._state = self.guide.noise(points), potentials, times(gradients, self.guide.scale)

    def keep(self, draws: int, stop_at_divergence: bool) -> dict[str, np.ndarray]:
        """The statistics of the next draws, and their "point" in the target's coordinates."""
        parts, done = [], 0
        points = np.empty((len(self._state[0]), draws, self._target.size))
        for part in self._run(draws):
            position, _ = part.pop("position"), part.pop("gradient")
            points[:, done : (done := done + position.shape[1])] = self.guide.points(position)
            parts.append(part)
            if stop_at_divergence and part["diverging"].any():
                break
        return _join(parts, axis=1) | {"point": points[:, :done]}

    def _run(self, draws: int) -> Iterator[dict[str, np.ndarray]]:
        while draws > 0:
            # Short calls keep the progress bar moving and let Ctrl-C through.
            affordable = int(0.5 / (self._target.cost * self._steps_a_draw))
            yield self._run_chunk(count := max(min(draws, self._chunk, affordable), 1))
            draws -= count

    def _run_chunk(self, count: int) -> dict[str, np.ndarray]:
        n_chains = len(self._state[0])
        keys = self._generator.integers(2**32, size=(n_chains, self._chunk, 2), dtype=np.uint32)
        factors = self._generator.uniform(1 - STEP_JITTER, 1 + STEP_JITTER, keys.shape[:2])
        step_sizes = self._step_size * factors
        momenta = np.zeros((n_chains, self._chunk, self._target.size))
        momenta[:, :count] = self._generator.standard_normal(momenta[:, :count].shape)

        def advance(c: int) -> dict[str, np.ndarray]:
            state = tuple(part[c] for part in self._state)
            found = self._advance(
                self.guide, state, (keys[c], momenta[c], step_sizes[c]), np.int64(count)
            )
            return {name: values[None, :count] for name, values in found.items()}

        found = _join(in_threads(advance, range(n_chains)), axis=0)
        self._state = found["position"][:, -1], -found["lp"][:, -1], found["gradient"][:, -1]
        self._steps_a_draw = found["n_steps"].mean()
        self.bar.update(n_chains * count)
        return found

    def warm_up(self, draws: int, rate: float) -> None:
        learn_metric = draws >= 200
        for share in (0.25, 0.5) if learn_metric else ():
            self._learn_metric(self._adapt(int(share * draws), min(rate, 0.9)))
        self._adapt(draws // 4 if learn_metric else draws, rate)

    def _adapt(self, draws: int, rate: float) -> dict[str, np.ndarray]:
        """Tune the step size by stochastic approximation, on all the chains' rejections."""
        parts, sizes = [], []
        for batch in range(max(draws // _BATCH, 2)):
            parts.append(_join(list(self._run(_BATCH)), axis=1))
            surplus = (1 - parts[-1]["acceptance_rate"].mean()) / (1 - rate) - 1
            change = np.exp(-0.4 * min(surplus, 3) / np.sqrt(1 + batch))
            self._step_size = turning(self._step_size * change)
            sizes.append(self._step_size)
        self._step_size = turning(np.exp(np.log(sizes[len(sizes) // 2 :]).mean()))
        return _join(parts, axis=1)

    def _learn_metric(self, found: dict[str, np.ndarray]) -> None:
        """Whiten so that positions and gradients vary alike, which needs few draws.

        This minimises the Fisher divergence from a standard normal (Seyboldt et al., nutpie).
        """
        like = self.guide.scale

        def spread(name: str) -> np.ndarray:
            rows = found[name].reshape(-1, len(like))
            rows, weight = (
                rows - rows.mean(axis=0),
                len(rows) / (len(rows) + len(like) * (like.ndim - 1) + 10),
            )
            return weight * mean_outer(rows, rows, like) + (1 - weight) * identity(like)

        root = map_spectrum(np.sqrt, spread("gradient"))
        inverse = map_spectrum(np.reciprocal, root)
        middle = map_spectrum(lambda e: e**0.25, times(times(root, spread("position")), root))
        points = self.guide.points(self._state[0])
        self.guide = Guide(self.guide.loc, times(times(like, inverse), middle))
        self._place(points)


def _join(parts: list[dict[str, np.ndarray]], axis: int) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}
