"""Another team's activities and workflows, on a task queue and a worker of their own."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError


@dataclass
class Stock:
    sku: str
    count: int


class Warehouse:
    def __init__(self):
        self.log, self.keys = [], []
        self.failures = 0
        self.is_open = asyncio.Event()
        self.is_open.set()

    @activity.defn
    async def check_stock(self, sku: str, aisle: int = 1) -> Stock:
        """Count what is in stock.

        Args:
            sku: The article's code.
        """
        return Stock(sku, aisle * 3)

    @activity.defn
    async def reserve(self, sku: str, count: int) -> str:
        if count > 10:
            raise ApplicationError("There are only 10.", type="ToolError")
        self.log.append(f"reserve {count} {sku}")
        self.keys.append(activity.info().activity_id)
        await self.is_open.wait()
        if self.failures:
            self.failures -= 1
            raise OSError("The line went dead.")
        return "R1"

    @activity.defn
    async def release(self, result: str) -> None:
        self.log.append(f"release {result}")

    @activity.defn(name="Inventory.Record")
    async def record(self, entry: dict) -> dict:
        self.log.append(entry)
        return {"sku": "recorded", "count": len(self.log)}

    @property
    def activities(self):
        return [self.check_stock, self.reserve, self.release, self.record]


async def record(**entry):
    await workflow.execute_activity("Inventory.Record", entry, start_to_close_timeout=timedelta(seconds=30))


@workflow.defn
class Ship:
    """Ship an order, once a driver has come."""

    has_driver = False

    @workflow.signal
    def driver(self) -> None:
        self.has_driver = True

    @workflow.run
    async def run(self, order: int) -> str:
        await workflow.wait_condition(lambda: self.has_driver)
        await record(shipped=order)
        return f"parcel {order}"


@workflow.defn
class Unship:
    @workflow.run
    async def run(self, number: int) -> None:
        await record(recalled=number)
