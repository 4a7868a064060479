"""Time bayeslatent beside its peers, and rewrite those rows of docs/performance.md.

Run it on an otherwise idle machine. It fails if a side cannot run or our quality is worse. A
missed goal is only reported.
"""

import argparse
import os
import sys

from benchmarks.peers import tables
from benchmarks.peers.contests import WORKS
from benchmarks.peers.environments import ROOT, BenchmarkError
from benchmarks.peers.referee import judge

PAGE = ROOT / "docs" / "performance.md"


def bench(work, small):
    """Run and record one workload, and return its faults."""
    print(f"\nWorkload {work}", flush=True)
    if work == "C" and "BAYESLATENT_DATA" not in os.environ:
        return ["C: set BAYESLATENT_DATA to the folder of oil_train.csv."]
    try:
        results = list(judge(WORKS[work](small)))
    except (BenchmarkError, FileNotFoundError) as error:
        return [f"{work}: {error}"]
    rows = tables.rows(work, results)
    print(*(line for lines in rows.values() for line in lines), sep="\n", flush=True)
    if small:
        return []
    tables.rewrite(PAGE, work, rows)
    return [
        f"{work}: our {name} is worse than {result.contest.peer.library}'s ({result.contest.job})."
        for result in results
        for name in result.worse
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("works", nargs="*", type=str.upper, help=f"of {' '.join(WORKS)}, or all")
    parser.add_argument(
        "--small", action="store_true", help="try the harness on tiny data, and record nothing"
    )
    options = parser.parse_args()
    if unknown := [work for work in options.works if work not in WORKS]:
        parser.error(f"there is no workload {unknown[0]}: choose from {' '.join(WORKS)}")
    if (load := os.getloadavg()[0]) > 0.5 and not options.small:
        print(f"The load average is {load:.1f}: other work will distort the times.")
    faults = [fault for work in options.works or WORKS for fault in bench(work, options.small)]
    if faults:
        sys.exit("\n" + "\n".join(faults))


if __name__ == "__main__":
    main()
