import contextlib
import os
from pathlib import Path

import filelock
import hypothesis
import jax
import pytest

import pcnets
from pcnets import ops, parallel

# On a GPU: leave memory for the processes that tests start, and compare without TF32.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The precision also changes a CPU's rounding, so the processes that tests start must share it.
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
jax.config.update("jax_default_matmul_precision", "highest")
# Most tests spend their time compiling, which this halves. Set the variable to 0 to go without.
QUICK_COMPILES = os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1") == "1"
jax.config.update("jax_disable_most_optimizations", QUICK_COMPILES)

hypothesis.settings.register_profile(
    "seeded", deadline=None, derandomize=True, database=None, max_examples=40
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """One cache for the whole test run, its workers and the processes that they start."""
    base = tmp_path_factory.getbasetemp()
    root = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["PCNETS_CACHE"] = os.environ.setdefault("PCNETS_TEST_CACHE", str(root / "cache"))
    jax.config.update("jax_compilation_cache_dir", f"{os.environ['PCNETS_CACHE']}/xla")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture(autouse=True, scope="module")
def room_for_programs():
    parallel.make_room_for_programs()


@pytest.fixture(scope="module")
def optimized():
    """Compiles as users do, for tests of rounding and for those that compute for long."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", QUICK_COMPILES)


@pytest.fixture(params=["kernel", "pure"], scope="module")
def path(request):
    """A context manager for each of an operator's two forms."""
    return ops.pure if request.param == "pure" else contextlib.nullcontext


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Trains in a folder that the workers share, so that only the first of them does the work."""

    def train(name, fill, experiment="shapes", **options):
        base = tmp_path_factory.getbasetemp()
        folder = Path(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base, name)
        with filelock.FileLock(f"{folder}.lock"):
            if not folder.exists():
                (folder / "data").mkdir(parents=True)
                fill(folder / "data")
            return pcnets.train(
                experiment, data_dir=folder / "data", workdir=folder / "run", **options
            )

    return train


@pytest.fixture
def real_data():
    """Gives the folder of a real data set, or skips the test."""

    def find(name):
        folder = Path(os.environ.get("PCNETS_TEST_DATA", "missing"), name)
        if not folder.is_dir():
            pytest.skip(f"PCNETS_TEST_DATA has no {name}")
        return folder

    return find
