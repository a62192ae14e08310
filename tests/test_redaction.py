"""Which values count as secrets, and how they are hidden in data, previews and logs."""

import json
import logging
import os
from unittest import mock
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings

from perdure import App, add_secret, redaction
from perdure.errors import DefinitionError
from perdure.redaction import hide, hide_in
from perdure.telemetry.logs import configure_logging, log
from perdure.text import preview
from tests.fixtures.secrets import HEAD, INNOCENT, ORDINARY, SECRETS, TAIL, spellings

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.usefixtures("own_secrets")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGPASSWORD", "hunter2hunter2"),
        ("DB_PASS", "correct-horse-battery"),
        ("MYSQL_PWD", "supersecretpassword"),
        ("SECRET_KEY_BASE", "9f8e7d6c5b4a"),
        ("STRIPE_SECRET_KEY_LIVE", "sk_live_abcdefgh"),
        ("STRIPE_KEY", "sk_live_abcdefgh"),
        ("COSMOS_PRIMARY_KEY", "Zm9vYmFy0x8Kq=="),
        ("github_token", "ghp_16C7e42F292c"),
    ],
)
def test_a_variable_that_looks_secret_is_hidden(monkeypatch, name, value):
    monkeypatch.setenv(name, value + "\n")
    assert hide_in({value: [f"x{value}y"]}) == {f"[{name}]": [f"x[{name}]y"]}


@seeded
@given(INNOCENT)
def test_data_without_a_secret_is_unchanged(data):
    with mock.patch.dict(os.environ, ORDINARY | {"SHOP_API_KEY": HEAD + TAIL}):
        assert hide_in(data) == data
        assert hide(text := json.dumps([data, ORDINARY])) == text


@seeded
@given(SECRETS)
def test_a_secret_is_hidden_in_every_spelling(secret):
    with mock.patch.dict(os.environ, {"SHOP_API_KEY": secret}):
        for spelling in spellings(secret):
            for shown in (str(hide_in({spelling: [spelling]})), preview(spelling)):
                assert "[SHOP_API_KEY]" in shown and HEAD not in shown and TAIL not in shown


@pytest.mark.parametrize("written", ["p@ss/w0rd 9", quote("p@ss/w0rd 9", safe="")])
def test_the_password_of_a_url_in_the_environment_is_known(monkeypatch, written):
    monkeypatch.setenv("LEDGER", f"postgresql://app:{written}@db:5432/x")
    monkeypatch.setenv("DEV_URL", dev := "postgresql://postgres:postgres@db/x")
    shown = hide_in([os.environ["LEDGER"], "p@ss/w0rd 9", quote_plus("p@ss/w0rd 9"), dev, "postgres"])
    hidden = "[LEDGER_PASSWORD]"
    assert shown == [f"postgresql://app:{hidden}@db:5432/x", hidden, hidden, "[DEV_URL]", "postgres"]


def test_a_line_of_a_key_a_headers_value_and_a_number_are_hidden_alone(monkeypatch):
    monkeypatch.setenv("TLS_KEY", f"-----BEGIN KEY-----\n{'Ab9/' * 16}\n-----END KEY-----")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20x81kq0z7p,team=payments")
    monkeypatch.setenv("BANK_PASSWORD", "81726354")
    shown = hide_in(["Ab9/" * 16, "x81kq0z7p payments", 81726354])
    assert shown == ["[TLS_KEY]", "[OTEL_EXPORTER_OTLP_HEADERS] payments", "[BANK_PASSWORD]"]


def test_only_a_preview_guesses_at_a_urls_password():
    text = "amqp://ada@acme.example:p@ss@mq/x"
    assert (hide(text), preview(text)) == (text, "amqp://ada@acme.example:[password]@mq/x")
    for site in ("https://acme.example", "https://acme.example:8443"):
        text = json.dumps({"site": site, "email": "ada@acme.example"}, separators=(",", ":"))
        assert preview(text) == text


def test_a_preview_does_not_cut_a_long_secret_in_two(monkeypatch):
    monkeypatch.setenv("LONG_TOKEN", "x1-" * 3000)
    assert preview("x1-" * 9000) == "[LONG_TOKEN]" * 3


def test_secrets_can_be_named_added_and_exempted(monkeypatch):
    monkeypatch.setenv("DOOR", "sesame")
    monkeypatch.setenv("EOS_TOKEN", "<|endoftext|>")
    text = "sesame <|endoftext|> v4ult"
    assert hide(text) == "sesame [EOS_TOKEN] v4ult"
    App([], secrets=["DOOR"], not_secrets=["EOS_TOKEN"])
    add_secret("vault", "v4ult")
    assert hide(text) == "[DOOR] <|endoftext|> [vault]"
    assert "v4ult" not in repr(redaction.known())
    with pytest.raises(DefinitionError, match="list of names"):
        App([], secrets="DOOR")
    with pytest.raises(DefinitionError, match="not empty"):
        add_secret("vault", "")


def test_no_field_of_a_log_line_shows_a_secret(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_API_KEY", secret := f'{HEAD}\n"é\\{TAIL}')
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(logging.getLogger("perdure"), "level", logging.NOTSET)
    configure_logging("warning", tmp_path / "log")
    fields = {"deep": {secret: [(secret, 1)]}, "objects": [KeyError(secret), {secret}, secret.encode()]}
    fields["deep"]["loop"] = fields["deep"]
    logging.getLogger("shop").warning("got %r", secret, extra=fields, exc_info=ValueError(secret))
    log.warning("got", **fields)
    logging.root.handlers[0].close()
    text = (tmp_path / "log").read_text()
    assert HEAD not in text and TAIL not in text
    for line in text.splitlines():
        assert json.loads(line)["deep"]["[SHOP_API_KEY]"] == [["[SHOP_API_KEY]", 1]]
    assert len(text.splitlines()) == 2
