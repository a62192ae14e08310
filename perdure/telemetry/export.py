"""Sending traces and metrics to where the environment says."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from opentelemetry import metrics, trace
from opentelemetry.util.re import parse_env_headers

from perdure.errors import SetupError, missing_extra
from perdure.telemetry.logs import log
from perdure.telemetry.vendors import Vendor, vendors

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def configure_telemetry() -> None:
    """Set up OpenTelemetry's SDK if a variable asks for it, unless the program has set it up itself."""
    is_set_up = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if is_set_up or _setting("OTEL_SDK_DISABLED") == "true":
        return
    hosted = [] if _setting("OTEL_TRACES_EXPORTER") == "none" else list(vendors(os.environ))
    for_traces, for_metrics = _exporter_names("TRACES"), _exporter_names("METRICS")
    if not (hosted or for_traces or for_metrics):
        return
    try:
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        exporters = [*map(vendor_exporter, hosted), *(_exporter("traces", name) for name in for_traces)]
    except ImportError:
        # These variables are often set for some other program, so they must not stop this one.
        log.warning(str(missing_extra("Sending traces and metrics", "otel")))
        return
    resource = Resource.create({"service.name": "perdure"}).merge(OTELResourceDetector().detect())
    if exporters:
        provider = TracerProvider(resource=resource)
        for exporter in exporters:
            provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
    if sinks := [_exporter("metrics", name) for name in for_metrics]:
        readers = [s if isinstance(s, MetricReader) else PeriodicExportingMetricReader(s) for s in sinks]
        metrics.set_meter_provider(MeterProvider(readers, resource))


def vendor_exporter(vendor: Vendor) -> SpanExporter:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    # The exporter would add the headers of these variables, which hold another receiver's secrets.
    foreign = ",".join(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}HEADERS", "") for part in ("", "TRACES_"))
    blanked = dict.fromkeys(parse_env_headers(foreign, liberal=True), "")
    return OTLPSpanExporter(vendor.url, headers=blanked | vendor.headers)


@contextmanager
def command_span(name: str) -> Iterator[None]:
    """A span for a command. Runs started within it join its trace, which continues `TRACEPARENT`."""
    from opentelemetry.propagate import extract

    caller = extract({"traceparent": os.environ.get("TRACEPARENT", "")})
    with (
        trace.use_span(trace.get_current_span(caller)),
        trace.get_tracer("perdure").start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        ),
    ):
        yield


def _exporter_names(signal: str) -> list[str]:
    def otlp(name: str) -> str:
        return _setting(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")

    protocol = otlp("PROTOCOL") or "http/protobuf"
    listed = _setting(f"OTEL_{signal}_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "none")
    names = [name.strip() for name in listed.split(",")]
    return [PROTOCOLS.get(protocol, protocol) if name == "otlp" else name for name in names if name != "none"]


def _exporter(signal: str, name: str) -> Any:
    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    if name not in installed.names:
        raise SetupError(
            f"The OTEL_ variables ask for the {signal} exporter {name}, which is not installed. "
            f"Install its package, or choose one of: {', '.join(sorted(installed.names))}."
        )
    return installed[name].load()()


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
