"""Bad settings or an unreachable cluster give one clear line."""

import json
import socket
import subprocess
import sys

import pytest

from quotatree.sandbox import release
from quotatree.sandbox.process import free_port


def complaint(plane, *flags):
    command = [sys.executable, "-m", "quotatree", "serve", "--host=127.0.0.1", *flags]
    done = subprocess.run(
        command,
        env=plane.env | {"KUBERNETES_SERVICE_HOST": ""},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--port=http", "--port: Input should be a valid integer"),
        ("--prot=1", "unrecognized arguments: --prot=1"),
        ("--port=9090", "must differ"),
        ("--webhook-url=http://127.0.0.1:1", "--webhook-url: must have the form https://HOST:PORT"),
        ("--project-label=a b", "--project-label: must be a label key"),
        ("--kubeconfig=/nowhere", "cannot use /nowhere: No such file"),
        (f"--kubeconfig={__file__}", "not a valid kubeconfig"),
        ("--log-level=info", "not running in a pod"),
    ],
)
def test_bad_settings(plane, flag, said):
    assert said in complaint(plane, flag)


def plugin(script):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}


@pytest.mark.parametrize(
    ("section", "entry", "said"),
    [
        ("user", plugin("echo s3cret >&2; exit 1"), "its credential plugin failed"),
        ("user", plugin("echo s3cret"), "its credential plugin failed"),
        ("user", {"token": "s3cret\nmore"}, "Unauthorized"),
        ("user", {"token": "s3cret", "client-certificate": "/nowhere"}, "names is missing"),
        ("user", {"client-certificate-data": "s3cretAA"}, "a certificate or key is not valid"),
        ("cluster", {"token": "s3cret"}, "it names no server"),
        ("context", {"cluster": "s3cret"}, "not a valid kubeconfig"),
    ],
)
def test_a_bad_kubeconfig_is_not_quoted(plane, section, entry, said):
    path = plane.write_kubeconfig("bad", "s3cret")
    config = json.loads(path.read_text())
    config[f"{section}s"][0][section] = entry
    path.write_text(json.dumps(config))
    line = complaint(plane, f"--kubeconfig={path}")
    assert said in line
    assert "s3cret" not in line


def test_a_cluster_that_will_not_do(plane):
    token = release.service_token(plane)
    closed = plane.write_kubeconfig("closed", token, f"https://127.0.0.1:{free_port()}")
    assert "cannot reach https://127.0.0.1" in complaint(plane, f"--kubeconfig={closed}")
    assert "Unauthorized" in complaint(
        plane, f"--kubeconfig={plane.write_kubeconfig('stranger', 'wrong')}"
    )
    assert "install the chart first" in complaint(
        plane, f"--kubeconfig={plane.kubeconfig}", "--namespace=default"
    )
    assert "must hold ca.crt" in complaint(
        plane, f"--kubeconfig={plane.kubeconfig}", "--tls-dir=/nowhere"
    )
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"--metrics-port={taken.getsockname()[1]}"
        assert "Address already in use" in complaint(
            plane, f"--kubeconfig={plane.kubeconfig}", port
        )
