"""A process that is only a worker: `perdure worker`, or `App.host`."""

import asyncio
import gc
import resource
import signal

from perdure.base_app import BaseApp
from perdure.engine.client.client import Client
from perdure.engine.health import probes
from perdure.settings import load_env_file
from perdure.telemetry import configure_logging, configure_telemetry, log
from perdure.telemetry.prometheus import serving_metrics

OPEN_FILES = 10_000  # many systems begin at 1,024, and each call in flight has a socket


async def host_until_stopped(app: BaseApp) -> None:
    load_env_file()
    configure_logging(app.settings.log_level)
    configure_telemetry()
    await asyncio.to_thread(app.store.runs.get, "")  # a store that is wrong stops the worker now
    client, stop = await Client.connect(app), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    settings = app.settings
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    gc.freeze()  # what imports made lives for ever, so collections need not search it
    with probes(app, client.temporal, stop), serving_metrics(settings.health_host, settings.metrics_port):
        async with client.worker():
            log.info("worker started", queue=settings.task_queue, agents=list(app.agents), ui=client.ui_url)
            await stop.wait()
            log.info("worker stopping", grace=settings.shutdown_grace)
