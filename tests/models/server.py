"""A scripted provider on loopback, which speaks all four protocols and refuses invalid requests.

    with MockProvider(RateLimited(1), Say("Checking.", calls=[("get_balance", {})]), Say("$5")) as server:
        model = server.model("anthropic")      # or put `server.env` in the environment and name a model
        ...
        assert len(server.requests) == 3

Each request takes the script's next step. A step may be a function from the request's body to a step.
"""

import json
import threading
import time
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import httpx2

from tests.models import frames, validity

KEY = "sk-mock-0123456789abcdef"
PROVIDERS = ("openai", "anthropic", "openai-chat", "ollama")

_PROVIDER_OF = dict(zip(frames.EVENTS, PROVIDERS, strict=True))


@dataclass
class Raw:
    """These very bytes, or this JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    missing: int = 0  # bytes promised and never sent

    def render(self, protocol, request):
        return self

    @property
    def content(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()


def stream(protocol, events, *, done=True, missing=0):
    content_type, content = frames.encode(protocol, events, done=done)
    return Raw(content, content_type=content_type, missing=missing)


@dataclass
class Say:
    """A reply that used 10 tokens in and 5 out. A call is `(name, arguments)` or `(name, arguments, id)`."""

    text: str = ""
    calls: Sequence[tuple] = ()
    thinking: str | None = None
    stop: str = "end"

    def render(self, protocol, request):
        return stream(protocol, self.events(protocol, request))

    def events(self, protocol, request):
        return list(frames.EVENTS[protocol](self.whole(protocol, request)))

    def whole(self, protocol, request):
        calls = [(*call, _id("call"))[:3] for call in self.calls]
        return getattr(self, f"_{protocol}")(calls, request)

    def _responses(self, calls, request):
        items = []
        if self.thinking is not None:
            summary = [{"type": "summary_text", "text": self.thinking}]
            items.append(
                {"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": "sealed"}
            )
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
        items += [
            {"type": "function_call", "id": _id("fc"), "call_id": id, "name": name, "arguments": _json(given)}
            for name, given, id in calls
        ]
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(self.stop)
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": items,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }

    def _anthropic(self, calls, request):
        blocks = []
        if self.thinking is not None:
            signed = validity.signature(request, request["messages"])
            blocks.append({"type": "thinking", "thinking": self.thinking, "signature": signed})
        if self.text:
            blocks.append({"type": "text", "text": self.text})
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": given} for name, given, id in calls]
        stop = {"end": "tool_use" if calls else "end_turn", "length": "max_tokens"}.get(self.stop, self.stop)
        usage = {"input_tokens": 10, "output_tokens": 5}
        return {
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": stop,
            "usage": usage,
        }

    def _chat(self, calls, request):
        message = {"role": "assistant", "content": self.text, "reasoning_content": self.thinking}
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _json(given)}}
            for name, given, id in calls
        ]
        stop = {"end": "tool_calls" if calls else "stop", "refusal": "content_filter"}.get(
            self.stop, self.stop
        )
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        return {"choices": [{"message": message, "finish_reason": stop}], "usage": usage}

    def _ollama(self, calls, request):
        message = {"role": "assistant", "content": self.text, "thinking": self.thinking}
        message["tool_calls"] = [{"id": id, "function": {"name": n, "arguments": a}} for n, a, id in calls]
        stop = "length" if self.stop == "length" else "stop"
        return {
            "message": message,
            "done": True,
            "done_reason": stop,
            "prompt_eval_count": 10,
            "eval_count": 5,
        }


@dataclass
class Truncated:
    """A stream that ends just before it says why it stopped: cleanly, or with the connection dropped."""

    reply: Say = field(default_factory=lambda: Say("Half a rep"))
    dropped: bool = False

    def events(self, protocol, request):
        return self.reply.events(protocol, request)[: -2 if protocol in ("anthropic", "chat") else -1]

    def render(self, protocol, request):
        return stream(protocol, self.events(protocol, request), done=False, missing=100 * self.dropped)


class ErrorInside(Truncated):
    """A passing error in the middle of a 200 stream."""

    def render(self, protocol, request):
        failed = {"error": {"code": "server_error", "message": "Overloaded"}}
        error = {
            "responses": {"type": "response.failed", "response": failed},
            "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
            "chat": {"error": {"code": 502, "message": "Overloaded"}},
            "ollama": {"error": "Overloaded"},
        }[protocol]
        return stream(protocol, [*self.events(protocol, request), error], done=False)


@dataclass
class Status:
    """An HTTP error, in the protocol's own shape."""

    status: int
    message: str = "Something went wrong"
    code: str | None = None
    headers: dict = field(default_factory=dict)
    param: str | None = None

    def render(self, protocol, request):
        if protocol == "anthropic":
            error = {"type": "api_error", "message": self.message, "details": {"error_code": self.code}}
        else:
            error = (
                self.message
                if protocol == "ollama"
                else {"message": self.message, "code": self.code, "param": self.param}
            )
        return Raw({"error": error}, self.status, self.headers)


def RateLimited(seconds):
    return Status(429, "Rate limit reached", "rate_limit_exceeded", {"retry-after": str(seconds)})


def BadKey():
    return Status(401, f"Incorrect API key provided: {KEY}", "invalid_api_key")


class EmptyAccount:
    def render(self, protocol, request):
        code = "enforced_spend_limit_reached" if protocol == "anthropic" else "insufficient_quota"
        status = 402 if protocol == "ollama" else 429
        return Status(status, "You exceeded your current quota", code).render(protocol, request)


class Overflow:
    def render(self, protocol, request):
        return {
            "anthropic": Status(400, "prompt is too long: 1000001 tokens > 1000000 maximum"),
            "ollama": Status(400, "the prompt is longer than the context length currently available"),
        }.get(protocol, Status(400, "Too much input", "context_length_exceeded")).render(protocol, request)


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)


class MockProvider:
    def __init__(self, *steps, validate=True):
        self.steps = deque(steps)
        self.requests: list[Received] = []
        self.validate = validate
        self.url = None

    def script(self, *steps):
        self.steps.extend(steps)

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OLLAMA_HOST": self.url,
        }

    def model(self, provider, name=None, **options):
        """The provider's real adapter, aimed here: over HTTP inside `with`, else through a mock transport."""
        url = self.url or "http://mock.invalid"
        if not self.url:
            http = httpx if provider == "ollama" else httpx2

            def handle(request):
                raw = self.answer(request.url.path, request.headers, request.content)
                headers = {"content-type": raw.content_type} | raw.headers
                return http.Response(raw.status, headers=headers, content=raw.content)

            options["transport"] = http.MockTransport(handle)
        url += "" if provider in ("anthropic", "bedrock", "ollama") else "/v1"
        options = {"base_url": url, "api_key": KEY} | options
        return type(validity.adapter(provider))(name or validity.MODELS[provider], **options)

    def answer(self, path, headers, content):
        body, protocol = json.loads(content or "{}"), frames.protocol_of(path)
        self.requests.append(Received(path, {key.lower(): value for key, value in headers.items()}, body))
        try:
            if self.validate and protocol:
                validity.assert_valid(_PROVIDER_OF[protocol], body)
            step = self.steps.popleft() if self.steps else Status(400, "The mock's script has run out")
        except AssertionError as error:
            step = Status(400, f"Invalid request: {error}")
        return (step(body) if callable(step) else step).render(protocol, body)

    def __enter__(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                content = self.rfile.read(int(self.headers.get("content-length", 0)))
                raw = provider.answer(self.path, self.headers, content)
                self.send_response(raw.status)
                length = {"content-length": str(len(raw.content) + raw.missing)}
                for name, value in ({"content-type": raw.content_type} | length | raw.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(raw.content)
                self.close_connection = bool(raw.missing)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


async def reply_from(provider, request, reply):
    """The message, native items and all, that the provider's adapter makes of `reply` to `request`."""
    return (await MockProvider(reply, validate=False).model(provider).complete(request)).message


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
