import os
from contextlib import asynccontextmanager
from dataclasses import replace
from uuid import uuid4

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.client import Client as Temporal
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec
from temporalio.worker import Worker

from perdure import Client
from perdure.temporal import PerdurePlugin


class Encrypting(PayloadCodec):
    cipher = AESGCM(bytes(32))

    async def encode(self, payloads):
        def sealed(payload, nonce):
            return nonce + self.cipher.encrypt(nonce, payload.SerializeToString(), None)

        return [Payload(metadata={"encoding": b"aes"}, data=sealed(p, os.urandom(12))) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(self.cipher.decrypt(p.data[:12], p.data[12:], None)) for p in payloads]


CONVERTERS = {
    "default": DataConverter.default,
    "pydantic": pydantic_data_converter,
    "encrypting": replace(
        DataConverter.default,
        payload_codec=Encrypting(),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    ),
}


async def connect(perdure, converter="default"):
    return await Temporal.connect(perdure.env["TEMPORAL_ADDRESS"], data_converter=CONVERTERS[converter])


def worker(temporal, queue, **options):
    return Worker(temporal, task_queue=queue, build_id="test", **options)


@asynccontextmanager
async def hosted(temporal, app, **options):
    """The user's worker with the plugin, on a queue that is not the app's, and a client for it."""
    queue = f"shop-{uuid4().hex}"
    async with worker(temporal, queue, plugins=[PerdurePlugin(app)], **options):
        yield Client.from_temporal(app, temporal, task_queue=queue)
    app.store.close()


def events(history, kind):
    name = f"{kind}_event_attributes"
    return [getattr(event, name) for event in history.events if event.HasField(name)]
