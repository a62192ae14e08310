"""The schema of a subtask's output, and the parsing of what a model gives for it."""

import json
from typing import Any

from pydantic import ValidationError, create_model

from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.arguments import BadArguments, tool_spec
from perdure.agents.values import ValueType
from perdure.models.parsing import UnreadableReply, read_json
from perdure.models.schemas import SchemaForModels
from perdure.text import explain


class OutputParser:
    """Providers take only objects, so a type without fields travels as the one field `result`."""

    def __init__(self, value_type: ValueType[Any]) -> None:
        schema = _unwrapped(value_type.adapter.json_schema(schema_generator=SchemaForModels))
        self._boxed = "properties" not in schema
        self._adapter = value_type.adapter
        if self._boxed:
            self._adapter = ValueType(
                create_model("Result", result=(value_type.annotation, ...)), "finish"
            ).adapter
            schema = self._adapter.json_schema(schema_generator=SchemaForModels)
        self.schema = schema
        self.finish = tool_spec("finish", "End this task with its result. Call it alone.", schema)

    def example(self, value: Any) -> str:
        valid = self._adapter.validate_python({"result": value} if self._boxed else value)
        return self._adapter.dump_json(valid, by_alias=True).decode()

    def parse(self, text: str) -> Any:
        try:
            text = read_json(text, self.schema, in_prose=True)
            value = self._adapter.validate_json(text)
            refuse_ambiguous(json.loads(text), value)
        except UnreadableReply as error:
            raise BadArguments(str(error)) from None
        except ValidationError as error:
            raise BadArguments(explain(error)) from None
        return value.result if self._boxed else value


def _unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """A recursive model's schema is only a reference to its definition."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
