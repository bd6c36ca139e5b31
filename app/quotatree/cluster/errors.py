"""What goes wrong between us and a cluster."""

import re

_PATH_KEY = re.compile(r"(/validate/[a-z]+/)[A-Za-z0-9_-]+")


class SetupError(Exception):
    """Something that the person running the command must put right. One line, no traceback."""


class ApiError(Exception):
    """A failed request. `code` is the HTTP status, or 0 if no answer came."""

    def __init__(self, code: int, message: str) -> None:
        # The API server quotes a webhook's URL when a call fails, and our URLs end in the path key.
        super().__init__(_PATH_KEY.sub(r"\1...", " ".join(message.split()))[:500])
        self.code = code
