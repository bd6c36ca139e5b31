"""The single requests that verdicts need, other than reads."""

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.shapes import version_of
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.engine.calls import CheckRight, WriteMirrorStatus


async def check_right(client: Client, call: CheckRight) -> bool:
    user, right = call.user, call.right
    resource, _, group = right.kind.partition(".")
    spec = {
        "user": user.get("username"),
        "uid": user.get("uid"),
        "groups": user.get("groups"),
        "extra": user.get("extra"),
        "resourceAttributes": {
            "verb": right.verb,
            "group": group,
            "resource": resource,
            "namespace": right.namespace,
            "name": right.name,
        },
    }
    answer = await client.create(resources.ACCESS_REVIEWS.path(), {"spec": spec})
    return bool(answer["status"]["allowed"])


async def write_mirror_status(client: Client, call: WriteMirrorStatus) -> int:
    status = {
        field: {key: keys.render(key, amount) for key, amount in amounts.items()}
        for field, amounts in (("hard", call.hard), ("used", call.used))
    }
    patch: list[Json] = [
        {"op": "add", "path": "/metadata/resourceVersion", "value": str(call.version)},
        {"op": "add", "path": "/status", "value": status},
    ]
    path = resources.RESOURCE_QUOTAS.path(call.namespace, call.name)
    return version_of(await client.patch(f"{path}/status", patch))
