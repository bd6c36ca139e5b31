"""Calls to a replica's own port, as the API server would make them."""

import base64
import ssl
import uuid

import httpx

from tests.support import manifests as m


def review(obj, namespace, resource="configmaps", **fields):
    obj["metadata"] |= {"namespace": namespace, "uid": str(uuid.uuid4())}
    request = {
        "uid": str(uuid.uuid4()),
        "operation": "CREATE",
        "resource": {"group": "", "version": "v1", "resource": resource},
        "namespace": namespace,
        "object": obj,
    }
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": request | fields,
    }


def key_and_tls(admin):
    client = admin.get(m.WEBHOOKS)["webhooks"][0]["clientConfig"]
    return client["url"].rpartition("/")[2], ssl.create_default_context(
        cadata=base64.b64decode(client["caBundle"]).decode()
    )


def post(admin, port, body, path="/validate/usage/{key}"):
    key, tls = key_and_tls(admin)
    content = {"json": body} if isinstance(body, dict) else {"content": body}
    url = f"https://127.0.0.1:{port}{path.format(key=key)}"
    return httpx.post(url, **content, verify=tls, timeout=30, trust_env=False)
