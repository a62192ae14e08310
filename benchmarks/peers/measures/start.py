"""From launching `python starter.py run` to its first step, with the server up and bytecode compiled."""

import asyncio
import sys
import time
from collections.abc import Sequence

from benchmarks.peers.results import FIRST_STEP, Sample
from benchmarks.peers.rig import PATIENCE, ROOT, Failed, Rig, kill, until
from benchmarks.peers.sampling import interleaved
from benchmarks.peers.workers.perdure import MODEL
from benchmarks.peers.workload import Task

HEADING = "▸ identify".encode()


async def measure(rig: Rig, names: Sequence[str], repeats: int, _: int) -> list[Sample]:
    # With no address, the command finds the server in its home, and hosts a worker itself.
    env = {"TEMPORAL_ADDRESS": "", "PERDURE_HOME": str(rig.folder), "PERDURE_MODEL": MODEL, "PYTHONUTF8": "1"}

    async def take() -> Sample:
        task, launched = Task(1, "ask_user"), time.time()
        command = [sys.executable, ROOT / "starter.py", "run", "bank_support", task.prompt, "--id", task.id]
        process = await rig.spawn([str(word) for word in command], rig.folder, env, piped=True)
        assert process.stdout
        try:
            await asyncio.wait_for(process.stdout.readuntil(HEADING), PATIENCE)
        except (asyncio.IncompleteReadError, TimeoutError):
            raise Failed(f"no step was shown: {(rig.folder / 'log.txt').read_text()[-200:]}") from None
        shown = time.time()
        await until("model call", lambda: rig.calls(task), every=0.1)
        await kill(process)
        await rig.temporal.get_workflow_handle(task.id).terminate()
        called = (await rig.calls(task))[0].at
        return Sample({FIRST_STEP: shown - launched, "first model call, s": called - launched})

    await take()  # compiles the bytecode and makes the store
    return await interleaved({names[0]: take}, repeats)
