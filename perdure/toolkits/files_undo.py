"""Changing a file so that the change survives a crash at any point, and can be taken back.

What the file held goes into the store first, as one of the run's values: no model sees it, and `prune` and
`forget` erase it with the run. The file is then replaced in one rename, so it is never half written.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ConfigDict
from sqlalchemy import select

from perdure.agents.context import Context
from perdure.errors import Fail, ToolError
from perdure.messages import Frozen
from perdure.store import Store
from perdure.store.content import content_id
from perdure.store.statements import insert_new
from perdure.store.tables import values

SIZE_LIMIT = 5_000_000


class Version(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    data: bytes
    mode: int


Edit = Callable[[Version | None], bytes]


class Change(Frozen):
    model_config = Version.model_config

    root: Path
    file: Path
    before: Version | None
    digest: str  # of what the file holds afterwards
    after: bytes | None = None  # for an editor's diff; the first release did not keep it
    new_folders: tuple[Path, ...]  # innermost first

    def is_in(self, now: Version | None) -> bool:
        """Whether the file is as this change leaves it."""
        return now is not None and (_digest(now.data), now.mode) == (self.digest, (self.before or now).mode)


def load(file: Path) -> Version | None:
    try:
        status = file.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{file.name} is not a regular file.")
    if status.st_size > SIZE_LIMIT:
        raise ToolError(f"{file.name} is past the limit of {SIZE_LIMIT:,} bytes.")
    return Version(data=file.read_bytes(), mode=stat.S_IMODE(status.st_mode))


def rewrite(ctx: Context, root: Path, file: Path, edit: Edit) -> None:
    """Give a file what `edit` makes of it. Every attempt with one key makes the same change, once."""
    stored = StoredChange(ctx, ctx.idempotency_key)
    change = stored.change() or stored.save(_plan(root, file, edit))
    before, file = change.before, change.file
    try:
        if change.is_in(load(file)):
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        with _staged(file, stored.id, edit(before), before.mode if before else None) as staged:
            # Only now, since this worker may have been frozen while another made the change and undid it.
            if stored.is_undone() or file.resolve() != file or load(file) != before:
                raise ToolError(f"{file.name} was changed meanwhile. Read it again.")
            staged.replace(file)
    except (OSError, ToolError):
        _remove_folders(change)
        raise


def restore(ctx: Context) -> None:
    """Take back the change of the write whose undo this is, unless the file has been changed since."""
    stored = StoredChange(ctx, ctx.write_key)
    if (change := stored.change()) is None:
        return  # its attempt ended before it touched anything
    before, file = change.before, change.file
    if not change.root.is_dir():
        raise Fail(f"The workspace {change.root} is not there, so {file.name} cannot be restored.")
    changed = Fail(f"{file} has been changed since the run wrote it, and is left as it is.")
    try:
        now = load(file)
    except (ToolError, NotADirectoryError):
        raise changed from None
    if file.resolve() != file or not (now == before or change.is_in(now)):
        raise changed
    stored.mark_undone()
    if before is None:
        file.unlink(missing_ok=True)
    elif now != before:
        with _staged(file, stored.id, before.data, before.mode) as staged:
            staged.replace(file)
    _remove_folders(change)


class StoredChange:
    """What the store keeps of one write. Of two attempts, the first to store a value decides it."""

    def __init__(self, ctx: Context, key: str) -> None:
        self._store, self._run_id, self._key = ctx.services.store, ctx.run_id, key
        self.id = content_id("file", key)
        self._undone = content_id("undone", self.id)

    def change(self) -> Change | None:
        return change_of(self._store, self._key)

    def save(self, change: Change) -> Change:
        self._put(self.id, change.model_dump_json(ensure_ascii=True))
        return self.change() or change

    def is_undone(self) -> bool:
        return _stored(self._store, self._undone) is not None

    def mark_undone(self) -> None:
        self._put(self._undone, "true")

    def _put(self, id: str, body: str) -> None:
        run = self._store.runs.get(self._run_id)
        assert run
        with self._store.database.transaction() as connection:
            insert_new(connection, values, [{"id": id, "run": run.uuid, "body": body}])


def change_of(store: Store, key: str) -> Change | None:
    """What the write with this idempotency key does to its file."""
    body = _stored(store, content_id("file", key))
    return None if body is None else Change.model_validate_json(body)


def _stored(store: Store, id: str) -> str | None:
    rows = store.database.rows(select(values.c.body).where(values.c.id == id))
    return rows[0]["body"] if rows else None


def _plan(root: Path, file: Path, edit: Edit) -> Change:
    before = load(file)
    if before and not before.mode & stat.S_IWUSR:  # which a rename would not notice
        raise ToolError(f"{file.name} is read-only.")
    after = edit(before)
    if len(after) > SIZE_LIMIT:
        raise ToolError(f"{file.name} would be past the limit of {SIZE_LIMIT:,} bytes.")
    missing = tuple(folder for folder in file.parents if not folder.exists())
    return Change(
        root=root, file=file, before=before, digest=_digest(after), after=after, new_folders=missing
    )


@contextmanager
def _staged(file: Path, id: str, data: bytes, mode: int | None) -> Iterator[Path]:
    """A copy beside the file, on disk. Its name is the write's, so a retry clears what a crash left."""
    staged = file.with_name(f".perdure-{id}")
    staged.unlink(missing_ok=True)
    try:
        with staged.open("xb") as stream:
            if mode is not None:
                with suppress(PermissionError):  # only root may give a file away
                    os.fchown(stream.fileno(), file.stat().st_uid, file.stat().st_gid)
                os.fchmod(stream.fileno(), mode)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _remove_folders(change: Change) -> None:
    for folder in change.new_folders:
        with suppress(OSError):  # it is gone already, or holds what someone else has put there
            folder.rmdir()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
