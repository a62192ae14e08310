import json
from collections import Counter
from dataclasses import replace

import pytest
from opentelemetry import trace

from perdure import Agent, tool
from perdure.errors import ModelUnavailable, SetupError
from perdure.http import Api
from perdure.telemetry import command_span, configure_telemetry, export
from perdure.telemetry.messages import SWITCH
from perdure.telemetry.vendors import vendors
from perdure.testing import call, finish
from tests.fixtures.secrets import HEAD, TAIL, spellings
from tests.fixtures.workers import eventually
from tests.http.kit import serving
from tests.models.server import KEY, MockProvider, Say
from tests.telemetry.receiver import tree
from tests.telemetry.shop import PRICE, app, reserve, shop, stock

TRACE, CALLER = "1234567890abcdef" * 2, "fedcba0987654321"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
CHAT, BILL = "chat scripted", ("node bill", ["print bill"])


@pytest.fixture
def traced(fresh_otel, receiver, monkeypatch):
    """`traced()` turns tracing on in this process, and gives a function for the spans sent so far."""

    def sent():
        trace.get_tracer_provider().force_flush()
        return receiver.spans

    def turn_on(**env):
        for name, value in {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/v1/traces", **env}.items():
            monkeypatch.setenv(name, value)
        configure_telemetry()
        monkeypatch.setattr("tests.telemetry.shop.tracer", trace.get_tracer("shop"))
        return sent

    return turn_on


def lines_of(worker):
    return [json.loads(line) for line in worker.output.splitlines() if line.startswith("{")]


@pytest.mark.slow
async def test_a_run_that_replays_on_another_worker_has_one_trace_and_no_doubled_span_line_or_cost(
    perdure, workers, receiver
):
    script = [
        Say(calls=[("stock", {"item": "tea"})]),
        Say(calls=[("packer", {"input": "private-task"})]),
        Say(calls=[("ask_user", {"question": "Gift wrap?"})]),
        Say("Packed."),
        Say(calls=[("finish", {"result": "private-result"})]),
    ]
    with MockProvider(*script) as provider:
        env = provider.env | receiver.env
        first = await workers.start("tests.telemetry.shop:app", **env)
        async with perdure.client(app, worker=False, history_events=20) as client:
            async with serving(Api(client).server(), headers={"traceparent": TRACEPARENT}) as http:
                started = await http.post("/agents/shop/runs", json={"input": "private-input"})
            run = await client.get(started.json()["id"])
            assert (await run.wait()).status == "waiting"
            await eventually(lambda: receiver.total("perdure.runs.open", status="waiting") == 1)
            await eventually(lambda: receiver.total("perdure.cost") == pytest.approx(3 * float(PRICE)))
            await eventually(lambda: len(receiver.spans) == 5)
            first.kill()

            second = await workers.start("tests.telemetry.shop:app", **env, OTEL_SERVICE_NAME="second")
            await run.reply("private-answer")
            info, events = await run.wait(to_end=True), await run.events()
            second.terminate()
            assert await second.exited() == 0

    spans, chat = receiver.spans, "chat gpt-6-luna"
    serve = [
        chat,
        ("execute_tool stock", ["select stock"]),
        chat,
        ("invoke_agent packer", [chat, chat]),
        chat,
    ]
    assert tree(spans, CALLER) == [("invoke_agent shop", [("node serve", serve), BILL])]
    assert (len(spans), len({span.id for span in spans}), {span.trace for span in spans}) == (12, 12, {TRACE})
    assert {span.resource["service.name"] for span in spans} == {"perdure", "second"}

    def summed(name):
        return sum(span.attributes.get(name, 0) for span in spans)

    assert (len(provider.requests), info.cost.dollars) == (5, 5 * PRICE)
    for cost in (summed("gen_ai.usage.cost"), summed("perdure.cost"), receiver.total("perdure.cost")):
        assert cost == pytest.approx(5 * float(PRICE))
    assert (
        summed("gen_ai.usage.input_tokens") == receiver.total("gen_ai.client.token.usage", type="input") == 50
    )
    assert [receiver.total("perdure.runs", status=status) for status in ("started", "succeeded")] == [1, 1]
    assert receiver.total("perdure.step.duration", kind="tool", name="stock") > 0
    assert not any(b"private-" in body or KEY.encode() in body for _, _, body in receiver.requests)

    lines = [line for worker in (first, second) for line in lines_of(worker) if line.get("run") == run.id]
    assert {line["trace_id"] for line in lines} == {TRACE}
    unlogged = ("text", "tool_call_delta", "discard", "model_called", "tool_called")
    told = [(event.kind, event.node) for event in events if event.kind not in unlogged]
    assert Counter((line["event"], line["node"]) for line in lines) == Counter([*told, ("looking", "serve")])


async def test_a_cancel_ends_the_open_nodes_spans_and_each_try_and_undo_has_its_own(perdure, traced):
    sent = traced()
    script = [
        ModelUnavailable("private-outage"),
        call(stock, item="private-rum"),
        call(reserve, item="tea"),
        call("packer", input="Pack"),
        call("ask_user", question="?"),
    ]
    async with perdure.client(app, model=script) as client:
        run = await client.start(shop, "Tea")
        await run.wait()
        await run.cancel()
        await run.wait(to_end=True)
    spans, looked = sent(), ("execute_tool stock", ["select stock"])
    serve = [CHAT, CHAT, looked, CHAT, "execute_tool reserve", CHAT, ("node packer", [CHAT])]
    assert tree(spans) == [("invoke_agent shop", [("node serve", serve), "undo reserve"])]
    own = [span for span in spans if span.name != "select stock"]
    errors = {span.name: span.attributes["error.type"] for span in own if "error.type" in span.attributes}
    assert errors == {CHAT: "ModelUnavailable", "execute_tool stock": "ToolError"}
    assert "private-" not in str(own)


async def test_a_rollback_stays_in_the_trace_and_neither_it_nor_a_fork_repeats_an_id(perdure, traced):
    sent = traced()
    async with perdure.client(app, model=[call(reserve, item="tea"), *map(finish, "abc")]) as client:
        run = await client.start(shop, "Tea")
        await run.result()
        await run.rollback(1)
        assert await run.result() == "b"
        assert await (await run.fork(1)).result() == "c"
    spans, again = sent(), ("invoke_agent shop", [("node serve", [CHAT]), BILL])
    assert tree(spans) == [
        ("invoke_agent shop", [("node serve", [CHAT, "execute_tool reserve", CHAT]), BILL]),
        ("invoke_agent shop", ["undo reserve"]),
        again,
        again,
    ]
    assert sorted(Counter(span.trace for span in spans).values()) == [5, 14]
    assert len({span.id for span in spans}) == len(spans)


async def test_a_trace_begins_at_the_request_or_the_command_and_holds_content_on_request(perdure, traced):
    sent = traced(**{SWITCH: "True", "TRACEPARENT": TRACEPARENT, "SHOP_API_KEY": "sk-0123456789"})
    async with perdure.client(app, model=[call(stock, item="tea"), finish("Three."), "Hello."]) as client:
        async with serving(Api(client).server(), headers={"traceparent": TRACEPARENT}) as http:
            await http.post("/agents/shop/sessions/s/messages?wait=60", json={"input": "Key sk-0123456789"})
        with command_span("perdure run"):
            run = await client.start("talker", "Hi")
        await run.result()
    spans = sent()
    (request, [(agent, _)]), command = tree(spans, CALLER)
    assert (request, agent) == ("POST /agents/shop/sessions/{session}/messages", "invoke_agent shop")
    assert command == ("perdure run", [("invoke_agent talker", [CHAT])])
    chat, tool = (
        next(s.attributes for s in spans if s.name == name) for name in (CHAT, "execute_tool stock")
    )
    said = [{"role": "user", "parts": [{"type": "text", "content": "Key [SHOP_API_KEY]"}]}]
    assert (json.loads(chat["gen_ai.input.messages"]), chat["gen_ai.conversation.id"]) == (said, "s")
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][0]["name"] == "stock"
    assert (tool["gen_ai.tool.call.arguments"], tool["gen_ai.tool.call.result"]) == ('{"item": "tea"}', "3")


async def test_no_span_shows_a_secret_however_a_tool_spells_it(perdure, traced):
    secret = f"{HEAD}\n\"'\\é @{TAIL}"

    @tool
    def lookup(key: str) -> dict[str, list[str]]:
        return {key: spellings(key)}

    sent = traced(**{SWITCH: "true", "SHOP_API_KEY": secret})
    async with perdure.client(Agent("a", tools=[lookup]), model=[call(lookup, key=secret), secret]) as client:
        await client.run("a", secret)
    spans = sent()
    (looked,) = (span.attributes for span in spans if span.name == "execute_tool lookup")
    assert "[SHOP_API_KEY]" in looked["gen_ai.tool.call.arguments"]
    assert "[SHOP_API_KEY]" in looked["gen_ai.tool.call.result"]
    assert HEAD not in str(spans) and TAIL not in str(spans)


async def test_a_run_whose_caller_is_not_sampled_sends_no_span(perdure, traced):
    sent = traced(TRACEPARENT=f"00-{TRACE}-{CALLER}-00")
    async with perdure.client(app, model=[finish("a"), "Hello."]) as client:
        with command_span("perdure run"):
            await client.run(shop, "Tea")
        await client.run("talker", "Hi")
    assert [span.name for span in sent()] == [CHAT, "invoke_agent talker"]


KEYS = {
    "LANGFUSE_PUBLIC_KEY": "pk",
    "LANGFUSE_SECRET_KEY": "sk",
    "WANDB_API_KEY": "wk",
    "WANDB_ENTITY": "team",
    "DD_API_KEY": "dk",
}


def test_each_hosted_viewer_gets_spans_from_its_keys_alone_and_no_others_secret(
    traced, receiver, monkeypatch
):
    def aimed_here(env):
        return [replace(vendor, url=vendor.url.replace("https:/", receiver.url)) for vendor in vendors(env)]

    monkeypatch.setattr(export, "vendors", aimed_here)
    sent = traced(
        **KEYS, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="", OTEL_EXPORTER_OTLP_HEADERS="x-key=collectors"
    )
    trace.get_tracer("test").start_span("hello").end()
    assert [span.name for span in sent()] == ["hello"] * 3
    wanted = ("authorization", "wandb-api-key", "project_id", "dd-api-key", "x-key")
    assert {path: [h[name] for name in wanted if h[name]] for path, h, _ in receiver.requests} == {
        "/cloud.langfuse.com/api/public/otel/v1/traces": ["Basic cGs6c2s="],
        "/trace.wandb.ai/agents/otel/v1/traces": ["wk", "team/perdure"],
        "/otlp.datadoghq.com/v1/traces": ["dk"],
    }


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": ""},
    ],
)
def test_tracing_stays_off_unless_it_is_asked_for(traced, env):
    traced(**env)
    assert not trace.get_tracer("test").start_span("hello").is_recording()


def test_an_exporter_that_is_not_installed_is_named(traced):
    with pytest.raises(SetupError, match="carrier_pigeon, which is not installed"):
        traced(OTEL_TRACES_EXPORTER="carrier_pigeon")
