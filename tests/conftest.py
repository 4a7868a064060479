import gc
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

# Most of the tests' time is compilation. So they do not optimise, and all workers, subprocesses and
# later runs share what was compiled. With a size limit, JAX locks the folder while it writes.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

# Tracing makes many short-lived objects, which would keep the collector searching a large heap.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("BAYESLATENT_DATA"):
        pytest.skip("BAYESLATENT_DATA does not name the folder of public data sets")
    return Path(os.environ["BAYESLATENT_DATA"])


@pytest.fixture(scope="session")
def public_table(data_folder):
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(scope="session")
def reference(data_folder):
    """Values computed in R, which lie in `reference` beside the data folder."""
    folder = data_folder.resolve().parent / "reference"
    if not folder.is_dir():
        pytest.skip("there is no reference folder beside BAYESLATENT_DATA")
    return lambda name: json.loads((folder / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def dmt(public_table):
    return public_table("dmt_x"), public_table("dmt_y").iloc[:, :8]
