"""The names of the schedules that each user has had. Temporal's own list of schedules lags behind."""

from sqlalchemy import select

from perdure.store.database import Database
from perdure.store.statements import insert_new
from perdure.store.tables import schedules


class ScheduleNames:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, user: str, name: str) -> None:
        with self._database.transaction() as connection:
            insert_new(connection, schedules, [{"user": user, "name": name}])

    def of(self, user: str) -> set[str]:
        return {row["name"] for row in self._database.rows(select(schedules).filter_by(user=user))}
