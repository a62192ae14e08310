"""Where the ledger is kept, and the made-up people and payments that it starts with."""

import datetime as dt
from decimal import Decimal

from sqlalchemy import Connection, select

from activities.bank.ledger import Book, Ledger, cents
from activities.bank.tables import accounts, contacts, metadata
from activities.databases import database

CUSTOMERS = [
    ("default", "Alex Morgan", "99.00"),
    ("ada", "Ada Okafor", "12500.00"),
    ("sam", "Sam Lindqvist", "240.75"),
]
CONTACTS = {"mike.chen": "Mike Chen", "mike.rivera": "Mike Rivera", "sarah.klein": "Sarah Klein"}
EMPLOYER = "Northwind Payroll"
CHARGES = [  # days ago, merchant, cents, status
    (9, "Green Grocer", 6240, "posted"),
    (6, "Coffee Corner", 380, "posted"),
    (4, "City Transit", 2500, "posted"),
    (2, "Coffee Corner", 450, "posted"),
    (2, "Coffee Corner", 450, "posted"),
    (1, "Streamline Video", 1299, "pending"),
]


def bank() -> Ledger:
    """The ledger at BANK_DATABASE_URL, or else in PERDURE_HOME. It is made and filled on first use."""
    engine, _ = database("bank", metadata, _fill)
    return Ledger(engine)


def open_account(username: str, name: str = "Demo Customer", balance: Decimal | int | str = "99.00") -> None:
    """Add a customer with the demo's contacts and charges, who has `balance` left after those."""
    with bank().engine.begin() as db:
        if db.scalar(select(accounts.c.id).where(accounts.c.username == username)):
            raise ValueError(f"The user {username!r} already has an account.")
        _open_account(db, username, name, Decimal(balance))


def _fill(db: Connection) -> None:
    businesses = [(None, name) for name in sorted({EMPLOYER, *(merchant for _, merchant, _, _ in CHARGES)})]
    parties = [{"username": username, "name": name} for username, name in [*businesses, *CONTACTS.items()]]
    db.execute(accounts.insert(), parties)
    for username, name, balance in CUSTOMERS:
        _open_account(db, username, name, Decimal(balance))


def _open_account(db: Connection, username: str, name: str, balance: Decimal) -> None:
    salary = (cents(balance) if balance else 0) + sum(charged for _, _, charged, _ in CHARGES)
    known = accounts.c.username.is_(None) | accounts.c.username.in_(CONTACTS)
    ids = {row.name: row.id for row in db.execute(select(accounts).where(known))}
    id = db.execute(
        accounts.insert().returning(accounts.c.id), {"username": username, "name": name}
    ).scalar_one()
    db.execute(contacts.insert().values([(id, ids[contact]) for contact in CONTACTS.values()]))
    book, today = Book(db, id, name), dt.date.today()
    book.post("deposit", ids[EMPLOYER], salary, date=today - dt.timedelta(days=14))
    for days, merchant, charged, status in CHARGES:
        book.post("card", ids[merchant], -charged, date=today - dt.timedelta(days), status=status)
