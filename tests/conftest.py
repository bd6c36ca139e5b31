import pytest
from hypothesis import HealthCheck, settings

from quotatree.sandbox import binaries, release
from quotatree.sandbox.control_plane import ControlPlane
from tests.support.api import Api
from tests.support.faults import FaultProxy
from tests.support.fleet import Fleet

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# So that a new namespace holds no ConfigMap. The demo and the quickstart run with the publisher on.
CONTROLLERS = ("*", "-root-ca-certificate-publisher-controller")


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=binaries.KUBERNETES, help="the version to test on")


@pytest.fixture(scope="session")
def programs(request):
    return binaries.kubernetes(request.config.getoption("--kubernetes"))


@pytest.fixture(scope="session")
def modern(request):
    """Whether the cluster has resizes, pod-level resources, device claims and attribute classes."""
    return int(request.config.getoption("--kubernetes").split(".")[1]) >= 34


@pytest.fixture(scope="session")
def plane(programs):
    with ControlPlane(programs, CONTROLLERS) as plane:
        release.install(plane)
        yield plane


@pytest.fixture(scope="session")
def shared_fleet(plane):
    with Fleet(plane) as fleet:
        yield fleet


@pytest.fixture
def admin(plane):
    """The cluster's admin, whether or not a replica runs."""
    with Api(plane) as api:
        yield api
        api.clean_up()


@pytest.fixture
def service(shared_fleet):
    """One replica with default settings, which most tests share."""
    replica = shared_fleet.standard()
    yield replica
    assert replica.process.popen.poll() is None, replica.process.log.read_text()[-3000:]


@pytest.fixture
def api(service, admin):
    return admin


@pytest.fixture
def fleet(shared_fleet):
    """No replica runs until the test starts one."""
    shared_fleet.stop_all()
    yield shared_fleet
    shared_fleet.stop_all()


@pytest.fixture
def faults(plane):
    with FaultProxy(plane) as proxy:
        yield proxy


@pytest.fixture
def own_plane(programs):
    """An empty control plane, as a new user has it."""
    with ControlPlane(programs) as plane:
        yield plane
