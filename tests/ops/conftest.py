import pytest


@pytest.fixture(autouse=True, scope="module")
def with_the_optimizer(optimized):
    """Optimised code rounds differently. The tests that need not mind use `quick`."""
