import json
from decimal import Decimal
from typing import Annotated, Any

import jsonschema
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from perdure.models.parsing import UnreadableReply, read_json
from perdure.models.schemas import SchemaForModels


class Line(BaseModel):
    tags: list[str] = []


class Order(BaseModel):
    lines: list[Line] = []
    first: Line | None = None
    pair: tuple[str, Line] | None = None
    by_name: dict[str, Line] = {}
    note: str | list[str] = ""
    anything: Any = 0
    limit: int = 10


def read(text, schema=None, **options):
    return json.loads(read_json(text, schema or Order.model_json_schema(), **options))


ONE = '{"limit": 1}'


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{ONE}\n```",
        f"```{ONE}```",
        f'<think>Perhaps {{"limit": 2}}?</think>\n{ONE}',
        f'Perhaps {{"limit": 2}}?\n</think>\n```\n{ONE}\n```',
        json.dumps(ONE),
        json.dumps(json.dumps(ONE)),
        ONE + ONE,
        '{"limit": 1, "limit": 1}',
    ],
)
@pytest.mark.parametrize("in_prose", [False, True])
def test_json_in_any_wrapping_with_one_reading_is_read(text, in_prose):
    assert read(text, in_prose=in_prose) == {"limit": 1}


@pytest.mark.parametrize(
    "text", [f"For {{name}}: {ONE}. Anything else?", f"Here:\n```json\n{ONE}\n```\nDone."]
)
def test_an_answer_may_stand_in_prose_but_arguments_may_not(text):
    assert read(text, in_prose=True) == {"limit": 1}
    with pytest.raises(UnreadableReply):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        f'{ONE}{{"limit": 2}}',
        f'```json\n{ONE}\n```\nor rather {{"limit": 2}}',
        f'```json\n{ONE}\n```\n```json\n{{"limit": 2}}\n```',
        '{"limit": 1, "limit": 500}',
        f'{ONE}, "note": "x"}}',
        f'{{"first": {ONE}, "note": "cut o',
        f"{{'first': {ONE}}}",
        f"<think>Perhaps {ONE}",
        '{"limit": NaN}',
        "One.",
        pytest.param("[" * 100_000, id="endless nesting"),
    ],
)
@pytest.mark.parametrize("in_prose", [False, True])
def test_text_with_two_readings_or_none_is_refused(text, in_prose):
    with pytest.raises(UnreadableReply, match="Invalid JSON"):
        read(text, in_prose=in_prose)


def test_a_string_is_decoded_at_any_depth_where_the_schema_allows_no_string():
    line = json.dumps({"tags": '["[1]"]'})
    sent = {"lines": json.dumps([line]), "first": "null", "pair": ["{}", line], "by_name": {"a": line}}
    line = {"tags": ["[1]"]}
    assert read(json.dumps(sent)) == {
        "lines": [line],
        "first": None,
        "pair": ["{}", line],
        "by_name": {"a": line},
    }


def test_a_string_that_may_be_meant_as_one_is_left_alone():
    sent = {
        "note": '["a"]',
        "anything": "{}",
        "unknown": "[]",
        "limit": "5",
        "lines": "{}",
        "first": "</think>",
    }
    assert read(json.dumps(sent)) == sent


def test_null_means_no_value_only_where_it_cannot_be_one():
    assert read("null") == read("") == read('{"limit": null}') == {}
    assert read('{"first": null, "anything": null}') == {"first": None, "anything": None}
    assert read('{"a": null}', {"properties": {"a": {"type": "string", "nullable": True}}}) == {"a": None}
    assert read('{"limit": null}', Order.model_json_schema() | {"required": ["limit"]}) == {"limit": None}


@pytest.mark.parametrize(
    "text", ["[1]", "```json\n[1]\n```", '{"result": [1]}', '"{\\"result\\": \\"[1]\\"}"']
)
def test_an_answer_that_is_no_object_may_be_given_bare(text):
    schema = {"type": "object", "properties": {"result": {"type": "array"}}}
    assert read(text, schema, in_prose=True) == {"result": [1]}


def test_a_number_keeps_all_of_its_digits():
    assert read('{"first": "{\\"n\\": 0.10000000000000000001}"}') == {
        "first": {"n": "0.10000000000000000001"}
    }


@pytest.mark.parametrize("limits", [{}, {"gt": 0}, {"decimal_places": 2}, {"decimal_places": 0}])
def test_the_schema_of_a_decimal_allows_only_text_that_validates(limits):
    adapter = TypeAdapter(Annotated[Decimal, Field(**limits)])
    validator = jsonschema.Draft202012Validator(adapter.json_schema(schema_generator=SchemaForModels))
    assert validator.is_valid(99)
    for value in filter(validator.is_valid, ["$99.00", "99.00", "99", "1,200", "-5", -5, "1.234", "", "NaN"]):
        adapter.validate_python(value)


def test_a_deep_value_of_a_recursive_union_is_read():
    members = [{"type": "object", "properties": {"of": {"$ref": "#"}, name: {}}} for name in "abcde"]
    value = {}
    for _ in range(40):
        value = {"of": value}
    assert read(json.dumps(value), {"anyOf": members}) == value
