"""Which requests the API server is known to send us."""

from dataclasses import dataclass, field

PROBE_REPLY = "quotatree answered its probe"


@dataclass
class Coverage:
    kinds: frozenset[str] | None = None  # None until a probe has come through.
    namespaces: frozenset[str] = frozenset()  # Covered by name, since no label selects them yet.
    wanted_namespaces: dict[str, float] = field(default_factory=dict)  # Each with until when.
    promised_kinds: dict[str, float] = field(
        default_factory=dict
    )  # Of HRQs just admitted, likewise.
    problem: tuple[str, str] | None = None  # A condition's reason and message.
