"""A mistake gets one message that names it."""

import os
import sys
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from perdure import Agent, App, node
from perdure.cli.times import duration, moment
from perdure.errors import InputError


class Order(BaseModel):
    item: str


@node
def keep(order: Order) -> Order:
    return order


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "helpr", "hi"], "Did you mean helper?"),
        (["run", "shop", "{item: 1}"], 'JSON like {"item": ...}'),
        (["run", "shop", '{"item": 1}'], "item: Input should be a valid string"),
        (["run", "helper"], "INPUT"),
        (["run", "helper", "two", "words"], "words"),
        (["run", "helper", "hi", "--detch"], "--detch"),
        (["run", "helper", "--detch", "hi"], "--detch"),
        (["reply", "r1", "--detch"], "--detch"),
        (["run", "helper", "hi", "--model", "gpt"], "There is no model 'gpt'"),
        (["run", "helper", "hi", "--id", "a/b"], "slash"),
        (["run", "helper", "hi", "--attachment", "gone.png"], "gone.png"),
        (["run", "helper", "hi", "--attachment", __file__], "neither an image nor a PDF"),
        (["rn"], 'Did you mean "run"?'),
        (["list", "--status", "lost"], "There is no status 'lost'"),
        (["list", "--limit", "0"], "--limit"),
        (["rollback", "r1", "--to", "last"], "--to"),
        (["resolve", "r1"], "Give one of"),
        (["resolve", "r1", "--not-done", "--standing"], "Give one of"),
        (["resolve", "r1", "--done", "{oops"], "--done takes JSON"),
        (["prune", "--older-than", "30"], "a number and a unit"),
        (["checkpoints", "r1", "--since", "soon"], "is no time"),
        (["graph"], "helper, shop"),
        (["--app", "a b", "list"], "MODULE:ATTR"),
    ],
)
def test_a_usage_error_exits_2_with_one_message(cli, arguments, message):
    cli.use(App([Agent("helper"), Agent("shop", strategy=keep)]))
    result = cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "There is no module mine in"),
        ("import nowhere", "at mine.py, line 1: ModuleNotFoundError: No module named 'nowhere'"),
        ("app = (", "SyntaxError"),
        ("from perdure import Agent\nAgent('two words')", "at mine.py, line 2: DefinitionError"),
        ("apps = 1", "has no attribute 'app'"),
        ("app = 1", "not a perdure.App"),
    ],
)
def test_a_missing_or_broken_app_exits_1_with_one_message(cli, tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    result = cli("--app", "mine.py", "list")
    sys.modules.pop("mine", None)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert message in result.err


def test_hints_name_the_command_and_the_app_as_they_were_typed(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "other", sys.modules["worker"])
    monkeypatch.setenv("PERDURE_COMMAND", "my scripts/perdure")
    result = cli("--app", "other:app", "run", "helper", "hi", "--detach")
    assert f"'my scripts/perdure' --app other:app attach {result.out.strip()}" in result.err


def test_doctor_reads_the_env_file_and_prints_no_secret(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (tmp_path / ".env").write_text("OPENAI_API_KEY=sk-hush-hush\n")
    result = cli("doctor")
    assert result.code == 0
    assert all(
        word in result.out for word in ("OPENAI_API_KEY", "smart: openai:", "PerdureStatus", "store.db")
    )
    assert "hush" not in result.out + result.err


def test_doctor_names_each_thing_that_is_wrong(cli, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", "127.0.0.1:1")
    monkeypatch.setenv("PERDURE_DATABASE_URL", "postgresql://ann:hush@127.0.0.1:1/db")
    monkeypatch.setenv("PERDURE_MODEL", "gpt")
    result = cli("doctor")
    failed = [line.split()[1] for line in result.out.splitlines() if line.startswith("FAIL")]
    assert (result.code, failed) == (1, ["Store", "Temporal", "Models"])
    assert "hush" not in result.out + result.err


@pytest.mark.parametrize(
    "text", ["90m", "1.5h", "1H30M", "90 Minutes", " 1 hr, 30 mins ", "an hour and 1800s"]
)
def test_a_duration_is_read_however_it_is_written(text):
    assert duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["", "30", "-1d", "3M", "5ms", "1,5h", "2 fortnights", "1" * 5000 + "d"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError):
        duration(text)


@pytest.mark.parametrize(
    "text", ["2026-12-25 14:05", "25 dec 2026 2:05pm", "12/25/2026 14:05", "25.12.2026 14:05"]
)
def test_a_time_is_read_however_it_is_written(text):
    assert moment(text) == datetime(2026, 12, 25, 14, 5).astimezone()


def test_a_time_may_have_a_zone_be_relative_or_mean_a_whole_day():
    assert (
        moment("2026-03-04t10:00+02:00") == moment("2026-03-04 8:00z") == datetime(2026, 3, 4, 8, tzinfo=UTC)
    )
    assert moment("2026-03-04", end=True) == datetime(2026, 3, 4, 23, 59, 59, 999_999).astimezone()
    assert moment("Yesterday") < moment("2 hours ago") < moment("10m") < moment("now")


@pytest.mark.parametrize("text", ["03/04/2026", "5", "soon", "2026-13-45", "14:05 XYZ"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(InputError):
        moment(text)
