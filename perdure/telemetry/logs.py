"""Structured logs, with secrets hidden."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path

import structlog
from structlog.typing import EventDict

from perdure.redaction import known, redact
from perdure.text import printable

DEEPEST = 8  # a field may contain itself
INTERNAL = ("_record", "_from_structlog")  # structlog's formatter needs these, and prints neither


def _safe(logger: object, method: str, fields: EventDict) -> EventDict:
    """The fields without secrets or control characters, however they are nested."""
    secrets = known()

    def clean(value: object, depth: int) -> object:
        if value is None or isinstance(value, int | float):
            return value
        if depth < DEEPEST and isinstance(value, Mapping):
            return {clean(key, DEEPEST): clean(item, depth + 1) for key, item in value.items()}
        if depth < DEEPEST and isinstance(value, list | tuple):
            return [clean(item, depth + 1) for item in value]
        return printable(redact(value if isinstance(value, str) else repr(value), secrets))

    return {key: value if key in INTERNAL else clean(value, 0) for key, value in fields.items()}


log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("perdure"),
    wrapper_class=structlog.stdlib.BoundLogger,
    cache_logger_on_first_use=True,
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.contextvars.merge_contextvars,
        structlog.processors.format_exc_info,
        _safe,
        structlog.stdlib.render_to_log_kwargs,
    ],
)
"""Writes to the standard logger `perdure`, so a program that embeds Perdure keeps its own setup."""


def configure_logging(level: str, file: Path | None = None) -> None:
    """Send all logs to a file, or else to standard error: readable on a terminal, JSON elsewhere."""
    on_terminal = file is None and sys.stderr.isatty()
    handler = logging.FileHandler(file, encoding="utf-8", delay=True) if file else logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.contextvars.merge_contextvars,
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.stdlib.ExtraAdder(),
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.format_exc_info,
                _safe,
            ],
            processor=structlog.dev.ConsoleRenderer() if on_terminal else structlog.processors.JSONRenderer(),
        )
    )
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, number), force=True)
    logging.getLogger("perdure").setLevel(number)
    # It warns of every failed attempt with a traceback, which Perdure's own line has already explained.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
