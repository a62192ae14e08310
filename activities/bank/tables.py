"""The ledger's tables. No balance is stored: it is the sum of an account's entries."""

from sqlalchemy import BigInteger, Column, Date, ForeignKey, Integer, MetaData, Table, Text

metadata = MetaData()

accounts = Table(
    "bank_accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("username", Text, unique=True),  # a merchant has none
    Column("name", Text, nullable=False),
)

contacts = Table(
    "bank_contacts",
    metadata,
    Column("owner", ForeignKey(accounts.c.id), primary_key=True),
    Column("contact", ForeignKey(accounts.c.id), primary_key=True),
)

transactions = Table(
    "bank_transactions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, unique=True),  # the idempotency key of the request that made it
    Column("date", Date, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("original", ForeignKey("bank_transactions.id")),  # the transaction that this one takes back
    Column("memo", Text),
)

# Each transaction has two entries, which sum to zero. No entry is ever changed or deleted.
entries = Table(
    "bank_entries",
    metadata,
    Column("transaction", ForeignKey(transactions.c.id), primary_key=True),
    Column("account", ForeignKey(accounts.c.id), primary_key=True, index=True),
    Column("cents", BigInteger, nullable=False),
)
