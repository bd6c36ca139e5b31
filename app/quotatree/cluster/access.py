"""Asks the API server what a user may do."""

from typing import NamedTuple

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.core import Json


class Right(NamedTuple):
    verb: str
    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        named = f' "{self.name}"' if self.name else ""
        where = f'in namespace "{self.namespace}"' if self.namespace else "at the cluster scope"
        return f'"{self.verb}" on {self.kind}{named} {where}'


async def has_right(client: Client, user: Json, right: Right) -> bool:
    """`user` is the `userInfo` of an admission request."""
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
