"""Run one side in a fresh process, under the same conditions as every other."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.peers.environments import OURS, ROOT, BenchmarkError, interpreter

UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
SET = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
}


@dataclass(frozen=True)
class Side:
    library: str
    function: str  # "module.name" within `sides`
    options: dict = field(default_factory=dict)
    refits: int = 0


@dataclass(frozen=True)
class Run:
    seconds: list[float]  # of the first fit, then of each refit
    answers: list[dict[str, np.ndarray]]
    peak_bytes: int
    versions: dict[str, str]


def run(side, datasets):
    """Fit each dictionary of views in turn."""
    command = [interpreter(side.library), "-m", "benchmarks.peers.worker"]
    variables = {name: value for name, value in os.environ.items() if name not in UNSET} | SET
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(vars(side) | {"fits": len(datasets)}))
        for n, views in enumerate(datasets):
            np.savez(folder / f"data_{n}.npz", **views)
        done = subprocess.run(
            [*command, folder], cwd=ROOT, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchmarkError(f"{side.function} failed:\n{done.stderr[-3000:]}")
        if side.library == OURS:
            sys.stderr.write(done.stderr)  # A warning that a fit did not converge matters.
        answers = [dict(np.load(folder / f"answer_{n}.npz")) for n in range(len(datasets))]
        return Run(answers=answers, **json.loads((folder / "run.json").read_text()))
