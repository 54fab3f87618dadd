"""The server's log: one line of JSON for each event, on stderr."""

import json
import logging
import sys
from datetime import UTC, datetime


def log_event(event: str, level: str = "info", **facts: object) -> None:
    line = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "level": level, "event": event}
    sys.stderr.write(json.dumps(line | facts, default=str) + "\n")


class EventHandler(logging.Handler):
    """Puts a library's messages in the same form."""

    def emit(self, record: logging.LogRecord) -> None:
        log_event(record.name, record.levelname.lower(), message=self.format(record))
