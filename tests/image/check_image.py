"""Builds the image with buildah and runs it as a pod would. `make test-image` runs this, as root.

IMAGE_BASE names the base. Without it, one is made with debootstrap, so that nothing is pulled.
"""

import os
import shutil
import ssl
import subprocess

import pytest

from quotatree.sandbox import release
from quotatree.sandbox.process import fetch_text, free_port
from tests.support import manifests as m
from tests.support.api import Api, refusal
from tests.support.docs import ROOT


@pytest.fixture
def buildah(tmp_path):
    assert shutil.which("buildah"), "install buildah and debootstrap"
    store = [f"--root={tmp_path}/store", f"--runroot={tmp_path}/run", "--storage-driver=vfs"]
    yield ["env", "BUILDAH_ISOLATION=chroot", "buildah", *store]
    shutil.rmtree(tmp_path)  # It takes gigabytes.


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


def local_base(buildah, folder):
    output(
        "debootstrap",
        "--variant=minbase",
        "--include=python3,python3-venv,ca-certificates",
        "bookworm",
        folder,
    )
    # So that pip in the build trusts what pip on this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "etc/ssl/certs/ca-certificates.crt")
    container = output(*buildah, "from", "scratch")
    output(*buildah, "add", container, folder, "/")
    output(*buildah, "config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
    output(*buildah, "commit", "--rm", container, "base")
    return "localhost/base"


def test_the_image_runs_the_deployments_container(own_plane, buildah, tmp_path):
    base = os.environ.get("IMAGE_BASE") or local_base(buildah, tmp_path / "base")
    output(*buildah, "build", f"--build-arg=BASE={base}", "--tag=quotatree", ROOT)
    container = output(*buildah, "from", "localhost/quotatree")
    port, metrics_port = free_port(), free_port()
    release.install(own_plane, f"--set=ports.webhook={port}", f"--set=ports.metrics={metrics_port}")

    account = tmp_path / "account"
    account.mkdir()
    (account / "token").write_text(release.service_token(own_plane))
    shutil.copy(own_plane.ca_file, account / "ca.crt")
    with Api(own_plane) as api:
        deployment = api.get(m.manifest("apps/v1", "Deployment", "quotatree"), release.NAMESPACE)
        (spec,) = deployment["spec"]["template"]["spec"]["containers"]
        env = {variable["name"]: "127.0.0.1" for variable in spec["env"]} | {
            "QUOTATREE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": own_plane.port,
            "QUOTATREE_WEBHOOK_URL": f"https://127.0.0.1:{port}",
        }
        run = [*buildah, "run", *(f"--env={name}={value}" for name, value in env.items())]
        # Not /var/run, which is a link that buildah would follow out of the image.
        run += [f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro"]
        # The user owns nothing in the image, so with these two the root is read-only to it.
        empty = tmp_path / "empty"
        empty.mkdir()
        run += [f"--volume={empty}:/tmp:ro", f"--volume={empty}:/var/tmp:ro", container, "--"]

        assert output(*run, "id", "-u") == "65532"
        assert output(*run, "find", "/opt/quotatree", "-name", "totals.*.pyc")
        assert (
            output(
                *run, "find", "/opt", "/usr", "/tmp", "/var/tmp", "-writable", "-not", "-type", "l"
            )
            == ""
        )
        assert (
            output(*buildah, "inspect", "--format={{.OCIv1.Config.Entrypoint}}", container)
            == "[quotatree]"
        )
        pod = own_plane.spawn("pod", [*run, "quotatree", *spec["args"]])
        try:
            pod.wait_until(lambda: fetch_text(f"http://127.0.0.1:{metrics_port}/readyz"))
            _, _, a, _ = api.tree({"secrets": "0"})
            assert "exceeded hierarchical quota" in refusal(api.create(m.secret(), a))
        finally:
            pod.stop()
