"""The AdmissionReview that comes in, and the answer that goes back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from quotatree.cluster.shapes import MALFORMED, Shape
from quotatree.core import Json

_MAX_WARNING = 256  # The API server may cut a longer one anywhere.
_MAX_WARNINGS = 12  # It keeps 4,096 characters of warnings in all.
_NULL = msgspec.Raw(b"null")


class MalformedError(Exception):
    """The body is not a review that an API server would send."""


@contextmanager
def reading() -> Iterator[None]:
    """Wraps whatever looks into a review's objects."""
    try:
        yield
    except MALFORMED as error:
        raise MalformedError from error


class _Resource(msgspec.Struct):
    resource: str
    group: str = ""
    version: str = ""


class Request(msgspec.Struct, rename="camel"):
    uid: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    resource: _Resource
    operation: Literal["CREATE", "UPDATE", "DELETE"]
    sub_resource: str = ""
    namespace: Annotated[str, msgspec.Meta(pattern=r"\A[-a-z0-9]{0,63}\Z")] = ""
    dry_run: bool = False
    user_info: Json = {}
    # Left undecoded, so that each endpoint builds only the fields it reads.
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL

    @property
    def kind(self) -> str:
        return f"{self.resource.resource}.{self.resource.group}".removesuffix(".")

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


_REVIEW = msgspec.json.Decoder(_Review)


def read_request(body: bytes) -> Request:
    with reading():
        return _REVIEW.decode(body).request


@dataclass(frozen=True, slots=True)
class Answer:
    warnings: Sequence[str] = ()
    status: Json | None = None  # Set on a refusal.

    @property
    def verdict(self) -> str:
        return "denied" if self.status else "warned" if self.warnings else "allowed"

    def encode(self, uid: str) -> bytes:
        response: Json = {"uid": uid, "allowed": self.status is None}
        if self.status:
            response["status"] = self.status
        if self.warnings:
            response["warnings"] = [_one_line(text) for text in self.warnings[:_MAX_WARNINGS]]
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }
        return msgspec.json.encode(review)


ALLOWED = Answer()


def refuse(
    message: str, code: int = 403, reason: str = "Forbidden", details: Json | None = None
) -> Answer:
    return Answer(status={"code": code, "reason": reason, "message": message, "details": details})


def _one_line(text: str) -> str:
    if len(text) > _MAX_WARNING:
        text = f"{text[: _MAX_WARNING - 3]}..."
    return "".join(character if character.isprintable() else "?" for character in text)
