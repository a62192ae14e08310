import pytest
from pydantic import BaseModel

from perdure.errors import InvalidOutput
from perdure.models import structured
from tests.models.server import PROVIDERS, MockProvider, Say


class City(BaseModel):
    name: str
    people: int


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_typed_value_takes_one_call_with_its_examples(provider):
    server = MockProvider(Say('Here:\n```json\n{"name": "Oslo", "people": 7}\n```'))
    examples = [("France?", City(name="Paris", people=2))]
    answer = await structured(server.model(provider), "Norway?", City, examples=examples)
    assert (answer.value, len(answer.usage)) == (City(name="Oslo", people=7), 1)
    assert '{"name":"Paris","people":2}' in str(server.requests[0].body)


async def test_a_type_that_is_no_object_works_too():
    server = MockProvider(Say('{"result": [1, 2]}'))
    answer = await structured(server.model("openai"), "Two numbers", list[int], examples=[("One", [9])])
    assert answer.value == [1, 2]
    assert server.requests[0].body["input"][1]["content"] == '{"result":[9]}'


async def test_a_second_model_mends_an_invalid_value():
    weak, fixer = MockProvider(Say('{"name": "Oslo"}')), MockProvider(Say('{"name": "Oslo", "people": 7}'))
    answer = await structured(weak.model("ollama"), "Norway?", City, fixer=fixer.model("openai"))
    assert answer.value.people == 7
    assert [usage.model.partition(":")[0] for usage in answer.usage] == ["ollama", "openai"]
    assert "people: Field required" in fixer.requests[0].body["input"][-1]["content"]


@pytest.mark.parametrize(
    ("steps", "reason"),
    [([Say("Oslo"), Say("{}")], "no valid City: name"), ([Say("No.", stop="refusal")], "refused")],
)
async def test_no_valid_value_is_an_error_that_still_reports_usage(steps, reason):
    with pytest.raises(InvalidOutput, match=reason) as caught:
        await structured(MockProvider(*steps).model("openai"), "Norway?", City)
    assert len(caught.value.usage) == len(steps)
