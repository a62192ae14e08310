"""An OTLP/HTTP receiver on loopback, which decodes what it gets with OpenTelemetry's own protobuf classes."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    resource: dict
    start: int
    end: int


def plain(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


def tree(spans, parent=""):
    """Nested (name, children) in the order of their starts, or the name alone for a span with none."""
    below = sorted((span for span in spans if span.parent == parent), key=lambda span: span.start)
    return [(span.name, inner) if (inner := tree(spans, span.id)) else span.name for span in below]


class Receiver:
    def __init__(self):
        self.requests = []  # (path, headers, body)

    @property
    def env(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.url,
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }

    def _decoded(self, signal, kind):
        return [kind.FromString(body) for path, _, body in self.requests[:] if path.endswith(f"/v1/{signal}")]

    @property
    def spans(self):
        return [
            Span(
                span.name,
                *(id.hex() for id in (span.trace_id, span.span_id, span.parent_span_id)),
                plain(span.attributes),
                plain(source.resource.attributes),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
            )
            for request in self._decoded("traces", ExportTraceServiceRequest)
            for source in request.resource_spans
            for scope in source.scope_spans
            for span in scope.spans
        ]

    def total(self, name, /, **labels):
        """A metric's latest values, summed over processes. In `labels`, a name's last word stands for it."""
        latest = {}
        for request in self._decoded("metrics", ExportMetricsServiceRequest):
            for source in request.resource_metrics:
                metrics = (m for scope in source.scope_metrics for m in scope.metrics if m.name == name)
                for point in (p for m in metrics for p in getattr(m, m.WhichOneof("data")).data_points):
                    has = {(key.rpartition(".")[2], value) for key, value in plain(point.attributes).items()}
                    if has >= labels.items():
                        value = (
                            point.sum if hasattr(point, "sum") else getattr(point, point.WhichOneof("value"))
                        )
                        latest[str(source.resource), frozenset(has)] = value
        return sum(latest.values())

    def __enter__(self):
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                requests.append(
                    (self.path, self.headers, self.rfile.read(int(self.headers["content-length"])))
                )
                self.send_response(200)
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
