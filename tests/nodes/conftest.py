"""`make test-cluster` runs these tests. Their files are named check_*, so plain pytest skips them.

They share one cluster. Each begins with no release, no CRD of ours, and two ready nodes.
"""

import pytest

from quotatree.sandbox import binaries
from tests.nodes import images, machine
from tests.nodes.cluster import Cluster
from tests.nodes.installation import Installation
from tests.support.api import Api


@pytest.fixture(scope="session")
def suitable_machine():
    if problems := machine.lacks():
        pytest.exit("make test-cluster cannot run here. " + " ".join(problems), returncode=1)


@pytest.fixture(scope="session")
def previous_source(suitable_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("previous")
    images.export_previous(folder)
    return folder


@pytest.fixture(scope="session")
def cluster(previous_source, programs, request, tmp_path_factory):
    version = request.config.getoption("--kubernetes")
    node_programs = binaries.fetch(f"kubernetes-node-{version}", [f"kubernetes-node=={version}"])
    archives = images.build(previous_source, tmp_path_factory.mktemp("images"))
    with Cluster(programs, node_programs, archives) as cluster:
        archives[-1].unlink()  # The nodes have it now, and pytest would keep it for three runs.
        yield cluster


@pytest.fixture
def api(cluster):
    with Api(cluster) as api:
        yield api


@pytest.fixture
def installation(cluster, api):
    installation = Installation(cluster, api)
    yield installation
    print(installation.logs())  # pytest shows this if the test failed.
    installation.remove_every_trace()
