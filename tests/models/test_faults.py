"""What providers get wrong, through the real SDKs and a real socket."""

import asyncio
import socket
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from perdure.errors import ContextOverflow, ModelError, ModelUnavailable
from perdure.messages import ToolCall
from perdure.models import ModelParams
from perdure.models.registry import resolve
from tests.models import frames
from tests.models.kit import BALANCE, FullScreen, Screen, ask, results
from tests.models.server import (
    KEY,
    PROVIDERS,
    BadKey,
    EmptyAccount,
    ErrorInside,
    MockProvider,
    Overflow,
    RateLimited,
    Raw,
    Say,
    Status,
    Truncated,
    stream,
)

every_adapter = pytest.mark.parametrize("provider", PROVIDERS)
PROTOCOL = dict(zip(PROVIDERS, frames.EVENTS, strict=True))


@pytest.fixture
def server():
    with MockProvider() as server:
        yield server


async def failure(provider, step, server=None):
    server = server or MockProvider()
    server.script(step)
    with pytest.raises(ModelError) as caught:
        await server.model(provider).complete(ask())
    assert len(server.requests) == 1, "the SDK retried"
    assert provider in str(caught.value).lower()
    return caught.value


@every_adapter
async def test_text_and_calls_in_one_reply_both_arrive_and_go_back(server, provider, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    calls = [("get_balance", {"account": "é"}, "a"), ("get_balance", {}, "b")]
    server.script(Say("Checking.", calls, thinking="Hm."), Say("$5"))
    model, screen = resolve(f"{provider}:any"), Screen()

    first = await model.complete(ask(tools=[BALANCE], stream=screen))
    second = await model.complete(ask("Hello", first.message, *results(first.message), tools=[BALANCE]))

    assert first.message.text == screen.text == "Checking."
    assert first.message.calls[1] == ToolCall(id="b", name="get_balance", arguments="{}")
    assert [(u.model, u.input_tokens, u.output_tokens) for u in first.usage] == [(f"{provider}:any", 10, 5)]
    assert (second.message.text, second.stop, len(server.requests)) == ("$5", "end", 2)


@every_adapter
@pytest.mark.parametrize("id", ["", "same"])
async def test_calls_with_no_id_or_one_id_stay_apart_and_replay_with_new_ids(provider, id):
    server = MockProvider(Say(calls=[("get_balance", {"n": n}, id) for n in (1, 2)], thinking=""), Say("ok"))
    model = server.model(provider)
    reply = (await model.complete(ask())).message
    calls = tuple(call.model_copy(update={"id": f"new{n}"}) for n, call in enumerate(reply.calls))
    reply = reply.model_copy(update={"calls": calls})

    await model.complete(ask("Hello", reply, *results(reply)))

    assert [str(server.requests[1].body).count(f"'new{n}'") for n in (0, 1)] == [2, 2]


@every_adapter
@pytest.mark.parametrize("fault", [Truncated(), Truncated(dropped=True), ErrorInside()], ids=str)
async def test_half_a_reply_is_an_outage(server, provider, fault):
    assert isinstance(await failure(provider, fault, server), ModelUnavailable)


@every_adapter
@pytest.mark.parametrize(
    "fault",
    [
        Raw(b"<html>Welcome</html>", content_type="text/html"),
        Raw(b"", content_type="text/event-stream"),
        Raw(b'event: message_start\ndata: {"type": "mess\n\n', content_type="text/event-stream"),
        Raw({"error": {"code": 502, "message": "Upstream is down"}}),
        Raw(b"<html>Bad gateway</html>", 502, content_type="text/html"),
        Raw([]),
        *map(Status, (408, 409, 500, 503, 529)),
        Status(400, headers={"x-should-retry": "true"}),
    ],
)
async def test_nonsense_and_passing_errors_are_outages(provider, fault):
    assert isinstance(await failure(provider, fault), ModelUnavailable)


@every_adapter
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (EmptyAccount(), "out of credit"),
        (BadKey(), "_API_KEY"),
        (Status(403, "No access"), "No access"),
        (Status(404), "not found"),
        (Status(500, headers={"x-should-retry": "false"}), "500"),
    ],
)
async def test_what_needs_a_person_is_not_retried_and_names_its_cause_but_no_key(provider, fault, cause):
    error = await failure(provider, fault)
    assert type(error) is ModelError
    assert cause in str(error)
    assert KEY not in "".join(traceback.format_exception(error))


@every_adapter
async def test_a_rate_limit_says_how_long_to_wait(server, provider):
    assert (await failure(provider, RateLimited(7), server)).retry_after == timedelta(seconds=7)


async def test_the_wait_may_be_milliseconds_a_date_or_nonsense():
    async def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await failure("openai", Status(429, headers=named))).retry_after

    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert await wait(retry_after_ms="1500", retry_after="9") == timedelta(seconds=1.5)
    assert timedelta(minutes=50) < await wait(retry_after=in_an_hour) <= timedelta(hours=1)
    assert await wait(retry_after="inf") == timedelta(days=1)
    assert [await wait(retry_after=value) for value in ("soon", "nan", "-1")] == [None] * 3


@every_adapter
async def test_a_prompt_that_is_too_long_is_an_overflow(provider):
    assert isinstance(await failure(provider, Overflow()), ContextOverflow)


@pytest.mark.parametrize(
    ("provider", "event", "kind"),
    [
        ("openai", {"type": "error", "code": "server_error", "message": "x"}, ModelUnavailable),
        ("openai", {"type": "error", "code": "invalid_prompt", "message": "x"}, ModelError),
        ("openai", {"type": "error", "error": {"type": "insufficient_quota", "message": "x"}}, ModelError),
        ("openai", {"type": "error", "error": {"code": "context_length_exceeded"}}, ContextOverflow),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error"}}, ModelUnavailable),
        ("anthropic", {"type": "error", "error": {"type": "invalid_request_error"}}, ModelError),
        ("openai-chat", {"choices": [{"delta": {}, "finish_reason": "error"}]}, ModelUnavailable),
        ("openrouter", {"error": {"code": 402, "message": "Add credits"}}, ModelError),
    ],
)
async def test_an_error_inside_a_stream_is_told_by_its_kind(provider, event, kind):
    assert type(await failure(provider, stream(PROTOCOL.get(provider, "chat"), [event]))) is kind


@every_adapter
async def test_calls_in_a_reply_that_was_cut_off_are_dropped(provider):
    response = await MockProvider(Say("I", [("pay", {})], stop="length")).model(provider).complete(ask())
    assert (response.stop, response.message.text, response.message.calls) == ("length", "I", ())


@pytest.mark.parametrize("provider", PROVIDERS[:3])
async def test_a_refusal_is_reported_as_one(provider):
    assert (await MockProvider(Say("No.", stop="refusal")).model(provider).complete(ask())).stop == "refusal"


@every_adapter
async def test_a_server_that_does_not_stream_is_understood(provider):
    reply = Say("Both.", [("get_balance", {"account": "1"}), ("get_balance", {})])
    server = MockProvider(lambda body: Raw(reply.whole(PROTOCOL[provider], body)))
    message = (await server.model(provider).complete(ask())).message
    assert (message.text, [call.arguments for call in message.calls]) == ("Both.", ['{"account": "1"}', "{}"])


@every_adapter
async def test_a_server_that_is_down_is_an_outage_that_names_the_address(provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ModelUnavailable, match=url):
            await type(resolve(f"{provider}:any"))("any", base_url=url).complete(ask())


@every_adapter
async def test_a_server_that_never_answers_times_out(provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = type(resolve(f"{provider}:any"))(
            "any", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}"
        )
        with pytest.raises(ModelUnavailable, match="did not finish"):
            await model.complete(ask(params=ModelParams(timeout=0.05)))


@pytest.mark.parametrize("provider", [*PROVIDERS, "bedrock"])
async def test_only_connecting_has_a_time_limit_besides_the_requests_own(provider, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    limits, model = [], MockProvider().model(provider)
    answer = model._transport.handler
    model._transport.handler = lambda request: limits.append(request.extensions["timeout"]) or answer(request)
    with pytest.raises(ModelError):
        await model.complete(ask())
    assert limits == [{"connect": 10, "read": None, "write": None, "pool": None}]


@every_adapter
def test_one_model_serves_several_event_loops_and_closes_its_clients(server, provider):
    together = threading.Barrier(2, timeout=60)
    server.script(Say("a"), *[lambda body: (together.wait(), Say("a"))[1]] * 2)
    model = server.model(provider)

    def once(_):
        return asyncio.run(model.complete(ask())).message.text

    with ThreadPoolExecutor(2) as threads:
        assert [once(0), *threads.map(once, range(2))] == ["a"] * 3
    assert not model._clients


@pytest.mark.parametrize("provider", ["openai", "gemini", "openrouter", "deepseek", "mistral", "anthropic"])
async def test_a_missing_key_names_its_variable(provider, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_CONFIG_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    model = MockProvider().model(provider, base_url=None, api_key=None)
    with pytest.raises(ModelError, match=f"Set {provider.upper()}_API_KEY"):
        await model.complete(ask())


async def test_a_key_pasted_with_a_newline_works_and_a_mangled_one_is_named():
    server = MockProvider(Say("ok"))
    await server.model("openai", api_key=f" {KEY}\n").complete(ask())
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    with pytest.raises(ModelError, match="characters that no API key has"):
        await server.model("openai", api_key="sk-…abc").complete(ask())
    with pytest.raises(ModelError, match="must start with http"):
        await server.model("openai", base_url="mock.invalid/v1").complete(ask())


async def test_what_is_set_for_one_provider_reaches_no_other_server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "private-value")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-value")
    server = MockProvider(*[Say("ok")] * 3)
    await server.model("mistral").complete(ask())
    await server.model("anthropic", api_key=None).complete(ask())
    await server.model("openai-chat", api_key=None).complete(ask())
    assert "private-value" not in str([request.headers for request in server.requests[:2]])
    assert server.requests[2].headers["authorization"] == "Bearer none"


async def test_a_model_that_ollama_lacks_says_how_to_get_it():
    error = await failure("ollama", Status(404, "model 'some-model' not found"))
    assert "ollama pull some-model" in str(error)


@every_adapter
async def test_reasoning_and_calls_are_streamed_to_a_stream_that_takes_them(provider):
    reply, screen = (
        Say("Checking.", [("pay", {"to": "Ada"}), ("get_balance", {"n": 1})], "Hm, well."),
        FullScreen(),
    )
    await MockProvider(reply).model(provider).complete(ask(stream=screen))
    assert (screen.text, screen.reasoning) == ("Checking.", "Hm, well.")
    assert screen.calls == {(0, "pay"): '{"to": "Ada"}', (1, "get_balance"): '{"n": 1}'}


@every_adapter
async def test_a_call_sent_twice_with_one_id_is_one_call(provider):
    calls = [("pay", {"a": 1, "b": 2}, "x"), ("pay", {"b": 2, "a": 1}, "x"), ("pay", {"a": 1, "b": 2}, "y")]
    response = await MockProvider(Say(calls=calls)).model(provider).complete(ask())
    assert [call.id for call in response.message.calls] == ["x", "y"]


@pytest.mark.parametrize(
    ("provider", "event"),
    [
        ("openai", {"type": "response.completed", "response": {"output": [{"no": "type"}]}}),
        ("anthropic", {"type": "content_block_start"}),
        ("openai-chat", {"choices": [{"delta": {"content": 5}, "finish_reason": "stop"}]}),
        ("ollama", {"message": {"tool_calls": [{}]}, "done": True}),
    ],
)
async def test_a_reply_that_breaks_the_adapter_is_not_retried(provider, event):
    error = await failure(provider, stream(PROTOCOL[provider], [event]))
    assert type(error) is ModelError
    assert "cannot handle" in str(error)


@pytest.mark.parametrize(
    ("provider", "reason", "stop"),
    [
        ("gemini", "content_filter: RECITATION", "refusal"),
        ("gemini", "function_call_filter: MALFORMED_FUNCTION_CALL", "length"),
        ("openai-chat", "abort", "refusal"),
        ("openai-chat", "MAX_TOKENS", "length"),
        ("openai-chat", "eos", "end"),
        ("anthropic", "something_new", "refusal"),
    ],
)
async def test_only_a_known_stop_reason_is_success(provider, reason, stop):
    response = await MockProvider(Say("Half", [("pay", {})], stop=reason)).model(provider).complete(ask())
    assert (response.stop, bool(response.message.calls)) == (stop, stop == "end")


def google_429(*details):
    return Raw(
        [{"error": {"code": 429, "message": "You exceeded your current quota", "details": details}}], 429
    )


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (
            Status(429, "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 41000"),
            ContextOverflow,
        ),
        (Status(429, "Rate limit reached (TPM): Limit 30000, Used 29000, Requested 4000"), ModelUnavailable),
        (Status(429, code="organization_usage_limit_exceeded"), ModelError),
        (Status(429, code="billing_hard_limit_reached"), ModelError),
        (google_429({"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}), ModelError),
        (google_429({"violations": [{"quotaId": "GenerateRequestsPerMinutePerProject"}]}), ModelUnavailable),
        (
            Status(400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"),
            ContextOverflow,
        ),
        (Status(400, "prompt too long; exceeded max context length by 12 tokens"), ContextOverflow),
        (Status(400, "Please reduce the length of the messages or completion."), ContextOverflow),
    ],
)
async def test_a_limit_is_retried_only_if_waiting_helps(fault, kind):
    assert type(await failure("gemini", fault)) is kind


async def test_a_wait_that_is_given_in_the_body_is_obeyed():
    assert (await failure("gemini", google_429({"retryDelay": "14.5s"}))).retry_after == timedelta(
        seconds=14.5
    )
