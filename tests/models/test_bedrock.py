"""Bedrock's real client, against a mock that frames its events as AWS does."""

import base64
import json
import struct
from zlib import crc32

import pytest

from perdure.errors import ModelError, ModelUnavailable
from tests.models.kit import ask
from tests.models.server import MockProvider, Raw, Say


@pytest.fixture(autouse=True)
def region(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")


def frame(payload, kind="event", name="chunk"):
    named = {":message-type": kind, f":{kind}-type": name}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return message + struct.pack(">I", crc32(message))


def aws_stream(*frames):
    return Raw(b"".join(frames), content_type="application/vnd.amazon.eventstream")


def hello(body):
    events = Say("Hello", [("get_balance", {"a": 1})]).events("anthropic", body)
    return aws_stream(*(frame({"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events))


async def test_a_signed_request_is_answered(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    server = MockProvider(hello)
    message = (await server.model("bedrock", api_key=None).complete(ask())).message
    (request,) = server.requests
    assert (message.text, message.calls[0].arguments) == ("Hello", '{"a": 1}')
    assert request.path == "/model/global.anthropic.claude-sonnet-5-6/invoke-with-response-stream"
    assert request.body["anthropic_version"] == "bedrock-2023-05-31"
    assert request.headers["authorization"].startswith("AWS4-HMAC-SHA256")
    assert request.body["messages"][0]["content"][0]["cache_control"] == {"type": "ephemeral"}


async def test_throttling_in_mid_stream_is_an_outage():
    server = MockProvider(
        aws_stream(frame({"message": "Too many tokens"}, "exception", "throttlingException"))
    )
    with pytest.raises(ModelUnavailable, match="Too many tokens"):
        await server.model("bedrock").complete(ask())


async def test_a_missing_region_is_named(monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(ModelError, match="AWS_REGION"):
        await MockProvider().model("bedrock").complete(ask())
