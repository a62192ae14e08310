"""The aids for models that misbehave, shown with scripted ones."""

import pytest
from pydantic import BaseModel

from perdure import Agent, model_call, subtask, tool, write_tool
from perdure.errors import RunError
from perdure.messages import AssistantMessage
from perdure.models import Response
from perdure.testing import ScriptedModel, call, finish


@pytest.fixture
def ran():
    return []


@pytest.fixture
def pay(ran):
    @write_tool
    def pay(amount: int) -> str:
        ran.append(amount)
        return "paid"

    return pay


@tool
def look() -> str:
    return "the same"


def agent(**options):
    @subtask(output=str, **options)
    def work(text: str) -> str:
        return text

    return Agent("a", strategy=work)


def last_told(model):
    return model.requests[-1].messages[-1].text


def test_a_required_tool_must_be_called_before_finish(perdure):
    model = ScriptedModel(finish("guess"), call(look), finish("seen"))
    assert perdure.run(agent(tools=[look], requires=[look]), "go", model) == "seen"
    assert "must call look" in model.requests[1].messages[-1].text


def test_a_tool_is_not_run_past_its_cap(perdure, pay, ran):
    model = ScriptedModel(call(pay, amount=1), [call(pay, amount=2), call(pay, amount=3)], finish("ok"))
    perdure.run(agent(tools=[pay], max_calls={pay: 2}), "go", model)
    assert ran == [1, 2]
    assert "limit of 2 calls" in last_told(model)


def test_calls_past_the_hundredth_are_not_run_even_if_they_only_page_through_a_result(perdure):
    def page(request):
        call_id = request.messages[-1].call_id
        return [call("read_result", call_id=call_id, offset=n) for n in range(102)]

    model = ScriptedModel(call(look), page, finish("ok"))
    perdure.run(agent(tools=[look]), "go", model)
    assert [result.is_error for result in model.requests[-1].messages[-102:]] == [False] * 100 + [True] * 2
    assert "one reply may make 100 calls" in last_told(model)


def test_a_validators_complaint_goes_back_to_the_model(perdure):
    model = ScriptedModel(finish("quiet"), finish("LOUD"))
    shouting = agent(validator=lambda text: None if text.isupper() else "Use capitals.")
    assert perdure.run(shouting, "go", model) == "LOUD"
    assert "Use capitals" in last_told(model)


def test_a_call_written_as_text_is_repaired_and_checked_like_any_other(perdure, pay, ran):
    written = '<tool_call>{"name": "pay", "arguments": {"amount": %s}}</tool_call>'
    model = ScriptedModel(written % '"lots"', written % 5, finish("ok"))
    perdure.run(agent(tools=[pay]), "go", model)
    assert ran == [5]
    assert "valid integer" in model.requests[1].messages[-1].text


def test_the_same_write_does_not_run_a_third_time_in_a_row(perdure, pay, ran):
    perdure.run(agent(tools=[pay]), "go", [*[call(pay, amount=1)] * 4, call(pay, amount=2), finish("ok")])
    assert ran == [1, 1, 2]


def test_a_repeated_write_is_seen_after_a_reply_of_a_hundred_calls(perdure, pay, ran):
    crowded = [*[call("nothing")] * 98, *[call(pay, amount=1)] * 2]
    perdure.run(agent(tools=[pay]), "go", [crowded, call(pay, amount=1), finish("ok")])
    assert ran == [1, 1]


@pytest.mark.parametrize(
    ("habit", "cause"),
    [(call(look), "keep repeating"), ("I am done.", "finish"), (finish(wrong=1), "result: Field required")],
)
def test_a_model_that_gets_nowhere_is_nudged_then_replaced_then_the_run_fails(perdure, habit, cause):
    first, second = ScriptedModel(then=habit), ScriptedModel(then=habit)
    with pytest.raises(RunError, match=f"failed.*could not finish work.*{cause}"):
        perdure.run(agent(tools=[look], model=[first, second], patience=1), "go")
    assert cause in last_told(first)
    assert len(second.requests) == 2


def test_a_loop_is_seen_in_results_that_are_shown_as_excerpts(perdure):
    @tool
    def dump() -> str:
        return "x" * 30_000

    with pytest.raises(RunError, match="keep repeating"):
        perdure.run(agent(tools=[dump], patience=0), "go", [*[call(dump)] * 6, finish("ok")])


async def test_a_quick_reply_that_pauses_the_run_leaves_its_checkpoint_and_the_results_before_it(
    perdure, monkeypatch
):
    monkeypatch.setattr("perdure.engine.activities.streaming.QUICK", 60)
    broken = agent(tools=[look], validator=lambda output: 1 / 0)
    async with perdure.client(broken, model=[call(look), finish("ok")]) as client:
        run = await client.start(broken, "go")
        info = await run.wait()
        assert (info.status, len(info.checkpoints)) == ("paused", 3)
        assert (await run.transcript())[-1].text == "the same"


def test_a_read_whose_result_changes_may_be_polled(perdure, ran):
    @tool
    def poll() -> int:
        ran.append(1)
        return len(ran)

    perdure.run(agent(tools=[poll], patience=0), "go", [*[call(poll)] * 8, finish("ok")])
    assert len(ran) == 8


def test_a_refusal_goes_straight_to_the_next_model(perdure):
    refusal = Response(message=AssistantMessage(text="No."), stop="refusal")
    assert perdure.run(agent(model=[ScriptedModel(refusal), ScriptedModel(finish("yes"))]), "go") == "yes"


def test_a_single_call_asks_for_its_schema_shows_examples_and_is_repaired_by_the_next_model(perdure):
    class City(BaseModel):
        name: str

    weak, fixer = ScriptedModel("Paris, I think"), ScriptedModel('{"name": "Paris"}')

    @model_call(output=City, model=[weak, fixer], patience=0, examples=[City(name="Oslo")])
    def capital(country: str) -> str:
        return f"The capital of {country}?"

    assert perdure.run(Agent("a", strategy=capital), "France") == City(name="Paris")
    (request,) = weak.requests
    assert (request.tools, list(request.schema["properties"])) == ([], ["name"])
    assert '{"name":"Oslo"}' in request.messages[0].text
