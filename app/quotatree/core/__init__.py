"""The arithmetic of quotas. Everything here is synchronous, does no I/O, and is told the time."""

from typing import Any

Json = dict[str, Any]
