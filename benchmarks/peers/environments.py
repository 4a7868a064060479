"""A virtual environment for each peer, since their requirements conflict."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = "bayeslatent"
PEERS = {  # the Python version, then the requirements
    "cca-zoo": "3.13 cca-zoo[probabilistic]==4.0.1 scikit-learn==1.9.1",
    "GPflow": "3.12 gpflow==2.11.2 tensorflow==2.19.1 tf-keras==2.19.0"
    " tensorflow-probability==0.25.0",
    "GPy": "3.12 GPy==1.16.1",
    "mofapy2": "3.13 mofapy2==0.7.5",
    "NumPyro": "3.13 numpyro==0.22.0 scipy",  # It imports SciPy without requiring it.
    "ppca-rs": "3.11 ppca-rs==0.5.1",
    "scikit-learn": "3.13 scikit-learn==1.10.0",
    "statsmodels": "3.13 statsmodels==0.15.0",
}


class BenchmarkError(RuntimeError):
    """A side could not be installed or run."""


def output_of(*command):
    """What a command prints, or None if it is absent or fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    except OSError, subprocess.CalledProcessError:
        return None
    return done.stdout.strip()


def find_python(version):
    # A pyenv shim is on the path even when it cannot run, so try it.
    if output_of(f"python{version}", "--version"):
        return shutil.which(f"python{version}")
    if prefix := output_of("pyenv", "prefix", version):
        return f"{prefix}/bin/python"
    raise BenchmarkError(f"Python {version} is needed, as python{version} or through pyenv.")


def interpreter(library):
    """The Python that has `library`. A peer is installed the first time that it is needed."""
    if library == OURS:
        return sys.executable
    folder = ROOT / ".venv-peers" / library
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if stamp.exists() and (stamp.read_text() != PEERS[library] or not python.exists()):
        shutil.rmtree(folder)
    if not stamp.exists():
        print(f"Installing {library}", flush=True)
        version, *requirements = PEERS[library].split()
        for command in (
            [find_python(version), "-m", "venv", "--without-pip", folder],
            [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *requirements],
        ):
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise BenchmarkError(f"{library} could not be installed:\n{done.stderr}")
        stamp.write_text(PEERS[library])
    return python
