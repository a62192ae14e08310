"""This app's own HTTP routes. `perdure serve` offers them beside those that every app has."""

from pydantic import BaseModel, ConfigDict, Field

from activities.community.nodes import Answer, Message
from perdure.http import Api, Caller, IdempotencyKey, RunView, SessionName
from worker import app
from workflows.bank_support import Report, bank_support
from workflows.community_bot import community_bot

WAIT = 60  # seconds; a slower run comes back as running, to be read at /runs/ID

api = Api(app)


class SupportMessage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: str = Field(min_length=1)
    session: SessionName = "support"


class ChatMessage(Message):
    session: SessionName = "chat"


@api.router.post("/support")
async def support(
    body: SupportMessage, caller: Caller, idempotency_key: IdempotencyKey = None
) -> RunView[Report]:
    """Write to the bank's support. If it asks something, the session's next message is the answer."""
    run = await api.start(bank_support, body.message, caller, session=body.session, key=idempotency_key)
    return await api.view(run, caller, WAIT)


@api.router.post("/generate")
async def generate(body: Message, caller: Caller, idempotency_key: IdempotencyKey = None) -> RunView[Answer]:
    """One answer from the community bot. A violation gives a `flagged` result, with its categories."""
    run = await api.start(community_bot, body, caller, key=idempotency_key)
    return await api.view(run, caller, WAIT)


@api.router.post("/chat-respond")
async def chat_respond(
    body: ChatMessage, caller: Caller, idempotency_key: IdempotencyKey = None
) -> RunView[Answer]:
    """Like /generate, in a conversation that the bot remembers."""
    message = Message(**body.model_dump(exclude={"session"}))
    run = await api.start(community_bot, message, caller, session=body.session, key=idempotency_key)
    return await api.view(run, caller, WAIT)
