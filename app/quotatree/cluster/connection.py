"""Where the API server is and how we prove who we are: a pod's token, or a kubeconfig."""

import base64
import os
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from quotatree.cluster.errors import SetupError
from quotatree.core import Json

_POD_CREDENTIALS = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Connection:
    server: str
    tls: ssl.SSLContext
    token: Callable[[], str]  # Asked for each request, since the kubelet replaces token files.
    server_name: str | None = None


def connect(kubeconfig: Path | None) -> Connection:
    try:
        return _from_kubeconfig(kubeconfig) if kubeconfig else _from_pod()
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError) as error:
        # A YAML error quotes the line it stopped at, which may hold a token.
        cause = error.strerror if isinstance(error, OSError) else "it is not a valid kubeconfig"
        raise SetupError(f"cannot use {kubeconfig or _POD_CREDENTIALS}: {cause}") from error


def trusting(ca_bundle: str | None) -> ssl.SSLContext:
    """Check servers as Kubernetes' clients do. Older CAs fail Python 3.13's stricter default."""
    context = ssl.create_default_context(cadata=ca_bundle)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def load_key_pair(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """Give a context a certificate from memory. The ssl module reads them only from files."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(f"{certificate}\n{key}")
        file.flush()
        context.load_cert_chain(file.name, password="")


def _from_pod() -> Connection:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise SetupError("not running in a pod: name a cluster with --kubeconfig FILE")
    host = f"[{host}]" if ":" in host else host
    return Connection(
        f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        trusting((_POD_CREDENTIALS / "ca.crt").read_text()),
        (_POD_CREDENTIALS / "token").read_text,
    )


def _from_kubeconfig(path: Path) -> Connection:
    config = yaml.safe_load(path.read_bytes())

    def named(section: str, name: str) -> Json:
        return {entry["name"]: entry[section] for entry in config[f"{section}s"]}[name] or {}

    def pem(holder: Json, field: str) -> str | None:
        if data := holder.get(f"{field}-data"):
            return base64.b64decode(data).decode()
        return (path.parent / holder[field]).read_text() if holder.get(field) else None

    context = named("context", config["current-context"])
    cluster, user = named("cluster", context["cluster"]), named("user", context["user"])
    if "exec" in user or "auth-provider" in user:
        raise SetupError(
            f"{path} uses a credential plugin; the service needs a token or a client certificate "
            "(kubectl create token quotatree -n quotatree-system)"
        )
    tls = trusting(pem(cluster, "certificate-authority"))
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    if certificate := pem(user, "client-certificate"):
        load_key_pair(tls, certificate, pem(user, "client-key") or "")

    def token() -> str:
        file = user.get("tokenFile")
        return str((path.parent / file).read_text() if file else user.get("token", ""))

    token()
    return Connection(cluster["server"].rstrip("/"), tls, token, cluster.get("tls-server-name"))
