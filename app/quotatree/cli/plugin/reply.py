"""What the API server has answered."""

import re
from typing import NamedTuple

from quotatree.core import Json

# Kubernetes gives no other sign that it forbade a request for lack of a right.
BY_RBAC = re.compile(r'is forbidden: User ".*" cannot \w+ resource')
NOT_CONNECTED = "kubectl could not connect to the cluster"  # It has printed why.


class Reply(NamedTuple):
    code: int
    body: Json  # The object, or Kubernetes' Status.
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return self.code < 300

    @property
    def message(self) -> str:
        return str(self.body.get("message", f"HTTP {self.code}"))
