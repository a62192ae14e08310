from datetime import UTC, datetime

from perdure import Agent, RetryInfo
from perdure.engine.client import status


def test_list_and_show_say_why_a_run_is_retrying(cli, monkeypatch):
    cli.use(Agent("helper"))
    cli("run", "helper", "go", "--id", "stuck", "--detach")
    assert cli("list", "--retrying", "--json").json == []
    info = RetryInfo(reason="The model is down.", since=datetime(2026, 3, 14, 12, tzinfo=UTC), step="2")
    monkeypatch.setattr(status, "retrying_of", lambda *args: info)
    [listed] = cli("list", "--retrying", "--json").json
    assert (listed["status"], listed["retrying"]["reason"]) == ("running", "The model is down.")
    assert "retrying since 2026-03-1" in cli("list", "--retrying").out
    shown = cli("show", "stuck").out
    assert "Since 2026-03-1" in shown
    assert "The model is down." in shown
