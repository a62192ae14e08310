from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from activities.community.demo import community
from perdure import ToolError

FRIDAY = datetime(2031, 1, 3, 12)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def town(request, tmp_path, monkeypatch):
    is_sqlite = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/town.db" if is_sqlite else request.getfixturevalue("postgres_url")
    monkeypatch.setenv("COMMUNITY_DATABASE_URL", url)
    yield community()
    community().engine.dispose()


def at(town, moment):
    return replace(town, now=lambda: moment)


def card(town, user, id):
    return next(card for card in town.events(user) if card.id == id)


def test_whatever_the_date_there_are_events_ahead_and_one_weekend(town):
    for hours in range(0, 24 * 7, 3):
        now = FRIDAY + timedelta(hours=hours)
        week = [card.starts_at.replace(tzinfo=None) for card in at(town, now).events("default")]
        assert len(week) == 9
        assert all(now < start <= now + timedelta(weeks=1) for start in week)
        weekend = [card.starts_at for card in at(town, now).events("default", "weekend")]
        assert {start.weekday() for start in weekend} <= {5, 6}
        assert len({start.isocalendar().week for start in weekend}) == 1


def test_events_are_found_by_day_and_by_distance_from_home(town):
    def ids(*arguments):
        return [card.id for card in at(town, FRIDAY).events(*arguments)]

    assert ids("default", "today") == ["jazz"]
    assert ids("default", "tomorrow") == ["market", "repair"]
    assert ids("default", "weekend", 5) == ["market", "repair", "picnic"]
    assert ids("sam", "weekend", 5) == []
    assert ids("a guest", "weekend", 0) == ["market"]


@pytest.mark.parametrize("who", ["sam", " SAM  lindqvist", "@sam"])
def test_mutual_friends_are_found_however_a_name_is_typed(town, who):
    assert [friend.name for friend in town.friends("default", who)] == ["Mike Chen", "Sarah Klein"]


@pytest.mark.parametrize(
    ("who", "said"), [("Mike", "could be"), ("%", "No member"), ("a\0\ud800", "No member")]
)
def test_an_unclear_name_is_refused(town, who, said):
    with pytest.raises(ToolError, match=said):
        town.friends("default", who)


def test_a_member_reads_the_board_and_their_own_messages_alone(town):
    assert [post.sender for post in town.messages("default") if post.private] == ["Mike Chen"]
    assert [post.private for post in town.messages("a guest")] == [False] * 3
    assert not any(post.private for post in town.digest("default").board)


def test_an_rsvp_counts_once_and_stays_withdrawn(town):
    before = card(town, "ada", "jazz").spots_left
    assert town.rsvp("ada", " Jazz", "k1") == town.rsvp("ada", "jazz", "k1")
    assert card(town, "ada", "jazz").spots_left == before - 1
    with pytest.raises(ToolError, match="already going"):
        town.rsvp("ada", "jazz", "k2")
    assert not card(at(town, datetime.now() + timedelta(weeks=1)), "ada", "jazz").going
    town.withdraw("k1")
    town.rsvp("ada", "jazz", "k1")
    assert card(town, "ada", "jazz").spots_left == before


def test_of_many_who_want_the_last_place_one_gets_it(town):
    def attempt(user):
        with suppress(ToolError):
            return town.rsvp(user, "repair", user)

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(attempt, "abcdefgh"))) == 1
