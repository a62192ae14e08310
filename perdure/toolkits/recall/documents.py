"""Keeping long-term memory in step with a folder of text and Markdown."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from perdure.errors import InputError
from perdure.messages import Frozen
from perdure.store import Store
from perdure.store.memories import Passage
from perdure.toolkits.recall.memory import BATCH, Recall
from perdure.toolkits.recall.passages import split

SUFFIXES = (".md", ".markdown", ".txt", ".text")
FILE_LIMIT = 10_000_000


class Ingested(Frozen):
    files: int
    added: int  # passages
    unchanged: int
    removed: int
    skipped: tuple[Path, ...]  # empty files, and those of other kinds


async def ingest(
    recall: Recall, store: Store, path: Path, user: str, progress: Callable[[int, int], None] | None = None
) -> Ingested:
    """Make a user's memory of a folder, or of one file, match it. `EVERYONE` shares it with all users.

    Nothing changes unless every document can be read. `progress` is told of passages done and to do.
    """
    root = path.expanduser().resolve()
    files, skipped = await asyncio.to_thread(_find, root)
    stored = await asyncio.to_thread(store.memories.documents, user)
    known = {id for id, source in stored.items() if Path(source).is_relative_to(root)}
    if not files and not known:
        raise InputError(f"{path} has no text or Markdown files ({', '.join(SUFFIXES)}).")
    passages = await asyncio.to_thread(
        lambda: {each.id: each for file in files for each in _read(file, user)}
    )
    new = [passage for id, passage in passages.items() if id not in known]
    for start in range(0, len(new), BATCH):
        if progress:
            progress(start, len(new))
        await recall.add(store, new[start : start + BATCH])
    gone = known - passages.keys()
    await asyncio.to_thread(store.memories.remove, gone)
    kept = len(passages) - len(new)
    return Ingested(files=len(files), added=len(new), unchanged=kept, removed=len(gone), skipped=skipped)


async def reembed(recall: Recall, store: Store) -> int:
    """Embed again, with this model, every user's memories that another embedded. Gives their number."""
    model, done = await recall.embedder(), 0
    while texts := await asyncio.to_thread(store.memories.embedded_otherwise, model.name, BATCH * 8):
        vectors = dict(zip(texts, await model.embed(list(texts.values())), strict=True))
        await asyncio.to_thread(store.memories.replace_vectors, vectors, model.name)
        done += len(texts)
    return done


def _find(root: Path) -> tuple[list[Path], tuple[Path, ...]]:
    if not root.exists():
        raise InputError(f"There is no file or folder {root}.")
    inside = (file for file in root.rglob("*") if not any(p[0] == "." for p in file.relative_to(root).parts))
    files = sorted(filter(Path.is_file, inside if root.is_dir() else [root]))
    documents = [file for file in files if file.suffix.lower() in SUFFIXES and file.stat().st_size]
    return documents, tuple(sorted({*files} - {*documents}))


def _read(file: Path, user: str) -> list[Passage]:
    try:
        if (size := file.stat().st_size) > FILE_LIMIT:
            raise InputError(f"{file} has {size:,} bytes, past the limit of {FILE_LIMIT:,}. Split it.")
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{file} cannot be read as UTF-8 text ({error}). Save it so, or move it.") from None
    if "\0" in text:
        raise InputError(f"{file} holds NUL bytes, so it is not UTF-8 text. Save it so, or move it.")
    return [Passage(user=user, kind="document", source=str(file), text=part) for part in split(text)]
