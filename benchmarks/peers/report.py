"""Results as Markdown: the main figures first, then a table for each measure."""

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
class Headline:
    measure: str
    label: str
    values: Values
    unit: str = TIMES


def of(system: str, figure: str) -> Values:
    return lambda result: result.values(system, figure)


def ratio(over: str, under: str, figure: str) -> Values:
    return lambda result: result.ratios(over, under, figure)


def lead_over(*peers: str) -> Values:
    return lambda result: result.ratios(result.least(peers, TURN), "perdure", TURN)


def lead_in_rate(result: Result) -> list[float]:
    ratios = (result.ratios("perdure-tuned", peer, TURN_RATE) for peer in STREAMING_PEERS)
    return min(filter(None, ratios), key=median, default=[])


HEADLINES = [
    Headline("floor", "time against bare Temporal", ratio("perdure", "bare", TURN)),
    Headline("turns", "speed against the fastest peer on Temporal", lead_over(*TEMPORAL_PEERS)),
    Headline("turns", "the same, with no local activities", lead_over("pydantic-ai", "openai-agents")),
    Headline("local", "local tool, speed against LangGraph", ratio("langgraph", "perdure-local", TURN)),
    Headline("turns", "history", of("perdure", HISTORY), " KB"),
    Headline("long", "time of the last turns against the first", of("perdure", SLOWING)),
    Headline("long", "growth of the worker", of("perdure", GROWTH), " MB"),
    Headline("crowd", "runs a second against bare Temporal", ratio("perdure", "bare", RATE)),
    Headline("streams", "turns a second against the best streaming peer", lead_in_rate),
    Headline("streams", "a token's delay, 95th percentile", of("perdure-tuned", TOKEN_DELAY), " ms"),
    Headline("streams", TRANSACTIONS, of("perdure-tuned", TRANSACTIONS), ""),
    Headline("waiting", "worker memory", of("old", MEMORY), " MB"),
    Headline("waiting", "reply to a recent run, against idle", ratio("recent", "idle", DELAY)),
    Headline("waiting", "reply to an old run, against idle", ratio("old", "idle", DELAY)),
    Headline("crash", "transfers", of("perdure", TRANSFERS), ""),
    Headline("start", "time to the first step", of("perdure", FIRST_STEP), " s"),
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


def headlines(results: Results) -> Iterator[list[str]]:
    for headline in HEADLINES:
        if (result := results.get(headline.measure)) and (values := headline.values(result)):
            yield [f"{result.title}: {headline.label}", spread(values, headline.unit)]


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
    summary = table(["Measure", "Perdure: median (min to max)"], list(headlines(results)))
    return "\n\n".join([summary, *map(details, results.values())])
