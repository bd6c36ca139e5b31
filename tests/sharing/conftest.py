import pytest

from tests.support.workloads import removing_workloads


@pytest.fixture(autouse=True)
def _no_workloads_left(admin):
    with removing_workloads(admin):
        yield
