"""Search by words, in SQLite's FTS5 or a PostgreSQL `tsvector`.

Each term is looked up by itself, and one that many passages hold is ignored. That keeps the work small in a
large store, and weighs a term by its rarity among the passages that this user can see. PostgreSQL's own
ranking ignores rarity, and SQLite's would count the passages of other users.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from sqlalchemy import Connection, bindparam, text

from perdure.store.tables import Json

COMMON = 100  # a term that more passages hold is ignored
TERMS = 32  # of one query
IDENTIFIER_WEIGHT = 3  # of a code or a name, beside 1 for any other word

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being but by can could d did do does
    for from had has have he her here him his how i if in into is it its just ll m me more most my no not of
    on or our out re s she should so some t than that the their them then there these they this those to too
    up us ve was we were what when where which who whom whose why with would you your""".split()  # noqa: SIM905
)
SPEAKERS = ("user", "assistant")  # every stored turn of a conversation begins with one

_WORD = re.compile(r"[^\W_]+")

_MATCHES = {
    "sqlite": """
        SELECT * FROM (
            SELECT {n} AS term, m.id FROM perdure_memories_search_words(:term{n}) AS w
            CROSS JOIN perdure_memories AS m ON m.number = w.rowid
            WHERE m.user IN :owners AND m.source != :not_from LIMIT {limit}
        )""",
    "postgresql": """(
        SELECT {n} AS term, id FROM perdure_memories
        WHERE search_words @@ phraseto_tsquery('simple', :term{n})
        AND "user" IN :owners AND source != :not_from LIMIT {limit}
    )""",
}


def scores(
    connection: Connection, owners: Sequence[str], query: str, total: int, not_from: str
) -> dict[str, float]:
    """The share of the query's weight that each passage holds, by id. `total` counts the owners' passages."""
    if not (weights := terms(query)):
        return {}
    template = _MATCHES[connection.dialect.name]
    statement = text(" UNION ALL ".join(template.format(n=n, limit=COMMON + 1) for n in range(len(weights))))
    statement = statement.bindparams(
        bindparam("owners", owners, expanding=True), bindparam("not_from", not_from, Json)
    )
    # A term is only letters, digits and spaces, so in quotes it is a phrase and never an operator.
    phrases = {f"term{n}": f'"{term}"' for n, term in enumerate(weights)}
    holders = defaultdict[int, list[str]](list)
    for n, id in connection.execute(statement, phrases):
        holders[n].append(id)
    held, whole = defaultdict[str, float](float), 0.0
    for n, weight in enumerate(weights.values()):
        if len(ids := holders[n]) <= COMMON:
            worth = weight * math.log(1 + (max(total, 1) + 1) / max(len(ids), 1))
            whole += worth
            for id in ids:
                held[id] += worth
    return {id: worth / whole for id, worth in held.items()}


def terms(query: str) -> dict[str, int]:
    """A query's words with their weights, heaviest first. `AB-12-7` and `Mike Chen` are also phrases."""
    found: dict[str, int] = {}
    previous = ""
    for position, token in enumerate(query.split()):
        words = _WORD.findall(token)
        if any(map(str.isdigit, token)) and words:
            found[" ".join(words).lower()] = IDENTIFIER_WEIGHT
        for word in words:
            is_ignored = word.lower() in STOP_WORDS or word.lower() in SPEAKERS
            is_name = word[0].isupper() and not is_ignored
            if is_name and previous:
                found[f"{previous} {word}".lower()] = IDENTIFIER_WEIGHT
            if is_name and position:
                found[word.lower()] = IDENTIFIER_WEIGHT
            elif not is_ignored:
                found.setdefault(word.lower(), 1)
            previous = word if is_name else ""
    return dict(islice(sorted(found.items(), key=lambda term: -term[1]), TERMS))


def erase_deleted(connection: Connection) -> None:
    """FTS5 only marks the words of a deleted row. Merging its index removes them from the file."""
    if connection.dialect.name == "sqlite":
        name = "perdure_memories_search_words"
        connection.exec_driver_sql(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
