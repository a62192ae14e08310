"""Cutting text into the words, phrases and links by which a value is looked up.

Trust takes an exact match. Suspicion needs only a loose one, which ignores case, spaces and punctuation.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from perdure.agents.marks import Leaf

WINDOW = 3  # the most words in a phrase that is indexed
GROUPS = 9  # or in a number that is written in groups, as an IBAN is
SIGNS = 3  # how much of the punctuation around a word may be kept, short of all of it
PART = 5  # the fewest characters of a passed text that count as passed themselves

_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*))(?:\.(\d+))?", re.ASCII)
_SEPARATORS = re.compile(r"""\\[nrt]|[\s"'`,;|=<>()\[\]{}]|(?<!\d):(?!//)""")
_SCHEME = re.compile(r"^(?:[a-z]+://|mailto:)?(?:www\.)?")
_LINK = re.compile(
    r"""(?<![a-z0-9])(?:
        [a-z][a-z0-9+-]{0,20}:[/\\]{2} | (?:https?|mailto|javascript):(?=\S) | data:\w+/
        | www\. | //(?=[\w-]+\.\w) | \d{1,3}(?:\.\d{1,3}){3}(?::\d+)?/
        | (?<!\w[@.-])(?:[\w-]{1,63}\.){1,20}(?:  # a bare host, unless it is a mail address's
            [a-z]{2,24}(?::\d+)?(?:/|[?#]\w)
            | (?:com|net|org|edu|gov|info|biz|io|co|ai|dev|me|ly|xyz|top|site|uk|de|fr|ru|cn)(?![\w@-])
        )
    )(?:(?!\]\()[^\s<>])*""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOSERS = ".,;:!?)]}'\"*_`\u2019\u201d"


def normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def spellings(value: Leaf) -> list[str]:
    """The phrases that would ground a value."""
    text = normal(value.text)
    site = (
        [text[:-1]] if re.fullmatch(r"https?://[^/ ]+/", text) else []
    )  # pydantic's URL types add the slash
    return [text, *site, *(_as_number(text) if value.is_number else ())]


def whole(field: str) -> list[str]:
    """What a trusted field grounds."""
    return [normal(field), *_as_number(field)]


def phrases(text: str, lengths: Iterable[int] = range(1, WINDOW + 1)) -> Iterator[str]:
    """What a trusted text grounds: its runs of whole words, with or without the punctuation around them."""
    words, lengths = normal(text).split(), list(lengths)
    edges = [_edges(word) for word in words]
    for first in range(len(words)):
        for end in (first + length for length in lengths if first + length <= len(words)):
            run, before, after = " ".join(words[first:end]), edges[first][0], edges[end - 1][1]
            found = {run[start : len(run) - cut] for start in _cuts(before) for cut in _cuts(after)}
            bare = zip(words[first:end], edges[first:end], strict=True)
            found.add(" ".join(word[start : len(word) - cut] for word, (start, cut) in bare))
            yield from found
            if end == first + 1:
                yield from (number for each in found for number in _as_number(each))


def is_in(value: Leaf, text: str) -> bool:
    """Whether a value is whole words of a text."""
    wanted, text = spellings(value), normal(text)
    words = wanted[0].split()
    if not value.is_number and not all(word in text for word in wanted[-1].split()):
        return False
    return any(phrase in wanted for phrase in phrases(text, [len(words)]))


def windows(phrase: str) -> list[str]:
    """The indexed phrases that a text has if it has this longer one."""
    words = phrase.split()
    return [" ".join(words[n : n + WINDOW]) for n in range(len(words) - WINDOW + 1)]


def loose(text: str) -> set[str]:
    """A text without what a tool may change as it tidies it."""
    folded = unicodedata.normalize("NFKC", text).casefold().strip()
    forms = [folded, _SCHEME.sub("", folded), *_as_number(folded)]
    return {"".join(filter(str.isalnum, form)).lstrip("0") or form for form in forms}


def loose_parts(texts: Iterable[str]) -> Iterator[str]:
    """The loose forms of short runs of words. A run may span two texts, since a tool may join them."""
    words = [word for text in texts for word in _loose_words(text)]
    for first in range(len(words)):
        for end in range(first + 1, min(first + GROUPS, len(words)) + 1):
            if end - first > WINDOW and not all(map(_has_digit, words[first + 1 : end])):
                break
            yield from loose("".join(words[first:end]))


def loose_windows(text: str) -> list[set[str]]:
    """For a value too long to be one of `loose_parts`."""
    return [loose(window.replace(" ", "")) for window in windows(" ".join(_loose_words(text)))]


def links(text: str) -> Iterator[list[str]]:
    """Each link in a text: without the punctuation that follows it, and then with some."""
    for match in _LINK.finditer(text):
        link, bare = match[0], match[0].rstrip(_CLOSERS)
        yield [link[:end] for end in range(len(bare), min(len(link), len(bare) + SIGNS) + 1)]


def _loose_words(text: str) -> list[str]:
    words = (word.strip(_CLOSERS) for word in _SEPARATORS.split(text))
    return [word for word in words if any(map(str.isalnum, word))]


def _has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def _edges(word: str) -> tuple[int, int]:
    """How many characters of punctuation come before and after a word."""
    if (before := next((n for n, sign in enumerate(word) if sign.isalnum()), None)) is None:
        return 0, 0
    return before, next(n for n, sign in enumerate(reversed(word)) if sign.isalnum())


def _cuts(signs: int) -> set[int]:
    return {0, *range(max(signs - SIGNS, 0), signs + 1)}


def _as_number(text: str) -> list[str]:
    """One spelling for `1,200.50` and `1200.5`. Its line break keeps any text from having it too."""
    if not (match := _NUMBER.fullmatch(text)):
        return []
    return ["\n" + f"{match[1].replace(',', '')}.{(match[2] or '').rstrip('0')}".rstrip(".")]
