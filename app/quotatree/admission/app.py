"""The HTTP front: lets in only the API server, and gets each review to whoever may decide it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CollectorRegistry, Counter, Histogram

from quotatree.admission import namespaces, quotas, resourcequotas, review, usage, workloads
from quotatree.admission.bodies import Bodies
from quotatree.admission.context import Context, NotDecidingError
from quotatree.admission.forwarding import FORWARDED, NOT_THE_LEADER, Forwarder
from quotatree.cluster.coverage import PROBE_REPLY
from quotatree.cluster.errors import ApiError
from quotatree.metrics import DECISION_SECONDS, DECISIONS

log = logging.getLogger(__name__)

Endpoint = Callable[[Context, review.Request], Awaitable[review.Answer]]

ENDPOINTS: dict[str, Endpoint] = {
    "usage": usage.review,
    "hierarchicalresourcequotas": quotas.review,
    "projectquotas": quotas.review,
    "resourcequotas": resourcequotas.review,
    "namespaces": namespaces.review,
    "workloads": workloads.review,
}

_PATIENCE_SECONDS = 14.0  # The API server waits 15.
_BUCKETS = (5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5)
_CLOSE = {"connection": "close"}
_JSON = "application/json"


class Webhook:
    def __init__(
        self,
        context: Context,
        forwarder: Forwarder,
        accepts: Callable[[str], bool],
        registry: CollectorRegistry,
    ) -> None:
        self._context, self._forwarder, self._accepts = context, forwarder, accepts
        self._bodies = Bodies()
        decisions = Counter(DECISIONS.name, DECISIONS.help, DECISIONS.labels, registry=registry)
        self._decisions = {
            (endpoint, verdict): decisions.labels(endpoint, verdict)
            for endpoint in ENDPOINTS
            for verdict in ("allowed", "warned", "denied", "failed")
        }
        timing = DECISION_SECONDS
        seconds = Histogram(
            timing.name, timing.help, timing.labels, registry=registry, buckets=_BUCKETS
        )
        self._seconds = {endpoint: seconds.labels(endpoint) for endpoint in ENDPOINTS}
        # No telemetry: it would record paths, and ours end in the path key.
        quiet: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
        self.app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=quiet)
        # Plain routes: a body is read only after the path key has been checked.
        self.app.add_route("/validate/{endpoint}/{key}", self._validate, methods=["POST"])
        self.app.add_route("/validate/{endpoint}", self._validate, methods=["POST"])

    async def _validate(self, http: Request) -> Response:
        endpoint, key = http.path_params["endpoint"], http.path_params.get("key", "")
        if not self._accepts(key) or (endpoint not in ENDPOINTS and endpoint != "probe"):
            raise HTTPException(404, headers=_CLOSE)
        try:
            async with self._bodies.read(http) as body:
                if endpoint == "probe":
                    uid = review.read_request(body).uid
                    return Response(review.refuse(PROBE_REPLY).encode(uid), media_type=_JSON)
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await self._route(http, endpoint, body)
        except review.MalformedError:
            raise HTTPException(400, "the body is not a valid AdmissionReview") from None
        except TimeoutError:
            # A failed call and not a denial, so that the entry's failure policy applies.
            self._decisions[endpoint, "failed"].inc()
            log.warning(
                "no verdict in time",
                extra={"endpoint": endpoint, "leading": self._context.lease.leading},
            )
            raise HTTPException(503, "no replica could decide in time", _CLOSE) from None

    async def _route(self, http: Request, endpoint: str, body: bytes) -> Response:
        """Decide, or forward to the leader, or wait until one of the two is possible."""
        lease, started, pause = self._context.lease, time.perf_counter(), 0.01
        request = review.read_request(body)
        while True:
            if lease.leading:
                if answer := await self._decide(endpoint, request):
                    self._decisions[endpoint, answer.verdict].inc()
                    self._seconds[endpoint].observe(time.perf_counter() - started)
                    response = Response(answer.encode(request.uid), media_type=_JSON)
                    if lease.leading:  # As late as can be: we may have been frozen meanwhile.
                        return response
            elif FORWARDED in http.headers:
                return Response(status_code=NOT_THE_LEADER)
            elif forwarded := await self._forwarder.forward(http.scope["path"], body):
                # Closing makes the API server's pool of connections drift to the leader.
                return Response(forwarded[1], forwarded[0], _CLOSE, _JSON)
            lease.hurry()
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.1)

    async def _decide(self, endpoint: str, request: review.Request) -> review.Answer | None:
        if not self._context.deciding:
            return None
        try:
            answer = await ENDPOINTS[endpoint](self._context, request)
        except NotDecidingError:
            return None
        except ApiError as error:
            log.warning("a live read failed", extra={"endpoint": endpoint, "error": str(error)})
            await asyncio.sleep(0.5)
            return None
        if answer.status:
            fields = {
                "kind": request.kind,
                "namespace": request.namespace,
                "code": answer.status["code"],
            }
            log.info("denied", extra={**fields, "endpoint": endpoint, "dry_run": request.dry_run})
        return answer
