from functools import partial

import pytest

from perdure import Agent, Context, Tool
from perdure.agents.arguments import BadArguments
from perdure.agents.json_schema import without_invalid_keywords
from perdure.errors import DefinitionError
from perdure.testing import call

CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}


def having(schema):
    return {"type": "object", "properties": {"x": schema}}


def test_a_schema_tool_is_validated_approved_and_journalled(perdure):
    booked = []

    def book(ctx, **arguments):
        booked.append((ctx.user, arguments))
        return "Booked."

    tool = Tool.from_schema("book", "Book a trip.", CITY, book, write=True, approval=lambda days: days > 1)
    script = [call(tool, city=5), call(tool, city="Oslo", days=2), "Done."]
    perdure.run(Agent("a", tools=[tool]), "go", script, replies=["yes"])
    assert booked == [("default", {"city": "Oslo", "days": 2})]
    assert [write.state for write in perdure.info.writes] == ["done"]
    assert not tool.trusted
    assert Tool.from_schema("book", "", CITY, book, trusted=True).trusted


@pytest.mark.parametrize(
    ("function", "result"),
    [
        (lambda city, days=3: (city, days), ("Oslo", 3)),
        (lambda city, days: (city, days), ("Oslo", None)),
        (lambda arguments: arguments, {"city": "Oslo", "key": "theirs"}),
        (partial(lambda key, **rest: (key, rest), key="mine"), ("mine", {"city": "Oslo"})),
    ],
)
def test_the_function_chooses_how_it_takes_its_arguments(function, result):
    tool = Tool.from_schema("t", "", CITY, function)
    assert tool.invoke(tool.function, Context(), {"city": "Oslo", "key": "theirs"}) == result


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": r"^(?<name>\p{L})+$"}, "Åse", "1"),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"maximum": 5, "exclusiveMaximum": False}, 5, 6),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "string", "nullable": True}, None, 1),
        ({"properties": {"nullable": {"type": "string"}}}, {"nullable": "a"}, {"nullable": 1}),
    ],
)
def test_other_dialects_keep_their_meaning(schema, good, bad):
    arguments = Tool.from_schema("t", "", having(schema), lambda x: x).arguments
    assert arguments.check({"x": good}) == {"x": good}
    with pytest.raises(BadArguments, match=r"\$\.x"):
        arguments.check({"x": bad})


def test_mistakes_are_named_when_the_tool_is_made(tmp_path):
    (outside := tmp_path / "schema.json").write_text("{}")
    for schema, function, message in [
        (having({"type": "int"}), lambda x: x, "schema is invalid"),
        (having({"$ref": outside.as_uri()}), lambda x: x, "schema is invalid"),
        ({"type": "string"}, lambda: 1, "type object"),
        (CITY, lambda town: town, "takes town"),
        (CITY, lambda city: city, "does not take days"),
    ]:
        with pytest.raises(DefinitionError, match=message):
            Tool.from_schema("t", "", schema, function)
    with pytest.raises(DefinitionError, match="write=True"):
        Tool.from_schema("t", "", {}, lambda: 1, approval=True)


def test_a_servers_schema_loses_only_what_is_invalid():
    schema = having({"type": "int", "maximum": 3, "pattern": "(", "$ref": "#/missing"})
    assert without_invalid_keywords(schema) == having({"maximum": 3})
