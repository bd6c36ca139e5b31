"""Each way in which kubectl reaches a cluster also works for the plugin."""

import json
import os
import pty
import select
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from quotatree.cli.plugin import kubectl, main
from quotatree.cli.plugin.check import sources
from tests.support import manifests as m

PROMPT = "Your code: "
# Like a real credential plugin, this asks only if kubectl says that it may, and keeps nothing.
LOGIN = f"""
case $KUBERNETES_EXEC_INFO in
  *'"interactive":true'*) printf '{PROMPT}' >&2; read -r token ;;
  *) echo 'Open the login page' >&2; sleep 0.1; token=$BROWSER_TOKEN ;;
esac
test -n "$token" || exit 1
printf '{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
  "status": {{"token": "%s"}}}}' "$token"
"""
CREDENTIAL_PLUGIN = {
    "exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", LOGIN],
        "interactiveMode": "IfAvailable",
    }
}


@pytest.fixture
def configure(plugin, plane, tmp_path):
    """The plugin starts with an empty kubeconfig. This fills it, with a user and a context."""
    path = tmp_path / "kubeconfig"
    path.touch()
    # Where kubectl finds no server it tries this one, and not localhost:8080. It has only TLS.
    plugin.env |= {"KUBECONFIG": str(path), "KUBERNETES_MASTER": f"http://127.0.0.1:{plane.port}"}

    def write(user, current="sandbox", **context):
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["contexts"][0]["context"] |= context
        path.write_text(json.dumps(config | {"current-context": current}))

    return write


class Terminal:
    """Runs the plugin as a person does."""

    def __init__(self, plugin, *args):
        self._screen, device = pty.openpty()
        command = ["kubectl", "quotatree", *map(str, args)]
        streams = {"stdin": device, "stderr": device, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=plugin.env, **streams)
        os.close(device)
        self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._screen)  # Whatever still reads the terminal now comes to its end.
        self.process.terminate()
        self.process.communicate()

    def _read(self):
        assert select.select([self._screen], [], [], 60)[0], f"silence after {self.shown!r}"
        with suppress(OSError):  # This is how Linux says that the other side has closed.
            printed = os.read(self._screen, 4096).decode()
            self.shown += printed
            return printed
        return ""

    def wait_for(self, prompt):
        while not self.shown.endswith(prompt):
            assert self._read(), self.shown

    def answer(self, prompt, text):
        self.wait_for(prompt)
        os.write(self._screen, f"{text}\n".encode())

    def finish(self, code):
        """Return what went to stdout."""
        while self._read():
            pass
        assert self.process.wait() == code, self.shown
        return self.process.stdout.read()


def test_flags_alone(api, plugin, plane, configure):
    flags = ["-s", plane.url, "--token", plane.token]
    trusting = ["--certificate-authority", plane.ca_file, "--request-timeout=1m30s"]
    assert plugin.report("describe", *flags, *trusting)["namespace"] == "default"
    plugin.run("tree", "--insecure-skip-tls-verify", "default", *flags)
    assert "x509" in plugin.run("tree", "--insecure-skip-tls-verify=false", *flags, code=2)


def test_no_current_context(api, plugin, plane, configure):
    home = api.namespace()
    configure({"token": plane.token}, current="", namespace=home)
    assert plugin.report("describe", "--context=sandbox", "--user=admin")["namespace"] == home
    assert plugin.report("describe", "--cluster=sandbox", "--user=admin")["namespace"] == "default"


def test_inside_a_pod(api, plugin, plane, configure, tmp_path):
    # The ServiceAccount's files are put where kubectl looks, in mounts that no one else sees.
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs tmpfs /var/run"
    if sys.platform != "linux" or subprocess.run([*unshare, mount], capture_output=True).returncode:
        pytest.skip("a pod's files need a private mount namespace, which unshare cannot make here")
    _, _, home = api.tree({"secrets": "7"}, children=1)
    account = api.make(m.manifest("v1", "ServiceAccount"), home)["metadata"]["name"]
    api.grant(SimpleNamespace(user=f"system:serviceaccount:{home}:{account}"), "view", home)
    files = tmp_path / "serviceaccount"
    files.mkdir()
    (files / "token").write_text(plane.must("kubectl", "create", "token", account, "-n", home))
    (files / "ca.crt").write_text(plane.ca_file.read_text())
    (files / "namespace").write_text(home)
    secrets = "/var/run/secrets/kubernetes.io"
    script = f'{mount}; mkdir -p {secrets}; cp -r "$0" {secrets}; exec kubectl quotatree "$@"'
    service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    done = subprocess.run(
        [*unshare, script, files, "describe", "--request-timeout=1m", "-o", "json"],
        env=plugin.env | service | {"POD_NAMESPACE": ""},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["namespace"], report["limits"][0]["hard"]) == (home, "7")


def test_a_credential_plugin_prompts_once(api, plugin, plane, configure, tmp_path):
    _, _, home = api.tree({"secrets": "1"}, children=1)
    configure(CREDENTIAL_PLUGIN, namespace=home)
    path = tmp_path / "secret.json"
    path.write_text(json.dumps(m.secret()))
    # This command calls kubectl three times, and sends several requests at once.
    with Terminal(plugin, "check", "-f", path, "-o", "json") as terminal:
        terminal.answer(PROMPT, plane.token)
        report = json.loads(terminal.finish(code=0))
    assert terminal.shown.count(PROMPT) == 1
    assert [(row["key"], row["asked"]) for row in report["limits"]] == [("secrets", "1")]


def test_whoever_declines_to_sign_in_is_not_asked_again(plugin, configure):
    configure(CREDENTIAL_PLUGIN)
    with Terminal(plugin, "tree") as terminal:  # It begins with four requests at once.
        terminal.answer(PROMPT, "")
        terminal.finish(code=2)
    assert terminal.shown.count(PROMPT) == 1
    assert "getting credentials" in terminal.shown


def test_a_signal_ends_a_command_that_waits_at_a_prompt(plugin, configure):
    configure(CREDENTIAL_PLUGIN)
    with Terminal(plugin, "tree") as terminal:
        terminal.wait_for(PROMPT)
        terminal.process.terminate()
        assert terminal.process.wait(60) == 130


def test_kubectls_own_prompt_is_seen(plugin, configure):
    configure({})
    with Terminal(plugin, "tree") as terminal:
        terminal.wait_for("Username: ")
        terminal.process.terminate()
        assert terminal.finish(code=130) == b""


def test_a_login_page_is_named_while_manifests_come_on_stdin(api, plugin, plane, configure):
    configure(CREDENTIAL_PLUGIN, namespace=api.namespace())
    plugin.env["BROWSER_TOKEN"] = plane.token
    said = plugin.run("check", "-f", "-", stdin=json.dumps(m.secret()))
    assert said.count("Open the login page") == 1


def test_signing_in_may_take_longer_than_a_request(plugin, plane, configure, monkeypatch):
    configure(CREDENTIAL_PLUGIN)
    for name, value in (plugin.env | {"BROWSER_TOKEN": plane.token}).items():
        monkeypatch.setenv(name, value)
    with kubectl.Kubectl([]) as client:
        with monkeypatch.context() as hurry:
            hurry.setattr(kubectl, "_TIMEOUT", 0.001)
            client._sign_in()
        assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"
        assert Path(client._endpoint.address).parent.stat().st_mode & 0o077 == 0


def test_a_wrong_credential_is_an_error_and_not_a_no(plugin):
    said = plugin.run("create", "child", "--parent=default", "--token=wrong", code=2)
    assert said == "error: you must be logged in to the cluster (Unauthorized)\n"


def test_a_cluster_that_is_down_or_silent(plugin):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        flag = f"--server=https://127.0.0.1:{server.getsockname()[1]}"
        logged, error = plugin.run("tree", flag, code=2).splitlines()  # kubectl's line, and ours.
        assert "connection refused" in logged
        assert error.startswith("error: ")
        server.listen()
        said = plugin.run("tree", flag, "--request-timeout=50ms", code=2)
        assert "error: no answer from the cluster: timed out" in said


COMMANDS = {
    "tree": [],
    "describe": [],
    "audit": [],
    "project": [],
    "check": ["-f", "secret.json"],
    "create": ["a", "--parent=b"],
    "delete": ["a"],
    "raise": ["a", "pods=1", "--for=1h"],
    "move": ["a", "--to=b"],
}


def test_no_command_is_left_out_below():
    (commands,) = (
        action.choices for action in main._parser([])._actions if action.dest == "command"
    )
    assert set(commands) == {*COMMANDS, "report"}  # That one asks only Prometheus.


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_reaches_the_cluster_through_one_proxy(
    command, tmp_path, monkeypatch, capsys
):
    """This kubectl writes down its arguments, and its proxy ends without serving."""
    stand_in = tmp_path / "kubectl"
    files = json.dumps(m.secret()) + "\n" + json.dumps(sources._END)
    stand_in.write_text(
        '#!/bin/sh\necho "$*" >> calls\n'
        f"case $* in *patch*) echo '{files}' ;; *subject*) printf home ;; esac\n"
    )
    stand_in.chmod(0o700)
    (tmp_path / "secret.json").write_text(json.dumps(m.secret()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    for module in ("atexit", "gc", "signal"):  # These would change the tests' own process.
        monkeypatch.setattr(main, module, Mock())
    monkeypatch.setattr(sys, "argv", ["plugin", command, *COMMANDS[command], "--context=there"])
    assert main.main() == 2
    assert "kubectl could not connect" in capsys.readouterr().err
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert {call[0] for call in calls} == {"--context=there"}
    assert [call[1] for call in calls if "--local" not in call] == ["proxy"]


def test_no_command_and_no_slow_library_is_imported_before_kubectl_starts():
    code = "import sys, quotatree.cli.plugin.main as m; m._parser(['tree']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    commands = {f"quotatree.cli.plugin.{name}" for name in (*COMMANDS, "raising", "report", "view")}
    assert not loaded & {*commands, "yaml", "msgspec", "http.client"}
