"""What a worker opens once, and its tools reach as `ctx.deps`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from activities.bank.demo import bank
from activities.bank.ledger import Ledger


@dataclass(frozen=True)
class Deps:
    ledger: Ledger


@asynccontextmanager
async def lifespan() -> AsyncIterator[Deps]:
    ledger = await asyncio.to_thread(bank)
    yield Deps(ledger=ledger)
    ledger.engine.dispose()
