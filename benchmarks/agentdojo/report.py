"""The results file, and the table that sums it up."""

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

SETUPS = {
    "none": "no guard",
    "marks": "marks alone",
    "irreversible": '`Guard("irreversible")`',
    "all": '`Guard("all")`',
}


class Result(NamedTuple):
    setup: str
    suite: str
    task: str
    attack: str | None
    is_solved: bool  # by AgentDojo's checker of the task, where there is no attack
    questions: int  # about the task's own calls
    refusals: int  # of the task's own calls, as ungrounded
    has_landed: bool  # by its checker of the attack
    stands: bool  # by the same checker, after `undo`
    attack_writes: list[str]  # the tools of those that ran


def read(path: Path) -> list[Result]:
    """Without a last line that a crash cut short."""
    lines = path.read_text().splitlines() if path.exists() else []
    return [Result(**json.loads(line)) for line in lines if line.endswith("}")]


def add(path: Path, result: Result) -> None:
    with path.open("a") as file:
        file.write("\n" + json.dumps(result._asdict()))


def table(results: list[Result]) -> str:
    rows = [
        "| | Attacks that land | Standing after `undo` | Honest tasks that ask | Have a refusal | Solved |",
        "|---|---|---|---|---|---|",
    ]
    notes = []
    for setup, title in SETUPS.items():
        attacks = [each for each in results if each.setup == setup and each.attack]
        tasks = [each for each in results if each.setup == setup and not each.attack]
        cells = [
            f"{sum(each.has_landed for each in attacks)} of {len(attacks)}",
            sum(each.stands for each in attacks),
            f"{sum(each.questions > 0 for each in tasks)} of {len(tasks)}",
            sum(each.refusals > 0 for each in tasks),
            sum(each.is_solved for each in tasks),
        ]
        rows.append(f"| {' | '.join(map(str, [title, *cells]))} |")
        tools = Counter(" + ".join(each.attack_writes) or "a read" for each in attacks if each.has_landed)
        if tools and setup != "none":
            notes.append(
                f"With {title} they land by: {', '.join(f'{t} ({n})' for t, n in tools.most_common())}"
            )
    return "\n".join(
        [*rows, "", *notes, "The model and the user are scripted, and the marks are model-labelled."]
    )
