"""Reading a document as Markdown. Formats other than text go through markitdown."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from perdure.errors import InputError, SetupError, missing_extra
from perdure.text import preview

TEXT = (".md", ".markdown", ".txt", ".text")
DELIMITED = (".csv", ".tsv")
ZIPPED = (".docx", ".pptx", ".xlsx", ".epub")
# The suffix picks the converter. Left to guess, markitdown would read a damaged PDF as plain text.
CONVERTERS = {
    ".pdf": "PdfConverter",
    ".docx": "DocxConverter",
    ".pptx": "PptxConverter",
    ".epub": "EpubConverter",
    ".html": "HtmlConverter",
    ".htm": "HtmlConverter",
    ".ipynb": "IpynbConverter",
}
SUFFIXES = (*TEXT, *DELIMITED, ".xlsx", *CONVERTERS)

TEXT_LIMIT = 10_000_000  # of a document's text, and of each part of a packed file that is not media
PACKED_LIMIT = 100_000_000  # of a packed file with its media, both on disk and unpacked

_ROW_SIZE = 20  # what a row counts for by itself, about the bytes of its XML
_MEDIA = re.compile(r"\.(png|jpe?g|gif|bmp|tiff?|webp|[ew]mf|mp[34]|m4[av]|mov|wav|wmv)$", re.IGNORECASE)


def read(file: Path) -> str:
    """Raises `InputError`, which says why, if the file cannot be read."""
    suffix = file.suffix.lower()
    try:
        _within(PACKED_LIMIT if suffix in (".pdf", *ZIPPED) else TEXT_LIMIT, file.stat().st_size, "It has")
        data = file.read_bytes()
        if suffix in TEXT:
            return _decoded(data)
        if suffix in (".pdf", *ZIPPED):
            _check_unpacked(_pdf_parts(data) if suffix == ".pdf" else _zip_parts(data))
        markdown = _markdown(data, suffix)
        _within(TEXT_LIMIT, len(markdown), "Its text has")
        return markdown
    except (InputError, SetupError) as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror or error}.") from None
    except Exception as error:  # the parsers' errors have no base in common
        cause = preview(" ".join(str(error).split()), 200) or type(error).__name__
        raise InputError(f"It cannot be read as {suffix}, and may be damaged or locked: {cause}") from None


def _decoded(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"It is not UTF-8 text ({error}). Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError("It holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text


def _markdown(data: bytes, suffix: str) -> str:
    if not data:
        return ""
    if suffix in DELIMITED:
        return _table(_delimited_rows(_decoded(data)))
    if suffix == ".xlsx":
        return _workbook(data)
    markdown = re.sub(r"\\([_*])", r"\1", _convert(CONVERTERS[suffix], data))  # so that AB_12 stays AB_12
    if suffix == ".pptx":  # or a slide with no title would fall under the title of the one before
        markdown = re.sub(r"(?m)^#", "##", markdown)
        markdown = re.sub(r"<!-- Slide number: (\d+) -->", r"# Slide \1", markdown)
    return markdown


def _convert(converter: str, data: bytes, charset: str | None = None) -> str:
    markitdown = _markitdown()
    try:
        made = getattr(markitdown.converters, converter)()
        return str(made.convert(io.BytesIO(data), markitdown.StreamInfo(charset=charset)).markdown)
    except markitdown.MissingDependencyException:
        raise missing_extra("This format", "documents") from None
    except markitdown.ResourceLimitExceeded as error:
        raise InputError(f"It is too large to read: {error}. Split it.") from None


def _markitdown() -> Any:
    try:
        import markitdown.converters
    except ImportError:
        raise missing_extra("This format", "documents") from None
    return markitdown


def _delimited_rows(text: str) -> Iterator[list[str]]:
    """markitdown takes only commas, and spreadsheets also write semicolons and tabs."""

    def rows(text: str, delimiter: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)

    def rows_split(delimiter: str) -> int:
        return sum(len(row) > 1 for row in rows(text[:50_000], delimiter))

    if declared := re.match(r"sep=(.)\s*\n", text):
        return rows(text[declared.end() :], declared[1])
    return rows(text, max("\t;,|", key=rows_split))


def _workbook(data: bytes) -> str:
    """markitdown reads cells through pandas, which turns 007 into 7 and 123456789012 into 1.234568e+11."""
    try:
        import openpyxl  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("This format", "documents") from None
    markdown, size = "", 0

    def cells(values: Iterable[object]) -> list[str]:
        """A small file can skip a billion rows, or have every cell refer to one long text."""
        nonlocal size
        row = ["" if value is None else str(value) for value in values]
        size += _ROW_SIZE + len(row) + sum(map(len, row))
        _within(PACKED_LIMIT, size, "With its empty rows and cells, it unpacks to at least")
        return row

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # a sheet may claim a million rows
        if table := _table(map(cells, sheet.values)):
            markdown += f"# {sheet.title}\n\n{table}\n\n"
            _within(TEXT_LIMIT, len(markdown), "Its text has at least")
    return markdown


def _table(rows: Iterable[list[str]]) -> str:
    text, count, width = io.StringIO(), 0, 0
    writer = csv.writer(text)
    for row in rows:
        if any(map(str.strip, row)):
            writer.writerow(row)
            count, width = count + 1, max(width, len(row))  # every row is padded to the widest
            _within(TEXT_LIMIT, max(text.tell(), 3 * count * width), "Its text has at least")
    return _convert("CsvConverter", text.getvalue().encode(), "utf-8")


def _check_unpacked(parts: Iterable[tuple[int, bool]]) -> None:
    """Takes the unpacked size of each part, and whether it is media."""
    total = 0
    for size, is_media in parts:
        total += size
        _within(PACKED_LIMIT if is_media else TEXT_LIMIT, size, "A part of it unpacks to at least")
        _within(PACKED_LIMIT, total, "It unpacks to at least")


def _zip_parts(data: bytes) -> Iterator[tuple[int, bool]]:
    for part in zipfile.ZipFile(io.BytesIO(data)).infolist():
        # With these two methods, zipfile unpacks no more of a part than its declared size.
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("It is compressed in a way that its format does not allow.")
        yield part.file_size, bool(_MEDIA.search(part.filename))


def _pdf_parts(data: bytes) -> Iterator[tuple[int, bool]]:
    """A PDF declares no sizes, so its deflated streams are unpacked up to the limit. Images are not read."""
    for part in data.split(b"endstream"):
        head, *body = re.split(rb">>\s*stream\s", part, maxsplit=1)
        if not body or re.search(rb"/Subtype\s*/Image", head.rpartition(b" obj")[2]):
            continue
        stream = body[0].removeprefix(b"\n")
        try:
            while stream := zlib.decompressobj().decompress(stream, TEXT_LIMIT + 1):  # filters can be stacked
                yield len(stream), False
        except zlib.error:
            continue


def _within(limit: int, size: int, subject: str) -> None:
    if size > limit:
        raise InputError(f"{subject} {size:,} bytes, past the limit of {limit:,}. Split it.")
