"""Reads an inquiry, and denies it with the answer. So nothing is ever stored."""

import asyncio
from weakref import WeakValueDictionary

import msgspec

from quotatree.admission import usage
from quotatree.admission.context import Context
from quotatree.admission.inquiries import inheritance, pods, room, waiting
from quotatree.admission.inquiries.access import Access, to_view
from quotatree.admission.review import MalformedError, Request, reading
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shapes import MALFORMED, MANIFEST, POD
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.inquiry import Inquiry
from quotatree.engine.runtime.questions import (
    ALLOWED,
    Answer,
    Lookup,
    answered,
    refuse,
    unavailable,
)

CONNECTIONS = 8
_AT_ONCE = 4
_SECONDS = 12.0  # The API server waits 15.


class Inquiries:
    def __init__(self, client: Client) -> None:
        """`client` is for inquiries alone, so that their reads never delay a verdict's."""
        self._client = client
        self._turns = asyncio.Semaphore(_AT_ONCE)
        # Each user has one turn at a time, so that nobody's crowd of inquiries keeps others out.
        self._users: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def review(self, context: Context, request: Request) -> Answer:
        if request.kind == keys.PODS:
            return _price(request) if usage.asks_for_a_price(request) else ALLOWED
        if request.kind != names.INQUIRIES:
            raise MalformedError
        with reading():
            spec = request.new(MANIFEST).get("spec") or {}
        await context.ask(Lookup(request.caller, ()))
        own_turn = self._users.setdefault(str(request.user_info.get("username")), asyncio.Lock())
        try:
            inquiry = msgspec.convert(spec, Inquiry)
            async with asyncio.timeout(_SECONDS), own_turn, self._turns:
                return answered(_text(await self._answer(context, request, inquiry)))
        except TimeoutError:
            return unavailable(f"quotatree could not answer within {_SECONDS:g}s; try again")
        except ApiError as error:
            return unavailable(f"quotatree could not answer: {error}")
        except MALFORMED as error:
            return refuse(f"the plugin's question is malformed: {error}", 400, "BadRequest")

    async def _answer(self, context: Context, request: Request, inquiry: Inquiry) -> Json:
        view, client = context.view, self._client
        access, asked = (
            Access(client, view, request.caller),
            list(dict.fromkeys(inquiry.namespaces)),
        )
        everywhere = await access.has(to_view(""))
        rights = await asyncio.gather(*map(access.sees_room, asked))
        allowed = [name for name, may in zip(asked, rights, strict=True) if may]
        led = await access.led() if inquiry.led else []
        # A lead could find out whether a name is taken by trying to create it.
        looked_up = asked if led else allowed
        await context.ask(Lookup(request.caller, looked_up))
        answer = await room.describe(view, access, inquiry, allowed)
        answer["forbidden"] = {name: str(to_view(name)) for name in asked if name not in allowed}
        if inquiry.waiting:
            answer |= await waiting.describe(view, access, allowed)
        answer["led"] = sorted(led)
        answer["absent"] = [name for name in looked_up if name not in view.ledger.tree.placed]
        if not (allowed or everywhere):
            return answer
        answer["projectLabel"] = context.project_label
        answer["rules"] = [view.rules.minor, sorted(view.rules.device_classes)]
        if inquiry.lacking:
            answer["lacking"] = {name: inheritance.lacking(view, name) for name in allowed}
        if inquiry.own_limits:
            found = await asyncio.gather(*(pods.own_limits(client, name) for name in allowed))
            answer["ownLimits"] = dict(zip(allowed, found, strict=True))
        if inquiry.sources:
            answer["sources"] = inheritance.sources(view, allowed)
        if inquiry.defaults:
            answer["defaults"] = await pods.default_classes(client)
        if inquiry.pods:
            answer["pods"] = await pods.describe(client, access, inquiry.pods, allowed)
        return answer


def _price(request: Request) -> Answer:
    """Give a pod back as the API server has changed it, even where no quota would let it in."""
    with reading():
        spec = request.new(POD)["spec"]
        whole = request.new(MANIFEST)["spec"]
    claims = {field: whole.get(field) for field in ("volumes", "resourceClaims")}
    return answered(_text({"metadata": {}, "spec": spec | claims}))


def _text(document: Json) -> str:
    return msgspec.json.encode(document).decode()
