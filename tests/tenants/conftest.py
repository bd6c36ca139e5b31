import pytest

from tests.support.workloads import removing_workloads


@pytest.fixture
def admin(admin):
    with removing_workloads(admin):
        yield admin
