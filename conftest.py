from importlib.util import find_spec
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (loads both BLAS libraries, so that they can be limited)
from threadpoolctl import threadpool_limits

DATA = Path(__file__).resolve().parents[1] / "shared" / "data"

# Looking for doctests imports every module, and these need the torch extra.
if find_spec("torch_geometric") is None:
    collect_ignore = [
        f"qgraph_qiskit/learning/{name}" for name in ("geometric", "networks.py", "columns.py")
    ]


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip("the third-party data sets are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The suite runs a process on each core, where BLAS threads would only fight each other."""
    with threadpool_limits(1, "blas"):
        yield
