"""JSON and `.env` as people write them."""

import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict

from perdure import Agent, node
from perdure.cli import main
from perdure.cli.inputs import input_for
from perdure.errors import InputError
from perdure.settings import Settings, load_env_file
from tests import surface


class Item(BaseModel):
    size: Literal["very large", "-1", "1.5"] | None = None


class Order(BaseModel):
    who: str = "Zoë"
    amount: Decimal = Decimal("12.5")
    due: date = date(2026, 3, 14)
    items: list[Item] = [Item(size="very large")]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


def read(text, type=Order):
    def keep(value: type) -> type:
        return value

    return input_for(Agent("shop", strategy=node(keep)), text)


@pytest.mark.parametrize(
    "text",
    [
        '\N{BYTE ORDER MARK}{\r\n"amount": 1.25e1\r\n}',
        '{"who": "Zo\udcc3\udcab"}',  # as an ASCII locale hands it over
        *(
            f'{{"due": "{day}"}}'
            for day in ("14/03/2026", "3/14/2026", "14.03.2026", "2026/03/14", "14 Mar 2026")
        ),
        *(
            f'{{"items": [{{"size": "{size}"}}]}}'
            for size in ("Very_Large", " very large. ", "\uff56ery-large")
        ),
    ],
)
def test_json_reads_the_same_however_it_is_written(text, capsys):
    assert read(text) == Order()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"due": "03/04/2026"}', "'03/04/2026' can be read in several ways"),
        ('{"due": "March 2026"}', "due: Input should be a valid date"),
        ('{"due": "14/03/26"}', "due: Input should be a valid date"),
        ('{"items": [{"size": "1"}]}', "items.0.size: Input should be"),
        ('{"items": [{"size": "15"}]}', "items.0.size: Input should be"),
        ('{"amount": 5, "amount": 500}', "'amount' is given twice"),
        ('{"amount": 1.123456789012345678901}', "would be rounded, so put it in quotes"),
        ('{"amount": NaN}', "NaN is not a number"),
        ('{"amount": 5,\n}', "line 2"),
        ('{"who": "Zo\udceb"}', "'utf-8' codec"),
    ],
)
def test_json_that_leaves_a_doubt_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_lone_value_needs_no_quotes():
    assert read("14 March 2026", date) == date(2026, 3, 14)
    assert (read("Yes", Literal["yes", "7"]), read("7", Literal["yes", "7"])) == ("yes", "7")


@pytest.mark.parametrize("text", ["20260314", '"20260314"'])
def test_eight_digits_are_a_date_and_not_a_timestamp(text):
    assert (read(text, datetime), read(text, date)) == (datetime(2026, 3, 14), date(2026, 3, 14))
    assert read(f'{{"due": {text}}}') == Order()
    assert read("1773446400", datetime).year == 2026


@pytest.mark.parametrize(
    ("text", "type", "cause"),
    [
        ("1.000", int, "could mean 1 or 1000"),
        ('"12.000"', int, "could mean 12 or 12000"),
        ('{"a": [1.000]}', dict[str, list[int]], "a.0: 1.000 could mean"),
        ("$1,200.50", Decimal, "currency sign or a separator"),
        ("1.200,50 EUR", float, "currency sign or a separator"),
        ('{"amount": "$1,200.50"}', Order, "currency sign or a separator"),
    ],
)
def test_a_number_with_two_readings_is_refused_with_the_cause(text, type, cause):
    with pytest.raises(InputError, match=cause):
        read(text, type)


def test_a_misspelt_setting_gets_a_warning_and_a_real_one_does_not(monkeypatch, caplog):
    for name in (*surface.variables(), "PERDURE_MAX_REQUESTS_OPENAI", "PERDURE_PORT", "PERDURE_SERVICE_HOST"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("PERDURE_PREVIEW", "false")
    Settings.load()
    assert caplog.messages == [
        "PERDURE_PREVIEW is not a setting, and is ignored. Did you mean PERDURE_PREVIEWS?"
    ]


def test_a_key_that_the_type_would_drop_is_named(capsys):
    assert read('{"Amount": 3, "items": [{"size": "very large", "hue": "red"}]}') == Order()
    assert set(capsys.readouterr().err.rpartition(":")[2].replace(",", "").split()) == {
        "Amount",
        "items.0.hue",
    }
    assert read('{"hue": "red"}', Open).hue == "red"
    assert capsys.readouterr().err == ""


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return tmp_path / ".env"


def test_an_env_file_reads_as_a_shell_would_read_it(env_file):
    text = '\N{BYTE ORDER MARK}export PERDURE_HOME=~/zoë \r\nPERDURE_PREVIEWS="FALSE" # why\r\nPERDURE_MODEL='
    env_file.write_bytes(text.encode())
    load_env_file()
    settings = Settings.load()
    assert (settings.home, settings.previews, settings.model) == (Path.home() / "zoë", False, None)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_env_file_that_is_not_utf8_stops_even_a_command_that_needs_no_app(env_file, encoding, capsys):
    env_file.write_text("PERDURE_HOME=zoë\nOPENAI_API_KEY=sk-hush-hush\n", encoding)
    assert main(["server", "status"]) == 1
    error = capsys.readouterr().err
    assert ".env cannot be read as UTF-8" in error
    assert "hush" not in error
