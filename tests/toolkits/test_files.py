"""The file tools on real files and a real store."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import Context, Fail, ToolError
from perdure.errors import DefinitionError
from perdure.store import Store, cleanup, tables
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.toolkits import files_undo
from perdure.toolkits.files import Files
from perdure.toolkits.workspace import Workspace

KEYS = count()


@pytest.fixture(scope="module")
def store():
    store = Store("sqlite://")
    yield store
    store.close()


@pytest.fixture
def step(store):
    """Makes the Context of a new step of one run."""
    id = f"run{next(KEYS)}"
    UnitOfWork(store, id).create(
        RunRecord(uuid=id, id=id, agent="a", user=id, input="", created_at=datetime.now(UTC))
    )
    engine = SimpleNamespace(store=store, check_host_access=lambda: None)
    return lambda: Context(user=id, run_id=id, idempotency_key=f"{id}-{next(KEYS)}", engine=engine)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "secret.txt").write_text("outside")
    root = tmp_path / "workspace"
    root.mkdir()
    (root / "run.sh").write_bytes(b"one\r\ncaf\xe9\r\ntwo\r\n")
    (root / "run.sh").chmod(0o750)
    return root


@pytest.fixture
def files(root):
    return Files(root)


def snapshot(root):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def undo(files, ctx):
    files.edit_file.reverse(replace(ctx, idempotency_key="another", write_key=ctx.idempotency_key), {}, files)


def test_an_edit_keeps_line_ends_mode_and_bytes_that_are_not_text(files, root, step):
    files.edit_file(step(), "run.sh", "one\ncaf", "1\n1.5\ncaf")
    assert (root / "run.sh").read_bytes() == b"1\r\n1.5\r\ncaf\xe9\r\ntwo\r\n"
    files.write_file(step(), "run.sh", "a\nb\n")
    assert snapshot(root) == {root / "run.sh": (0o100750, b"a\r\nb\r\n")}


def test_an_edit_changes_nothing_outside_its_passage_and_is_undone_exactly(files, root, step):
    pieces = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\xff", b"\r "])).map(b"".join)

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(pieces, st.sampled_from([b"\n", b"\r\n"]), pieces)
    def check(head, end, tail):
        (root / "f").write_bytes(original := head + b"X" + end + b"Y" + tail)
        files.edit_file(ctx := step(), "f", "X\nY", "P\nQ\r\nR")
        assert (root / "f").read_bytes() == head + end.join([b"P", b"Q", b"R"]) + tail
        undo(files, ctx)
        assert (root / "f").read_bytes() == original

    check()


def test_undo_restores_the_workspace_and_may_be_repeated(files, root, step):
    before, steps = snapshot(root), [step() for _ in range(4)]
    files.write_file(steps[0], "new/deep/ä.py", "")
    files.write_file(steps[1], "new/b.py", "b")
    files.edit_file(steps[2], "run.sh", "two", "2")
    files.write_file(steps[3], "run.sh", "all new")
    for ctx in reversed(steps):
        undo(files, ctx)
        undo(files, ctx)
    assert snapshot(root) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.write_text("mine"),
        lambda file: file.chmod(0o600),
        lambda file: file.unlink(),
        lambda file: (file.rename(file.with_name("moved")), file.symlink_to("moved")),
    ],
)
def test_undo_refuses_to_overwrite_a_later_change(files, root, step, change):
    files.edit_file(ctx := step(), "run.sh", "two", "2")
    change(root / "run.sh")
    changed = snapshot(root)
    with pytest.raises(Fail, match="has been changed since"):
        undo(files, ctx)
    assert snapshot(root) == changed


def test_undo_leaves_a_new_folder_that_someone_has_added_to(files, root, step):
    files.write_file(ctx := step(), "new/a.py", "a")
    (root / "new/mine").touch()
    undo(files, ctx)
    assert list((root / "new").iterdir()) == [root / "new/mine"]


def test_a_repeated_write_is_made_once_and_not_again_after_its_undo(files, root, step):
    before, ctx = snapshot(root), step()
    for _ in range(2):
        files.edit_file(ctx, "run.sh", "two", "two two")
    assert (root / "run.sh").read_bytes().count(b"two") == 2
    undo(files, ctx)
    with pytest.raises(ToolError, match="changed meanwhile"):
        files.edit_file(ctx, "run.sh", "two", "two two")
    assert snapshot(root) == before


def test_a_full_disk_leaves_nothing_behind(files, root, step, monkeypatch):
    def fsync(descriptor):
        raise OSError(28, "No space left on device")

    before = snapshot(root)
    monkeypatch.setattr(os, "fsync", fsync)
    for path in ("run.sh", "new/a.py"):
        with pytest.raises(ToolError, match="No space"):
            files.write_file(step(), path, "x")
    assert snapshot(root) == before


def test_forgetting_a_user_erases_what_their_files_held(files, step, store):
    files.write_file(ctx := step(), "run.sh", "x")
    kept = tables.values.select().where(
        tables.values.c.id == files_undo.StoredChange(ctx, ctx.idempotency_key).id
    )
    assert store.database.rows(kept)
    cleanup.forget(store.database, ctx.user)
    assert not store.database.rows(kept)


@pytest.mark.parametrize(
    "path",
    [
        "../secret.txt",
        "new/../../secret.txt",
        "../workspace2/a",
        "{outside}/secret.txt",
        "link",
        "up/secret.txt",
        "dangling",
        "loop/../up/secret.txt",
        ".git/config",
        ".GIT/hooks/pre-commit",
        "settings",
        "a\0b",
    ],
)
def test_a_path_that_leaves_the_workspace_or_is_private_is_refused(files, root, step, path):
    (root / ".env").write_text("outside")
    links = {
        "link": "../secret.txt",
        "up": "..",
        "dangling": "../new.txt",
        "settings": ".env",
        "loop": "loop",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    before, path = snapshot(root.parent), path.format(outside=root.parent)
    for attempt in (
        lambda: files.read_file(step(), path),
        lambda: files.list_files(step(), path),
        lambda: files.search_files(step(), "outside", path),
        lambda: files.write_file(step(), path, "x"),
        lambda: files.edit_file(step(), path, "outside", "x"),
    ):
        with pytest.raises(ToolError, match=r"outside the workspace|private|not a path"):
            attempt()
    assert snapshot(root.parent) == before
    assert files.list_files(step()) == "run.sh"
    assert files.search_files(step(), "outside") == "No line holds that text."


def test_one_private_pattern_is_not_taken_for_a_list_of_letters(root):
    with pytest.raises(DefinitionError, match=r"such as \['\.env'\]"):
        Workspace(root, private=".env")


def test_a_link_inside_the_workspace_stays_a_link(files, root, step):
    (root / "alias").symlink_to("run.sh")
    files.edit_file(step(), "alias", "two", "2")
    assert (root / "alias").readlink() == Path("run.sh")
    assert files.read_file(step(), "run.sh") == "one\ncaf\N{REPLACEMENT CHARACTER}\n2\n"


@pytest.mark.parametrize(
    ("path", "old", "told"),
    [
        ("run.sh", "three", "does not hold"),
        ("run.sh", "o", "more than once"),
        ("missing", "a", "no file missing"),
        ("run.sh/a", "a", "Not a directory"),
        (".", "a", "not a regular file"),
        ("pipe", "a", "not a regular file"),
        ("binary", "a", "not a text file"),
        ("large", "a", "past the limit"),
        ("locked", "a", "read-only"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why(files, root, step, path, old, told):
    os.mkfifo(root / "pipe")
    (root / "binary").write_bytes(b"a\0")
    (root / "large").write_bytes(b"a" * (files_undo.SIZE_LIMIT + 1))
    (root / "locked").touch(0o444)
    with pytest.raises(ToolError, match=told):
        files.edit_file(step(), path, old, "x")


def test_long_files_listings_and_searches_come_in_parts(files, root, step):
    (root / "long").write_text("".join(f"Line {number}\n" for number in range(1, 403)))
    assert files.read_file(step(), "long").endswith("Line 400\n[2 more lines. Read on with line=401.]")
    assert files.read_file(step(), "long", 401) == "Line 401\nLine 402\n"
    assert files.search_files(step(), "line 402") == "long:402: Line 402"
    assert files.search_files(step(), "line").endswith(
        "long:50: Line 50\n[There are more. Narrow the search.]"
    )
    for number in range(300):
        (root / str(number)).touch()
    assert files.list_files(step()).splitlines()[300:] == ["[There are more. Name a folder.]"]


def test_each_user_can_have_a_workspace(root):
    files = Files(Workspace(lambda ctx: root.parent / ctx.user))
    assert files.list_files(Context(user="workspace")) == "run.sh"
    with pytest.raises(Fail, match="is not a folder"):
        files.list_files(Context(user="zoe"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "shift_jis"])
def test_a_file_in_another_encoding_is_not_damaged(files, root, step, encoding):
    (root / "f").write_bytes(original := "one § two\n".encode(encoding))
    for change in (
        lambda: files.write_file(step(), "f", files.read_file(step(), "f")),
        lambda: files.write_file(step(), "f", "one § three\n"),
        lambda: files.edit_file(step(), "f", "two", "twö"),
    ):
        with pytest.raises(ToolError, match="UTF-8"):
            change()
    assert (root / "f").read_bytes() == original


def test_a_byte_order_mark_is_not_shown_and_is_kept(files, root, step):
    (root / "f").write_text("é\r\n", "utf-8-sig")
    assert files.read_file(step(), "f") == "é\n"
    for content in ("ü\n", "\ufeffü\n"):
        files.write_file(step(), "f", content)
        files.edit_file(step(), "f", "ü", "ö")
        assert (root / "f").read_bytes() == "ö\r\n".encode("utf-8-sig")


@pytest.mark.parametrize(
    "name", ["Shot 9.41\u202fAM.txt", "a\xa0b", "メモ\u3000一", "👩\u200d💻", "می\u200cروم"]
)
def test_a_name_with_an_unusual_space_or_joiner_is_a_path(files, root, step, name):
    (root / name).write_text("here")
    assert files.read_file(step(), name) == "here"


def test_environment_files_are_private_and_their_templates_are_not(files, root, step):
    private = [".envrc", "prod.env", ".env.local", ".env-prod", ".ENV", ".e\u200cnv", ".netrc"]
    public = [".env.example", ".env.local.sample", "example.env", "env.py", "vite.env.d.ts"]
    for name in private + public:
        (root / name).write_text("here")
    assert files.list_files(step()).split("\n") == sorted([*public, "run.sh"])
    assert {files.read_file(step(), name) for name in public} == {"here"}
    for name in private:
        with pytest.raises(ToolError, match="private"):
            files.read_file(step(), name)


def test_a_placeholder_is_never_written_and_the_same_text_in_source_code_is(files, root, step, monkeypatch):
    monkeypatch.setenv("API_KEY", "sk-81-hush-hush")
    source = 'key = "sk-81-hush-hush"\nname = settings[API_KEY]\n'
    (root / "f").write_text(source)
    assert files.search_files(step(), "key =") == 'f:1: key = "[API_KEY]"'
    assert files.search_files(step(), "sk-81") == "No line holds that text."
    for change in (
        lambda: files.write_file(step(), "f", source.replace("sk-81-hush-hush", "[API_KEY]")),
        lambda: files.write_file(step(), "g", "[API_KEY]"),
        lambda: files.write_file(step(), "g", "x://ada:[password]@db"),
        lambda: files.write_file(step(), "g", "a\n[3 more lines. Read on with line=401.]"),
        lambda: files.edit_file(step(), "f", "name", "[API_KEY]"),
    ):
        with pytest.raises(ToolError, match="Use edit_file"):
            change()
    files.edit_file(step(), "f", "settings[API_KEY]", "config[API_KEY]")
    files.write_file(step(), "f", files.read_file(step(), "f"))
    assert (root / "f").read_text() == source.replace("settings", "config")
    assert not (root / "g").exists()
