import pytest

from tests.support.policy import Policy
from tests.support.workloads import removing_workloads


@pytest.fixture
def admin(admin):
    with removing_workloads(admin):
        yield admin


@pytest.fixture
def policy(admin):
    with Policy(admin) as policy:
        yield policy


@pytest.fixture
def fleet(faults, fleet):
    """Stops its replicas while the proxy still runs, so that they can pass the Lease on."""
    return fleet
