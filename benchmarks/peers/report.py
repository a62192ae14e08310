"""Results as Markdown: the targets first, then a table for each measure."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.peers.results import (
    DELAY,
    FIRST_STEP,
    GROWTH,
    HISTORY,
    LABELS,
    MEMORY,
    RATE,
    SLOWING,
    STREAMING_PEERS,
    TEMPORAL_PEERS,
    TOKEN_DELAY,
    TRANSACTIONS,
    TRANSFERS,
    TURN,
    TURN_RATE,
    Result,
    Results,
)

TIMES = "\N{MULTIPLICATION SIGN}"
Values = Callable[[Result], list[float]]


@dataclass(frozen=True)
class Target:
    measure: str
    label: str
    values: Values
    unit: str
    must: float | None = None
    aim: float | None = None
    meets: Callable[[float, float], bool] = operator.le

    def cell(self, bound: float | None, values: Sequence[float]) -> str:
        if bound is None:
            return ""
        return f"{bound:g}{self.unit}: {'met' if self.meets(median(values), bound) else '**missed**'}"


def of(system: str, figure: str) -> Values:
    return lambda result: result.values(system, figure)


def ratio(over: str, under: str, figure: str) -> Values:
    return lambda result: result.ratios(over, under, figure)


def lead_over(*peers: str) -> Values:
    return lambda result: result.ratios(result.least(peers, TURN), "perdure", TURN)


def lead_in_rate(result: Result) -> list[float]:
    ratios = (result.ratios("perdure", peer, TURN_RATE) for peer in STREAMING_PEERS)
    return min(filter(None, ratios), key=median, default=[])


def at_least(measure: str, label: str, values: Values, must: float | None, aim: float | None) -> Target:
    return Target(measure, label, values, TIMES, must, aim, operator.ge)


TARGETS = [
    Target("floor", "time against bare Temporal", ratio("perdure", "bare", TURN), TIMES, 1.5, 1.15),
    at_least("turns", "speed against the fastest peer on Temporal", lead_over(*TEMPORAL_PEERS), 1.5, 2),
    Target("turns", "the same, with no local activities", lead_over("pydantic-ai", "openai-agents"), TIMES),
    at_least(
        "local", "local tool, speed against LangGraph", ratio("langgraph", "perdure-local", TURN), None, 1
    ),
    Target("turns", "history", of("perdure", HISTORY), " KB", 500, 300),
    Target("long", "time of the last turns against the first", of("perdure", SLOWING), TIMES, 1.2, 1),
    Target("long", "growth of the worker", of("perdure", GROWTH), " MB"),
    at_least("crowd", "runs a second against bare Temporal", ratio("perdure", "bare", RATE), 0.7, 0.85),
    at_least("streams", "turns a second against the best streaming peer", lead_in_rate, None, 1),
    Target("streams", "a token's delay, 95th percentile", of("perdure", TOKEN_DELAY), " ms", None, 150),
    Target("streams", TRANSACTIONS, of("perdure", TRANSACTIONS), "", None, 2),
    Target("waiting", "worker memory", of("old", MEMORY), " MB", 400, 200),
    Target("waiting", "reply to a recent run, against idle", ratio("recent", "idle", DELAY), TIMES, 2, 1.2),
    Target("waiting", "reply to an old run, against idle", ratio("old", "idle", DELAY), TIMES, 2, 1.2),
    Target("crash", "transfers", of("perdure", TRANSFERS), "", 1, None, operator.eq),
    Target("start", "time to the first step", of("perdure", FIRST_STEP), " s", 2, 1),
]


def number(value: float) -> str:
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def spread(values: Sequence[float], unit: str = "") -> str:
    if not values:
        return ""
    middle, low, high = (number(pick(values)) for pick in (median, min, max))
    return middle + unit if low == high else f"{middle}{unit} ({low} to {high})"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])


def targets(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        if (result := results.get(target.measure)) and (values := target.values(result)):
            bounds = (target.cell(bound, values) for bound in (target.must, target.aim))
            yield [f"{result.title}: {target.label}", spread(values, target.unit), *bounds]


def details(result: Result) -> str:
    figures = list(dict.fromkeys(figure for sample in result.samples for figure in sample.figures))
    has_outcomes = any(sample.outcome for sample in result.samples)

    def row(system: str) -> list[str]:
        outcomes = Counter(sample.outcome for sample in result.samples if sample.system == system)
        told = "; ".join(f"{text} ({n} of {outcomes.total()})" for text, n in outcomes.items() if text)
        cells = (spread(result.values(system, figure)) for figure in figures)
        return [LABELS[system], *cells, *[told] * has_outcomes]

    return table([result.title, *figures, *["outcome"] * has_outcomes], list(map(row, result.systems)))


def markdown(results: Results) -> str:
    summary = table(["Measure", "Perdure: median (min to max)", "Target", "Aim"], list(targets(results)))
    return "\n\n".join([summary, *map(details, results.values())])
