"""What the tests of models share."""

import os

import pytest

from perdure.messages import ToolResult, ToolSpec, UserMessage
from perdure.models import Request

BALANCE = ToolSpec(
    name="get_balance",
    description="The balance.",
    parameters={"type": "object", "properties": {"account": {"type": "string"}}},
)


def ask(text="Hello", *later, **fields):
    return Request(messages=[UserMessage(text=text), *later], **fields)


def results(message, text="5"):
    return [ToolResult(call_id=call.id, name=call.name, text=text) for call in message.calls]


class Screen:
    text = ""

    def write(self, text):
        self.text += text

    def discard(self):
        self.text = ""


class FullScreen(Screen):
    """Also takes reasoning and calls."""

    def __init__(self):
        self.reasoning, self.calls = "", {}

    def write_reasoning(self, text):
        self.reasoning += text

    def write_call(self, index, name, arguments):
        self.calls[index, name] = self.calls.get((index, name), "") + arguments


@pytest.fixture(autouse=True)
def no_ambient_providers(monkeypatch, tmp_path):
    """No test here may meet the keys, profiles or servers of whoever runs it."""
    prefixes = ("OPENAI", "ANTHROPIC", "OLLAMA", "GEMINI", "MISTRAL", "DEEPSEEK", "OPENROUTER", "AWS")
    for name in list(os.environ):
        if name.startswith((*prefixes, "PERDURE_MODEL", "PERDURE_MAX_REQUESTS")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
