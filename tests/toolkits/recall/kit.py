from perdure.store.memories import Passage


def fact(text, user="ada"):
    return Passage(user=user, kind="fact", source="test", text=text)


async def texts(recall, store, query, user="ada"):
    return [memory.text for memory in await recall.search(store, user, query)]
