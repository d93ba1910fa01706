import pytest

from tests.loading.frameworks.scenes import fresh_state


@pytest.fixture(autouse=True)
def _accelerate_state():
    """Accelerate keeps its state for the whole process."""
    with fresh_state():
        yield
