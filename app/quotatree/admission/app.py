"""The HTTP front: lets in only the API server, and turns reviews into questions and back.

When a call fails, the API server shows its user the URL, which ends in the path key. So whatever
a real API server can send is answered, if only with a denial.
"""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from fastapi import FastAPI, Response
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from quotatree.admission import namespaces, quotas, resourcequotas, review, trail, usage
from quotatree.admission.bodies import MAX_BODY, Bodies, UnreadError
from quotatree.admission.context import Context
from quotatree.admission.forwarding import FORWARDED, NOT_THE_LEADER, Drift, Forwarder
from quotatree.admission.hangups import unless_hung_up
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shell import Shell
from quotatree.core import names
from quotatree.engine.runtime.calls import Relayed
from quotatree.engine.runtime.questions import (
    Answer,
    NotLeading,
    Outcome,
    Question,
    Undecided,
    refuse,
    unavailable,
)
from quotatree.listeners.connection import trust
from quotatree.metrics import DECISION_SECONDS, DECISIONS
from quotatree.settings import Settings

log = logging.getLogger(__name__)

Endpoint = Callable[[Context, review.Request], Awaitable[Answer]]

_VERDICTS: dict[str, Endpoint] = {
    "usage": usage.review,
    "hierarchicalresourcequotas": quotas.review,
    "projectquotas": quotas.review,
    "resourcequotas": resourcequotas.review,
    "namespaces": namespaces.review,
}
_ADVICE = ("workloads", "inquiries")  # The API server goes on without these if they fail.
# These endpoints also have a second path, for the entries that the API server goes on without.
_OPTIONAL: dict[str, Endpoint] = {
    endpoint + names.OPTIONAL: _VERDICTS[endpoint]
    for endpoint in ("usage", "resourcequotas", "namespaces")
}
_SKIPPABLE = (*_ADVICE, *_OPTIONAL)
ENDPOINTS = (*_VERDICTS, *_ADVICE)

_BUCKETS = (5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5)
_CLOSE = {"connection": "close"}
_FORWARDED = FORWARDED.encode()
_JSON = "application/json"
_HUNG_UP = 499  # Nobody reads this status.


class PathKeys(Protocol):
    def accepts(self, key: str) -> bool: ...
    def note_failed_call(self) -> None: ...


class _NotDecidedHereError(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class _PlainApp(FastAPI):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Go straight to the router. Plain routes need none of the middleware."""
        await self.router.app(scope, receive, send)


class _Call:
    """One request to an endpoint. FastAPI's `Request` offers much more, and costs more."""

    __slots__ = ("endpoint", "headers", "path", "receive")

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.path: str = scope["path"]
        self.endpoint: str = scope["path_params"]["endpoint"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.receive = receive


class Webhook:
    def __init__(
        self,
        shell: Shell,
        forwarder: Forwarder,
        advisers: dict[str, Endpoint],
        keys: PathKeys,
        settings: Settings,
        registry: CollectorRegistry,
    ) -> None:
        self._shell, self._forwarder, self._keys, self._settings = shell, forwarder, keys, settings
        self._endpoints = _VERDICTS | _OPTIONAL | advisers
        self._drift, self.trail = Drift(), trail.Trail()
        # Advice has memory of its own, so that it never keeps a verdict waiting.
        self._bodies, self._advice_bodies = Bodies(), Bodies()
        decisions = Counter(DECISIONS.name, DECISIONS.help, DECISIONS.labels, registry=registry)
        labels = {path: path.removesuffix(names.OPTIONAL) for path in (*ENDPOINTS, *_OPTIONAL)}
        self._decisions = {
            (endpoint, verdict): decisions.labels(label, verdict)
            for endpoint, label in labels.items()
            for verdict in ("allowed", "warned", "delayed", "denied", "answered", "failed")
        }
        timing = DECISION_SECONDS
        seconds = Histogram(
            timing.name, timing.help, timing.labels, registry=registry, buckets=_BUCKETS
        )
        self._seconds = {endpoint: seconds.labels(label) for endpoint, label in labels.items()}
        # No telemetry: it would record paths, and ours end in the path key.
        quiet: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}
        self.app = _PlainApp(openapi_url=None, redirect_slashes=False, telemetry=quiet)
        # Plain routes: a body is read only after the path key has been checked.
        for path in ("/validate/{endpoint}/{key}", "/validate/{endpoint}"):
            self.app.routes.append(Route(path, self, methods=["POST"]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a review as an ASGI endpoint, which the router calls with no wrapper."""
        response = await self._validate(scope, receive)
        await response(scope, receive, send)

    async def _validate(self, scope: Scope, receive: Receive) -> Response:
        call = _Call(scope, receive)
        endpoint, key = call.endpoint, scope["path_params"].get("key", "")
        known = endpoint in self._endpoints or endpoint == "probe"
        if not known or (self._settings.path_key and not self._keys.accepts(key)):
            return Response("Not Found", 404, _CLOSE)
        trust(scope)
        bodies = self._advice_bodies if endpoint in _ADVICE else self._bodies
        size = int(call.headers.get(b"content-length", MAX_BODY))
        try:
            return await bodies.read(receive, size, partial(self._respond, call))
        except UnreadError as error:
            return self._turn_away(endpoint, error)
        except review.MalformedError:
            return self._fail(endpoint, 400, "the body is not a valid AdmissionReview")
        except ClientDisconnect:
            return Response(status_code=_HUNG_UP)

    async def _respond(self, call: _Call, body: bytearray) -> Response:
        endpoint, started = call.endpoint, time.perf_counter()
        request = review.read_request(body)
        if endpoint == "probe":
            remark = names.STOPPING if self._shell.view.stopping else ""
            return _response(refuse(names.PROBE_REPLY + remark), request.uid)
        outcome = await self._decide(call, request, body)
        match outcome:
            case Answer():
                self._decisions[endpoint, outcome.verdict].inc()
                self._seconds[endpoint].observe(time.perf_counter() - started)
                return self._answer(endpoint, request, outcome)
            case Relayed():
                headers = _CLOSE if self._drift.closes(time.monotonic()) else None
                return Response(outcome.body, outcome.code, headers, _JSON)
            case NotLeading():
                return Response(status_code=NOT_THE_LEADER)
            case Undecided():
                self._decisions[endpoint, "failed"].inc()
                log.warning("no verdict", extra={"endpoint": endpoint, "cause": outcome.reason})
                message = f"quotatree cannot decide just now: {outcome.reason}"
                if self._is_skipped_on_failure(endpoint):
                    return Response(message, 503, _CLOSE)
                return _response(unavailable(message), request.uid, _CLOSE)

    def _answer(self, endpoint: str, request: review.Request, answer: Answer) -> Response:
        entry = trail.entry_for(request, answer)
        if entry is None:
            return _response(answer, request.uid)
        code = answer.status["code"] if answer.status else None
        self.trail.write(entry, endpoint=endpoint, code=code, dry_run=request.dry_run)
        body = review.encode(answer, request.uid, trail.audit_annotations(entry))
        return Response(body, media_type=_JSON)

    async def _decide(self, call: _Call, request: review.Request, body: bytearray) -> Outcome:
        shell, endpoint = self._shell, call.endpoint

        async def ask(question: Question) -> Answer:
            forward = partial(self._forwarder.forward, call.path, body)
            outcome = await shell.ask(question, forward, forwarded=_FORWARDED in call.headers)
            if not isinstance(outcome, Answer):
                raise _NotDecidedHereError(outcome)
            return outcome

        settings = self._settings
        context = Context(
            ask, shell.view, shell.discovery, settings.project_label, settings.username
        )
        try:
            answer = self._endpoints[endpoint](context, request)
            return await (unless_hung_up(call.receive, answer) if endpoint in _ADVICE else answer)
        except _NotDecidedHereError as error:
            return error.outcome
        except ApiError as error:
            return Undecided(f"a read from the API server failed: {error}")
        except review.PastLimitError as error:
            raise UnreadError(400, str(error), body) from error
        except (review.MalformedError, ClientDisconnect):
            raise
        except Exception:
            shell.report_error(f"reviewing {endpoint}")
            return Undecided("it met an internal error")

    def _is_skipped_on_failure(self, endpoint: str) -> bool:
        """Whether the API server lets a request through, and prints nothing, if its call fails."""
        return endpoint in _SKIPPABLE or self._settings.failure_policy == "Ignore"

    def _turn_away(self, endpoint: str, error: UnreadError) -> Response:
        uid = review.uid_in(error.head)
        if uid is None or endpoint in _SKIPPABLE:
            return self._fail(endpoint, error.code, str(error))
        retry = {"retryAfterSeconds": 1} if error.code == 429 else None
        reason = "TooManyRequests" if retry else "BadRequest"
        return _response(refuse(str(error), error.code, reason, retry), uid, _CLOSE)

    def _fail(self, endpoint: str, code: int, message: str) -> Response:
        if not self._is_skipped_on_failure(endpoint):
            self._keys.note_failed_call()
        return Response(message, code, _CLOSE)


def _response(answer: Answer, uid: str, headers: dict[str, str] | None = None) -> Response:
    return Response(review.encode(answer, uid), headers=headers, media_type=_JSON)
