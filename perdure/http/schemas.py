"""The bodies of requests and responses."""

from typing import Annotated, Any, Generic, Self, TypeVar

from fastapi import Query
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    StrictBool,
    WithJsonSchema,
    field_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.value_patches import is_record, walk
from perdure.engine.client.attachments import FILES, MEDIA_TYPE, NAME_LIMIT
from perdure.engine.client.operations import Verdict
from perdure.engine.client.status import RunStatus
from perdure.engine.payloads import REPLY_LIMIT
from perdure.messages import ATTACHMENT_LIMIT, Attachment
from perdure.protocols.chat import SessionName as SessionName

Out = TypeVar("Out")

LONGEST_WAIT = 60

Wait = Annotated[
    float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the run to end, ask or pause.")
]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_ambiguous(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        refuse_ambiguous(given, valid := validate(given))
        return valid


_BASE64 = "^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)$"
# The client makes these checks, and its messages say more than a pattern's would.
_ATTACHMENT = {
    "type": "object",
    "properties": {
        "media_type": {"type": "string", "pattern": f"^({MEDIA_TYPE.pattern})$"},
        "data": {"type": "string", "pattern": _BASE64},
        "name": {"type": "string", "maxLength": NAME_LIMIT},
    },
    "required": ["media_type", "data"],
}
Attachments = Annotated[
    tuple[Annotated[Attachment, WithJsonSchema(_ATTACHMENT)], ...],
    Field(description=f"At most {ATTACHMENT_LIMIT:,} bytes in all.", json_schema_extra={"maxItems": FILES}),
]


class Reply(Body):
    text: str = Field(max_length=REPLY_LIMIT)
    question_id: str | None = None
    attachments: Attachments = ()


class Rollback(Body):
    to: int = Field(strict=True, description="A checkpoint's number.")
    messages_only: StrictBool = False
    dry_run: StrictBool = False


class Undo(Body):
    dry_run: StrictBool = False


class Resolution(Body):
    verdict: Verdict
    result: JsonValue = None
    step: str | None = None


class Problem(BaseModel):
    detail: str


class AgentView(BaseModel):
    name: str
    description: str


class RunView(RunStatus, Generic[Out]):
    """A run's status, with a result of its agent's type."""

    result: Out | None  # type: ignore[assignment]

    model_config = ConfigDict(ser_json_inf_nan="strings")

    @field_serializer("result", mode="wrap", when_used="json")
    def _with_subclass_fields(self, result, serialize):  # type: ignore[no-untyped-def]  # a hint would replace the schema
        if any(map(is_record, walk(result))):
            return to_jsonable_python(result, inf_nan_mode="strings", polymorphic_serialization=True)
        return serialize(result)
