"""Cutting a text into passages that are short enough to embed."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from perdure.text import encodable

SIZE = 800  # characters; MiniLM was trained on up to 256 tokens
TITLE = 200

# The rest if it fits; else as far as the last sentence, word or character that does.
_PIECE = re.compile(
    rf".{{1,{SIZE}}}\Z|.{{{SIZE // 2},{SIZE}}}[.!?]\s|.{{{SIZE // 2},{SIZE}}}\s|.{{{SIZE}}}", re.DOTALL
)


def split(text: str) -> list[str]:
    """Whole paragraphs where they fit. Each passage of a Markdown section starts with its heading."""
    return [
        f"{title}\n{body}".strip()
        for title, section in _sections(storable(text))
        for body in _packed(section)
    ]


def storable(text: str) -> str:
    """One spelling for texts that look alike, and nothing that a database refuses."""
    return re.sub("[\0\N{NO-BREAK SPACE}]", " ", unicodedata.normalize("NFC", encodable(text)))


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each heading, with the paragraphs under it. A line of code that starts with # is no heading."""
    from markdown_it import MarkdownIt

    lines = text.splitlines()
    tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(lines))
    headings = [
        (" ".join(words.content.split()), token.map)
        for token, words in pairwise(tokens)
        if token.type == "heading_open" and token.map
    ]
    ends = [*(start for _, (start, _) in headings), len(lines)]
    for (title, (start, body)), end in zip([("", [0, 0]), *headings], ends, strict=True):
        if len(title) > TITLE:
            title, body = "", start
        paragraphs = re.split(r"\n\s*\n", "\n".join(line.rstrip() for line in lines[body:end]))
        kept = [paragraph.strip() for paragraph in paragraphs if paragraph.strip()]
        yield (title, kept) if kept or not title else ("", [title])


def _packed(paragraphs: list[str]) -> Iterator[str]:
    passage = ""
    for paragraph in paragraphs:
        for piece in map(str.strip, _PIECE.findall(paragraph)):
            if passage and len(passage) + len(piece) > SIZE:
                yield passage
                passage = ""
            passage = f"{passage}\n\n{piece}".lstrip()
    if passage:
        yield passage
