"""Where the community is kept, and the made-up people and events that it starts with."""

import time
from calendar import FRIDAY, MONDAY, SATURDAY, SUNDAY, THURSDAY, TUESDAY, WEDNESDAY

from sqlalchemy import Connection

from activities.community.queries import BOARD, Community
from activities.community.tables import events, friendships, members, messages, metadata, regulars
from activities.databases import database

MEMBERS = [
    ("default", "Alex Morgan", 0.4, 0.3),
    ("ada", "Ada Okafor", -1.2, 0.8),
    ("sam", "Sam Lindqvist", 6.0, -3.5),
    ("mike.chen", "Mike Chen", 0.9, -0.6),
    ("mike.rivera", "Mike Rivera", -2.5, -1.0),
    ("sarah.klein", "Sarah Klein", 1.5, 2.2),
]
FRIENDS = {
    "default": ["ada", "mike.chen", "sarah.klein"],
    "ada": ["mike.rivera", "sarah.klein"],
    "sam": ["mike.chen", "sarah.klein"],
}
EVENTS = [
    ("book-club", "Book club", "reading, novels", "Town library", MONDAY, 19, 0.1, 0.2, 12, 8),
    ("chess", "Chess evening", "board games", "Corner Cafe", TUESDAY, 18, -0.5, 0.4, 16, 9),
    ("pottery", "Pottery class", "crafts, art", "Old Mill", WEDNESDAY, 18, 2.0, 1.5, 8, 8),
    ("run-club", "Riverside 5k", "running, sport", "Boathouse", THURSDAY, 7, 1.1, -1.4, 40, 22),
    ("jazz", "Jazz night", "live music, concert", "The Cellar", FRIDAY, 20, -0.8, -0.3, 60, 41),
    ("market", "Farmers' market", "food, shopping", "Town square", SATURDAY, 9, 0.0, 0.0, 300, 120),
    ("repair", "Repair cafe", "bikes, tools", "Community hall", SATURDAY, 14, 0.7, 0.9, 20, 19),
    ("hike", "Ridge hike", "hiking, walking, outdoors", "North trailhead", SUNDAY, 9, 4.0, 17.0, 15, 6),
    ("picnic", "Neighbours' picnic", "food, families, outdoors", "Elm Park", SUNDAY, 13, -1.0, 1.6, 50, 27),
]
REGULARS = [
    ("mike.chen", "jazz"),
    ("mike.chen", "repair"),
    ("mike.rivera", "jazz"),
    ("mike.rivera", "run-club"),
    ("sarah.klein", "book-club"),
    ("sarah.klein", "hike"),
]
MESSAGES = [  # hours ago, sender, recipient, text
    (90, "sarah.klein", BOARD, "The library now stays open until nine on Mondays."),
    (50, "mike.rivera", BOARD, "Found a set of keys in Elm Park. They are at the Corner Cafe."),
    (20, "mike.chen", "default", "Are you coming to the repair cafe? My bike needs a second pair of hands."),
    (8, "sam", "ada", "Could I borrow your ladder next week?"),
    (3, "ada", BOARD, "Bring a blanket to the picnic: the benches are being painted."),
]


def community() -> Community:
    """The one at COMMUNITY_DATABASE_URL, or else in PERDURE_HOME. It is made and filled on first use."""
    return Community(*database("community", metadata, _fill))


def _fill(db: Connection) -> None:
    pairs = [(member, friend) for member, friends in FRIENDS.items() for friend in friends]
    sent = [
        (f"demo-{hours}", recipient, sender, text, time.time() - hours * 3600, False)
        for hours, sender, recipient, text in MESSAGES
    ]
    db.execute(members.insert().values(MEMBERS))
    db.execute(friendships.insert().values([*pairs, *(pair[::-1] for pair in pairs)]))
    db.execute(events.insert().values(EVENTS))
    db.execute(regulars.insert().values(REGULARS))
    db.execute(messages.insert().values(sent))
