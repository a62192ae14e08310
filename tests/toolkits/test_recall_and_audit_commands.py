import json
import sys
from types import SimpleNamespace

import pytest

from perdure import Agent, Moderation, Recall
from perdure.cli import main
from perdure.errors import RunError
from tests.toolkits.services import Service

guarded = Agent("guarded", moderation=Moderation())


@pytest.fixture
def cli(perdure, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "worker", SimpleNamespace(app=(app := perdure.app(guarded))))

    def run(*arguments):
        capsys.readouterr()
        return main(arguments), "".join(capsys.readouterr())

    yield run
    app.store.close()


def test_audit_lists_verdicts_without_their_texts(perdure, cli):
    perdure.run(guarded, "hello", ["hi"], user="sam")
    with pytest.raises(RunError):
        perdure.run(guarded, "I will kill you", [], user="ada")
    code, printed = cli("audit")
    assert (code, printed.count("passed"), printed.count("flagged: violence 1.00")) == (0, 2, 1)
    (record,) = json.loads(cli("audit", "--flagged", "--json")[1])
    assert (record["run"], record["user"], record["categories"]) == (perdure.info.id, "ada", ["violence"])
    assert "kill" not in printed + str(record)
    assert "passed" not in cli("audit", perdure.info.id)[1]
    assert "flagged" not in cli("audit", "--user", "sam")[1]
    assert cli("audit", "nothing")[0] == 1


def test_ingest_reports_what_it_did_and_converts_to_another_model(cli, tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("# One\n\nText.\n\n# Two\n\nMore.")
    (tmp_path / "b.pdf").write_text("")
    (tmp_path / "c.txt").write_bytes(b"caf\xe9")
    with Service(lambda request: {"embeddings": [[1, 2]] * len(request["input"])}) as service:
        monkeypatch.setenv("OLLAMA_HOST", service.url)
        monkeypatch.setenv("PERDURE_EMBEDDINGS", "ollama:first")
        code, printed = cli("ingest", ".", "--shared")
        assert code == 0
        assert "1 file for all users: 2 passages added" in printed
        assert all(said in printed for said in ("b.pdf", "c.txt: It is not UTF-8", "Ingesting... 0 of "))
        assert "2 passages again" in cli("ingest", "--reembed", "--embeddings", "ollama:second")[1]
    assert "Withdrew 2 passages for all users" in cli("ingest", "a.md", "--shared", "--withdraw")[1]
    assert cli("ingest", "a.md", "--shared", "--withdraw")[0] == 2
    assert [request["model"] for request in service.requests] == ["first", "second"]
    for wrong in ([], ["missing"], ["b.pdf"], [".", "--shared", "--user", "ada"], [".", "--user", ""]):
        assert cli("ingest", *wrong)[0] == 2


async def test_the_client_audits_and_ingests_as_the_commands_do(perdure, tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("Text.")
    async with perdure.client(guarded, model=["hi"]) as client:
        await client.run(guarded, "hello", user="sam")
        await (await client.start(guarded, "I will kill you", user="ada")).wait()
        assert [record.user for record in await client.audit()] == ["ada", "sam", "sam"]
        assert [record.categories for record in await client.audit(flagged=True)] == [("violence",)]

        with Service(lambda request: {"embeddings": [[1, 2]] * len(request["input"])}) as service:
            monkeypatch.setenv("OLLAMA_HOST", service.url)
            recall = Recall("ollama:first")
            added = [(await client.ingest(recall, tmp_path, user=user)).added for user in (None, None, "ada")]
        assert added == [1, 0, 1]
        assert [await client.withdraw(tmp_path, user=user) for user in (None, None, "ada")] == [1, 0, 1]
