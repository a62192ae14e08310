"""The stand-in's rules for the community. They match a few words, and call the real tools."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from activities.bank.dialogue import Next
from activities.community.outings import best_match
from activities.community.queries import Digest, EventCard, Member, Post
from perdure.messages import AssistantMessage
from perdure.models import Request

SAID = "The user says:\n"
FRIENDS = "\nOn this week's events and the user's friends:\n"
KNOWS = (
    'The rule-based stand-in knows "Find events this weekend", "RSVP to the jazz night", "Any messages?", '
    '"Mutual friends with Sam", "This week\'s digest", "What do you remember about ...?" and '
    '"Which of my friends are going to something I\'d like?".'
)
_RSVP = re.compile(r"(?:please )?(?:rsvp(?: me)?|sign me up) (?:to|for) ([\w' -]+?)(?:,? please)?[.!]*")
_DOUBT = re.compile(r"\b(?:not|never|if|unless|but|or|and|except)\b|n't")
_DISLIKE = re.compile(
    r"\b(?:not|never|no|hate|dislike|avoid|cannot|boring)\b|n['\N{RIGHT SINGLE QUOTATION MARK}]t",
    re.IGNORECASE,
)


class Refused(Exception):
    pass


def reply(request: Request) -> AssistantMessage | None:
    tasks = (index for index, m in enumerate(request.messages) if m.role == "user" and m.kind == "task")
    if (start := max(tasks, default=None)) is None:
        return None
    task, tools = request.messages[start].text, {tool.name for tool in request.tools}
    results = {m.name: m for m in request.messages[start:] if m.role == "tool"}

    def use(tool: str, type: Any, **arguments: str) -> Any:
        if tool not in results:
            raise Next(tool, **arguments)
        if results[tool].is_error:
            raise Refused(results[tool].text)
        return TypeAdapter(type).validate_json(results[tool].text)

    try:
        if "events_nearby" in tools:
            context, _, said = task.partition(SAID)
            text, cards = _answer(" ".join(said.lower().split()), context, use)
            raise Next("finish", text=text, event_ids=[card.id for card in cards])
        if "week_digest" in tools:
            return AssistantMessage(text=_digest(use("week_digest", Digest)))
    except Next as step:
        return AssistantMessage(calls=(step.call,))
    except Refused as refusal:
        return AssistantMessage(calls=(Next("finish", text=str(refusal)).call,))
    return AssistantMessage(text=f"Hello! {KNOWS}") if SAID in task and not tools else None


def _answer(said: str, context: str, use: Callable[..., Any]) -> tuple[str, list[EventCard]]:
    context, _, graph = context.partition(FRIENDS)
    if (order := _RSVP.fullmatch(said)) and not _DOUBT.search(said):
        if event := best_match(order[1], use("events_nearby", list[EventCard])):
            use("rsvp", Any, event_id=event.id)
            return f"You are going to {_line(event)}.", [event]
        return "That does not name one event, so nothing is reserved.", []
    if other := re.search(r"(?:mutual friends?|in common) (?:do i have )?with ([\w. @]*\w)", said):
        friends = use("mutual_friends", list[Member], member=other[1])
        return f"Friends in common: {', '.join(friend.name for friend in friends) or 'none'}.", []
    if re.search(r"\bfriends?\b.*\bgoing\b", said):
        return _friends_going(graph, use("events_nearby", list[EventCard]), "like" in said or "enjoy" in said)
    if "digest" in said:
        return _digest(use("week_digest", Digest)), []
    if re.search(r"\bmessages?\b", said):
        return _posts(use("recent_messages", list[Post])) or "There are no messages.", []
    if re.search(r"\bevents?\b|what'?s (?:on|happening)", said):
        when = next((word for word in ("weekend", "today", "tomorrow") if word in said), "week")
        cards = use("events_nearby", list[EventCard], when=when)
        return "\n".join(f"- {_line(card)}" for card in cards) or "Nothing is on then.", cards
    if said.endswith("?") and (memories := [line for line in context.splitlines() if line.startswith("- (")]):
        return "\n".join(["The closest that I remember:", *memories]), []
    return f"Anything else needs a real model. {KNOWS}", []


def _friends_going(graph: str, cards: list[EventCard], must_suit: bool) -> tuple[str, list[EventCard]]:
    """It cannot tell liking from disliking, so it quotes the user, and passes over any negative message."""
    rows = {
        row["event_id"]: row for row in map(json.loads, re.findall(r"(?m)^- \(community graph\) (.*)", graph))
    }
    quotes = dict(re.findall(r"(?m)^- \((\S+)\) .*? earlier message\. User: (.*)", graph))
    liked = {id: quote for id, quote in quotes.items() if not _DISLIKE.search(quote)}
    cards = [card for card in cards if card.id in rows and (card.id in liked or not must_suit)]
    lines = [
        f"- {' and '.join(sorted(rows[card.id]['friends_going']))}: {_line(card)}."
        + (f' You told me: "{liked[card.id]}"' if card.id in liked else "")
        for card in cards
    ]
    what = "anything that you have told me you like" if must_suit and rows else "anything this week"
    return "\n".join(lines) or f"I know of no friend who is going to {what}.", cards


def _line(card: EventCard) -> str:
    return f"{card.title}, {card.starts_at:%A %d %B at %H:%M}, {card.venue}"


def _posts(posts: list[Post]) -> str:
    return "\n".join(f"- {post.sender}: {post.text}" for post in posts)


def _digest(digest: Digest) -> str:
    upcoming = (f"- {_line(card)}" for card in digest.upcoming)
    return "\n".join(["Coming up:", *upcoming, "On the board:", _posts(digest.board) or "Nothing new."])
