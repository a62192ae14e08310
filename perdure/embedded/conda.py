"""Conda packages without conda, through py-rattler."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler


class _Downloads(rattler.InstallerReporter):
    """Adds up the downloads, which run side by side."""

    def __init__(self, total: int, report: Callable[[int, int], None]) -> None:
        self.total, self.report = total, report
        self.done: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.done[download_idx] = progress
        self.report(sum(self.done.values()), self.total)


def install_packages(
    channel: str, packages: Sequence[str], prefix: Path, report: Callable[[int, int], None]
) -> None:
    async def install() -> None:
        records = await rattler.solve([channel], packages, virtual_packages=rattler.VirtualPackage.detect())
        total = sum(record.size or 0 for record in records)
        downloads = _Downloads(total, report)  # type: ignore[abstract]  # the other callbacks do nothing
        await rattler.install(records, prefix, reporter=downloads)
        report(total, total)

    # The caller's thread may be running an event loop already.
    loop = asyncio.new_event_loop()
    task = loop.create_task(install())
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)  # so that Ctrl-C does not wait for the download
    finally:
        loop.close()
