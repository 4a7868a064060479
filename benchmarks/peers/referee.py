"""Run the sides of some contests in turn, and judge their speed and quality."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.peers import quality, timing
from benchmarks.peers.contests import Contest

STAGES = {"first fit": slice(0, 1), "refit": slice(1, None)}


@dataclass(frozen=True)
class Score:
    """One side's figures."""

    run: timing.Run
    seconds: dict[str, float]  # the median at each stage that it ran
    ess: dict[str, float]  # likewise, if the contest counts effective draws
    values: list  # the mean of each measure, over the data sets that both sides fitted

    def cost(self, stage):
        return self.seconds[stage] / self.ess.get(stage, 1)


@dataclass(frozen=True)
class Result:
    contest: Contest
    ours: Score
    peer: Score

    @property
    def ratios(self):
        stages = (stage for stage in self.ours.seconds if stage in self.peer.seconds)
        return {stage: self.peer.cost(stage) / self.ours.cost(stage) for stage in stages}

    @property
    def unfinished(self):
        """Whether the peer stopped short of its target, so that the ratio is a lower limit."""
        return bool(self.peer.run.answers[0].get("unfinished", False))

    @property
    def worse(self):
        """The names of the measures by which our answer is worse than the peer's."""
        figures = zip(self.contest.measures, self.ours.values, self.peer.values, strict=True)
        return [
            measure.name for measure, ours, theirs in figures if not measure.holds(ours, theirs)
        ]


def _medians(figures):
    return {stage: np.median(figures[fits]) for stage, fits in STAGES.items() if figures[fits]}


def _score(contest, run, workloads, references):
    fits = list(zip(run.answers, workloads, references, strict=False))  # Only the common ones.
    ess = [quality.min_bulk_ess(*fit[:2]) for fit in fits] if contest.per_ess else []
    values = [np.mean([each.value(*fit) for fit in fits], axis=0) for each in contest.measures]
    return Score(run, _medians(run.seconds), _medians(ess), values)


def judge(contests):
    """Yield each contest's result. A side that is in several of them runs once."""
    runs = {}

    def run(side, data):
        key = repr(side), data
        if key not in runs:
            runs[key] = timing.run(side, [data(seed).views for seed in range(1 + side.refits)])
            seconds = ", ".join(f"{each:.3f}" for each in runs[key].seconds)
            print(f"  {side.library:14}{side.function:28}{seconds} s", flush=True)
        return runs[key]

    for contest in contests:
        ours, side = run(contest.ours, contest.data), contest.peer
        if contest.patience:
            limit = {"seconds": contest.patience * ours.seconds[0]}
            side = replace(side, options=side.options | limit)
        peer = run(side, contest.data)
        workloads = [
            contest.data(seed) for seed in range(1 + min(contest.ours.refits, side.refits))
        ]
        references = [None] * len(workloads)
        if contest.reference:
            references = run(contest.reference, contest.data).answers
        yield Result(
            contest, *(_score(contest, own, workloads, references) for own in (ours, peer))
        )
