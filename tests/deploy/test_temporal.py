"""Running on somebody else's Temporal: what it must have, how it is reached, and what it gets to read."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from cryptography import x509
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.converter import PayloadCodec

from perdure import Agent, App, Client, Fail, ask_user, tool, write_tool
from perdure.engine.connection import search_attributes
from perdure.errors import Unreachable
from perdure.testing import call
from tests.fixtures.workers import eventually
from tests.http.kit import asker


async def test_the_web_uis_filters_find_runs_by_status_agent_and_user(perdure):
    user = uuid4().hex
    async with perdure.client(asker) as client:

        async def found(status):
            query = f"PerdureStatus='{status}' AND PerdureAgent='asker' AND PerdureUser='{user}'"
            return {each.id async for each in client.temporal.list_workflows(query)}

        async def are_sorted():
            return (await found("waiting"), await found("succeeded")) == ({waiting.id}, {turn.id})

        waiting = await client.start(asker, "?", user=user)
        turn = await client.start(asker, "?", user=user, session="s")
        await turn.wait()
        await turn.reply("!")
        await eventually(are_sorted)
        assert [run.id for run in await client.list(status="waiting", agent="asker", user=user)] == [
            waiting.id
        ]


async def test_a_namespace_without_the_search_attributes_still_runs_and_lists_agents(perdure, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", perdure.endpoint.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", bare := uuid4().hex)
    client = await Client.connect(perdure.app(asker))
    request = RegisterNamespaceRequest(namespace=bare, workflow_execution_retention_period=timedelta(days=1))
    await client.temporal.workflow_service.register_namespace(request)
    async with client.worker():
        runs = [await client.start(asker, "?"), await client.start(asker, "?", session="s")]
        for run in runs:
            await run.wait()
        assert len(await client.list(status="waiting")) == 2
        for run in runs:
            await run.reply("!")
            assert await run.result() == "!"
    assert await search_attributes(client.temporal) == set()


def certificate(folder, name, authority=None):
    """Write NAME.pem and NAME.key, signed by an authority or else being one."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = authority or (subject, key)
    day = timedelta(days=1)
    signed = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None), critical=True)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(signed.public_bytes(pem))
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / f"{name}.key").write_bytes(secret)
    return subject, key


@asynccontextmanager
async def behind_mutual_tls(address, folder):
    """The development server has no TLS of its own, so a proxy ends it."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.pem")
    context.load_cert_chain(folder / "temporal.test.pem", folder / "temporal.test.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def pipe(reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        from_temporal, to_temporal = await asyncio.open_connection(*address.split(":"))
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pipe(reader, to_temporal), pipe(from_temporal, writer))

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    try:
        yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    finally:
        proxy.close()


async def test_mutual_tls_needs_only_the_sdks_own_variables(perdure, tmp_path, monkeypatch):
    authority = certificate(tmp_path, "ca")
    for name in ("temporal.test", "worker"):
        certificate(tmp_path, name, authority)
    async with behind_mutual_tls(perdure.endpoint.address, tmp_path) as address:
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "ca.pem"))
        with pytest.raises(Unreachable, match="TEMPORAL_TLS_"):
            await Client.connect(perdure.app(asker))

        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", str(tmp_path / "worker.pem"))
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(tmp_path / "worker.key"))
        agent = Agent("greeter")
        client = await Client.connect(perdure.app(agent, model=["Hello."]))
        async with client.worker():
            assert await client.run(agent, "Hi") == "Hello."


class Encrypted(PayloadCodec):
    cipher = Fernet(Fernet.generate_key())

    async def encode(self, payloads):
        sealed = (self.cipher.encrypt(payload.SerializeToString()) for payload in payloads)
        return [Payload(metadata={"encoding": b"binary/encrypted"}, data=data) for data in sealed]

    async def decode(self, payloads):
        return [Payload.FromString(self.cipher.decrypt(payload.data)) for payload in payloads]


KINDS = {"input", "argument", "result", "crash", "task", "question", "answer", "output", "write", "failure"}


@tool(retries=0)
def look_up(key: str) -> str:
    if not crashes:
        crashes.append(key)
        raise RuntimeError("private-crash")
    return "private-result"


@write_tool(approval=lambda: True)
def file(text: str) -> str:
    raise Fail("private-failure")


crashes = []
inner = Agent("inner", tools=[ask_user])
outer = Agent("outer", tools=[look_up, inner.as_tool(), file])


@pytest.mark.parametrize(
    ("codec", "previews", "readable"),
    [(None, True, KINDS), (None, False, {"answer"}), (Encrypted(), True, set()), (Encrypted(), False, set())],
    ids=["plain", "no previews", "codec", "both"],
)
async def test_what_temporal_can_read_of_a_run(perdure, codec, previews, readable):
    crashes.clear()
    script = [
        call(look_up, key="private-argument"),
        call("inner", input="private-task"),
        call(ask_user, question="private-question"),
        "private-output",
        call(file, text="private-write"),
    ]
    held = b""
    async with perdure.client(App([outer], codec=codec), model=script, previews=previews) as client:
        run = await client.start(outer, "private-input", session="s")

        async def at_rest(status):
            nonlocal held
            info = await run.wait()
            assert info.status == status
            held += (await run.describe()).raw_description.SerializeToString()
            return info

        assert "private-crash" in (await at_rest("paused")).reason
        await run.resume()
        question = (await at_rest("waiting")).question
        assert question.text == "private-question"
        await run.reply("private-answer")

        async def asks_again():
            return (await run.status()).question not in (None, question)

        await eventually(asks_again)
        await at_rest("waiting")
        await run.reply("yes")
        assert (await at_rest("failed")).reason == "private-failure"

        async def all_four():  # the session, the run, its group of branches and its branch
            query = f"TaskQueue='{client.app.settings.task_queue}'"
            return len(found := [each async for each in client.temporal.list_workflows(query)]) == 4 and found

        for workflow in await eventually(all_four):
            history = await client.temporal.get_workflow_handle(workflow.id).fetch_history()
            held += b"".join(part.SerializeToString() for part in (workflow.raw_info, *history.events))
    assert {kind for kind in KINDS if f"private-{kind}".encode() in held} == readable
