"""What the judge and the operator go by: the bank's ledger, and a file that every process appends to."""

import json
import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from activities.bank.demo import bank
from activities.bank.tables import accounts, entries, transactions


class Outside:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ["CHAOS_FOLDER"])
        self.model = self.folder / "model"  # while it exists, it says how the model is broken
        self._file = self.folder / "log"
        self._read, self._lines = 0, defaultdict(list)

    def log(self, kind, **fields):
        with self._file.open("a") as file:
            file.write(json.dumps({"kind": kind, "pid": os.getpid(), **fields}) + "\n")

    def lines(self, kind, **fields):
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            file.seek(self._read)
            whole = file.read().rpartition(b"\n")[0]
            self._read += len(whole) + bool(whole)
            for line in map(json.loads, whole.splitlines()):
                self._lines[line["kind"]].append(line)
        return [line for line in self._lines[kind] if fields.items() <= line.items()]

    def pass_through(self, point):
        """The first worker to pass a point where a trap is set sends itself the trap's signal."""
        for family, number in (("kill", signal.SIGKILL), ("freeze", signal.SIGSTOP)):
            with suppress(FileNotFoundError):
                (self.folder / f"{family}-{point}").rename(self.folder / f"sprung-{os.getpid()}")
                signal.raise_signal(number)
        time.sleep(0.1)  # as a bank across a network would take, which gives faults a window


def postings(user):
    """What runs have posted to a user's account, oldest first."""
    query = (
        select(transactions, entries.c.cents)
        .join(entries, entries.c.transaction == transactions.c.id)
        .join(accounts, accounts.c.id == entries.c.account)
        .where(accounts.c.username == user, transactions.c.key.is_not(None))
        .order_by(transactions.c.id)
    )
    with bank().engine.connect() as db:
        return db.execute(query).all()
