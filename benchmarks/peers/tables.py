"""Results as Markdown tables, and their place in a page."""

import os
import platform
import re
from datetime import date
from math import floor, log10
from pathlib import Path

from benchmarks.peers.environments import OURS, output_of
from benchmarks.peers.referee import STAGES

COLUMNS = {
    "speed": "Work|Job|Peer|First fit, s|Ratio|Refit, s|Ratio|Peak MB|Goal",
    "quality": "Work|Job|Peer|Ours|The peer's|Equal or better",
    "setup": "Work|Date|Machine|Versions",
}


def _line(cells):
    return "| " + " | ".join(cells) + " |"


def _rounded(number, how=round):
    """To three digits."""
    decimals = 2 - floor(log10(number))
    return f"{how(number * 10**decimals) / 10**decimals:,.{max(decimals, 0)}f}"


def _time(score, stage):
    if stage not in score.seconds:
        return "-"
    ess = f" (ESS {score.ess[stage]:,.0f})" if score.ess else ""
    return _rounded(score.seconds[stage]) + ess


def _speed(result):
    sides, cells = (result.ours, result.peer), []
    for stage in STAGES:
        ratio = result.ratios.get(stage)
        times = " / ".join(_time(side, stage) for side in sides)
        # Rounding down never shows a goal as reached when it was missed.
        shown = f"{'over ' * result.unfinished}{_rounded(ratio, floor)}x" if ratio else "-"
        cells += [times.replace("- / -", "-"), shown]
    missed = "undecided" if result.unfinished else "**not met**"
    goals = (
        f"{stage} {goal}x: {'met' if result.ratios[stage] >= goal else missed}"
        for stage, goal in result.contest.goals.items()
    )
    memory = " / ".join(f"{side.run.peak_bytes / 1e6:,.0f}" for side in sides)
    return [*cells, memory, "; ".join(goals)]


def _quality(result):
    def figures(side):
        pairs = zip(result.contest.measures, side.values, strict=True)
        return ", ".join(f"{measure.name} {measure.show(value)}" for measure, value in pairs)

    verdict = f"**no**: {', '.join(result.worse)}" if result.worse else "yes"
    return [figures(result.ours), figures(result.peer), verdict]


def _machine():
    processor, cores = platform.processor() or platform.machine(), os.cpu_count()
    if platform.system() == "Linux":
        named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        processor, cores = named[1] if named else processor, len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{processor}, {cores} core{'s' * (cores > 1)}, {memory:.0f} GiB, {platform.system()}"


def _versions(results):
    def describe(score):
        library, *rest = (f"{name} {version}" for name, version in score.run.versions.items())
        if OURS in score.run.versions and (commit := output_of("git", "describe", "--always")):
            library += f" at {commit}"
        return f"{library} ({', '.join(rest)})"

    described = (describe(side) for result in results for side in (result.ours, result.peer))
    return "; ".join(dict.fromkeys(described))


def rows(work, results):
    """One workload's lines of each table."""
    lines = {"speed": [], "quality": []}
    for result in results:
        names = [work, result.contest.job, result.contest.peer.library]
        lines["speed"].append(_line(names + _speed(result)))
        lines["quality"].append(_line(names + _quality(result)))
    setup = [work, date.today().isoformat(), _machine(), _versions(results)]
    return lines | {"setup": [_line(setup)]}


def rewrite(page, work, new_rows):
    """Replace one workload's lines in the tables between `<!-- NAME -->` and `<!-- /NAME -->`."""
    text = page.read_text()
    for name, lines in new_rows.items():
        before, rest = text.split(f"<!-- {name} -->")
        old, after = rest.split(f"<!-- /{name} -->")
        kept = [line for line in old.strip().splitlines()[2:] if not line.startswith(f"| {work} |")]
        columns = COLUMNS[name].split("|")
        body = sorted(kept + lines, key=lambda line: line.split("|")[1])
        table = "\n".join([_line(columns), "|---" * len(columns) + "|", *body])
        text = f"{before}<!-- {name} -->\n\n{table}\n\n<!-- /{name} -->{after}"
    page.write_text(text)
