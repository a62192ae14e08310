"""The bot's data, and its steps that need no model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from activities.community.demo import community
from activities.community.graph import FriendsGoing, RelatedEvents
from activities.community.queries import EventCard
from perdure import Context, Recall, node
from perdure.errors import SetupError, Unreachable
from perdure.toolkits import Retriever, Screened

PersonaName = Literal["friend", "writer", "support"]

memory = Recall()


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
    persona: Annotated[PersonaName, BeforeValidator(lambda name: str(name).strip().lower())] = "friend"

    @model_validator(mode="before")
    @classmethod
    def _from_plain_text(cls, given: Any) -> Any:
        if isinstance(given, str) and re.match(r"""\s*\{\s*["']""", given):
            return cls.model_validate_json(given).model_dump()  # so that mistyped JSON is not sent as chat
        return {"message": given} if isinstance(given, str) else given


class Briefing(BaseModel):
    message: str
    persona: PersonaName
    memories: str | None
    friends: str | None = None  # where the user's friends are going, and which of that may suit the user


class Draft(BaseModel):
    text: str = Field(description="Your answer to the user.")
    event_ids: list[str] = Field(default=[], description="The events to show as cards, if any.")


class Answer(BaseModel):
    text: str
    events: list[EventCard] = []
    flagged: bool = False
    categories: list[str] = []
    scores: dict[str, float] = {}
    moderated_by: list[str] = []


@contextmanager
def _unless_missing(ctx: Context) -> Iterator[None]:
    """The bot can answer without long-term memory or the graph, so it says what is missing and goes on."""
    try:
        yield
    except Unreachable:
        raise
    except SetupError as error:
        ctx.note(str(error))


@node
async def recall(ctx: Context, said: Message) -> Briefing:
    memories = friends = None
    retrievers: list[Retriever] = [FriendsGoing()]
    with _unless_missing(ctx):
        memories = await memory.about(ctx, said.message)
        await memory.keep(ctx, "User", said.message)
        retrievers.insert(0, RelatedEvents(memory))
    with _unless_missing(ctx):
        friends = await Recall(retrievers=retrievers, stored=False).about(ctx, said.message)
    return Briefing(message=said.message, persona=said.persona, memories=memories, friends=friends)


def invented_events(ctx: Context, draft: Draft) -> str | None:
    unknown = set(draft.event_ids) - {card.id for card in community().events(ctx.user)}
    return f"There is no event {', '.join(sorted(unknown))}. Use ids from events_nearby." if unknown else None


@node
def add_cards(ctx: Context, draft: Draft) -> Answer:
    """The cards come from the database, so a model cannot get a time or a place on them wrong."""
    cards = [card for card in community().events(ctx.user) if card.id in draft.event_ids]
    return Answer(text=draft.text, events=cards)


def delivered(found: Screened[Answer]) -> Answer:
    return found.input.model_copy(update={"moderated_by": list(found.moderators)})


def blocked(what: str, found: Screened[Any]) -> Answer:
    return Answer(
        text=f"{what} was flagged for {', '.join(found.categories)}.",
        flagged=True,
        categories=list(found.categories),
        scores=found.scores,
        moderated_by=list(found.moderators),
    )
