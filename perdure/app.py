"""An app: the agents that a worker hosts and a client starts."""

import asyncio

from perdure.base_app import BaseApp


class App(BaseApp):
    """Making one connects to nothing: settings are read, and the store opened, when first needed."""

    def host(self) -> None:
        """Run a worker until SIGTERM or Ctrl-C."""
        from perdure.engine.process import host_until_stopped  # Temporal's SDK is slow to import

        asyncio.run(host_until_stopped(self))
