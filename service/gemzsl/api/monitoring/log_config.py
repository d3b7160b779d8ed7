"""Configures the server's log on standard error, as JSON lines or as text for a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from gemzsl.config import LogFormat, LogLevel

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_TEXT_FORMAT_FIELDS = ("code", "ms", "request_id")


def configure_logging(log_format: LogFormat, log_level: LogLevel) -> None:
    """Format all log records and warnings as `log_format`. `log_level` applies only to gemzsl."""
    handler = logging.StreamHandler()
    use_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    handler.setFormatter(_TextFormatter() if use_text else _JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("gemzsl").setLevel(log_level.upper())
    # Its warnings about a malformed form quote the request body.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)


class _FieldFormatter(logging.Formatter):
    def get_fields(self, record: logging.LogRecord) -> dict[str, Any]:
        """Return the request ID, the traceback and the record's `extra={"fields": ...}`."""
        fields = {"request_id": current_request_id.get(), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return {name: value for name, value in fields.items() if value is not None}


class _JsonFormatter(_FieldFormatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(entry | self.get_fields(record))


class _TextFormatter(_FieldFormatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.get_fields(record)
        pairs = (f"{name}={fields[name]}" for name in _TEXT_FORMAT_FIELDS if name in fields)
        line = "  ".join([self.formatTime(record, "%H:%M:%S"), record.getMessage(), *pairs])
        return f"{line}\n{fields.get('traceback', '')}".rstrip()
