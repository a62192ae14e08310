"""Keeping long-term memory in step with a folder of documents."""

import asyncio
import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from pydantic import Field

from perdure.errors import InputError
from perdure.messages import Frozen
from perdure.store import Store
from perdure.store.memories import Passage
from perdure.toolkits.recall import formats
from perdure.toolkits.recall.memory import BATCH, Recall
from perdure.toolkits.recall.passages import split

NO_TEXT = "It has no text. A scanned page needs OCR first."


class Ingested(Frozen):
    files: int
    added: int  # passages
    unchanged: int
    removed: int
    skipped: tuple[Path, ...]  # files that are empty, of another kind, or unreadable
    unreadable: dict[Path, str] = Field(default_factory=dict)  # with the reason for each


async def ingest(
    recall: Recall, store: Store, path: Path, user: str, progress: Callable[[int, int], None] | None = None
) -> Ingested:
    """Make a user's memory of a folder, or of one file, match it. `EVERYONE` shares it with all users.

    A file that cannot be read is skipped, and what was stored of it stays. `progress` is told how many files
    are done, and how many there are.
    """
    root = path.expanduser().resolve()
    if not root.exists():
        raise InputError(f"There is no file or folder {root}. To drop what is stored of it, use --withdraw.")
    total = await asyncio.to_thread(lambda: sum(1 for _ in _files(root, {})))
    files = added = unchanged = removed = 0
    skipped: list[Path] = []
    unreadable: dict[Path, str] = {}
    for done, file in enumerate(_files(root, unreadable)):
        if progress:
            progress(done, total)
        try:
            text = await asyncio.to_thread(_text, file)
        except InputError as error:
            unreadable[file] = str(error)
            continue
        citation = file.name if file == root else file.relative_to(root).as_posix()
        new, kept, gone = await _update(recall, store, user, file, citation, text)
        added, unchanged, removed = added + new, unchanged + kept, removed + gone
        if new or kept:
            files += 1
        else:
            skipped.append(file)
    removed += await asyncio.to_thread(_remove, store, user, root, lambda file: _is_gone(root, file))
    if not files and not removed:
        reasons = [f"{file}: {reason}" for file, reason in islice(unreadable.items(), 10)]
        raise InputError("\n".join(reasons) or f"{path} has no documents ({', '.join(formats.SUFFIXES)}).")
    return Ingested(
        files=files,
        added=added,
        unchanged=unchanged,
        removed=removed,
        skipped=tuple(sorted([*skipped, *unreadable])),
        unreadable=unreadable,
    )


async def withdraw(store: Store, path: Path, user: str) -> int:
    """Drop what is stored of a folder or a file, which need not exist. Gives the number of passages."""
    return await asyncio.to_thread(_remove, store, user, path.expanduser().resolve(), lambda file: True)


async def reembed(recall: Recall, store: Store) -> int:
    """Embed again, with this model, every user's memories that another embedded. Gives their number."""
    model, done = await recall.embedder(), 0
    while texts := await asyncio.to_thread(store.memories.embedded_otherwise, model.name, BATCH * 8):
        vectors = dict(zip(texts, await model.embed(list(texts.values())), strict=True))
        await asyncio.to_thread(store.memories.replace_vectors, vectors, model.name)
        done += len(texts)
    return done


async def _update(
    recall: Recall, store: Store, user: str, file: Path, citation: str, text: str
) -> tuple[int, int, int]:
    """Make a file's stored passages match its text. Gives how many were added, unchanged and removed."""
    known, seen = await asyncio.to_thread(store.memories.of_document, user, str(file)), set[str]()
    passages = (
        Passage(user=user, kind="document", source=str(file), citation=citation, text=part)
        for part in split(text)
    )
    while batch := await asyncio.to_thread(lambda: {each.id: each for each in islice(passages, BATCH)}):
        await recall.add(store, [each for id, each in batch.items() if id not in known and id not in seen])
        seen.update(batch)
    await asyncio.to_thread(store.memories.remove, known - seen)
    return len(seen - known), len(seen & known), len(known - seen)


def _text(file: Path) -> str:
    if file.suffix.lower() not in formats.SUFFIXES:
        return ""
    text = formats.read(file)
    if file.suffix.lower() == ".pdf" and not text.strip() and file.stat().st_size:
        raise InputError(NO_TEXT)
    return text


def _files(root: Path, unreadable: dict[Path, str]) -> Iterator[Path]:
    """The files in a folder and below that are not hidden. A folder that cannot be listed is `unreadable`."""

    def record(error: OSError) -> None:
        unreadable[Path(error.filename)] = f"It cannot be read: {error.strerror}."

    if not root.is_dir():
        yield from filter(Path.is_file, [root])
        return
    for folder, folders, names in os.walk(root, onerror=record):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        yield from filter(os.path.isfile, (Path(folder, n) for n in sorted(names) if not _is_hidden(n)))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))  # Office keeps a lock file beside an open document


def _is_gone(root: Path, file: Path) -> bool:
    try:
        return any(map(_is_hidden, file.relative_to(root).parts)) or not file.is_file()
    except OSError:  # as when its folder cannot be opened
        return False


def _remove(store: Store, user: str, root: Path, is_gone: Callable[[Path], bool]) -> int:
    removed = 0
    for page in store.memories.documents(user):
        files = {source: Path(source) for source in set(page.values())}
        gone = {source for source, file in files.items() if file.is_relative_to(root) and is_gone(file)}
        store.memories.remove(ids := [id for id, source in page.items() if source in gone])
        removed += len(ids)
    return removed
