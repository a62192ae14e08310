"""Walks a strategy without an engine, for what depends on the strategy alone."""

import json
from uuid import uuid4

from perdure import Context, Fail
from perdure.agents.strategy import Done


class MemoryStore:
    """A strategy's store in memory. Like the real one, it keeps only JSON."""

    def __init__(self):
        self.chains = {}
        self.notes = []
        self.ctx = Context(engine=self)

    def write(self, record, after=None):
        id = uuid4().hex
        self.chains[id] = after, json.dumps(record)
        return id

    def read(self, id):
        return [record for _, record in self.read_back(id)][::-1]

    def read_back(self, id):
        while id:
            parent, record = self.chains[id]
            yield id, json.loads(record)
            id = parent

    def note(self, text):
        self.notes.append(text)


class Walk:
    """`give` plays the node that the strategy is visiting. `now` is that visit, or the strategy's end."""

    def __init__(self, strategy, input):
        self.strategy, self.store = strategy, MemoryStore()
        self.now = strategy.begin(strategy.input.load(input), self.store)

    def give(self, *outputs):
        for output in outputs:
            position = self.now.position
            node = self.strategy.node_at(position, self.store)
            if isinstance(output, Fail):
                self.now = self.strategy.rescue(position, output, self.store)
            else:
                self.now = self.strategy.proceed(position, node.output.load(output), self.store)
        return self

    def deploy(self, strategy):
        self.strategy = strategy
        return self

    @property
    def at(self):
        return self.now.node.name

    @property
    def input(self):
        return self.now.node.input.load(self.now.input)

    @property
    def output(self):
        assert isinstance(self.now, Done), self.now
        return self.strategy.output.load(self.strategy.output.check(self.now.output))
