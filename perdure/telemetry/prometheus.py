"""Serving OpenTelemetry's metrics to Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics

from perdure.errors import SetupError, missing_extra


@contextmanager
def serving_metrics(host: str, port: int | None) -> Iterator[None]:
    """On threads of its own, and beside any exporter that has been set up."""
    if port is None:
        yield
        return
    try:
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.sdk.metrics import MeterProvider
        from prometheus_client import start_http_server
    except ImportError:
        raise missing_extra("PERDURE_METRICS_PORT", "otel") from None
    if not isinstance(provider := metrics.get_meter_provider(), MeterProvider):
        metrics.set_meter_provider(provider := MeterProvider())
    provider.add_metric_reader(reader := PrometheusMetricReader(scope_info_enabled=False))
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise SetupError(
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Change PERDURE_METRICS_PORT."
        ) from None
    with server:
        try:
            yield
        finally:
            server.shutdown()
            provider.remove_metric_reader(reader)
