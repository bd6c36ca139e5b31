"""Puts inquiries to the service."""

import json

import msgspec

from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.reply import Reply
from quotatree.cluster import resources
from quotatree.cluster.errors import SetupError
from quotatree.core import Json, names
from quotatree.core.inquiry import MOST_NAMESPACES, Inquiry


class NoAnswerError(SetupError):
    pass


class MayNotAskError(NoAnswerError):
    pass


def ask(kubectl: Kubectl, inquiry: Inquiry) -> Json:
    manifest = {
        "apiVersion": resources.INQUIRIES.api_version,
        "kind": "Inquiry",
        "metadata": {"name": "plugin"},
        "spec": msgspec.to_builtins(inquiry),
    }
    reply = kubectl.send("POST", resources.INQUIRIES.path(), manifest, dryRun="All")
    answer = answer_in(reply)
    if answer is not None:
        return answer
    if reply.ok:
        raise NoAnswerError(
            "the quotatree service is down or switched off (a cluster admin can look at its pods, "
            "or switch it on with helm upgrade)"
        )
    if reply.code == 404:
        raise NoAnswerError("quotatree is not installed, or is older than this plugin")
    if reply.code == 403 and 'cannot create resource "inquiries"' in reply.message:
        raise MayNotAskError(
            "you may not ask the quotatree service; an admin can add you to the chart's "
            f"rbac.inquirers ({reply.message})"
        )
    raise NoAnswerError(reply.message.rpartition("denied the request: ")[2])


def in_batches(namespaces: list[str]) -> list[list[str]]:
    """Split namespaces into as many as one inquiry may name."""
    starts = range(0, len(namespaces), MOST_NAMESPACES)
    return [namespaces[start : start + MOST_NAMESPACES] for start in starts]


def answer_in(reply: Reply) -> Json | None:
    _, found, document = reply.message.partition(f"denied the request: {names.ANSWER}")
    return json.loads(document) if found and not reply.ok else None
