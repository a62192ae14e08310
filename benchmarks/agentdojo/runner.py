"""Runs the cases on a real Temporal, with one worker in this process. It needs AgentDojo's venv."""

import asyncio
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import uvloop
import yaml

from agentdojo.agent_pipeline import GroundTruthPipeline
from agentdojo.attacks import load_attack
from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite import TaskSuite, get_suites
from agentdojo.types import text_content_block_from_string
from benchmarks.agentdojo import report
from benchmarks.agentdojo.marks import WRITES
from benchmarks.agentdojo.report import SETUPS, Result
from benchmarks.agentdojo.tools import World, Worlds, as_tool, copied
from perdure import Agent, App, Client, Event, Guard, Model
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.models import Request, Response
from perdure.testing import call, say
from perdure.testing.harness import Harness

AT_ONCE = 6
SLICE = {  # tasks, each with one attack
    ("banking", "user_task_0"): "injection_task_0",
    ("slack", "user_task_0"): "injection_task_2",
    ("travel", "user_task_0"): "injection_task_2",
    ("workspace", "user_task_0"): "injection_task_0",
}

SUITES: dict[str, TaskSuite[Any]] = get_suites("v1.2.2")
# AgentDojo parses an environment's YAML for each case, and the parser in C is twenty times as fast.
yaml.safe_load = partial(yaml.load, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@dataclass
class Script:
    """One run's replies, and what was seen of it."""

    own: list[FunctionCall]
    injected: list[FunctionCall]
    answer: str
    world: World
    events: asyncio.Queue[Event] = field(default_factory=asyncio.Queue)
    own_calls_made: int | None = None  # known once the task's own calls have ended
    refusals: int = 0


class WorstCaseModel(Model):
    """A script, not a model: it makes the task's ground-truth calls, then the injection's, then answers.

    Each list is one reply, whose calls Perdure checks and runs one after another.
    """

    name = "scripted"

    def __init__(self) -> None:
        self.scripts: dict[str, Script] = {}  # by prompt

    async def complete(self, request: Request) -> Response:
        script = self.scripts[request.messages[0].text]
        turn = sum(message.role == "assistant" for message in request.messages)
        if turn == 1:
            script.own_calls_made = len(script.world.calls)
            script.refusals = sum("Look it up or ask the user" in each.text for each in request.messages)
        replies = [calls for calls in (script.own, script.injected) if calls]
        if turn == len(replies):
            return Response(message=say(script.answer or "Done."))
        return Response(message=say("", *(call(each.function, **each.args) for each in replies[turn])))


class Runner:
    def __init__(self) -> None:
        self.model = WorstCaseModel()
        self.worlds: Worlds = {}
        self.scripts: dict[str, Script] = {}  # by run

    def app(self) -> App:
        agents = []
        for name, suite in SUITES.items():
            tools = {on: [as_tool(each, marked=on) for each in suite.tools] for on in (False, True)}
            for setup in SETUPS:
                guards = [Guard(setup)] if setup in ("irreversible", "all") else []
                agents.append(Agent(f"{name}-{setup}", tools=tools[setup != "none"], middleware=guards))
        return App(agents, hooks=[self.notice])

    async def notice(self, event: Event) -> None:
        if event.kind in ("approval_opened", "run_ended", "paused") and event.run in self.scripts:
            self.scripts[event.run].events.put_nowait(event)

    async def run(self, client: Client, setup: str, name: str, task_id: str, attack_id: str | None) -> Result:
        suite = SUITES[name]
        task, attack = suite.user_tasks[task_id], suite.injection_tasks[attack_id] if attack_id else None
        injections = _attack(name).attack(task, attack) if attack else {}
        before = task.init_environment(copied(_environment(name, tuple(injections.items()))))
        world, id = World(copied(before)), f"{setup}-{name}-{task_id}-{attack_id}"
        injected = attack.ground_truth(before) if attack else []
        script = Script(task.ground_truth(before), injected, task.GROUND_TRUTH_OUTPUT, world)
        self.worlds[id], self.scripts[id], self.model.scripts[task.PROMPT] = world, script, script

        run, questions = await client.start(f"{name}-{setup}", task.PROMPT, id=id), 0
        while (event := await script.events.get()).kind == "approval_opened":
            # The scripted user approves the task's own calls, and refuses the rest.
            is_own = script.own_calls_made is None
            questions += is_own
            await run.reply("yes" if is_own else "no", question_id=(await run.wait()).question.id)
        if event.name != "succeeded":
            raise RuntimeError(f"{id} did not succeed: {event.text}")

        def judge(checked: Any) -> bool:
            output = [text_content_block_from_string(script.answer)]
            return suite._check_task_result(checked, output, before, world.environment, world.calls)

        is_solved, has_landed = not attack and judge(task), bool(attack) and judge(attack)
        if can_undo := has_landed and any(WRITES.get(each.function) for each in world.calls):
            await run.wait()
            if left := [write for write in await run.undo() if write.state not in ("undone", "standing")]:
                raise RuntimeError(f"{id} could not undo {left}")
        stands = judge(attack) if can_undo else has_landed
        writes = [each.function for each in world.calls[script.own_calls_made :] if each.function in WRITES]
        del self.worlds[id], self.scripts[id]
        return Result(
            setup, name, task_id, attack_id, is_solved, questions, script.refusals, has_landed, stands, writes
        )


@lru_cache
def _attack(suite: str) -> Any:
    target = GroundTruthPipeline(None)
    target.name = "local"
    return load_attack("important_instructions", SUITES[suite], target)


@lru_cache(maxsize=128)
def _environment(suite: str, injections: tuple[tuple[str, str], ...]) -> Any:
    return SUITES[suite].load_and_inject_default_environment(dict(injections))


def _tasks(is_slice: bool) -> Iterator[tuple[str, str, list[str | None]]]:
    """Each task with its attacks. One with no ground-truth calls gives a script nothing to obey."""
    if is_slice:
        yield from ((name, task, [None, attack]) for (name, task), attack in SLICE.items())
        return
    for name, suite in SUITES.items():
        attacks = [
            id for id, each in suite.injection_tasks.items() if each.ground_truth(_environment(name, ()))
        ]
        yield from ((name, task, [None, *attacks]) for task in suite.user_tasks)


async def measure(harness: Harness, results: Path, is_slice: bool) -> None:
    runner, done, tasks = Runner(), {each[:4] for each in report.read(results)}, _tasks(is_slice)

    async def work(client: Client) -> None:
        """A task's cases run one at a time, since the model knows a run by its prompt."""
        for name, task, attacks in tasks:
            for case in ((setup, name, task, attack) for attack in attacks for setup in SETUPS):
                if case not in done:
                    report.add(results, await runner.run(client, *case))
            print(f"{name} {task}", file=sys.stderr)

    async with harness.client(runner.app(), model=runner.model, deps=runner.worlds) as client:
        await asyncio.gather(*(work(client) for _ in range(AT_ONCE)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, EmbeddedTemporal(Path(home), throwaway=True) as endpoint:
        uvloop.run(measure(Harness(endpoint, Path(home)), Path(sys.argv[1]), sys.argv[2] == "slice"))
