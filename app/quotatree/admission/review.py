"""The AdmissionReview that comes in, and the answer that goes back."""

import re
from contextlib import AbstractContextManager
from typing import Annotated, Literal

import msgspec

from quotatree.cluster.shapes import MALFORMED, Shape
from quotatree.core import Json
from quotatree.core.text import printable
from quotatree.engine.runtime.questions import Answer, Caller

_MAX_WARNING = 256  # The API server may cut a longer one anywhere.
_MAX_WARNINGS = 12  # It keeps 4,096 characters of warnings in all.
_NULL = msgspec.Raw(b"null")


class MalformedError(Exception):
    """The body is not a review that an API server would send."""


class PastLimitError(Exception):
    """An API server may send this, but it is past a limit of ours. The request is denied."""


class reading(AbstractContextManager[None]):
    """Wraps whatever looks into a review's objects."""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, RecursionError):
            raise PastLimitError("the object is nested too deeply") from error
        if isinstance(error, MALFORMED):
            raise MalformedError from error


class _Resource(msgspec.Struct):
    resource: str
    group: str = ""
    version: str = ""


class _Options(msgspec.Struct, rename="camel"):
    field_manager: str = ""


class Request(msgspec.Struct, rename="camel"):
    uid: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    resource: _Resource
    operation: Literal["CREATE", "UPDATE", "DELETE"]
    sub_resource: str = ""
    name: str = ""
    namespace: Annotated[str, msgspec.Meta(pattern=r"\A[-a-z0-9]{0,63}\Z")] = ""
    dry_run: bool = False
    user_info: Json = {}
    options: _Options | None = None
    # Left undecoded, so that each endpoint builds only the fields it reads.
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL

    @property
    def kind(self) -> str:
        resource = self.resource
        return f"{resource.resource}.{resource.group}" if resource.group else resource.resource

    @property
    def caller(self) -> Caller:
        return Caller(self.user_info, self.dry_run)

    def new(self, shape: Shape) -> Json:
        obj: Json = shape.decode(self.object)
        return obj

    def old(self, shape: Shape) -> Json:
        obj: Json = shape.decode(self.old_object)
        return obj


class _Review(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


_UID = re.compile(rb'.{0,200}?"request": ?\{"uid": ?"([-0-9a-f]{36})"')
_REVIEW = msgspec.json.Decoder(_Review)


def read_request(body: bytes | bytearray) -> Request:
    try:
        return _REVIEW.decode(body).request
    except MALFORMED as error:
        raise MalformedError from error


def uid_in(head: bytes | bytearray) -> str | None:
    """Find a review's uid in its first bytes, for an answer to one that is not read."""
    found = _UID.match(head)
    return found[1].decode() if found else None


def encode(answer: Answer, uid: str, audit: dict[str, str] | None = None) -> bytes:
    response: Json = {"uid": uid, "allowed": answer.status is None}
    if answer.status:
        response["status"] = answer.status
    if audit:
        response["auditAnnotations"] = audit
    if answer.warnings:
        response["warnings"] = [_one_line(text) for text in answer.warnings[:_MAX_WARNINGS]]
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return msgspec.json.encode(review)


def _one_line(text: str) -> str:
    if len(text) > _MAX_WARNING:
        text = f"{text[: _MAX_WARNING - 3]}..."
    return printable(text)
