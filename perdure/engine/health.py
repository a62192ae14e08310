"""Probes for an orchestrator: `/healthz` says that a process is up, and `/readyz` that it can do its work."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.base_app import BaseApp
from perdure.errors import PerdureError, SetupError

TIMEOUT = 3


async def readiness(app: BaseApp, temporal: Client) -> tuple[int, str]:
    """An HTTP status and its reason. Anyone may ask, so the reason names no host."""
    namespace = DescribeNamespaceRequest(namespace=temporal.namespace)
    checks: dict[str, Callable[[], Awaitable[object]]] = {
        "Temporal": lambda: temporal.workflow_service.describe_namespace(namespace),
        "The store": lambda: asyncio.to_thread(app.store.runs.get, ""),
    }
    for name, check in checks.items():
        try:
            await asyncio.wait_for(check(), TIMEOUT)
        except (RPCError, PerdureError, TimeoutError):
            return 503, f"{name} does not answer."
    return 200, "ok"


@contextmanager
def probes(app: BaseApp, temporal: Client, stopping: asyncio.Event) -> Iterator[None]:
    """Answer on threads of their own, so that busy user code does not make the worker look dead."""
    host, port = app.settings.health_host, app.settings.health_port
    if port is None:
        yield
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = TIMEOUT

        def do_GET(self) -> None:
            status, text = (200, "ok") if self.path == "/healthz" else (404, "Ask /healthz or /readyz.")
            if self.path == "/readyz":
                status, text = (
                    (503, "Stopping.") if stopping.is_set() else asyncio.run(readiness(app, temporal))
                )
            self.send_response(status)
            self.send_header("content-type", "text/plain")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise SetupError(
            f"Health probes cannot listen on {host}:{port}: {error.strerror}. Change PERDURE_HEALTH_PORT."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="perdure-probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
