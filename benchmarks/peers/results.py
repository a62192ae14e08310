"""Samples, and the arithmetic on them. The plot's venv imports this, so it uses only the standard library."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

TURN = "ms a turn"
HISTORY, DATABASE = "history, KB", "database, KB"
RATE = "runs a second"
SLOWING, GROWTH = "last over first", "growth, MB"
MEMORY, DELAY = "worker, MB", "reply, ms"
TURN_RATE, TOKEN_DELAY = "turns a second", "token delay, p95 ms"
TRANSACTIONS = "store transactions a second, for each stream"
TRANSFERS = "transfers"
FIRST_STEP = "first step shown, s"

TEMPORAL_PEERS = ("pydantic-ai", "openai-agents", "openai-agents-local")
STREAMING_PEERS = ("pydantic-ai-stream", "openai-agents-stream")
LABELS = {
    "perdure": "Perdure",
    "perdure-local": "Perdure, local tool",
    "perdure-tuned": "Perdure, 10 s heartbeats",
    "bare": "Bare Temporal",
    "bare-once": "Bare Temporal, one attempt",
    "pydantic-ai": "pydantic-ai",
    "pydantic-ai-stream": "pydantic-ai, streaming",
    "pydantic-ai-once": "pydantic-ai, one attempt",
    "openai-agents": "OpenAI Agents",
    "openai-agents-local": "OpenAI Agents, local model call",
    "openai-agents-stream": "OpenAI Agents, streaming",
    "openai-agents-once": "OpenAI Agents, one attempt",
    "langgraph": "LangGraph",
    "idle": "Idle system",
    "recent": "Full system, a recent run",
    "old": "Full system, an old run",
}


@dataclass(frozen=True)
class Sample:
    figures: dict[str, float] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)
    outcome: str = ""  # what became of the run, if it did not simply succeed
    system: str = ""
    repeat: int = 0


@dataclass(frozen=True)
class Result:
    """One measure, from one run of the command."""

    title: str
    samples: list[Sample]
    setup: dict[str, Any] = field(default_factory=dict)

    @property
    def systems(self) -> list[str]:
        return [name for name in LABELS if any(sample.system == name for sample in self.samples)]

    def by_repeat(self, system: str, figure: str) -> dict[int, float]:
        return {
            s.repeat: s.figures[figure] for s in self.samples if s.system == system and figure in s.figures
        }

    def values(self, system: str, figure: str) -> list[float]:
        return list(self.by_repeat(system, figure).values())

    def ratios(self, over: str, under: str, figure: str) -> list[float]:
        """Round by round, so that a slow minute of the machine weighs on both sides."""
        top, bottom = self.by_repeat(over, figure), self.by_repeat(under, figure)
        return [top[repeat] / bottom[repeat] for repeat in top if repeat in bottom]

    def least(self, systems: Sequence[str], figure: str) -> str:
        medians = {name: median(values) for name in systems if (values := self.values(name, figure))}
        return min(medians, key=lambda name: medians[name], default="")


Results = dict[str, Result]


def save(results: Results, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({name: asdict(result) for name, result in results.items()}, indent=1))


def load(paths: Sequence[Path]) -> Results:
    """Of a measure that is in several files, the last counts."""
    return {
        name: Result(**saved | {"samples": [Sample(**sample) for sample in saved["samples"]]})
        for path in paths
        for name, saved in json.loads(path.read_text()).items()
    }
