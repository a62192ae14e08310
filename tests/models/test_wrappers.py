import asyncio
from datetime import timedelta

import httpx2
import pytest

from perdure.errors import ContextOverflow, DefinitionError, ModelError, ModelUnavailable
from perdure.messages import AssistantMessage, UserMessage
from perdure.models import Fallback, Limited, Model, OpenAIChat, Router, structured
from perdure.models.registry import resolve
from tests.models.kit import Screen, ask
from tests.models.server import BadKey, MockProvider, Overflow, RateLimited, Say, Truncated


def scripted(name, *steps, **options):
    return MockProvider(*steps).model("openai-chat", name, **options)


def used(response):
    return [usage.model.removeprefix("openai-chat:") for usage in response.usage]


async def test_fallback_passes_over_an_outage_a_rate_limit_and_a_refusal():
    steps = {"a": Truncated(), "b": RateLimited(5), "c": Say("No.", stop="refusal"), "d": Say("Yes.")}
    screen = Screen()
    response = await Fallback(*(scripted(*step) for step in steps.items())).complete(ask(stream=screen))
    assert (response.message.text, screen.text, used(response)) == ("Yes.", "Yes.", ["c", "d"])


@pytest.mark.parametrize(("fault", "kind"), [(BadKey(), ModelError), (Overflow(), ContextOverflow)])
async def test_fallback_does_not_hide_a_wrong_key_or_an_overflow(fault, kind):
    with pytest.raises(kind):
        await Fallback(scripted("a", fault), scripted("b", Say("Yes."))).complete(ask())


async def test_when_all_are_down_the_wait_is_the_shortest_and_when_all_refuse_so_does_fallback():
    no = Say("No.", stop="refusal")
    model = Fallback(scripted("a", RateLimited(9), no), scripted("b", RateLimited(3), no))
    with pytest.raises(ModelUnavailable, match=r"chat:a .*chat:b ") as caught:
        await model.complete(ask())
    assert caught.value.retry_after == timedelta(seconds=3)
    assert (await model.complete(ask())).stop == "refusal"


async def test_a_wrapper_takes_the_apps_roles_and_the_smallest_context():
    roles = {"fast": scripted("a", RateLimited(1), context_window=900), "smart": scripted("b", Say("Yes."))}
    model = resolve(
        "smart", roles | {"smart": Fallback("fast", Limited(roles["smart"], 1), "openai:gpt-6-luna")}
    )
    assert (used(await model.complete(ask())), model.context_window) == (["b"], 900)


async def test_an_outage_that_is_passed_over_goes_to_the_log_and_not_to_standard_output(capsys, caplog):
    await Fallback(scripted("a", RateLimited(1)), scripted("b", Say("Yes."))).complete(ask())
    assert (capsys.readouterr().out, caplog.messages) == ("", ["model unavailable"])


async def test_a_rule_routes():
    router = Router(
        scripted("cheap", Say("a")), scripted("big", Say("b")), rule=lambda r: bool(r.instructions)
    )
    assert used(await router.complete(ask())) == ["cheap"]
    assert used(await router.complete(ask(instructions="Think"))) == ["big"]


async def test_a_classifier_is_asked_once_for_a_message_and_its_usage_is_reported():
    judge = scripted("judge", Say('{"result": "cheap"}'))
    router = Router(scripted("cheap", Say("a"), Say("b")), scripted("big"), classifier=judge)
    assert used(await router.complete(ask("Hi"))) == ["judge", "cheap"]
    nudged = ask("Hi", AssistantMessage(text="a"), UserMessage(text="Call finish.", kind="note"))
    assert used(await router.complete(nudged)) == ["cheap"]


@pytest.mark.parametrize(("step", "models"), [(Say("Banana"), ["judge", "big"]), (RateLimited(1), ["big"])])
async def test_when_the_classifier_cannot_say_the_premium_model_answers(step, models):
    router = Router(scripted("cheap"), scripted("big", Say("b")), classifier=scripted("judge", step))
    assert used(await router.complete(ask())) == models


def test_a_wrapper_that_makes_no_sense_is_refused():
    with pytest.raises(DefinitionError, match="rule= or classifier="):
        Router("fast", "smart")
    with pytest.raises(DefinitionError, match="at least one"):
        Limited("fast", 0)


@pytest.mark.parametrize("by_setting", [False, True])
async def test_models_of_one_provider_share_a_limit_on_requests_in_flight(by_setting, monkeypatch):
    flying, peak = 0, 0

    async def handle(request):
        nonlocal flying, peak
        peak = max(peak, flying := flying + 1)
        await asyncio.sleep(0.01)
        while peak < 2:
            await asyncio.sleep(0.01)
        flying -= 1
        return httpx2.Response(200, content=Say("ok").render("chat", {}).content)

    models = [
        OpenAIChat(n, base_url="http://mock.invalid", transport=httpx2.MockTransport(handle)) for n in "ab"
    ]
    if by_setting:
        monkeypatch.setenv("PERDURE_MAX_REQUESTS", "5")
        monkeypatch.setenv("PERDURE_MAX_REQUESTS_OPENAI_CHAT", "2")
    else:
        models = [Limited(model, 2) for model in models]
    await asyncio.gather(*(model.complete(ask()) for model in models * 4))
    assert peak == 2


async def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("PERDURE_MAX_REQUESTS", "lots")
    with pytest.raises(ModelError, match="PERDURE_MAX_REQUESTS must be"):
        await scripted("a").complete(ask())


async def test_a_role_inside_a_users_own_model_is_the_apps(monkeypatch):
    class Checked(Model):
        async def complete(self, request):
            assert (await structured("fast", "Is it fine?", bool)).value
            return await Fallback("reasoning", "smart").complete(request)

    roles = {
        "fast": scripted("a", Say("true")),
        "reasoning": scripted("b", RateLimited(1)),
        "smart": Checked(),
    }
    monkeypatch.setenv("PERDURE_MODEL_SMART", "openai:default")
    with pytest.raises(ModelError, match="openai:default needs an API key"):  # and not `Checked` again
        await resolve("smart", roles).complete(ask())
    roles = {"fast": scripted("a", Say("true")), "reasoning": scripted("b", Say("Yes."))}
    assert used(await resolve(Limited(Checked(), 1), roles).complete(ask())) == ["b"]
