import pytest

from tests.support import drivers
from tests.support.faults import SHORT_LEASE


@pytest.fixture(autouse=True)
def _needs_mesa():
    drivers.need("mesa")


@pytest.fixture
def hire(own_farm):
    """Starts a worker on `own_farm`: Rusticl, one job at a time, and a short lease."""

    def start(*names, jobs=1, env=SHORT_LEASE):
        arguments = ("--no-offline", "--jobs", str(jobs))
        return own_farm.start_worker(*(names or ["mesa"]), arguments=arguments, env=env)

    return start
