"""Coding: agree on a plan, then change the code until its tests pass and a review accepts it."""

import re

from pydantic import BaseModel, Field

from activities.coding import files, shell
from perdure import Agent, Fail, Steps, ask_user, strategy, subtask, verification

ROUNDS = 5
YES = re.compile(r"\W*(y|yes|ok|okay|go|go ahead)(\W+(please|go ahead))?\W*", re.IGNORECASE)
NO = re.compile(r"\W*(n|no|stop|cancel)(\W+thanks)?\W*", re.IGNORECASE)


class Plan(BaseModel):
    steps: list[str] = Field(min_length=1, description="Each names a file and what changes in it.")
    test_command: str = Field(min_length=1, description="The shell command that runs the tests.")

    def __str__(self) -> str:
        steps = [f"{number}. {step}" for number, step in enumerate(self.steps, 1)]
        return "\n".join([*steps, f"Test with: {self.test_command}"])


class Change(BaseModel):
    summary: str
    files: list[str]


@subtask(output=Plan, tools=[ask_user, files.reads], model="reasoning")
def plan(task: str) -> str:
    return f"Read the code that this task touches, and plan the smallest change that does it:\n{task}"


@subtask(output=Plan, tools=[ask_user, files.reads], model="reasoning")
def amend(wish: str) -> str:
    return f"The user wants the plan changed. Give the whole new plan.\n{wish}"


@subtask(output=Change, tools=[files, shell])
def implement(agreed: Plan) -> str:
    return f"The user has agreed to this plan. Carry it out; the tests will then be run for you.\n{agreed}"


@subtask(output=Change, tools=[files, shell])
def repair(fault: str) -> str:
    return f"Fix this without weakening any test, and report the whole change again.\n{fault}"


@verification(tools=[files.reads], model="reasoning")
def verify(change: Change) -> str:
    return f"The tests pass. Read the files, and check that they do all of the plan and no more:\n{change}"


async def agree(steps: Steps, task: str) -> Plan:
    proposal = await steps.run(plan, task)
    while not YES.fullmatch(
        answer := await steps.ask(f"{proposal}\n\nGo ahead? Say yes, no, or what to change.")
    ):
        if NO.fullmatch(answer):
            raise Fail("The user turned the plan down. Nothing was changed.")
        proposal = await steps.run(amend, answer)
    return proposal


@strategy(uses=shell)
async def develop(steps: Steps, task: str) -> Change:
    agreed = await agree(steps, task)
    await steps.checkpoint("agreed")
    fault = None
    for _ in range(ROUNDS):
        change = await (steps.run(repair, fault) if fault else steps.run(implement, agreed))
        tests = await steps.call(shell.run_command, agreed.test_command)
        if tests.exit_code != 0:
            fault = f"The tests fail:\n{tests.output}"
        elif (verdict := await steps.run(verify, change)).successful:
            return change
        else:
            fault = f"A review found: {verdict.feedback}"
    raise Fail(f"The change was not accepted in {ROUNDS} rounds. {fault}")


coding = Agent(
    "coding",
    description="Changes the code in CODING_WORKSPACE to a plan that you confirm, and runs its tests.",
    instructions=(
        "You are a careful programmer, at work in one repository. Follow its style. "
        "Change files with edit_file and write_file, which can be undone, and not with shell commands."
    ),
    strategy=develop,
    roles=["developer"],  # they get a shell on the worker
)
