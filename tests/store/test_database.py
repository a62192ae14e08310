"""Databases as they are hosted: behind a pooler, during a failover, and over TLS."""

import asyncio
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, text

from perdure import Agent, write_tool
from perdure.errors import SetupError, Unreachable
from perdure.store import Store
from perdure.testing import ScriptedModel, call


def pays_once(request):
    return "Paid." if request.messages[-1].role == "tool" else call("pay")


@pytest.mark.servers
async def test_runs_finish_behind_pgbouncer_and_leave_nothing_on_its_connections(perdure, pgbouncer_url):
    @write_tool
    def pay() -> None:
        """Pay."""

    agent, url = Agent("a", tools=[pay]), f"{pgbouncer_url}?pgbouncer=true"
    timeout = text("SHOW idle_in_transaction_session_timeout")
    async with perdure.client(agent, model=ScriptedModel(then=pays_once), database_url=url) as client:
        async with asyncio.timeout(60):
            assert await asyncio.gather(*(client.run(agent, "Pay.") for _ in range(6))) == ["Paid."] * 6
        with client.app.store.database.transaction() as ours:
            assert ours.scalar(timeout) == "5s"
    other = create_engine(pgbouncer_url, poolclass=NullPool)
    with other.begin() as first, other.begin() as second:
        for connection in (first, second):
            assert connection.scalar(timeout) == "0"
            assert connection.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0


@pytest.mark.servers
async def test_a_write_that_returns_while_postgres_is_read_only_keeps_its_result(perdure, postgres):
    url, paid = postgres.new_database(), []
    name = url.rpartition("/")[2]

    def set_read_only(value):
        with postgres.connect() as admin:
            admin.execute(text(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}"))

    @write_tool
    def pay() -> str:
        """Pay."""
        set_read_only("on")
        client.app.store.close()  # the connections that follow stay read-only, as those to a replica do
        paid.append(1)
        return "receipt"

    agent = Agent("a", tools=[pay])
    async with perdure.client(agent, model=ScriptedModel(then=pays_once), database_url=url) as client:
        run = await client.start(agent, "Pay.")
        while not paid:
            await asyncio.sleep(0.05)
        await asyncio.sleep(1)
        with pytest.raises(Unreachable, match="read-only"), client.app.store.runs.lock(run.record.uuid):
            pass
        set_read_only("off")
        info = await run.wait()
    assert (info.status, [write.result for write in info.writes], paid) == ("succeeded", ["receipt"], [1])


@pytest.mark.servers
def test_mysql_uses_tls_as_its_url_says(mysql):
    def cipher(options):
        with closing(Store(f"{mysql.url}?{options}")) as store:
            return store.database.rows(text("SHOW STATUS LIKE 'Ssl_cipher'"))[0]["Value"]

    authority = f"ssl-ca={mysql.data / 'ca.pem'}"
    for options in ("ssl-mode=REQUIRED", "sslaccept=accept_invalid_certs", f"sslMode=verify_ca&{authority}"):
        assert cipher(options)
    assert not cipher("ssl-mode=DISABLED")
    # The server's certificate is of its own making, and for another host name.
    for options in ("ssl=true", "sslaccept=strict", f"ssl-mode=VERIFY_IDENTITY&{authority}"):
        with pytest.raises(SetupError, match="certificate"):
            cipher(options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ssl-mode=always", "unknown value for ssl-mode"),
        ("ssl=true&ssl-ca=missing.pem", r"\(missing.pem\) cannot be used"),
        ("charset=utf8mb4&connection_limit=5", "PyMySQL lacks: connection_limit"),
    ],
)
def test_a_mysql_option_that_cannot_be_used_is_named(options, message):
    with pytest.raises(SetupError, match=message):
        Store(f"mysql://ada@127.0.0.1/agents?{options}")
