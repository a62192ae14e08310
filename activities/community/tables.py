"""The community's schema."""

from sqlalchemy import Boolean, Column, Date, Float, ForeignKey, Integer, MetaData, Table, Text

metadata = MetaData()

members = Table(
    "community_members",
    metadata,
    Column("username", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("east_km", Float, nullable=False),  # of the town square
    Column("north_km", Float, nullable=False),
)

# Each friendship has a row for either direction.
friendships = Table(
    "community_friendships",
    metadata,
    Column("member", ForeignKey(members.c.username), primary_key=True),
    Column("friend", ForeignKey(members.c.username), primary_key=True),
)

# Events come round every week, so there are always some ahead.
events = Table(
    "community_events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("title", Text, nullable=False),
    Column("topics", Text, nullable=False),
    Column("venue", Text, nullable=False),
    Column("weekday", Integer, nullable=False),  # Monday is 0
    Column("hour", Integer, nullable=False),
    Column("east_km", Float, nullable=False),
    Column("north_km", Float, nullable=False),
    Column("capacity", Integer, nullable=False),
    Column("regulars", Integer, nullable=False),  # who come every week, without an RSVP
)

# The members among an event's regulars.
regulars = Table(
    "community_regulars",
    metadata,
    Column("member", ForeignKey(members.c.username), primary_key=True),
    Column("event", ForeignKey(events.c.id), primary_key=True),
)

# A write's row stays when it is withdrawn, so that a late repeat of its key changes nothing.
rsvps = Table(
    "community_rsvps",
    metadata,
    Column("key", Text, primary_key=True),
    Column("event", ForeignKey(events.c.id), nullable=False),
    Column("day", Date, nullable=False, index=True),
    Column("member", Text, nullable=False),
    Column("withdrawn", Boolean, nullable=False, default=False),
)

messages = Table(
    "community_messages",
    metadata,
    Column("key", Text, primary_key=True),
    Column("recipient", Text, primary_key=True),  # empty for the board, which all members read
    Column("sender", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("sent_at", Float, nullable=False, index=True),  # in seconds since 1970
    Column("withdrawn", Boolean, nullable=False, default=False),
)
