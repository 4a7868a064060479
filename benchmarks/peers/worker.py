"""The process in which one side is timed. It needs only NumPy and that side's library.

It reads `job.json` and `data_N.npz` in the given folder, and writes `answer_N.npz` and `run.json`.
"""

import json
import platform
import resource
import sys
from importlib import import_module, metadata
from pathlib import Path
from time import perf_counter

import numpy as np

BACKENDS = ("jax", "numpyro", "tensorflow", "numpy")


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure starts from the parent's.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def versions(library):
    loaded = [name for name in BACKENDS if name in sys.modules and name != library.lower()]
    found = {name: metadata.version(name) for name in (library, *loaded)}
    return found | {"Python": platform.python_version()}


def timed(function, options, data, answer):
    views = dict(np.load(data))
    start = perf_counter()
    arrays = function(views, **options)
    seconds = perf_counter() - start
    np.savez(answer, **arrays)
    return seconds


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    module, name = job["function"].split(".")
    function = getattr(import_module(f"benchmarks.peers.sides.{module}"), name)
    seconds = [
        timed(function, job["options"], folder / f"data_{n}.npz", folder / f"answer_{n}.npz")
        for n in range(job["fits"])
    ]
    run = {"seconds": seconds, "peak_bytes": peak_bytes(), "versions": versions(job["library"])}
    (folder / "run.json").write_text(json.dumps(run))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
