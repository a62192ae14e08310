"""Perdure's HTTP API, as a router and as a whole server."""

from __future__ import annotations

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.routing import Match

from perdure.engine.health import readiness
from perdure.errors import Unreachable
from perdure.http import a2a, agents, approvals, discovery, events, front_ends, operators, runs, signals
from perdure.http.base_api import BaseApi
from perdure.http.page import add_page


class Api(BaseApi):
    """Routes added to `router` are authenticated and limited like its own."""

    def _add_routes(self) -> None:
        for routes in (discovery, agents, runs, signals, approvals, events, operators, front_ends, a2a):
            routes.add_routes(self)

    def server(self) -> FastAPI:
        """A whole ASGI application: the router, the web page, the OpenAPI pages and the probes."""
        server = FastAPI(
            title="Perdure",
            version=version("perdure"),
            telemetry={
                "operation_spans": False,
                "exclude": lambda scope: scope["path"] in ("/healthz", "/readyz"),
            },
        )
        server.include_router(self.router)
        server.add_exception_handler(405, _method_not_allowed)
        add_page(server)

        @server.get("/healthz", include_in_schema=False)
        async def alive() -> PlainTextResponse:
            return PlainTextResponse("ok")

        @server.get("/readyz", include_in_schema=False)
        async def ready() -> PlainTextResponse:
            try:
                status, text = await readiness(self.app, (await self.client()).temporal)
            except Unreachable:
                status, text = 503, "Temporal does not answer."
            return PlainTextResponse(text, status)

        return server


async def _method_not_allowed(request: Request, error: Exception) -> JSONResponse:
    """FastAPI's own `Allow` names the methods of only the first route with this path."""

    def allows(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    allowed = ", ".join(filter(allows, ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")))
    return JSONResponse({"detail": getattr(error, "detail", "")}, 405, {"allow": allowed})
