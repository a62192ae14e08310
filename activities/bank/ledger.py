"""A double-entry ledger in whole cents. Every method sees one user's account, and no other."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Engine, Row, func, select

from activities.bank.tables import accounts, contacts, entries, transactions
from perdure import Fail, ToolError

Kind = Literal["deposit", "card", "transfer", "refund", "cancellation", "reversal"]
Status = Literal["posted", "pending", "disputed", "cancelled", "reversed"]

CENT = Decimal("0.01")
MOST = Decimal(1_000_000_000)
PAGE = 50


class Account(BaseModel):
    account_number: str
    username: str
    name: str
    balance: Decimal


class Contact(BaseModel):
    id: str
    name: str


class Transaction(BaseModel):
    id: str
    date: dt.date
    kind: Kind
    party: str
    amount: Decimal  # below zero when money leaves the account
    status: Status


@dataclass(frozen=True)
class Ledger:
    """A write that repeats a `key` changes nothing, and returns the transaction that the key first made."""

    engine: Engine

    def account(self, user: str) -> Account:
        with self._book(user) as book:
            number = str(10_000_000 + book.id)
            return Account(account_number=number, username=user, name=book.name, balance=book.balance())

    def contacts(self, user: str) -> list[Contact]:
        with self._book(user) as book:
            return [Contact(id=row.username, name=row.name) for row in book.contacts()]

    def transactions(
        self,
        user: str,
        since: dt.date | None = None,
        until: dt.date | None = None,
        status: Status | None = None,
    ) -> list[Transaction]:
        """The newest `PAGE` that match."""
        wanted = [transactions.c.date.between(since or dt.date.min, until or dt.date.max)]
        with self._book(user) as book:
            return book.transactions(*wanted, *([transactions.c.status == status] if status else []))

    def transaction(self, user: str, id: str) -> Transaction:
        with self._book(user) as book:
            return book.find(id)

    def transfer(self, user: str, recipient: str, amount: Decimal, *, key: str) -> Transaction:
        with self._book(user, lock=True) as book:
            if done := book.made_with(key):
                return done
            sent = cents(amount)
            payee = next((row for row in book.contacts() if row.username == recipient.strip().lower()), None)
            if payee is None:
                raise ToolError(f"No contact has the id {recipient!r}.")
            if amount > (balance := book.balance()):
                raise ToolError(f"Insufficient funds to send ${amount:,.2f}: the balance is ${balance:,.2f}.")
            return book.post("transfer", payee.id, -sent, key=key)

    def dispute(self, user: str, id: str, reason: str, *, key: str) -> Transaction:
        with self._book(user, lock=True) as book:
            if done := book.made_with(key):
                return done
            require_disputable(charge := book.find(id))
            return book.take_back(charge, "refund", "disputed", key=key, memo=reason.replace("\0", ""))

    def cancel(self, user: str, id: str, *, key: str) -> Transaction:
        with self._book(user, lock=True) as book:
            if done := book.made_with(key):
                return done
            charge = book.find(id)
            if charge.status != "pending":
                raise ToolError(f"Only a pending transaction can be cancelled: {_state(charge)}.")
            return book.take_back(charge, "cancellation", "cancelled", key=key)

    def reverse(self, user: str, id: str, *, key: str) -> Transaction:
        """Take back one of the writes above. This alone may overdraw an account, so that it never fails."""
        with self._book(user, lock=True) as book:
            if done := book.made_with(key):
                return done
            write = book.find(id)
            is_own = (
                write.amount < 0 if write.kind == "transfer" else write.kind in ("refund", "cancellation")
            )
            if write.status != "posted" or not is_own:
                raise ToolError(f"There is nothing to reverse: {_state(write)}.")
            if write.kind != "transfer":
                book.mark(book.original_of(write), "posted" if write.kind == "refund" else "pending")
            return book.take_back(write, "reversal", "reversed", key=key)

    @contextmanager
    def _book(self, user: str, *, lock: bool = False) -> Iterator["Book"]:
        mine = accounts.c.username == user
        with self.engine.begin() as db:
            if lock:  # writes to one account take turns; SQLite has no SELECT ... FOR UPDATE
                db.execute(accounts.update().where(mine).values(name=accounts.c.name))
            account = db.execute(select(accounts).where(mine)).first()
            if account is None:
                raise Fail(f"The bank has no account for the user {user!r}.")
            yield Book(db, account.id, account.name)


@dataclass(frozen=True)
class Book:
    """One account, inside one database transaction."""

    db: Connection
    id: int
    name: str

    def balance(self) -> Decimal:
        return CENT * (
            self.db.scalar(select(func.sum(entries.c.cents)).where(entries.c.account == self.id)) or 0
        )

    def contacts(self) -> list[Row[Any]]:
        query = select(accounts).join(contacts, contacts.c.contact == accounts.c.id)
        return list(self.db.execute(query.where(contacts.c.owner == self.id).order_by(accounts.c.name)))

    def transactions(self, *wanted: ColumnElement[bool]) -> list[Transaction]:
        mine, theirs = entries.alias(), entries.alias()
        query = (
            select(transactions, mine.c.cents, accounts.c.name)
            .join(mine, (mine.c.transaction == transactions.c.id) & (mine.c.account == self.id))
            .join(theirs, (theirs.c.transaction == transactions.c.id) & (theirs.c.account != self.id))
            .join(accounts, accounts.c.id == theirs.c.account)
        )
        rows = self.db.execute(query.where(*wanted).order_by(transactions.c.id.desc()).limit(PAGE))
        return [
            Transaction(
                id=f"T{r.id}", date=r.date, kind=r.kind, party=r.name, amount=r.cents * CENT, status=r.status
            )
            for r in rows
        ]

    def find(self, id: str) -> Transaction:
        number = re.fullmatch(r"[Tt]?([0-9]{1,9})", id.strip())
        found = self.transactions(transactions.c.id == int(number[1])) if number else []
        if not found:
            raise ToolError(f"This account has no transaction {id!r}.")
        return found[0]

    def made_with(self, key: str) -> Transaction | None:
        if not key:
            raise ValueError("A write to the ledger needs an idempotency key.")
        return next(iter(self.transactions(transactions.c.key == key)), None)

    def original_of(self, write: Transaction) -> Transaction:
        original = self.db.scalar(select(transactions.c.original).where(transactions.c.id == _number(write)))
        return self.find(str(original))

    def post(self, kind: Kind, party: int, cents: int, **columns: object) -> Transaction:
        """Move `cents` from a party's account into this one."""
        row = {"kind": kind, "status": "posted", "date": dt.date.today()} | columns
        id = self.db.execute(transactions.insert().returning(transactions.c.id), row).scalar_one()
        self.db.execute(entries.insert().values([(id, self.id, cents), (id, party, -cents)]))
        return self.find(str(id))

    def take_back(self, original: Transaction, kind: Kind, status: Status, **columns: object) -> Transaction:
        """Post the opposite of a transaction, and leave that one with a new status."""
        number = _number(original)
        theirs = select(entries).where(entries.c.transaction == number, entries.c.account != self.id)
        entry = self.db.execute(theirs).one()
        self.mark(original, status)
        return self.post(kind, entry.account, entry.cents, original=number, **columns)

    def mark(self, transaction: Transaction, status: Status) -> None:
        self.db.execute(
            transactions.update().where(transactions.c.id == _number(transaction)).values(status=status)
        )


def cents(amount: Decimal) -> int:
    if not (amount.is_finite() and CENT <= amount <= MOST and amount == amount.quantize(CENT)):
        raise ToolError(f"An amount must be in whole cents, from ${CENT} to ${MOST:,}.")
    return int(amount / CENT)


def _number(transaction: Transaction) -> int:
    return int(transaction.id.removeprefix("T"))


def require_disputable(charge: Transaction) -> None:
    if charge.status == "disputed":
        raise ToolError(f"{charge.id} is already disputed and refunded.")
    if (charge.kind, charge.status) != ("card", "posted"):
        raise ToolError(f"Only a posted card charge can be disputed: {_state(charge)}.")


def _state(transaction: Transaction) -> str:
    return f"{transaction.id} is a {transaction.status} {transaction.kind} transaction"
