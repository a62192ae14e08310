"""The event coordinator's state, and its steps that only read."""

import re

from pydantic import BaseModel

from activities.community.demo import community
from activities.community.queries import EventCard, Member
from perdure import Context, Fail, node


class Outing(BaseModel):
    wish: str
    event: EventCard | None = None
    friends: list[Member] | None = None
    chosen: bool = False
    going: bool = False
    invited: bool = False


def best_match(wish: str, cards: list[EventCard]) -> EventCard | None:
    """The one event that shares most words with a wish, if there is such a one."""

    def words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in re.findall(r"[^\W_]{3,}", text.casefold())}

    shared = {c.id: len(words(wish) & words(f"{c.id} {c.title} {c.topics} {c.starts_at:%A}")) for c in cards}
    best = [card for card in cards if 0 < shared[card.id] == max(shared.values())]
    return best[0] if len(best) == 1 else None


@node
def choose_event(ctx: Context, outing: Outing) -> Outing:
    cards = community().events(ctx.user)
    if (event := best_match(outing.wish, cards)) is None:
        raise Fail(f"That does not name one event. There are: {', '.join(card.title for card in cards)}.")
    return outing.model_copy(update={"event": event, "chosen": True, "going": event.going})


@node
def find_friends(ctx: Context, outing: Outing) -> Outing:
    return outing.model_copy(update={"friends": community().friends(ctx.user)})
