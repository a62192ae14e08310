"""The store: the content, writes and events of runs, in SQLite, PostgreSQL or MySQL."""

from perdure.store.approvals import Approvals
from perdure.store.charges import Charges
from perdure.store.checkpoints import Checkpoints
from perdure.store.content import Content
from perdure.store.database import Database
from perdure.store.events import EventLog
from perdure.store.journal import Journal
from perdure.store.memories import Memories
from perdure.store.origins import Origins
from perdure.store.recordings import Recordings
from perdure.store.runs import Runs
from perdure.store.schedules import ScheduleNames
from perdure.store.signals import Signals


class Store:
    """Its methods block, so async code calls them in a thread."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.runs = Runs(self.database)
        self.content = Content(self.database)
        self.journal = Journal(self.database)
        self.approvals = Approvals(self.database)
        self.recordings = Recordings(self.database)
        self.checkpoints = Checkpoints(self.database)
        self.events = EventLog(self.database)
        self.signals = Signals(self.database)
        self.charges = Charges(self.database)
        self.memories = Memories(self.database)
        self.origins = Origins(self.database)
        self.schedules = ScheduleNames(self.database)

    def close(self) -> None:
        self.database.engine.dispose()
