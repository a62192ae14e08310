"""Reaching Temporal: the server that the SDK's own settings name, or else the embedded one."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from perdure.base_app import BaseApp
from perdure.embedded.progress import Progress
from perdure.embedded.temporal import SEARCH_ATTRIBUTES, EmbeddedTemporal
from perdure.engine.converters import data_converter, extended
from perdure.errors import NotFound, SetupError, Unreachable
from perdure.text import preview

TEMPORARY = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
)

_attributes: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()
_namespace_ids: WeakKeyDictionary[Client, str | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class Connection:
    """An app, and the Temporal that it runs on."""

    app: BaseApp
    temporal: Client
    ui_url: str
    is_embedded: bool = False


async def connect(app: BaseApp, progress: Progress | None = None) -> Connection:
    try:
        config = ClientConfig.load_client_connect_config()
    except (OSError, RuntimeError, ValueError) as error:
        raise SetupError(f"Temporal's settings are wrong: {preview(str(error))}") from None
    is_embedded = not config.get("target_host")
    if is_embedded:
        endpoint = await asyncio.to_thread(EmbeddedTemporal(app.settings.home).start, progress)
        config, ui_url = {"target_host": endpoint.address}, endpoint.ui_url
    else:
        ui_url = _usual_ui(config["target_host"])
    try:
        temporal = await Client.connect(**config, data_converter=data_converter(app.codec))
    except (RuntimeError, ValueError) as error:
        secured = ", check the TEMPORAL_TLS_ settings and the API key" if config.get("tls") else ""
        raise Unreachable(
            f"Temporal does not answer at {config['target_host']}. Start it{secured}, "
            f"or unset TEMPORAL_ADDRESS to use the embedded one. ({preview(str(error), 400)})"
        ) from None
    return Connection(app, temporal, (app.settings.ui_url or ui_url).rstrip("/"), is_embedded)


def adopt(app: BaseApp, temporal: Client, task_queue: str | None) -> Connection:
    """Share the user's client: its connection, interceptors, converter and codec."""
    config = temporal.config(active_config=True)
    if app.codec and not config["data_converter"].payload_codec:
        raise SetupError("The app has a codec, and this Temporal client has none. Give it the same codec.")
    config["data_converter"] = extended(config["data_converter"])
    config["plugins"] = []  # the active configuration already has their changes
    if task_queue not in (None, app.settings.task_queue):
        store, app = app.store, copy(app)
        app.store, app.settings = store, app.settings.model_copy(update={"task_queue": task_queue})
    ui_url = app.settings.ui_url or _usual_ui(temporal.service_client.config.target_host)
    return Connection(app, Client(**config), ui_url.rstrip("/"))


def _usual_ui(address: str) -> str:
    host, _, port = address.rpartition(":")
    if host.endswith((".tmprl.cloud", ".temporal.io")):
        return "https://cloud.temporal.io"
    return f"http://{host}:{int(port) + 1000}" if port.isdigit() else f"http://{address}:8233"


async def search_attributes(temporal: Client) -> set[str]:
    """Those of Perdure's that the namespace has. A query finds out, since Temporal Cloud lists none."""

    async def exists(name: str) -> bool:
        with suppress(RPCError):
            await temporal.count_workflows(f"WorkflowId='' AND {name}=''")
            return True
        return False

    known = _attributes.setdefault(temporal, set())
    known.update([name for name in SEARCH_ATTRIBUTES if name not in known and await exists(name)])
    return set(known)


async def namespace_id(temporal: Client) -> str | None:
    """Unlike the name, it differs between two servers' `default`. None if this client may not read it."""
    if temporal not in _namespace_ids:
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        with temporal_errors():
            try:
                described = await temporal.workflow_service.describe_namespace(request, retry=True)
                _namespace_ids[temporal] = described.namespace_info.id or None
            except RPCError as error:
                if error.status != RPCStatusCode.PERMISSION_DENIED:
                    raise
                _namespace_ids[temporal] = None
    return _namespace_ids[temporal]


async def describe(temporal: Client, id: str) -> WorkflowExecutionDescription | None:
    with suppress(NotFound), temporal_errors():
        return await temporal.get_workflow_handle(id).describe()
    return None


@contextmanager
def temporal_errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND and not error.message.startswith("Namespace"):
            raise NotFound(preview(error.message, 200)) from None
        if error.status in TEMPORARY:
            raise Unreachable(f"Temporal does not answer: {preview(error.message, 200)}") from None
        raise SetupError(f"Temporal refused the request: {preview(error.message, 200)}") from None
