"""Setting up logs and OpenTelemetry. What a run reports to them is in `perdure.engine.tracing`."""

from perdure.telemetry.export import command_span, configure_telemetry
from perdure.telemetry.logs import configure_logging, log

__all__ = ["command_span", "configure_logging", "configure_telemetry", "log"]
