"""`perdure serve`."""

from __future__ import annotations

import asyncio
import signal
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from perdure.cli import connection
from perdure.cli.arguments import PORTS
from perdure.cli.invocation import DEFAULT_APP, invocation, load_app
from perdure.errors import SetupError
from perdure.sockets import listen

if TYPE_CHECKING:
    from perdure.http import Api

GRACE = 10  # seconds, for requests in flight

Port = Annotated[int, Parameter(validator=PORTS)]


async def serve(*, host: str = "127.0.0.1", port: Port = 8000) -> None:
    """Offer the agents over HTTP and in a web page, with the routes of api.py if the app's folder has one.

    Args:
        host: The address to listen on. Any but loopback needs authentication.
        port: 0 takes a free one.
    """
    from perdure.http.auth import is_loopback, this_machine
    from perdure.telemetry import configure_logging, log
    from perdure.telemetry.prometheus import serving_metrics

    api = _load_api()
    if api.authenticate is this_machine and not is_loopback(host):
        raise SetupError(
            f"Listening on {host} needs authentication. Set PERDURE_JWT_SECRET or PERDURE_JWT_JWKS_URL, "
            "or give Api an authenticator in api.py."
        )
    import uvicorn

    settings = api.app.settings
    configure_logging(settings.log_level)
    listener, url = listen(host, port)
    with listener:
        await asyncio.to_thread(api.app.store.runs.get, "")  # a store that is wrong stops the server now
        client = api.connected = await connection.connect()
        config = uvicorn.Config(api.server(), log_config=None, timeout_graceful_shutdown=GRACE)
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which would cut off the worker and the spans.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        async with AsyncExitStack() as worker:
            if client.is_embedded:
                worker.enter_context(serving_metrics(settings.health_host, settings.metrics_port))
                await worker.enter_async_context(client.worker())
            log.info(
                "serving", url=url, docs=f"{url}/docs", hosts_worker=client.is_embedded, ui=client.ui_url
            )
            await server.serve([listener])


def _load_api() -> Api:
    """The `api` of api.py, unless --app has named an app that it does not serve."""
    from perdure.http import Api

    app, called = load_app(), invocation.get()
    if not (called.folder / "api.py").exists():
        return Api(app)
    api = getattr(called.load("api"), "api", None)
    if isinstance(api, Api) and api.app is app:
        return api
    if called.spec == DEFAULT_APP:
        raise SetupError("api.py must set `api = perdure.http.Api(app)`, with the app of worker.py.")
    return Api(app)
