import shutil
import sys
import tracemalloc
import zipfile
import zlib
from types import SimpleNamespace

import openpyxl
import pptx
import pytest

from perdure import Context
from perdure.errors import InputError
from perdure.toolkits.recall import EVERYONE, Recall, formats, ingest, withdraw
from tests.toolkits.recall.kit import texts
from tests.toolkits.services import SharedWords

HANDBOOK = "# Parking\n\nVisitors park behind the café.\n\n# Noise\n\nQuiet hours begin at ten.\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "handbook.md").write_bytes(HANDBOOK.encode())
    return folder


async def test_ingesting_again_embeds_only_what_changed(any_store, folder):
    recall = Recall(words := SharedWords())
    (folder / "deep").mkdir()
    for name in ("deep/BINS.TXT", "photo.png", ".draft.md"):
        (folder / name).write_text("Bins are emptied weekly.")
    (folder / "blank.md").touch()
    first = await ingest(recall, any_store, folder, "ada")
    assert (first.files, first.added, [file.name for file in first.skipped]) == (
        2,
        3,
        ["blank.md", "photo.png"],
    )
    (folder / "handbook.md").write_text(HANDBOOK.replace("ten", "eleven"))
    (folder / "deep/BINS.TXT").unlink()
    words.seen.clear()
    second = await ingest(recall, any_store, folder, "ada")
    assert (second.added, second.unchanged, second.removed) == (1, 1, 2)
    assert words.seen == ["Noise\nQuiet hours begin at eleven."]
    assert await texts(recall, any_store, "quiet hours, bins emptied") == words.seen[:1]
    assert await texts(recall, any_store, "quiet hours", "sam") == []


@pytest.mark.parametrize(
    "saved",
    [
        "\N{BYTE ORDER MARK}" + HANDBOOK,
        HANDBOOK.replace("\n", "\r\n"),
        HANDBOOK.replace("\n", "  \n"),
        HANDBOOK.replace("s ", "s\N{NO-BREAK SPACE}"),
        HANDBOOK.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        HANDBOOK.replace("# Noise", "Noise\n====="),
    ],
)
async def test_a_document_reads_the_same_however_it_was_saved(store, folder, saved):
    await ingest(recall := Recall(SharedWords()), store, folder, EVERYONE)
    (folder / "handbook.md").write_bytes(saved.encode())
    assert (await ingest(recall, store, folder, EVERYONE)).unchanged == 2


def pdf(content):
    stream = zlib.compress(content)
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R /Resources "
        b"<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        b"<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<< /Root 1 0 R >>\n%%EOF\n"


def write_docx(file, *paragraphs):
    """Each paragraph is a style and a text."""
    body = "".join(
        f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'
        for style, text in paragraphs
    )
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>'
        )


async def test_each_format_keeps_its_headings_headers_and_values_and_is_cited(store, tmp_path):
    (folder := tmp_path / "all" / "2027").mkdir(parents=True)
    (folder / "a.pdf").write_bytes(pdf(b"BT /F 12 Tf 50 700 Td (Refunds take ten days.) Tj ET"))
    write_docx(folder / "b.docx", ("Heading1", "Pro"), ("Heading2", "Price"), ("Normal", "$20"))
    deck = pptx.Presentation()
    for title, text in (("Goals", "Grow."), ("", "Questions?")):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, text
    deck.save(folder / "c.pptx")
    book = openpyxl.Workbook()
    for row in (["Order", "Serial", "Region"], ["007", 123456789012, "NA"], ["008", None, "EU"]):
        book.active.append(row)
    book.save(folder / "d.xlsx")
    (folder / "e.html").write_text("<h1>Codes</h1><script>x()</script><p>Use AB_12.</p>")
    (folder / "f.csv").write_text("Item;Price\nTea;2,50\n")
    recall = Recall(words := SharedWords())
    assert (await ingest(recall, store, folder.parent, "ada")).unreadable == {}
    assert words.seen == [
        "Refunds take ten days.",
        "Pro > Price\n$20",
        "Slide 1 > Goals\nGrow.",
        "Slide 2\nQuestions?",
        "Sheet\n| Order | Serial | Region |\n| 007 | 123456789012 | NA |\n| 008 |  | EU |",
        "Codes\nUse AB_12.",
        "| Item | Price |\n| Tea | 2,50 |",
    ]
    note = await recall.about(Context(user="ada", engine=SimpleNamespace(store=store)), "refunds")
    assert note.splitlines()[1] == "- (2027/a.pdf) Refunds take ten days."


async def test_unreadable_files_are_named_and_skipped_and_keep_what_was_stored(store, folder):
    (folder / "latin.txt").write_text("The café opens early.")
    await ingest(recall := Recall(SharedWords()), store, folder, "ada")
    files = {
        "latin.txt": (b"caf\xe9", "not UTF-8"),
        "wide.csv": ("text".encode("utf-16-le"), "NUL bytes"),
        "huge.md": (b"x" * 10_000_001, "limit of 10,000,000"),
        "damaged.pdf": (b"Not found", "may be damaged"),
        "damaged.xlsx": (b"PK\3\4", "may be damaged"),
        "scan.pdf": (pdf(b""), "OCR"),
        "packed.pdf": (pdf(b" " * 30_000_000), "unpacks to at least 10,000,001"),
    }
    for name, (content, _) in files.items():
        (folder / name).write_bytes(content)
    write_docx(folder / "packed.docx", ("Normal", "x" * 11_000_000))
    files["packed.docx"] = (None, "unpacks to at least 11,000")
    (folder / "zoo.md").write_text("Zebras.")
    done = await ingest(recall, store, folder, "ada")
    assert (done.added, done.removed, {file.name for file in done.skipped}) == (1, 0, set(files))
    assert [name for name, (_, why) in files.items() if why not in done.unreadable[folder / name]] == []
    assert "The café opens early." in await texts(recall, store, "opens early")
    with pytest.raises(InputError, match=r"damaged\.pdf: It cannot be read"):
        await ingest(recall, store, folder / "damaged.pdf", "ada")


async def test_without_the_extra_text_is_still_read(store, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "markitdown.converters", None)
    (folder / "a.html").write_text("<p>Text.</p>")
    done = await ingest(Recall(SharedWords()), store, folder, "ada")
    assert done.added == 2
    assert "perdure[documents]" in done.unreadable[folder / "a.html"]


async def test_a_deleted_folder_is_withdrawn_only_when_asked_and_for_one_owner(any_store, folder):
    recall, sibling = Recall(SharedWords()), shutil.copytree(folder, folder.with_name("docs-2"))
    for path, user in ((folder, "ada"), (folder, "sam"), (sibling, "ada")):
        await ingest(recall, any_store, path, user)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="--withdraw"):
        await ingest(recall, any_store, folder, "ada")
    assert await withdraw(any_store, folder, "ada") == 2
    assert {each.source for each in await recall.search(any_store, "ada", "quiet")} == {
        f"{sibling}/handbook.md"
    }
    assert await texts(recall, any_store, "quiet", "sam")


async def test_memory_does_not_grow_with_the_number_of_files(store, tmp_path):
    class Forgetful(SharedWords):
        async def embed(self, texts):
            return [[1.0, 2.0]] * len(texts)

    held = {}

    def progress(done, total):
        held[done] = tracemalloc.get_traced_memory()[0]

    (folder := tmp_path / "many").mkdir()
    for number in range(40):
        (folder / f"{number}.txt").write_text("".join(f"{number} {n} {'x' * 700}\n\n" for n in range(60)))
    await ingest(recall := Recall(Forgetful()), store, folder / "0.txt", "sam")  # so that all is imported
    tracemalloc.start()
    try:
        await ingest(recall, store, folder, "ada", progress)
    finally:
        tracemalloc.stop()
    assert list(held) == list(range(40))
    assert min(held[n] for n in range(30, 40)) < 500_000  # the files have 1.7 MB


def test_a_workbook_that_skips_a_trillion_rows_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PACKED_LIMIT", 100_000)
    (book := openpyxl.Workbook()).active["A1"] = 7
    book.save(plain := tmp_path / "plain.xlsx")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(far := tmp_path / "far.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<row r="1"', b'<row r="1000000000000"'))
    assert "7" in formats.read(plain)
    with pytest.raises(InputError, match="With its empty rows and cells"):
        formats.read(far)
