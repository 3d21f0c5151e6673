import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """Thousands of small products would each wait for a core that another test is using."""
    with threadpool_limits(1):
        yield
