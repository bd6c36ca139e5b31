"""What every endpoint works with."""

from collections.abc import Awaitable, Callable

import msgspec

from quotatree.cluster.discovery import Discovery
from quotatree.engine.runtime.questions import Answer, Question
from quotatree.engine.view import View


class Context(msgspec.Struct, frozen=True):
    # Puts this review to the engine. It returns only if this replica decided, and so leads.
    ask: Callable[[Question], Awaitable[Answer]]
    view: View
    discovery: Discovery
    project_label: str
    username: str = ""  # That of the service itself.
