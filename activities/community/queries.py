"""What members can see and do. A user who is no member is a guest, at the town square and without friends."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Connection, Engine, Row, Select, func, select

from activities.community.tables import events, friendships, members, messages, regulars, rsvps
from perdure import ToolError

When = Literal["today", "tomorrow", "weekend", "week"]

BOARD = ""
PAGE = 20


class EventCard(BaseModel):
    id: str
    title: str
    topics: str
    starts_at: datetime
    venue: str
    distance_km: float
    going: bool
    spots_left: int


class Member(BaseModel):
    username: str
    name: str


class Post(BaseModel):
    sender: str
    text: str
    sent_at: datetime
    private: bool


class Digest(BaseModel):
    upcoming: list[EventCard]
    board: list[Post]


@dataclass(frozen=True)
class Community:
    """A write that repeats a `key` changes nothing. Times are the worker's local ones."""

    engine: Engine
    lock: str  # the statement that makes other writers wait
    now: Callable[[], datetime] = datetime.now

    def events(self, user: str, when: When = "week", within_km: float = math.inf) -> list[EventCard]:
        """The next time that each event takes place, soonest first."""
        with self.engine.connect() as db:
            cards = self._cards(db, user)
        today = self.now().date()
        if when == "weekend":  # late on a Sunday, that is the next one
            cards = [card for card in cards if card.starts_at.weekday() >= 5]
            cards = [card for card in cards if card.starts_at - cards[0].starts_at < timedelta(days=2)]
        elif when != "week":
            day = today if when == "today" else today + timedelta(days=1)
            cards = [card for card in cards if card.starts_at.date() == day]
        return [card for card in cards if card.distance_km <= within_km]

    def friends(self, user: str, shared_with: str | None = None) -> list[Member]:
        with self.engine.connect() as db:
            whose = [user] if shared_with is None else [user, _find(db, shared_with).username]
            query = select(members).where(*(members.c.username.in_(_friends_of(each)) for each in whose))
            return [Member(**row) for row in db.execute(query.order_by(members.c.name)).mappings()]

    def connections(self) -> dict[str, list[dict[str, str]]]:
        """What the graph is made of, as pairs. `going` is for the next time that each event takes place."""
        with self.engine.connect() as db:
            days = {card.id: card.starts_at.date() for card in self._cards(db, BOARD)}
            booked = select(rsvps).where(rsvps.c.day >= self.now().date(), ~rsvps.c.withdrawn)
            going = {(row.member, row.event) for row in db.execute(booked) if row.day == days[row.event]}
            pairs: dict[str, Iterable[Sequence[str]]] = {
                "members": db.execute(select(members.c.username, members.c.name)).all(),
                "events": db.execute(select(events.c.id, events.c.title)).all(),
                "friendships": db.execute(select(friendships)).all(),
                "going": going | {(row.member, row.event) for row in db.execute(select(regulars))},
            }
        return {
            name: [{"key": a, "value": b} for a, b in sorted(map(tuple, rows))]
            for name, rows in pairs.items()
        }

    def messages(self, user: str, days: int | None = None) -> list[Post]:
        """The newest that are for this user or on the board."""
        since = (self.now() - timedelta(days)).timestamp() if days else 0
        query = (
            select(messages, members.c.name)
            .outerjoin(members, members.c.username == messages.c.sender)
            .where(
                messages.c.recipient.in_([user, BOARD]), messages.c.sent_at >= since, ~messages.c.withdrawn
            )
            .order_by(messages.c.sent_at.desc())
            .limit(PAGE)
        )
        with self.engine.connect() as db:
            return [_post(row) for row in db.execute(query)]

    def digest(self, user: str) -> Digest:
        return Digest(upcoming=self.events(user), board=self.messages(BOARD, days=7))

    def rsvp(self, user: str, event_id: str, key: str) -> EventCard:
        with self._writing() as db:
            card = self._card(db, user, event_id)
            if not db.scalar(select(rsvps.c.key).filter_by(key=key)):
                if card.going:
                    raise ToolError(f"The user is already going to {card.title}.")
                if not card.spots_left:
                    raise ToolError(f"{card.title} is full.")
                db.execute(
                    rsvps.insert().values(key=key, event=card.id, day=card.starts_at.date(), member=user)
                )
            return self._card(db, user, event_id)

    def send(self, sender: str, recipients: Sequence[str], text: str, key: str) -> None:
        with self._writing() as db:
            if recipients and not db.scalar(select(messages.c.key).filter_by(key=key).limit(1)):
                row = {"key": key, "sender": sender, "text": text, "sent_at": self.now().timestamp()}
                db.execute(messages.insert(), [row | {"recipient": each} for each in recipients])

    def withdraw(self, key: str) -> None:
        """Take back the RSVP or the messages that were made with this key."""
        with self._writing() as db:
            for table in (rsvps, messages):
                db.execute(table.update().filter_by(key=key).values(withdrawn=True))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self.engine.begin() as db:
            db.exec_driver_sql(self.lock)
            yield db

    def _card(self, db: Connection, user: str, event_id: str) -> EventCard:
        cards = {card.id: card for card in self._cards(db, user)}
        if card := cards.get(event_id.strip().lower()):
            return card
        raise ToolError(f"There is no event {event_id!r}. There are: {', '.join(cards)}.")

    def _cards(self, db: Connection, user: str) -> list[EventCard]:
        now, cards = self.now(), []
        home = db.execute(select(members.c.east_km, members.c.north_km).filter_by(username=user)).first()
        ahead = db.execute(select(rsvps).where(rsvps.c.day >= now.date(), ~rsvps.c.withdrawn)).all()
        for event in db.execute(select(events)):
            start = datetime.combine(now + timedelta(event.weekday - now.weekday()), time(event.hour))
            start += timedelta(weeks=start <= now)
            coming = [row.member for row in ahead if (row.event, row.day) == (event.id, start.date())]
            card = EventCard(
                **event._asdict(),
                starts_at=start.astimezone(),
                distance_km=round(math.dist(home or (0, 0), (event.east_km, event.north_km)), 1),
                going=user in coming,
                spots_left=max(event.capacity - event.regulars - len(coming), 0),
            )
            cards.append(card)
        return sorted(cards, key=lambda card: card.starts_at)


def _friends_of(user: str) -> Select[Any]:
    return select(friendships.c.friend).filter_by(member=user)


def _find(db: Connection, who: str) -> Row[Any]:
    """A member by username, whole name or first name."""
    wanted, name = " ".join(who.lower().split()).removeprefix("@"), func.lower(members.c.name)
    is_named = (
        (members.c.username == wanted) | (name == wanted) | name.startswith(f"{wanted} ", autoescape=True)
    )
    found = db.execute(select(members).where(is_named)).all() if wanted.isprintable() else []
    if len(found) != 1:
        names = " or ".join(row.name for row in found)
        raise ToolError(f"{who!r} could be {names}." if found else f"No member is called {who!r}.")
    return found[0]


def _post(row: Row[Any]) -> Post:
    sent_at = datetime.fromtimestamp(int(row.sent_at)).astimezone()
    return Post(sender=row.name or row.sender, text=row.text, sent_at=sent_at, private=row.recipient != BOARD)
