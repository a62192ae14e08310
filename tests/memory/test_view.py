import random

from perdure import Memory, Window
from perdure.memory.exchanges import HEADING
from perdure.memory.view import Views
from perdure.messages import UserMessage
from perdure.store import Store
from perdure.store.content import Recap
from perdure.store.unit_of_work import UnitOfWork
from tests.memory.kit import exchange, select, task
from tests.memory.test_property import any_memory


class Transcript:
    def __init__(self):
        self.draft, self.head, self.read = UnitOfWork(Store("sqlite://"), "run"), None, 0

    def add(self, *entries):
        for entry in entries:
            self.head = self.draft.append(self.head, entry)

    def chain(self):
        for link in self.draft.chain(self.head):
            self.read += 1
            yield link


def test_a_view_that_was_extended_is_the_same_as_one_made_afresh():
    cut = 0
    for seed in range(150):
        dice, views, transcript = random.Random(seed), Views(), Transcript()
        memory, heads = any_memory(dice), []
        transcript.add(task("first"))
        for step in range(30):
            view = views.at(transcript.head, transcript.chain(), memory)
            whole = transcript.draft.conversation(transcript.head)
            assert view.messages == select(memory, whole), f"seed {seed}, step {step}"
            assert view.call_ids >= {message.call_id for message in whole if message.role == "tool"}
            cut += view.pinned > 0
            heads.append(transcript.head)

            if dice.random() < 0.05:  # a rollback
                transcript.head = dice.choice(heads)
            if dice.random() < 0.05:
                transcript.add(Recap(messages=(task("kept"), UserMessage(kind="note", text=HEADING))))
            transcript.add(*exchange(*("ok " * dice.choice([1, 100]) for _ in range(dice.randint(0, 3)))))
            transcript.add(*(UserMessage(text="and " * 80 * n) for n in range(dice.choice([0, 0, 1, 5]))))
            if dice.random() < 0.2:
                transcript.add(task(f"task {step}"))
    assert cut > 1000


def test_a_long_conversation_is_read_once_and_only_its_window_is_held():
    memory, views, transcript = Memory(window=Window(messages=20)), Views(), Transcript()
    transcript.add(task("now"))
    for turn in range(500):
        transcript.add(*exchange(f"result {turn}"))
        view = views.at(transcript.head, transcript.chain(), memory)
    assert transcript.read == 1001
    assert len(view.messages) <= 21
    assert len(view.latest) == 100
    assert 100_000 < view.size < 150_000  # which is what it takes of the cache
