"""Cutting Markdown into passages that are short enough to embed, and that make sense alone."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, repeat

from perdure.text import encodable

SIZE = 800  # characters; MiniLM was trained on up to 256 tokens
TITLE = 200  # a longer heading is treated as a paragraph
HEADER_ROWS = 10  # how far down a table its header may be

# The rest if it fits; else as far as the last sentence, word or character that does.
_PIECE = re.compile(
    rf".{{1,{SIZE}}}\Z|.{{{SIZE // 2},{SIZE}}}[.!?]\s|.{{{SIZE // 2},{SIZE}}}\s|.{{{SIZE}}}", re.DOTALL
)
_DELIMITER_ROW = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+")


def split(text: str) -> Iterator[str]:
    """Whole paragraphs and rows where they fit. Each passage starts with the path of its headings."""
    for path, paragraphs in _sections(storable(text)):
        for body in _packed(piece for paragraph in paragraphs for piece in _pieces(paragraph)):
            yield f"{path}\n{body}".strip()


def storable(text: str) -> str:
    """One spelling for texts that look alike, and nothing that a database refuses."""
    return re.sub("[\0\N{NO-BREAK SPACE}]", " ", unicodedata.normalize("NFC", encodable(text)))


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each heading's path, with the paragraphs under it. A line of code that starts with # is no heading."""
    from markdown_it import MarkdownIt

    lines = text.splitlines()
    tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join(lines))
    headings: list[tuple[int, str, int, int]] = [
        (int(token.tag[1]), " ".join(words.content.split()), token.map[0], token.map[1])
        for token, words in pairwise(tokens)
        if token.type == "heading_open" and token.map and len(words.content) <= TITLE
    ]
    titles: dict[int, str] = {}
    for (level, title, _, body), (next_level, _, end, _) in pairwise(
        [(0, "", 0, 0), *headings, (0, "", len(lines), 0)]
    ):
        titles = {above: each for above, each in titles.items() if above < level} | {level: title}
        path = " > ".join(filter(None, titles.values()))
        paragraphs = re.split(r"\n\s*\n", "\n".join(line.rstrip() for line in lines[body:end]))
        if kept := [paragraph.strip() for paragraph in paragraphs if paragraph.strip()]:
            yield path, kept
        elif title and next_level <= level:  # no passage would have this heading in its path
            yield path.removesuffix(title).removesuffix(" > "), [title]


def _pieces(paragraph: str) -> Iterator[str]:
    lines = paragraph.split("\n")
    start = next((n for n, line in enumerate(lines[1:]) if _DELIMITER_ROW.fullmatch(line)), len(lines))
    yield from _cut("\n".join(lines[:start]))
    rows = (_cells(line) for line in lines[start:] if not _DELIMITER_ROW.fullmatch(line))
    yield from _table([row for row in rows if any(row)])


def _cells(line: str) -> list[str]:
    cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _table(rows: list[list[str]]) -> Iterator[str]:
    """Groups of rows, each under the header.

    The header is the first of the fullest rows at the top, since a sheet may have a title above it. The
    first column does not count, as its header is often empty.
    """
    if not rows:
        return
    fullness = [sum(map(bool, row[1:])) for row in rows[:HEADER_ROWS]]
    first = fullness.index(max(fullness)) + 1
    head = "\n".join(map(_line, rows[:first]))
    if len(head) > SIZE // 2:  # what looks like a title may be a sparse header and long rows
        first = next((n for n, count in enumerate(fullness) if count), 0) + 1
        head = "\n".join(map(_line, rows[:first]))
    group, has_shown_head = "", False
    for row in rows[first:]:
        line = _line(row)
        if group and len(group) + 1 + len(line) > SIZE:
            yield group
            group = ""
        if len(head) + 1 + len(line) > SIZE:
            yield from _long_row(rows[first - 1], row)
        else:
            group, has_shown_head = f"{group or head}\n{line}", True
    yield from [group] if group else [] if has_shown_head else _cut(head)


def _long_row(header: list[str], row: list[str]) -> Iterator[str]:
    """A row that does not fit under its header. Each cell gets its column's name, and each part the first."""
    first, *others = (
        f"{name[:TITLE]}: {piece}" if name else piece
        for name, cell in zip(chain(header, repeat("")), row, strict=False)
        for piece in _cut(cell)
    )
    if len(first) > TITLE or not others:
        yield first
    yield from (f"{first[:TITLE]}\n{part}" for part in _packed(others, "\n"))


def _line(row: list[str]) -> str:
    return f"| {' | '.join(row)} |"


def _cut(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, _PIECE.findall(text)))


def _packed(pieces: Iterable[str], separator: str = "\n\n") -> Iterator[str]:
    passage = ""
    for piece in pieces:
        if passage and len(passage) + len(piece) > SIZE:
            yield passage
            passage = ""
        passage = f"{passage}{separator}{piece}".lstrip()
    if passage:
        yield passage
