"""JSON and `.env` as people write them."""

import os
from datetime import date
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
