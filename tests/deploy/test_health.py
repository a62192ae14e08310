import asyncio
import socket

import httpx
import pytest
from temporalio.client import Client

from perdure.engine.health import probes
from perdure.errors import SetupError
from tests.http.kit import asker


async def test_a_worker_is_alive_throughout_and_ready_only_while_it_can_take_work(perdure):
    stopping = asyncio.Event()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        app = perdure.app(asker, health_port=(port := taken.getsockname()[1]))
        temporal = await Client.connect(perdure.endpoint.address)
        with pytest.raises(SetupError, match="PERDURE_HEALTH_PORT"), probes(app, temporal, stopping):
            pass

    # These block the loop, as a busy async tool would.
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:

        def answers():
            return [http.get(path).status_code for path in ("/healthz", "/readyz")]

        with probes(app, await Client.connect(perdure.endpoint.address, namespace="missing"), stopping):
            assert (answers(), http.get("/readyz").text) == ([200, 503], "Temporal does not answer.")
        with probes(app, temporal, stopping):
            assert answers() == [200, 200]
            stopping.set()
            assert answers() == [200, 503]
