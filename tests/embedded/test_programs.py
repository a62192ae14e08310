"""The installer, against a conda channel of one package that the tests build."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from perdure.embedded import conda, programs
from perdure.errors import SetupError

SCRIPT = b"#!/bin/sh\necho hello\n"


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    index = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}
    path = {"_path": "bin/greeter", "path_type": "hardlink", "size_in_bytes": len(SCRIPT)}
    paths = {"paths_version": 1, "paths": [path | {"sha256": hashlib.sha256(SCRIPT).hexdigest()}]}
    files = {"info/index.json": json.dumps(index).encode(), "info/paths.json": json.dumps(paths).encode()}
    package = tmp_path / "channel/noarch/greeter-1-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name, content in (files | {"bin/greeter": SCRIPT}).items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    listing = {"packages": {package.name: index | {"size": package.stat().st_size}}}
    (package.parent / "repodata.json").write_text(json.dumps(listing))
    monkeypatch.setattr(programs, "CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "rattler"))


def test_callers_at_once_share_one_install_and_see_its_progress():
    seen = []
    with ThreadPoolExecutor(3) as threads:
        calls = [
            threads.submit(programs.find_program, "greeter", ["greeter"], lambda *step: seen.append(step))
            for _ in range(3)
        ]
    [program] = {call.result() for call in calls}
    assert subprocess.check_output(program) == b"hello\n"
    assert len([what for what, done, total in seen if done == total > 0]) == 1


async def test_it_installs_from_inside_an_event_loop():
    assert programs.find_program("greeter", ["greeter"]).is_file()


def test_a_program_on_the_path_comes_first(tmp_path, monkeypatch):
    own = tmp_path / "greeter"
    own.touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert programs.find_program("greeter", ["greeter"]) == own
    assert not (tmp_path / "cache").exists()


def test_an_interrupted_install_is_made_again(monkeypatch):
    def half(channel, packages, prefix, report):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/greeter").touch(0o755)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(conda, "install_packages", half)
        programs.find_program("greeter", ["greeter"])
    assert programs.find_program("greeter", ["greeter"]).read_bytes() == SCRIPT


def test_a_failed_install_says_what_to_do():
    with pytest.raises(SetupError, match=r"(?s)Could not install other.*put other on PATH"):
        programs.find_program("other", ["other"])
