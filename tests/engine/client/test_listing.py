"""Finding runs by a status that only Temporal knows."""

from benchmarks import listing as synthetic
from perdure import Run
from perdure.engine.client import listing
from perdure.engine.connection import namespace_id
from tests.fixtures.workers import eventually


async def test_a_rare_status_is_found_without_asking_temporal_about_every_open_run(perdure, monkeypatch):
    statuses = ["terminated", "cancelled", "paused", "running", *["waiting"] * 40, "cancelled", "terminated"]
    async with perdure.client(synthetic.AGENT, worker=False) as client:
        temporal, store = client.temporal, client.app.store
        unstarted, elsewhere, unmarked, dropped, *runs = synthetic.records(
            ["waiting"] * 4 + statuses, await namespace_id(temporal)
        )
        await synthetic.start_workflows(temporal, runs, statuses)
        memo = {"uuid": unmarked.uuid, "status": "paused"}  # with no search attribute
        await temporal.start_workflow("a", id=unmarked.id, task_queue="nobody's", memo=memo)

        async def is_searchable():
            return (await temporal.count_workflows(f"WorkflowId='{unmarked.id}'")).count

        await eventually(is_searchable)
        unstarted = unstarted.model_copy(update={"step": 0, "execution": None})
        elsewhere = elsewhere.model_copy(update={"namespace": "another"})
        kinds = ["running", "waiting", "paused", "waiting", *statuses]
        synthetic.fill(store, [unstarted, elsewhere, unmarked, dropped, *runs], kinds, 1)

        async def ids(status, **filters):
            return [run.id for run in await client.list(status=status, **filters)]

        expected = {
            "cancelled": [runs[n].id for n in (-1, -2, 1, 0)],
            "paused": [runs[2].id, unmarked.id, elsewhere.id],
            "running": [runs[3].id, unstarted.id],
        }
        assert {status: await ids(status) for status in expected} == expected

        asked, describe = [], Run.describe
        monkeypatch.setattr(Run, "describe", lambda run: asked.append(run.id) or describe(run))
        monkeypatch.setattr(listing, "PAGE", 3)
        monkeypatch.setattr(listing, "MAX_ASKED_DIRECTLY", 10)
        for status, wanted in expected.items():
            asked.clear()
            assert await ids(status) == wanted
            assert len(asked) < 10
        assert await ids("cancelled", limit=2) == expected["cancelled"][:2]
        assert await ids("cancelled", after=runs[-2].cursor, limit=1) == [runs[1].id]
        monkeypatch.setattr(listing, "SEARCH_PAGE", 7)
        assert await ids("waiting") == [run.id for run in runs[-3:3:-1]]

        # The approval of a run that Temporal has dropped is withdrawn, so that no later inbox reads it.
        assert [each.run for each in await client.approvals(limit=1)] == [runs[4].id]
        assert [store.approvals.of(run.uuid)[0].state for run in (dropped, elsewhere)] == [
            "withdrawn",
            "open",
        ]
