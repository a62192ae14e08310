"""How often search finds the passage that answers a question, by meaning alone and with words too.

python -m benchmarks.recall.quality xquad.en.json

It takes a file in SQuAD's format, such as that of XQuAD (github.com/google-deepmind/xquad). Each article is
ingested as a Markdown file. A passage is right if it is from the question's paragraph and holds the answer.
"""

import argparse
import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from perdure.models import OnnxEmbedder
from perdure.store import Store
from perdure.toolkits.recall import Recall, ingest
from perdure.toolkits.recall.passages import storable


class CachedEmbedder(OnnxEmbedder):
    """The default model. Each question is asked twice, and embedded once."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[str, list[float]] = {}

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        new = [text for text in texts if text not in self.known]
        self.known.update(zip(new, await super().embed(new), strict=True))
        return [self.known[text] for text in texts]


def is_right(passage: str, paragraph: str, answer: str) -> bool:
    pieces = passage.partition("\n")[2].split("\n\n")
    return any(storable(answer) in piece and piece in storable(paragraph) for piece in pieces)


async def measure(file: Path, folder: Path, url: str | None) -> None:
    questions = []
    (documents := folder / "documents").mkdir()
    for number, article in enumerate(json.loads(file.read_text(encoding="utf-8"))["data"]):
        paragraphs = {" ".join(each["context"].split()): each["qas"] for each in article["paragraphs"]}
        text = "\n\n".join([f"# {article['title'].replace('_', ' ')}", *paragraphs])
        (documents / f"{number}.md").write_text(text, encoding="utf-8")
        questions += [(q["question"], p, q["answers"][0]["text"]) for p, qs in paragraphs.items() for q in qs]
    store, model = Store(url or f"sqlite:///{folder}/store.db"), CachedEmbedder()
    done = await ingest(Recall(model), store, documents, "benchmark")
    print(f"{len(questions):,} questions on {done.added:,} passages")
    for name, full_text in (("Meaning alone", False), ("Meaning and words", True)):
        recall, first, five = Recall(model, full_text=full_text), 0, 0
        for question, paragraph, answer in questions:
            found = await recall.search(store, "benchmark", question)
            right = [is_right(each.text, paragraph, answer) for each in found]
            first, five = first + any(right[:1]), five + any(right)
        print(f"{name}: first {first / len(questions):.1%}, in the top five {five / len(questions):.1%}")
    store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--url", help="An empty PostgreSQL database; by default, a temporary SQLite one.")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        asyncio.run(measure(options.file, Path(folder), options.url))


if __name__ == "__main__":
    main()
