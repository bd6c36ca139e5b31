"""A second validating webhook, such as Kyverno or Gatekeeper, that delays, allows or refuses."""

import asyncio
import base64
import json
import ssl
import time
from dataclasses import dataclass

from aiohttp import web

from quotatree.core import names
from quotatree.sandbox.process import free_port
from quotatree.sandbox.proxy import Background
from tests.support import manifests as m
from tests.support.api import eventually, ok

REFUSAL = "the policy says no"
_TIMEOUT = 30  # The longest that Kubernetes lets a webhook take.


@dataclass
class Rule:
    """A change of `delay` or `refuses` also reaches the calls that are waiting."""

    delay: float = 0
    refuses: bool = False
    calls: int = 0
    answered: int = 0


class Policy:
    def __init__(self, api):
        self._api, self._port = api, free_port()
        self._rules, self._configs = [], []

    def __enter__(self):
        self._background = Background()
        self._background.call(self._start())
        return self

    def __exit__(self, *_):
        try:
            for config, namespace in self._configs:
                ok(self._api.delete(config))
                eventually(lambda namespace=namespace: self._in_force(namespace), False)
        finally:
            self._background.call(self._runner.cleanup())
            self._background.close()

    def review(self, namespace, resource, delay=0, refuses=False, labels=None):
        """Review creates of a core resource that have these labels. One rule a namespace."""
        rule = Rule(delay, refuses)
        entry = self._entry(rule, namespace, resource)
        entry["objectSelector"] = {"matchLabels": labels or {}}
        # The API server loads a configuration whole, so this entry shows when it is in force.
        witness = self._entry(Rule(refuses=True), namespace, "limitranges")
        config = m.manifest(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            webhooks=[entry, witness],
        )
        self._configs.append((self._api.make(config), namespace))
        eventually(lambda: self._in_force(namespace))
        return rule

    def _in_force(self, namespace):
        return REFUSAL in self._api.create(m.limit_range(), namespace, dry_run=True).text

    def _entry(self, rule, namespace, resource):
        self._rules.append(rule)
        creates = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"]}
        return {
            "name": f"{resource}.policy.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._port}/{len(self._rules) - 1}",
                "caBundle": base64.b64encode(self._api.plane.ca_file.read_bytes()).decode(),
            },
            "rules": [creates | {"resources": [resource]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "failurePolicy": "Fail",
            "timeoutSeconds": _TIMEOUT,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }

    async def _start(self):
        folder = self._api.plane.folder
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self._runner.setup()
        site = web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls, backlog=1024)
        await site.start()

    async def _handle(self, request):
        rule, began = self._rules[int(request.path.strip("/"))], time.monotonic()
        review = await request.json()
        rule.calls += 1
        while time.monotonic() - began < rule.delay:
            await asyncio.sleep(0.05)
        rule.answered += 1
        response = {"uid": review.pop("request")["uid"], "allowed": not rule.refuses}
        if rule.refuses:
            response["status"] = {"code": 403, "reason": "Forbidden", "message": REFUSAL}
        return web.json_response(review | {"response": response})


class Injector(Policy):
    """A mutating webhook that adds a container to the pods of namespaces with these labels."""

    def __init__(self, api, labels, container, witness):
        super().__init__(api)
        self._labels, self._container, self._witness = labels, container, witness

    def __enter__(self):
        super().__enter__()
        entry = self._entry(Rule(), "", "pods") | {
            "namespaceSelector": {"matchLabels": self._labels}
        }
        kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
        self._configs.append((self._api.make(m.manifest(*kind, webhooks=[entry])), self._witness))
        eventually(lambda: self._in_force(self._witness))
        return self

    def _in_force(self, namespace):
        pod = m.pod()
        pod["metadata"]["labels"] = {names.PRICE: "true"}
        return self._container["name"] in self._api.create(pod, namespace, dry_run=True).text

    async def _handle(self, request):
        review = await request.json()
        patch = [{"op": "add", "path": "/spec/containers/-", "value": self._container}]
        response = {
            "uid": review.pop("request")["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
        }
        return web.json_response(review | {"response": response})
