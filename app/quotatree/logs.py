"""Logs as one JSON object a line. Escaping keeps whatever users have named from forging a line."""

import json
import logging
from datetime import UTC, datetime

_BUILT_IN = {*logging.makeLogRecord({}).__dict__, "message", "asctime", "color_message"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name, value in record.__dict__.items() if name not in _BUILT_IN},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # Libraries stay at warnings: below that they log URLs, and ours end in the path key.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("quotatree").setLevel(level.upper())
