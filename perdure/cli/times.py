"""Times and lengths of time, read as people type them."""

import re
import warnings
from datetime import datetime, timedelta

from perdure.errors import InputError

UNITS = {
    **dict.fromkeys(["s", "sec", "second"], timedelta(seconds=1)),
    **dict.fromkeys(["m", "min", "minute"], timedelta(minutes=1)),
    **dict.fromkeys(["h", "hr", "hour"], timedelta(hours=1)),
    **dict.fromkeys(["d", "day"], timedelta(days=1)),
    **dict.fromkeys(["w", "wk", "week"], timedelta(weeks=1)),
    **dict.fromkeys(["mo", "month"], timedelta(days=30)),
    **dict.fromkeys(["y", "yr", "year"], timedelta(days=365)),
}
LONGEST = timedelta(days=365_000)
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?|an?(?= )) *([a-z]+)"


def duration(text: str) -> timedelta:
    """Such as `30d`, `2 weeks`, `1h30m` or `an hour and 5 minutes`."""
    if re.fullmatch(r"[\d. ]+M", text.strip()):
        raise InputError(f"{text!r} could be minutes or months. Write min or mo.")
    if (span := _span(text)) is None:
        raise InputError(f"{text!r} is no length of time. Write a number and a unit: 30d, 2 weeks, 1h30m.")
    return span


def _span(text: str) -> timedelta | None:
    words = " ".join(re.sub(r",(?= )|\band\b", " ", text.lower()).split())
    if not words or re.sub(_SPAN, "", words).strip():
        return None
    seconds = 0.0
    for number, name in re.findall(_SPAN, words):
        if not (unit := UNITS.get(name) or (len(name) > 2 and UNITS.get(name.removesuffix("s")))):
            return None
        seconds += unit.total_seconds() * (1 if number.isalpha() else float(number))
    return timedelta(seconds=min(seconds, LONGEST.total_seconds()))


def moment(text: str, *, end: bool = False) -> datetime:
    """Such as `14:05`, `25 Dec 2026 2pm`, `yesterday` or `10m ago`, in local time unless it names a zone.

    With `end`, what it leaves out is as late as can be: a date means the end of that day.
    """
    now, words = datetime.now(), text.strip()
    if words.lower() == "now":
        return now.astimezone()
    if _span(ago := re.sub(r"(?i)\s*ago$", "", words)) is not None:
        return now.astimezone() - duration(ago)
    for days, day in enumerate(("today", "yesterday")):
        words = re.sub(f"(?i){day}", f"{now - timedelta(days=days):%Y-%m-%d}", words)
    rest = datetime.combine(now, datetime.max.time() if end else datetime.min.time())
    if not (readings := _readings(words, rest)):
        raise InputError(f"{text!r} is no time. Write 14:05, 2026-12-25 14:05, yesterday or 10m ago.")
    return _only(text, readings).astimezone()


def period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """The options `--since` and `--until`. An `until` that is a date includes that day."""
    start, end = moment(since) if since else None, moment(until, end=True) if until else None
    if start and end and start > end:
        raise InputError(f"--since {since} is later than --until {until}.")
    return start, end


def dated(text: str) -> datetime | None:
    """A whole date, such as `25.12.2026` or `Dec 25, 2026 2pm`. None if a part is left to be guessed."""
    one, other = (_readings(text, rest) for rest in (datetime(2000, 1, 1), datetime(2004, 3, 3)))
    return _only(text, one) if one and one == other and re.search(r"\d{4}", text) else None


def _readings(text: str, rest: datetime) -> set[datetime]:
    """With the day first and with the month first. What the text leaves out is taken from `rest`."""
    from dateutil import parser

    orders = [False] if re.match(r"\s*\d{4}", text) else [False, True]
    try:
        with warnings.catch_warnings(action="error"):  # it only warns of a zone that it does not know
            readings = {parser.parse(text.upper(), default=rest, dayfirst=first) for first in orders}
        for reading in readings:
            reading.astimezone()  # fails at the ends of the calendar
    except (ValueError, OverflowError, Warning):
        return set()
    return readings


def _only(text: str, readings: set[datetime]) -> datetime:
    if len(readings) > 1 or (text.strip().isdigit() and len(text.strip()) != len("YYYYMMDD")):
        raise InputError(f"{text!r} can be read in several ways. Write it like 2026-12-25 14:05.")
    return readings.pop()
